// <pybind11/operators.h>: `py::self + py::self` and the like.
#pragma once

#include <hubkernels/pybind/all.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

struct Self {};
inline constexpr Self self = {};

template <typename Bound, typename Operand>
using OperandType = conditional_t<std::is_same_v<Operand, Self>, typename Bound::type, Operand>;

// `Operation` has the method's names, and `apply`. With `self` only on the right, Python calls the reflected method.
template <typename Operation, typename LeftOperand, typename RightOperand>
struct Binary : Definition {
  template <typename Bound, typename... Extra>
  void add_to(Bound& bound, const Extra&... extra) const {
    using Left = OperandType<Bound, LeftOperand>;
    using Right = OperandType<Bound, RightOperand>;
    if constexpr (std::is_same_v<LeftOperand, Self>) {
      bound.def(Operation::kName, &Operation::template apply<Left, Right>, is_operator(), extra...);
    } else {
      auto reflected = [](const Right& right, const Left& left) -> decltype(auto) {
        return Operation::apply(left, right);
      };
      bound.def(Operation::kReflected, reflected, is_operator(), extra...);
    }
  }
};

template <typename Operation>
struct Unary : Definition {
  template <typename Bound, typename... Extra>
  void add_to(Bound& bound, const Extra&... extra) const {
    bound.def(Operation::kName, &Operation::template apply<typename Bound::type>, is_operator(), extra...);
  }
};

#define HUBKERNELS_BINARY(Operation, symbol, name, reflected)                                                  \
  struct Operation {                                                                                           \
    static constexpr const char *kName = "__" name "__", *kReflected = "__" reflected "__";                    \
    template <typename Left, typename Right>                                                                   \
    static auto apply(const Left& left, const Right& right) -> decltype(left symbol right) {                   \
      return left symbol right;                                                                                \
    }                                                                                                          \
  };                                                                                                           \
  inline Binary<Operation, Self, Self> operator symbol(const Self&, const Self&) { return {}; }                \
  template <typename T> Binary<Operation, Self, T> operator symbol(const Self&, const T&) { return {}; }       \
  template <typename T> Binary<Operation, T, Self> operator symbol(const T&, const Self&) { return {}; }

#define HUBKERNELS_IN_PLACE(Operation, symbol, name)                                                           \
  struct Operation {                                                                                           \
    static constexpr const char* kName = "__" name "__";                                                       \
    template <typename Left, typename Right>                                                                   \
    static auto apply(Left& left, const Right& right) -> decltype(left symbol right) { return left symbol right; } \
  };                                                                                                           \
  template <typename T> Binary<Operation, Self, T> operator symbol(const Self&, const T&) { return {}; }

#define HUBKERNELS_UNARY(Operation, function, name, expression)                                                \
  struct Operation {                                                                                           \
    static constexpr const char* kName = "__" name "__";                                                       \
    template <typename T>                                                                                      \
    static auto apply(const T& operand) -> decltype(expression) { return expression; }                         \
  };                                                                                                           \
  inline Unary<Operation> function(const Self&) { return {}; }

HUBKERNELS_BINARY(Add, +, "add", "radd")
HUBKERNELS_BINARY(Subtract, -, "sub", "rsub")
HUBKERNELS_BINARY(Multiply, *, "mul", "rmul")
HUBKERNELS_BINARY(Divide, /, "truediv", "rtruediv")
HUBKERNELS_BINARY(Remainder, %, "mod", "rmod")
HUBKERNELS_BINARY(ShiftLeft, <<, "lshift", "rlshift")
HUBKERNELS_BINARY(ShiftRight, >>, "rshift", "rrshift")
HUBKERNELS_BINARY(And, &, "and", "rand")
HUBKERNELS_BINARY(Or, |, "or", "ror")
HUBKERNELS_BINARY(Xor, ^, "xor", "rxor")
HUBKERNELS_BINARY(Equal, ==, "eq", "eq")
HUBKERNELS_BINARY(Unequal, !=, "ne", "ne")
HUBKERNELS_BINARY(Less, <, "lt", "gt")
HUBKERNELS_BINARY(AtMost, <=, "le", "ge")
HUBKERNELS_BINARY(Greater, >, "gt", "lt")
HUBKERNELS_BINARY(AtLeast, >=, "ge", "le")
HUBKERNELS_IN_PLACE(AddInPlace, +=, "iadd")
HUBKERNELS_IN_PLACE(SubtractInPlace, -=, "isub")
HUBKERNELS_IN_PLACE(MultiplyInPlace, *=, "imul")
HUBKERNELS_IN_PLACE(DivideInPlace, /=, "itruediv")
HUBKERNELS_IN_PLACE(RemainderInPlace, %=, "imod")
HUBKERNELS_IN_PLACE(ShiftLeftInPlace, <<=, "ilshift")
HUBKERNELS_IN_PLACE(ShiftRightInPlace, >>=, "irshift")
HUBKERNELS_IN_PLACE(AndInPlace, &=, "iand")
HUBKERNELS_IN_PLACE(OrInPlace, |=, "ior")
HUBKERNELS_IN_PLACE(XorInPlace, ^=, "ixor")
HUBKERNELS_UNARY(Negate, operator-, "neg", -operand)
HUBKERNELS_UNARY(Plus, operator+, "pos", +operand)
HUBKERNELS_UNARY(Invert, operator~, "invert", ~operand)
HUBKERNELS_UNARY(Truth, operator!, "bool", !!operand)
HUBKERNELS_UNARY(Absolute, abs, "abs", std::abs(operand))
HUBKERNELS_UNARY(Hash, hash, "hash", std::hash<T>()(operand))
#undef HUBKERNELS_BINARY
#undef HUBKERNELS_IN_PLACE
#undef HUBKERNELS_UNARY

}  // namespace detail

using detail::hash;
using detail::self;

HUBKERNELS_PYBIND_END
