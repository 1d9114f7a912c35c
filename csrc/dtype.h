// The element types that every kernel serves. Arithmetic is always in float.
#pragma once

#include <cstdint>

namespace activation {

enum class DType { Float32, Float16, BFloat16 };

constexpr int element_size(DType dtype) { return dtype == DType::Float32 ? 4 : 2; }

template <typename Int>
constexpr Int ceil_div(Int a, Int b) {
  return (a + b - 1) / b;
}

}  // namespace activation
