// The factories that take their elements from C++. Those in `torch::` also honour `requires_grad`.
#pragma once

#include <hubkernels/functions.h>

#include <functional>

namespace hubkernels {

using Deleter = std::function<void(void*)>;

// The C ABI of 2.10 takes no deleter. A storage keeps its Python object for as long as it lives, so that holds it.
template <typename Function>
void delete_with_storage(const at::Tensor& tensor, void* data, const Function& deleter) {
  python::AsFromCpp scope;
  python::Object storage = python::to_python(tensor).attr("untyped_storage")();
  storage.set_attr("_hubkernels_owner", python::capsule(std::shared_ptr<void>(data, deleter)));
}

}  // namespace hubkernels

namespace at {
inline namespace bridged {

inline Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, int64_t storage_offset,
                        const hubkernels::Deleter& deleter, const TensorOptions& options = {},
                        std::optional<Device> target_device = std::nullopt) {
  TORCH_CHECK(sizes.size() == strides.size(), "dimensionality of sizes (", sizes.size(),
              ") must match dimensionality of strides (", strides.size(), ")");
  Device device = target_device.value_or(options.device());
  Tensor tensor = Tensor::adopt(hubkernels::ask<AtenTensorHandle>(
      "from_blob", aoti_torch_create_tensor_from_blob, data, sizes.size(), sizes.data(), strides.data(), storage_offset,
      static_cast<int32_t>(options.dtype().toScalarType()), static_cast<int32_t>(device.type()), device.index()));
  if (deleter) hubkernels::delete_with_storage(tensor, data, deleter);
  return tensor;
}
inline Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const hubkernels::Deleter& deleter,
                        const TensorOptions& options = {}, std::optional<Device> target_device = std::nullopt) {
  return from_blob(data, sizes, strides, 0, deleter, options, target_device);
}
inline Tensor from_blob(void* data, IntArrayRef sizes, hubkernels::Deleter deleter, const TensorOptions& options = {},
                        std::optional<Device> target_device = std::nullopt) {
  return from_blob(data, sizes, hubkernels::contiguous_strides(sizes), 0, deleter, options, target_device);
}
inline Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options = {}) {
  return from_blob(data, sizes, strides, 0, nullptr, options);
}
inline Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options = {}) {
  return from_blob(data, sizes, hubkernels::contiguous_strides(sizes), 0, nullptr, options);
}

template <typename T>
Tensor tensor(ArrayRef<T> values, const TensorOptions& options = dtype<T>()) {
  int64_t count = values.size();
  return empty({count}, options).copy_(from_blob(const_cast<T*>(values.data()), {count}, dtype<T>()));
}
template <typename T>
Tensor tensor(const std::vector<T>& values, const TensorOptions& options = dtype<T>()) {
  return tensor(ArrayRef<T>(values), options);
}
template <typename T>
Tensor tensor(std::initializer_list<T> values, const TensorOptions& options = dtype<T>()) {
  return tensor(ArrayRef<T>(values), options);
}
template <typename T, ScalarType kType = CppTypeToScalarType<T>::value>
Tensor tensor(T value, const TensorOptions& options = kType) { return tensor(ArrayRef<T>(value), options); }

}  // namespace bridged
}  // namespace at

namespace hubkernels {

// What `torch::tensor` takes: a number, an array, or lists in braces to any depth.
class Elements {
 public:
  Elements() : sizes_{0}, type_(c10::kFloat) {}
  template <typename T, c10::ScalarType kType = c10::CppTypeToScalarType<T>::value>
  Elements(T value) : type_(kType), numbers_{value} {}
  template <typename T>
  Elements(c10::ArrayRef<T> values) : type_(c10::CppTypeToScalarType<T>::value), array_(at::tensor(values)) {}
  template <typename T>
  Elements(const std::vector<T>& values) : Elements(c10::ArrayRef<T>(values)) {}

  Elements(std::initializer_list<Elements> items) : sizes_(items.begin()->sizes_), type_(items.begin()->type_) {
    for (const Elements& item : items) {
      TORCH_CHECK(!item.array_.defined(), "torch::tensor takes no array within braces");
      TORCH_CHECK(item.sizes_ == sizes_, "Expected all sub-lists to have sizes: ", c10::IntArrayRef(sizes_));
      TORCH_CHECK(item.type_ == type_, "Expected all elements of the tensor to have the same scalar type: ", type_,
                  ", but got element of scalar type: ", item.type_);
      for (const c10::Scalar& number : item.numbers_) numbers_.push_back(number);
    }
    sizes_.insert(sizes_.begin(), items.size());
  }

  at::Tensor to_tensor(c10::TensorOptions options) const {
    // As in Python, and unlike at::tensor, integers become int64 and fractions get the default type.
    bool is_fraction = type_ == c10::kFloat || type_ == c10::kDouble;
    if (!options.has_dtype() && is_fraction) options = options.dtype(c10::get_default_dtype());
    if (!options.has_dtype()) options = options.dtype(type_ == c10::kInt ? c10::kLong : type_);
    if (array_.defined()) {
      TORCH_CHECK(!array_.is_complex() || c10::isComplexType(options.dtype().toScalarType()),
                  "can not do torch::tensor(complex, dtype=non-complex) because complex can not be casted to real "
                  "number without loss of information");
      return array_.to(options);
    }
    if (sizes_.empty()) return at::scalar_tensor(numbers_[0], options);
    at::Tensor tensor = at::empty(sizes_, options.device(c10::kCPU)), flat = tensor.view(-1);
    for (size_t i = 0; i < numbers_.size(); ++i) flat.select(0, i).fill_(numbers_[i]);
    return tensor.to(options.device());
  }

 private:
  std::vector<int64_t> sizes_;
  c10::ScalarType type_;
  std::vector<c10::Scalar> numbers_;
  at::Tensor array_;
};

}  // namespace hubkernels

namespace torch {
inline namespace bridged {

using Deleter = hubkernels::Deleter;

inline Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const Deleter& deleter,
                        const TensorOptions& options = {}) {
  return hubkernels::as_variable(at::from_blob(data, sizes, strides, deleter, options), options);
}
inline Tensor from_blob(void* data, IntArrayRef sizes, const Deleter& deleter, const TensorOptions& options = {}) {
  return hubkernels::as_variable(at::from_blob(data, sizes, deleter, options), options);
}
inline Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options = {}) {
  return hubkernels::as_variable(at::from_blob(data, sizes, strides, options), options);
}
inline Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options = {}) {
  return hubkernels::as_variable(at::from_blob(data, sizes, options), options);
}

inline Tensor tensor(const hubkernels::Elements& elements, const TensorOptions& options = {}) {
  return hubkernels::as_variable(elements.to_tensor(options.requires_grad(std::nullopt)), options);
}

}  // namespace bridged
}  // namespace torch
