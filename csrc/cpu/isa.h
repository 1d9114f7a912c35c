// Elements on the CPU, and the choice of instruction set at run time.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "dtype.h"

namespace activation::cpu {

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

// Calls `body(T{})` with the element type: dispatch(dtype, [&](auto zero) { using T = decltype(zero); }).
template <typename Body>
auto dispatch(DType dtype, Body&& body) {
  if (dtype == DType::Float32) return body(float{});
  if (dtype == DType::Float16) return body(Half{});
  return body(BFloat16{});
}

#ifdef __x86_64__

enum class Isa { Baseline, Avx2, Avx512 };

// The best that this CPU runs. ATEN_CPU_CAPABILITY=avx2 or =default lowers it, as it does for torch.
inline Isa best_isa() {
  static const Isa best = [] {
    const char* variable = std::getenv("ATEN_CPU_CAPABILITY");
    const std::string_view limit = variable ? variable : "";
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("f16c");
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (!avx2 || limit == "default") return Isa::Baseline;
    return avx512 && limit != "avx2" ? Isa::Avx512 : Isa::Avx2;
  }();
  return best;
}

// The copy of a function for the best instruction set: SIMD_BEST(function<T>)(arguments).
#define SIMD_BEST(...)                                \
  (best_isa() == Isa::Avx512 ? avx512::__VA_ARGS__    \
   : best_isa() == Isa::Avx2 ? avx2::__VA_ARGS__      \
                             : baseline::__VA_ARGS__)

#else

#define SIMD_BEST(...) (baseline::__VA_ARGS__)

#endif

}  // namespace activation::cpu
