// Element types: their constants and properties, and TypeMeta, which is what `dtype()` returns.
#pragma once

#define HUBKERNELS_FOR_COMPLEX  // See our thrust/type_traits/is_trivially_relocatable.h.
#include <c10/util/complex.h>
#undef HUBKERNELS_FOR_COMPLEX

#include <hubkernels/containers.h>
#include <hubkernels/errors.h>
#include <torch/headeronly/core/ScalarType.h>

namespace c10 {
inline namespace bridged {

#define HUBKERNELS_CONSTANT(type, name) constexpr ScalarType k##name = ScalarType::name;
AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_AND_QINTS(HUBKERNELS_CONSTANT)
#undef HUBKERNELS_CONSTANT

inline size_t elementSize(ScalarType type) {
#define HUBKERNELS_CASE(cpp_type, name) case ScalarType::name: return sizeof(cpp_type);
  switch (type) {
    AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_AND_QINTS(HUBKERNELS_CASE)
    default: TORCH_CHECK(false, "Unknown ScalarType");
  }
#undef HUBKERNELS_CASE
}

inline bool isIntegralType(ScalarType type, bool includeBool = false) {
  return type == kByte || type == kChar || type == kShort || type == kInt || type == kLong ||
         type == kUInt16 || type == kUInt32 || type == kUInt64 || (includeBool && type == kBool);
}

inline bool isFloat8Type(ScalarType type) {
  return type == kFloat8_e5m2 || type == kFloat8_e5m2fnuz || type == kFloat8_e4m3fn ||
         type == kFloat8_e4m3fnuz || type == kFloat8_e8m0fnu;
}

inline bool isReducedFloatingType(ScalarType type) {
  return type == kHalf || type == kBFloat16 || isFloat8Type(type) || type == kFloat4_e2m1fn_x2;
}

inline bool isFloatingType(ScalarType type) {
  return type == kFloat || type == kDouble || isReducedFloatingType(type);
}

inline bool isComplexType(ScalarType type) {
  return type == kComplexHalf || type == kComplexFloat || type == kComplexDouble;
}

inline bool isSignedType(ScalarType type) {
  TORCH_CHECK(!isQIntType(type), "isSignedType not supported for quantized types");
  bool is_unsigned = type == kByte || type == kUInt16 || type == kUInt32 || type == kUInt64 || type == kFloat8_e8m0fnu;
  return !is_unsigned && type != kBool;
}

inline ScalarType toRealValueType(ScalarType type) {
  if (type == kComplexHalf) return kHalf;
  if (type == kComplexFloat) return kFloat;
  return type == kComplexDouble ? kDouble : type;
}

inline bool canCast(ScalarType from, ScalarType to) {
  if (isComplexType(from) && !isComplexType(to)) return false;
  if (isFloatingType(from) && isIntegralType(to)) return false;
  return from == kBool || to != kBool;
}

class TypeMeta {
 public:
  TypeMeta() = default;
  static TypeMeta fromScalarType(ScalarType type) { return TypeMeta(type); }
  template <typename T>
  static TypeMeta Make() { return TypeMeta(CppTypeToScalarType<T>::value); }

  ScalarType toScalarType() const { return type_; }
  bool isScalarType(ScalarType type) const { return type_ == type; }
  template <typename T>
  bool Match() const { return *this == Make<T>(); }
  size_t itemsize() const { return type_ == ScalarType::Undefined ? 0 : elementSize(type_); }

  // The name of the C++ type, as gcc spells it.
  HUBKERNELS_LAZY std::string_view name() const {
#define HUBKERNELS_CASE(cpp_type, name) case ScalarType::name: return spelling<cpp_type>();
    switch (type_) {
      AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_AND_QINTS(HUBKERNELS_CASE)
      default: return "nullptr (uninitialized)";
    }
#undef HUBKERNELS_CASE
  }

  friend bool operator==(TypeMeta left, TypeMeta right) { return left.type_ == right.type_; }
  friend bool operator==(TypeMeta left, ScalarType right) { return left.type_ == right; }
  friend bool operator==(ScalarType left, TypeMeta right) { return left == right.type_; }
  friend bool operator!=(TypeMeta left, TypeMeta right) { return left.type_ != right.type_; }
  friend bool operator!=(TypeMeta left, ScalarType right) { return left.type_ != right; }
  friend bool operator!=(ScalarType left, TypeMeta right) { return left != right.type_; }
  HUBKERNELS_LAZY friend std::ostream& operator<<(std::ostream& out, TypeMeta type) { return out << type.name(); }

 private:
  explicit TypeMeta(ScalarType type) : type_(type) {}

  template <typename T>
  static std::string_view spelling() {
    std::string_view signature = __PRETTY_FUNCTION__;
    signature.remove_prefix(signature.find("T = ") + 4);
    return signature.substr(0, signature.find_first_of(";]"));
  }

  ScalarType type_ = ScalarType::Undefined;
};

inline ScalarType typeMetaToScalarType(TypeMeta type) { return type.toScalarType(); }
inline TypeMeta scalarTypeToTypeMeta(ScalarType type) { return TypeMeta::fromScalarType(type); }

}  // namespace bridged
}  // namespace c10
