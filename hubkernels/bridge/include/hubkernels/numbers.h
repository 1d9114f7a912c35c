// The C ABI cannot pass a Scalar to an operator, so a Scalar travels as a tensor with no dimensions.
// This header makes such tensors, with the type promotion that the Scalar would have caused.
#pragma once

#include <hubkernels/generated/functions.h>

inline c10::TypeMeta c10::bridged::get_default_dtype() { return at::empty({0}).dtype(); }

namespace at {
extern "C++" {

inline Scalar Tensor::item() const {
  TORCH_CHECK(numel() == 1, "a Tensor with ", numel(), " elements cannot be converted to Scalar");
  if (is_complex()) {
    Tensor parts = view_as_real(resolve_conj().reshape({}));
    return c10::complex<double>(parts[0].item<double>(), parts[1].item<double>());
  }
  if (is_floating_point()) return hubkernels::ask<double>("item", aoti_torch_item_float64, handle());
  if (scalar_type() == kBool) return hubkernels::ask<bool>("item", aoti_torch_item_bool, handle());
  if (scalar_type() == kUInt64) return hubkernels::ask<uint64_t>("item", aoti_torch_item_uint64, handle());
  return hubkernels::ask<int64_t>("item", aoti_torch_item_int64, handle());
}

}  // namespace bridged
}  // namespace at

namespace hubkernels {

// On the CPU and at full precision. Operators on any device accept such an operand.
inline at::Tensor number(const c10::Scalar& value) {
  auto make = [](auto function, auto plain) {
    return at::Tensor::adopt(ask<AtenTensorHandle>("Passing a number", function, plain));
  };
  if (value.isFloatingPoint()) return make(aoti_torch_scalar_to_tensor_float64, value.toDouble());
  if (value.isBoolean()) return make(aoti_torch_scalar_to_tensor_bool, value.toBool());
  if (value.isComplex())
    return at::complex(number(value.toComplexDouble().real()), number(value.toComplexDouble().imag()));
  if (value.type() == c10::kUInt64) return make(aoti_torch_scalar_to_tensor_uint64, value.to<uint64_t>());
  return make(aoti_torch_scalar_to_tensor_int64, value.toLong());
}

// The type that a tensor of this number gets, when nothing else decides.
inline c10::ScalarType natural_type(const c10::Scalar& value) {
  if (value.isIntegral(true)) return value.type();
  c10::ScalarType real = c10::get_default_dtype().toScalarType();
  return value.isComplex() ? at::promote_types(real, real == c10::kHalf ? c10::kComplexHalf : c10::kComplexFloat)
                           : real;
}

// A number changes a tensor's type only if it is of a higher kind: bool, integer, floating, complex.
inline c10::ScalarType promoted(c10::ScalarType type, const c10::Scalar& value) {
  if (value.isBoolean() || c10::isComplexType(type)) return type;
  if (c10::isFloatingType(type)) {
    return value.isComplex() ? at::promote_types(type, type == c10::kHalf ? c10::kComplexHalf : c10::kComplexFloat)
                             : type;
  }
  return value.isIntegral() && type != c10::kBool ? type : natural_type(value);
}

inline at::Tensor converted(const at::Tensor& tensor, c10::ScalarType type) {
  return tensor.scalar_type() == type ? tensor : tensor.to(type);
}

// Calls the overload for two tensors. `self` must have a dimension, or the number's type would win.
template <typename Operator>
at::Tensor with_number(const at::Tensor& self, const c10::Scalar& value, Operator apply) {
  at::Tensor operand = converted(self, promoted(self.scalar_type(), value));
  if (self.dim() > 0) return apply(operand, number(value));
  return Call("aten::_unsafe_view", "", {box(apply(operand.unsqueeze(0), number(value))), box(c10::IntArrayRef())})
      .result<at::Tensor>();
}

using Binary = at::Tensor (at::Tensor::*)(const at::Tensor&) const;
using BinaryInPlace = at::Tensor& (at::Tensor::*)(const at::Tensor&) const;

inline at::Tensor with_number(const at::Tensor& self, const c10::Scalar& value, Binary method) {
  return with_number(self, value,
                     [&](const at::Tensor& left, const at::Tensor& right) { return (left.*method)(right); });
}

inline at::Tensor& with_number_(const at::Tensor& self, const c10::Scalar& value, BinaryInPlace method) {
  c10::ScalarType type = promoted(self.scalar_type(), value);
  at::Tensor operand = type == self.scalar_type() ? number(value) : number(value).to(type);
  ((self.dim() > 0 ? self : self.unsqueeze(0)).*method)(operand);
  return const_cast<at::Tensor&>(self);
}

// Finishes an operation in place that the C ABI offers only out of place.
inline at::Tensor& assign(const at::Tensor& self, const at::Tensor& result) {
  TORCH_CHECK(self.sizes() == result.sizes(), "output with shape ", self.sizes(),
              " doesn't match the broadcast shape ", result.sizes());
  TORCH_CHECK(c10::canCast(result.scalar_type(), self.scalar_type()), "result type ", result.scalar_type(),
              " can't be cast to the desired output type ", self.scalar_type());
  return self.copy_(result);
}

inline at::Tensor& assign_out(at::Tensor& out, const at::Tensor& result) {
  if (out.sizes() != result.sizes()) out.resize_(result.sizes()).as_strided_(result.sizes(), result.strides());
  return assign(out, result);
}

}  // namespace hubkernels
