// The factories that take their elements from C++.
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

HUBKERNELS_LAZY HUBKERNELS_COLD void free_storage(const at::Tensor& tensor) {
  python::AsFromCpp scope;
  python::to_python(tensor).attr("untyped_storage")().attr("resize_")(0);
}

}  // namespace hubkernels

namespace at {

inline Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, int64_t storage_offset,
                        const hubkernels::Deleter& deleter, const TensorOptions& options = {},
                        std::optional<Device> target_device = std::nullopt) {
  TORCH_CHECK(sizes.size() == strides.size(), "dimensionality of sizes (", sizes.size(),
              ") must match dimensionality of strides (", strides.size(), ")");
  Device device = target_device.value_or(options.device());
  Tensor tensor = Tensor::adopt(hubkernels::ask<AtenTensorHandle>(
      "from_blob", aoti_torch_create_tensor_from_blob, data, sizes.size(), sizes.data(), strides.data(), storage_offset,
      static_cast<int32_t>(options.dtype().toScalarType()), static_cast<int32_t>(device.type()), device.index()));
  // For a null pointer, the C function allocates.
  if (!data && tensor.numel() > 0) hubkernels::free_storage(tensor);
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

}  // namespace at
