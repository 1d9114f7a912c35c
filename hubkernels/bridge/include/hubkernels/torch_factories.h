// ATen's names under `torch::`, where the factories also honour `requires_grad`.
// ATen's own headers must not bring these: some sources define such names themselves.
#pragma once

#include <hubkernels/factories.h>

namespace hubkernels {

// The last step of each factory in `torch::`.
inline at::Tensor as_variable(at::Tensor tensor, const c10::TensorOptions& options) {
  if (options.requires_grad()) tensor.set_requires_grad(true);
  return tensor;
}

// What `torch::tensor` takes: a number, an array, or lists in braces to any depth.
class Elements {
 public:
  HUBKERNELS_LAZY Elements() : sizes_{0}, type_(c10::kFloat) {}
  template <typename T, c10::ScalarType kType = c10::CppTypeToScalarType<T>::value>
  Elements(T value) : type_(kType), numbers_{value} {}
  template <typename T>
  Elements(c10::ArrayRef<T> values) : type_(c10::CppTypeToScalarType<T>::value), array_(at::tensor(values)) {}
  template <typename T>
  Elements(const std::vector<T>& values) : Elements(c10::ArrayRef<T>(values)) {}

  HUBKERNELS_LAZY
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

  HUBKERNELS_LAZY at::Tensor to_tensor(c10::TensorOptions options) const {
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
using namespace at;
}

#include <hubkernels/generated/torch_factories.h>

namespace torch {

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

HUBKERNELS_LAZY Tensor tensor(const hubkernels::Elements& elements, const TensorOptions& options = {}) {
  return hubkernels::as_variable(elements.to_tensor(options.requires_grad(std::nullopt)), options);
}

}  // namespace torch
