// The other operators that take a Scalar, each by way of one that takes tensors only.
#pragma once

#include <hubkernels/arithmetic.h>
#include <hubkernels/generated/scalar_methods.h>

namespace hubkernels {

inline c10::ScalarType clamped_type(const at::Tensor& tensor, const std::optional<c10::Scalar>& min,
                                    const std::optional<c10::Scalar>& max) {
  c10::ScalarType type = promoted(promoted(tensor.scalar_type(), min.value_or(false)), max.value_or(false));
  TORCH_CHECK_NOT_IMPLEMENTED(type != c10::kBool, "\"clamp\" not implemented for 'Bool'");
  return type;
}

enum class Side { Min, Max };

// From torch 2.15, a limit that the integer type cannot hold has no effect, or is refused if it would have one.
inline c10::Scalar within_range(const at::Tensor& tensor, const c10::Scalar& value, Side side) {
  if (tensor.itemsize() == 8 || !torch_is_at_least(2, 15)) return value;
  const int64_t count = int64_t{1} << 8 * tensor.itemsize(), least = tensor.is_signed() ? -count / 2 : 0;
  const double wanted = value.toDouble(), most = least + count - 1;
  TORCH_CHECK(side == Side::Min ? wanted <= most : wanted >= least, "Clamp ", side == Side::Min ? "min" : "max",
              " value ", wanted, " is outside the representable range of ", tensor.scalar_type());
  return static_cast<int64_t>(wanted < least ? least : wanted > most ? most : wanted);
}

// A limit of `clamp`. It is on the tensor's device, because `clamp` takes no operand from the CPU.
inline std::optional<at::Tensor> bound(const at::Tensor& tensor, const std::optional<c10::Scalar>& value, Side side) {
  if (!value) return std::nullopt;
  at::Tensor limit = at::empty({}, tensor.options());
  if (tensor.is_floating_point()) return limit.fill_(number(*value).to(tensor.scalar_type()));
  return limit.fill_(tensor.is_complex() ? *value : within_range(tensor, *value, side));
}

}  // namespace hubkernels

namespace at {
extern "C++" {

inline Tensor& Tensor::fill_(const Scalar& value) const {
  // The C function takes a double, and checks its range as ATen does.
  constexpr double kExactIntegers = 1LL << 53;
  if (value.isComplex() && is_complex()) return fill_(hubkernels::number(value));
  double plain = value.toDouble();
  if (value.isIntegral() && std::abs(plain) >= kExactIntegers && itemsize() == 8)
    return fill_(hubkernels::number(value));
  if (value.isIntegral() && plain < 0 && isIntegralType(scalar_type()) && !is_signed()) {
    // A negative integer wraps around, where a negative double is out of range.
    if (scalar_type() == kByte) return fill_(value.toByte());
    if (scalar_type() == kUInt16) return fill_(value.to<uint16_t>());
    if (scalar_type() == kUInt32) return fill_(value.to<uint32_t>());
    return fill_(value.to<uint64_t>());
  }
  hubkernels::check(aoti_torch_aten_fill__Scalar(handle(), plain), "aten::fill_");
  return const_cast<Tensor&>(*this);
}

inline Tensor Tensor::masked_fill(const Tensor& mask, const Scalar& value) const {
  return masked_fill(mask, hubkernels::number(value));
}
inline Tensor& Tensor::masked_fill_(const Tensor& mask, const Scalar& value) const {
  return masked_fill_(mask, hubkernels::number(value));
}
inline Tensor Tensor::index_fill(int64_t dim, const Tensor& index, const Scalar& value) const {
  return index_fill(dim, index, hubkernels::number(value));
}
inline Tensor& Tensor::index_fill_(int64_t dim, const Tensor& index, const Scalar& value) const {
  return index_fill_(dim, index, hubkernels::number(value));
}
inline Tensor Tensor::scatter(int64_t dim, const Tensor& index, const Scalar& value) const {
  return scatter(dim, index, new_empty({}).fill_(value).expand(index.sizes()));
}
inline Tensor& Tensor::scatter_(int64_t dim, const Tensor& index, const Scalar& value) const {
  return scatter_(dim, index, new_empty({}).fill_(value).expand(index.sizes()));
}

inline Tensor Tensor::clamp(const std::optional<Scalar>& min, const std::optional<Scalar>& max) const {
  Tensor operand = hubkernels::converted(*this, hubkernels::clamped_type(*this, min, max));
  auto lower = hubkernels::bound(operand, min, hubkernels::Side::Min);
  return operand.clamp(lower, hubkernels::bound(operand, max, hubkernels::Side::Max));
}
inline Tensor& Tensor::clamp_(const std::optional<Scalar>& min, const std::optional<Scalar>& max) const {
  ScalarType type = hubkernels::clamped_type(*this, min, max);
  TORCH_CHECK(type == scalar_type(), "result type ", type, " can't be cast to the desired output type ", dtype());
  auto lower = hubkernels::bound(*this, min, hubkernels::Side::Min);
  return clamp_(lower, hubkernels::bound(*this, max, hubkernels::Side::Max));
}
inline Tensor Tensor::clamp_min(const Scalar& min) const { return clamp(min, std::nullopt); }
inline Tensor Tensor::clamp_max(const Scalar& max) const { return clamp(std::optional<Scalar>(), max); }
inline Tensor& Tensor::clamp_min_(const Scalar& min) const { return clamp_(min, std::nullopt); }
inline Tensor& Tensor::clamp_max_(const Scalar& max) const { return clamp_(std::optional<Scalar>(), max); }

inline Tensor Tensor::div(const Scalar& other, std::optional<std::string_view> rounding_mode) const {
  return hubkernels::with_number(
      *this, other, [&](const Tensor& left, const Tensor& right) { return left.div(right, rounding_mode); });
}

inline Tensor Tensor::pow(const Scalar& exponent) const {
  TORCH_CHECK(!(isIntegralType(scalar_type(), true) && exponent.isIntegral() && exponent.toLong() < 0),
              "Integers to negative integer powers are not allowed.");
  // ATen has formulas for these exponents, and they differ from the general one at infinity and zero.
  if (!exponent.isComplex() && (!isIntegralType(scalar_type(), true) || exponent.isFloatingPoint())) {
    Tensor base = hubkernels::converted(*this, hubkernels::promoted(scalar_type(), exponent));
    if (exponent.toDouble() == 2) return base.mul(base);
    if (exponent.toDouble() == 0.5) return base.sqrt();
    if (exponent.toDouble() == -0.5) return base.rsqrt();
    if (exponent.toDouble() == -1) return base.reciprocal();
  }
  return hubkernels::with_number(*this, exponent, hubkernels::Binary(&Tensor::pow));
}

inline Tensor where(const Tensor& condition, const Tensor& self, const Scalar& other) {
  ScalarType type = hubkernels::promoted(self.scalar_type(), other);
  return where(condition, self.to(type), empty({}, self.options().dtype(type)).fill_(other));
}
inline Tensor where(const Tensor& condition, const Scalar& self, const Tensor& other) {
  ScalarType type = hubkernels::promoted(other.scalar_type(), self);
  return where(condition, empty({}, other.options().dtype(type)).fill_(self), other.to(type));
}
inline Tensor where(const Tensor& condition, const Scalar& self, const Scalar& other) {
  ScalarType type = hubkernels::promoted(hubkernels::natural_type(self), other);
  return where(condition, empty({}, condition.options().dtype(type)).fill_(self), other);
}

// Only without beta and alpha. For matrices, `linear` is one call of addmm.
inline Tensor Tensor::addmm(const Tensor& mat1, const Tensor& mat2) const {
  TORCH_CHECK(mat1.dim() == 2, "mat1 must be a matrix, got ", mat1.dim(), "-D tensor");
  TORCH_CHECK(mat2.dim() == 2, "mat2 must be a matrix, got ", mat2.dim(), "-D tensor");
  return linear(mat1, mat2.t(), *this);
}
inline Tensor& Tensor::addmm_(const Tensor& mat1, const Tensor& mat2) const {
  return hubkernels::assign(*this, addmm(mat1, mat2));
}
inline Tensor addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2) { return self.addmm(mat1, mat2); }
inline Tensor& addmm_out(Tensor& out, const Tensor& self, const Tensor& mat1, const Tensor& mat2) {
  return hubkernels::assign_out(out, self.addmm(mat1, mat2));
}

}  // namespace bridged
}  // namespace at
