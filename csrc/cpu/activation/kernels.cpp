// Forward:   out = round(f(gate)) × up
// Backward:  grad_gate = grad × up × f′(gate),  grad_up = grad × f(gate)
//
// One pass in float. Threads share the elements equally, whether they form one long row or many short ones.

#include "activation.h"
#include "cpu/parallel.h"

#define SIMD_CODE "cpu/activation/rows.h"
#include "cpu/simd.h"

namespace activation::cpu {

constexpr int64_t kGrain = 16384;  // Fewer elements take less time than waking a thread.

void activate(Pass pass, const Problem& problem) {
  const auto serve_row = dispatch(problem.dtype, [&](auto zero) {
    return activation::dispatch(problem.function, [&](auto function) {
      using T = decltype(zero);
      constexpr Function F = unrounded(decltype(function)::value);
      return pass == Pass::Forward ? SIMD_BEST(activate_row<Pass::Forward, F, T>)
                                   : SIMD_BEST(activate_row<Pass::Backward, F, T>);
    });
  });
  parallel_for(problem.rows * problem.columns, kGrain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin / problem.columns, column = begin % problem.columns; begin < end; ++row, column = 0) {
      const int64_t count = std::min(problem.columns - column, end - begin);
      serve_row(problem.from(row, column), count);
      begin += count;
    }
  });
}

}  // namespace activation::cpu
