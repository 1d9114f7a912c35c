// A number of any element type. Converting it raises an error where the value would not fit.
#pragma once

#include <c10/util/overflows.h>
#include <hubkernels/scalar_type.h>

namespace hubkernels {
struct ScalarParts;
}

namespace c10 {

class Scalar {
 public:
  Scalar() = default;

#define HUBKERNELS_FROM(cpp_type, kind, field) Scalar(cpp_type value) : type_(kind) { field = value; }
  HUBKERNELS_FROM(int8_t, kLong, integer_)
  HUBKERNELS_FROM(int16_t, kLong, integer_)
  HUBKERNELS_FROM(int32_t, kLong, integer_)
  HUBKERNELS_FROM(int64_t, kLong, integer_)
  HUBKERNELS_FROM(long long, kLong, integer_)
  HUBKERNELS_FROM(uint8_t, kLong, integer_)
  HUBKERNELS_FROM(uint16_t, kLong, integer_)
  HUBKERNELS_FROM(uint32_t, kLong, integer_)
  HUBKERNELS_FROM(uint64_t, value > INT64_MAX ? kUInt64 : kLong, integer_)
  HUBKERNELS_FROM(float, kDouble, real_)
  HUBKERNELS_FROM(double, kDouble, real_)
  HUBKERNELS_FROM(Half, kDouble, real_)
  HUBKERNELS_FROM(BFloat16, kDouble, real_)
  HUBKERNELS_FROM(Float8_e4m3fn, kDouble, real_)
  HUBKERNELS_FROM(Float8_e5m2, kDouble, real_)
#undef HUBKERNELS_FROM

  // A template, so that a pointer does not become a Scalar by way of bool.
  template <typename T, std::enable_if_t<std::is_same_v<T, bool>, int> = 0>
  Scalar(T value) : type_(kBool), integer_(value) {}
  template <typename T>
  Scalar(complex<T> value) : type_(kComplexDouble), real_(value.real()), imaginary_(value.imag()) {}

  ScalarType type() const { return type_; }
  bool isBoolean() const { return type_ == kBool; }
  bool isIntegral(bool includeBool = false) const { return isIntegralType(type_, includeBool); }
  bool isFloatingPoint() const { return type_ == kDouble; }
  bool isComplex() const { return type_ == kComplexDouble; }

  template <typename T>
  T to() const {
    if (isComplex()) return convert<T>(complex<double>(real_, imaginary_));
    if (isFloatingPoint()) return convert<T>(real_);
    if (type_ == kUInt64) return convert<T>(static_cast<uint64_t>(integer_));
    return convert<T>(integer_);
  }

  HUBKERNELS_LAZY bool toBool() const { return to<bool>(); }
  HUBKERNELS_LAZY uint8_t toByte() const { return to<uint8_t>(); }
  HUBKERNELS_LAZY int8_t toChar() const { return to<int8_t>(); }
  HUBKERNELS_LAZY int16_t toShort() const { return to<int16_t>(); }
  HUBKERNELS_LAZY int toInt() const { return to<int>(); }
  HUBKERNELS_LAZY int64_t toLong() const { return to<int64_t>(); }
  HUBKERNELS_LAZY Half toHalf() const { return to<Half>(); }
  HUBKERNELS_LAZY BFloat16 toBFloat16() const { return to<BFloat16>(); }
  HUBKERNELS_LAZY float toFloat() const { return to<float>(); }
  HUBKERNELS_LAZY double toDouble() const { return to<double>(); }
  HUBKERNELS_LAZY uint64_t toUInt64() const { return to<uint64_t>(); }
  HUBKERNELS_LAZY complex<float> toComplexFloat() const { return to<complex<float>>(); }
  HUBKERNELS_LAZY complex<double> toComplexDouble() const { return to<complex<double>>(); }

  Scalar operator-() const {
    TORCH_CHECK(!isBoolean(), "torch boolean negative, the `-` operator, is not supported.");
    Scalar negated = *this;
    negated.integer_ = static_cast<int64_t>(-static_cast<uint64_t>(integer_));
    negated.real_ = -real_;
    negated.imaginary_ = -imaginary_;
    return negated;
  }

  HUBKERNELS_LAZY friend std::ostream& operator<<(std::ostream& out, const Scalar& value) {
    if (value.isBoolean()) return out << (value.integer_ ? "true" : "false");
    if (value.isComplex()) return out << value.toComplexDouble();
    if (value.isFloatingPoint()) return out << value.real_;
    return out << value.toLong();
  }

 private:
  friend struct hubkernels::ScalarParts;

  static const char* cpp_name(ScalarType type) {
#define HUBKERNELS_CASE(cpp_type, name) if (type == ScalarType::name) return #cpp_type;
    AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_AND_QINTS(HUBKERNELS_CASE)
#undef HUBKERNELS_CASE
    return "";
  }

  template <typename To, typename From>
  static To convert(From value) {
    if constexpr (std::is_same_v<To, bool>) {
      return value != From(0);
    } else {
      TORCH_CHECK(!overflows<To>(value), "value cannot be converted to type ",
                  cpp_name(CppTypeToScalarType<To>::value), " without overflow");
      if constexpr (is_complex<From>::value && !is_complex<To>::value) {
        return static_cast<To>(value.real());
      } else {
        return static_cast<To>(value);
      }
    }
  }

  ScalarType type_ = kLong;
  int64_t integer_ = 0;
  double real_ = 0;
  double imaginary_ = 0;
};

}  // namespace c10

// Reads a Scalar of a known kind, without the checks that make `to` slow to compile.
struct hubkernels::ScalarParts {
  explicit ScalarParts(const c10::Scalar& value)
      : integer(value.integer_), real(value.real_), imaginary(value.imaginary_) {}
  int64_t integer;
  double real, imaginary;
};
