// How the blocks of a cooperative launch, which all run at once, pass sums to one another through global memory.
//
// A block writes two sums as one 8-byte word into a slot that was marked as empty, and the others poll that slot: one
// trip to L2 and back, with no fence or atomic. The marks need the only barrier across the grid, and it passes while
// the first loads are in flight.
#pragma once

// The macro keeps libcu++ out. The barrier does not need that library, which takes seconds to parse.
#define _CG_LIMIT_INCLUDED_DEPENDENCIES
#include <cooperative_groups.h>

#include <cstdint>

namespace activation::norm {

constexpr uint32_t kEmptyHalf = 0xffffffffu;  // A NaN.

__device__ inline void mark_empty(uint64_t* slot) { *slot = uint64_t{kEmptyHalf} << 32; }
__device__ inline bool is_empty(float2 sums) { return __float_as_uint(sums.y) == kEmptyHalf; }

__device__ inline void write_slot(uint64_t* slot, float2 sums) {
  const uint64_t word = uint64_t{min(__float_as_uint(sums.y), kEmptyHalf - 1)} << 32 | __float_as_uint(sums.x);
  asm volatile("st.relaxed.gpu.global.b64 [%0], %1;" ::"l"(slot), "l"(word) : "memory");
}

// Gives zeros for a slot that is not `wanted`.
__device__ inline float2 read_slot(const uint64_t* slot, bool wanted = true) {
  uint64_t word = 0;
  if (wanted) asm volatile("ld.relaxed.gpu.global.b64 %0, [%1];" : "=l"(word) : "l"(slot) : "memory");
  return {__uint_as_float(word), __uint_as_float(word >> 32)};
}

// A barrier across the grid in two halves, with work between them. All threads call both, in the same place.
class GridBarrier {
 public:
  __device__ void arrive() { token_ = cooperative_groups::this_grid().barrier_arrive(); }
  __device__ void wait() { cooperative_groups::this_grid().barrier_wait(static_cast<Token&&>(token_)); }

 private:
  using Token = cooperative_groups::grid_group::arrival_token;
  Token token_{};
};

}  // namespace activation::norm
