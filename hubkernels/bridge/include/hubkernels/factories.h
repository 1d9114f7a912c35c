// The factories that take numbers or memory. Those in `torch::` also honour `requires_grad`.
#pragma once

#include <hubkernels/scalar_operators.h>

namespace hubkernels {

// What `empty` needs of a factory's options. ATen's other factories ignore the rest.
inline c10::TensorOptions plain(const c10::TensorOptions& options) {
  return options.requires_grad(std::nullopt).memory_format(std::nullopt);
}

template <typename... T>
using IfIntegers = std::enable_if_t<(std::is_integral_v<T> && ...), at::Tensor>;

}  // namespace hubkernels

namespace at {
extern "C++" {

inline Tensor full(IntArrayRef size, const Scalar& value, TensorOptions options = {}) {
  if (!options.has_dtype()) options = options.dtype(hubkernels::natural_type(value));
  return empty(size, hubkernels::plain(options)).fill_(value);
}

inline Tensor full_like(const Tensor& self, const Scalar& value, TensorOptions options = {},
                        std::optional<MemoryFormat> memory_format = std::nullopt) {
  return empty_like(self, options, memory_format).fill_(value);
}

inline Tensor Tensor::new_full(IntArrayRef size, const Scalar& value, TensorOptions options) const {
  return new_empty(size, options).fill_(value);
}

inline Tensor scalar_tensor(const Scalar& value, TensorOptions options = {}) {
  return empty({}, hubkernels::plain(options)).fill_(value);
}

inline Tensor linspace(const Scalar& start, const Scalar& end, int64_t steps, TensorOptions options = {}) {
  return linspace(hubkernels::number(start), hubkernels::number(end), steps, options);
}

// For integers only: with fractions, the last bits would depend on how torch's kernel is vectorized.
template <typename Start, typename End, typename Step>
hubkernels::IfIntegers<Start, End, Step> arange(Start start, End end, Step step, TensorOptions options = {}) {
  int64_t first = start, last = end, stride = step;
  TORCH_CHECK(stride != 0, "step must be nonzero");
  TORCH_CHECK(stride > 0 ? last >= first : last <= first, "upper bound and lower bound inconsistent with step sign");
  int64_t count = (last - first + stride - (stride > 0 ? 1 : -1)) / stride;
  Tensor steps = full({count}, stride, dtype(kLong).device(options.device()));
  steps.slice(0, 0, 1).fill_(first);
  if (!options.has_dtype()) options = options.dtype(kLong);
  return empty({count}, hubkernels::plain(options)).copy_(steps.cumsum(0));
}
template <typename Start, typename End>
hubkernels::IfIntegers<Start, End> arange(Start start, End end, TensorOptions options = {}) {
  return arange(start, end, 1, options);
}
template <typename End>
hubkernels::IfIntegers<End> arange(End end, TensorOptions options = {}) { return arange(0, end, 1, options); }

// The tensor does not own the memory. The C ABI of 2.10 takes no deleter.
inline Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options = {}) {
  TORCH_CHECK(sizes.size() == strides.size(), "dimensionality of sizes (", sizes.size(),
              ") must match dimensionality of strides (", strides.size(), ")");
  return Tensor::adopt(hubkernels::ask<AtenTensorHandle>(
      "from_blob", aoti_torch_create_tensor_from_blob, data, sizes.size(), sizes.data(), strides.data(), 0,
      static_cast<int32_t>(options.dtype().toScalarType()), static_cast<int32_t>(options.device().type()),
      options.device().index()));
}

inline Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options = {}) {
  return from_blob(data, sizes, hubkernels::contiguous_strides(sizes), options);
}

template <typename T>
Tensor tensor(ArrayRef<T> values, const TensorOptions& options = dtype<T>()) {
  int64_t count = values.size();
  return empty({count}, hubkernels::plain(options))
      .copy_(from_blob(const_cast<T*>(values.data()), {count}, dtype<T>()));
}
template <typename T>
Tensor tensor(const std::vector<T>& values, const TensorOptions& options = dtype<T>()) {
  return tensor(ArrayRef<T>(values), options);
}
template <typename T>
Tensor tensor(std::initializer_list<T> values, const TensorOptions& options = dtype<T>()) {
  return tensor(ArrayRef<T>(values), options);
}

}  // namespace bridged
}  // namespace at

namespace torch {
inline namespace bridged {

inline Tensor full(IntArrayRef size, const Scalar& value, TensorOptions options = {}) {
  return hubkernels::as_variable(at::full(size, value, options), options);
}
inline Tensor full_like(const Tensor& self, const Scalar& value, TensorOptions options = {},
                        std::optional<MemoryFormat> memory_format = std::nullopt) {
  return hubkernels::as_variable(at::full_like(self, value, options.requires_grad(std::nullopt), memory_format),
                                 options);
}
inline Tensor scalar_tensor(const Scalar& value, TensorOptions options = {}) {
  return hubkernels::as_variable(at::scalar_tensor(value, options), options);
}
inline Tensor linspace(const Scalar& start, const Scalar& end, int64_t steps, TensorOptions options = {}) {
  return hubkernels::as_variable(at::linspace(start, end, steps, options), options);
}

template <typename Start, typename End, typename Step>
hubkernels::IfIntegers<Start, End, Step> arange(Start start, End end, Step step, TensorOptions options = {}) {
  return hubkernels::as_variable(at::arange(start, end, step, options), options);
}
template <typename Start, typename End>
hubkernels::IfIntegers<Start, End> arange(Start start, End end, TensorOptions options = {}) {
  return torch::arange(start, end, 1, options);
}
template <typename End>
hubkernels::IfIntegers<End> arange(End end, TensorOptions options = {}) { return torch::arange(0, end, 1, options); }

inline Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options = {}) {
  return hubkernels::as_variable(at::from_blob(data, sizes, strides, options), options);
}
inline Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options = {}) {
  return hubkernels::as_variable(at::from_blob(data, sizes, options), options);
}

// As in Python, and unlike at::tensor, integers become int64 and fractions get the default type.
template <typename T>
Tensor tensor(ArrayRef<T> values, const TensorOptions& options = {}) {
  TensorOptions typed = options.has_dtype() ? options : options.dtype(hubkernels::natural_type(T()));
  return hubkernels::as_variable(at::tensor(values, typed), options);
}
template <typename T>
Tensor tensor(const std::vector<T>& values, const TensorOptions& options = {}) {
  return torch::tensor(ArrayRef<T>(values), options);
}
template <typename T>
Tensor tensor(std::initializer_list<T> values, const TensorOptions& options = {}) {
  return torch::tensor(ArrayRef<T>(values), options);
}
template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
Tensor tensor(T value, const TensorOptions& options = {}) { return torch::full({}, value, options); }

}  // namespace bridged
}  // namespace torch
