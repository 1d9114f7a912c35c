// How a C++ type is written in a signature, such as `list[torch.Tensor]`. A hint is constant data, and needs no code.
#pragma once

#include <hubkernels/pybind/common.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

enum class Side : uint8_t { kEither, kArgument, kResult };

// A text, the name that a class has when the signature is written, or else a number.
struct Word {
  const char* as_argument = nullptr;
  const char* as_result = nullptr;
  const std::type_info* type = nullptr;
  size_t number = 0;
  Side side = Side::kEither;  // Within a Callable, the place of the whole hint does not decide.
};

template <size_t kSize>
struct Hint {
  Word words[kSize];
};

template <size_t kLeft, size_t kRight>
constexpr Hint<kLeft + kRight> operator+(const Hint<kLeft>& left, const Hint<kRight>& right) {
  Hint<kLeft + kRight> sum;
  for (size_t i = 0; i < kLeft; ++i) sum.words[i] = left.words[i];
  for (size_t i = 0; i < kRight; ++i) sum.words[kLeft + i] = right.words[i];
  return sum;
}

constexpr Hint<1> io_name(const char* as_argument, const char* as_result) { return {{Word{as_argument, as_result}}}; }
constexpr Hint<1> const_name(const char* text) { return io_name(text, text); }
constexpr Hint<1> _(const char* text) { return const_name(text); }

template <typename T>
constexpr Hint<1> const_name() { return {{Word{nullptr, nullptr, &typeid(T)}}}; }

template <size_t kNumber>
constexpr Hint<1> const_name() { return {{Word{nullptr, nullptr, nullptr, kNumber}}}; }

template <size_t kLeft, size_t kRight>
constexpr auto operator|(const Hint<kLeft>& left, const Hint<kRight>& right) {
  return left + const_name(" | ") + right;
}

constexpr Hint<1> concat() { return const_name(""); }

template <typename First, typename... Rest>
constexpr auto concat(const First& first, const Rest&... rest) { return (first + ... + (const_name(", ") + rest)); }

template <size_t kSize>
constexpr Hint<kSize> on_side(Side side, Hint<kSize> hint) {
  for (Word& word : hint.words) {
    if (word.side == Side::kEither) word.side = side;
  }
  return hint;
}

}  // namespace detail
HUBKERNELS_PYBIND_END
