// Addition and subtraction, whose schemas have a Scalar, `alpha`, in every overload; and C++'s operators.
#pragma once

#include <hubkernels/numbers.h>

namespace hubkernels {

// One C function subtracts, and its alpha is a double, which integers refuse. For them, the one operator
// that reads its Scalars from a tensor computes left + alpha * 1 * right.
inline at::Tensor add_integers(const at::Tensor& left, const at::Tensor& right, const c10::Scalar& alpha,
                               c10::ScalarType type) {
  c10::Device device = left.is_cpu() ? right.device() : left.device();
  at::Tensor first = left.dim() == 0 ? left.to(device) : left;
  at::Tensor one = at::ones({}, at::dtype(type).device(device));
  Call call("aten::_foreach_addcmul", "Tensor",
            {box(at::TensorList(first)), box(at::TensorList(one)), box(at::TensorList(right)),
             box(number(alpha).unsqueeze(0))});
  return call.result<std::vector<at::Tensor>>()[0];
}

inline at::Tensor add_or_subtract(const at::Tensor& left, const at::Tensor& right, const c10::Scalar& alpha,
                                  bool subtract) {
  c10::ScalarType type = left.scalar_type() == right.scalar_type() ? left.scalar_type() : at::result_type(left, right);
  TORCH_CHECK(!alpha.isBoolean() || type == c10::kBool, "Boolean alpha only supported for Boolean results.");
  TORCH_CHECK(alpha.isIntegral(true) || !c10::isIntegralType(type, true),
              "For integral input tensors, argument alpha must not be a floating point number.");
  TORCH_CHECK(!alpha.isComplex() || c10::isComplexType(type),
              "For non-complex input tensors, argument alpha must not be a complex number.");

  if (type == c10::kBool) return left.logical_or(alpha.toBool() ? right : at::zeros_like(right));
  if (c10::isIntegralType(type)) return add_integers(left, right, subtract ? -alpha : alpha, type);
  if (alpha.isComplex()) return add_or_subtract(left, right.to(type).mul(alpha), 1, subtract);
  if (left.scalar_type() == c10::kBool) return add_or_subtract(left.to(type), right, alpha, subtract);
  if (right.scalar_type() == c10::kBool) return add_or_subtract(left, right.to(type), alpha, subtract);
  double factor = subtract ? alpha.toDouble() : -alpha.toDouble();
  return at::Tensor::adopt(ask<AtenTensorHandle>(subtract ? "aten::sub" : "aten::add", aoti_torch_aten_subtract_Tensor,
                                                 left.handle(), right.handle(), factor));
}

inline void refuse_bool_subtraction(c10::ScalarType left, c10::ScalarType right) {
  TORCH_CHECK_NOT_IMPLEMENTED(left != c10::kBool || right != c10::kBool,
                              "Subtraction, the `-` operator, with two bool tensors is not supported. "
                              "Use the `^` or `logical_xor()` operator instead.");
  TORCH_CHECK_NOT_IMPLEMENTED(left != c10::kBool && right != c10::kBool,
                              "Subtraction, the `-` operator, with a bool tensor is not supported. If you are "
                              "trying to invert a mask, use the `~` or `logical_not()` operator instead.");
}

}  // namespace hubkernels

namespace at {
extern "C++" {

inline Tensor Tensor::add(const Tensor& other, const Scalar& alpha) const {
  return hubkernels::add_or_subtract(*this, other, alpha, false);
}

inline Tensor Tensor::sub(const Tensor& other, const Scalar& alpha) const {
  hubkernels::refuse_bool_subtraction(scalar_type(), other.scalar_type());
  return hubkernels::add_or_subtract(*this, other, alpha, true);
}

inline Tensor Tensor::add(const Scalar& other, const Scalar& alpha) const {
  return hubkernels::with_number(*this, other,
                                 [&](const Tensor& left, const Tensor& right) { return left.add(right, alpha); });
}

inline Tensor Tensor::sub(const Scalar& other, const Scalar& alpha) const {
  hubkernels::refuse_bool_subtraction(scalar_type(), other.type());
  return hubkernels::with_number(*this, other,
                                 [&](const Tensor& left, const Tensor& right) { return left.sub(right, alpha); });
}

inline Tensor& Tensor::add_(const Tensor& other, const Scalar& alpha) const {
  return hubkernels::assign(*this, add(other, alpha));
}
inline Tensor& Tensor::add_(const Scalar& other, const Scalar& alpha) const {
  return hubkernels::assign(*this, add(other, alpha));
}
inline Tensor& Tensor::sub_(const Tensor& other, const Scalar& alpha) const {
  return hubkernels::assign(*this, sub(other, alpha));
}
inline Tensor& Tensor::sub_(const Scalar& other, const Scalar& alpha) const {
  return hubkernels::assign(*this, sub(other, alpha));
}

inline Tensor& add_out(Tensor& out, const Tensor& self, const Tensor& other, const Scalar& alpha = 1) {
  return hubkernels::assign_out(out, self.add(other, alpha));
}
inline Tensor& sub_out(Tensor& out, const Tensor& self, const Tensor& other, const Scalar& alpha = 1) {
  return hubkernels::assign_out(out, self.sub(other, alpha));
}

// `reversed` is the result with the number on the left.
#define HUBKERNELS_OPERATOR(symbol, method, reversed)                                      \
  inline Tensor operator symbol(const Tensor& x, const Tensor& y) { return x.method(y); } \
  inline Tensor operator symbol(const Tensor& x, const Scalar& y) { return x.method(y); } \
  inline Tensor operator symbol(const Scalar& x, const Tensor& y) { return reversed; }
HUBKERNELS_OPERATOR(+, add, y.add(x))
HUBKERNELS_OPERATOR(-, sub, empty_like(y).fill_(x).sub_(y))
HUBKERNELS_OPERATOR(*, mul, y.mul(x))
HUBKERNELS_OPERATOR(/, div, empty_like(y).fill_(x).div_(y))
HUBKERNELS_OPERATOR(%, remainder, empty_like(y).fill_(x).remainder_(y))
HUBKERNELS_OPERATOR(&, bitwise_and, y.bitwise_and(x))
HUBKERNELS_OPERATOR(|, bitwise_or, y.bitwise_or(x))
HUBKERNELS_OPERATOR(^, bitwise_xor, y.bitwise_xor(x))
HUBKERNELS_OPERATOR(<, lt, y.gt(x))
HUBKERNELS_OPERATOR(<=, le, y.ge(x))
HUBKERNELS_OPERATOR(>, gt, y.lt(x))
HUBKERNELS_OPERATOR(>=, ge, y.le(x))
HUBKERNELS_OPERATOR(==, eq, y.eq(x))
HUBKERNELS_OPERATOR(!=, ne, y.ne(x))
#undef HUBKERNELS_OPERATOR

}  // namespace bridged
}  // namespace at
