// Written by scripts/generate_bridge.py from torch's schemas. Do not edit.
#pragma once

#include <hubkernels/numbers.h>

namespace at {
extern "C++" {
inline Tensor Tensor::bitwise_and(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::bitwise_and)); }
inline Tensor& Tensor::bitwise_and_(const Scalar& other) const { return hubkernels::with_number_(*this, other, hubkernels::BinaryInPlace(&Tensor::bitwise_and_)); }
inline Tensor Tensor::bitwise_left_shift(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::bitwise_left_shift)); }
inline Tensor Tensor::bitwise_or(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::bitwise_or)); }
inline Tensor& Tensor::bitwise_or_(const Scalar& other) const { return hubkernels::with_number_(*this, other, hubkernels::BinaryInPlace(&Tensor::bitwise_or_)); }
inline Tensor Tensor::bitwise_right_shift(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::bitwise_right_shift)); }
inline Tensor Tensor::bitwise_xor(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::bitwise_xor)); }
inline Tensor& Tensor::bitwise_xor_(const Scalar& other) const { return hubkernels::with_number_(*this, other, hubkernels::BinaryInPlace(&Tensor::bitwise_xor_)); }
inline Tensor Tensor::div(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::div)); }
inline Tensor& Tensor::div_(const Scalar& other) const { return hubkernels::with_number_(*this, other, hubkernels::BinaryInPlace(&Tensor::div_)); }
inline Tensor Tensor::eq(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::eq)); }
inline Tensor Tensor::floor_divide(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::floor_divide)); }
inline Tensor& Tensor::floor_divide_(const Scalar& other) const { return hubkernels::with_number_(*this, other, hubkernels::BinaryInPlace(&Tensor::floor_divide_)); }
inline Tensor Tensor::fmod(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::fmod)); }
inline Tensor Tensor::ge(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::ge)); }
inline Tensor Tensor::gt(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::gt)); }
inline Tensor Tensor::le(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::le)); }
inline Tensor Tensor::lt(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::lt)); }
inline Tensor Tensor::mul(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::mul)); }
inline Tensor& Tensor::mul_(const Scalar& other) const { return hubkernels::with_number_(*this, other, hubkernels::BinaryInPlace(&Tensor::mul_)); }
inline Tensor Tensor::ne(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::ne)); }
inline Tensor Tensor::remainder(const Scalar& other) const { return hubkernels::with_number(*this, other, hubkernels::Binary(&Tensor::remainder)); }
inline Tensor& Tensor::remainder_(const Scalar& other) const { return hubkernels::with_number_(*this, other, hubkernels::BinaryInPlace(&Tensor::remainder_)); }
}
}
