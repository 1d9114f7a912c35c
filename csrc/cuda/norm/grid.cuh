// Strategy "grid", for planes that are large or few: a team is any number of blocks, up to the whole GPU.
//
// A cooperative launch guarantees that all blocks run at once, so they may wait for one another. Each team takes
// group after group. A block writes its sums as one 8-byte word into a slot that was marked as empty, and polls
// the slots of its team: one trip to L2 and back, with no fence or atomic. The marks need the only barrier across
// the grid, which passes while the first loads are in flight.
#pragma once

#include <cooperative_groups.h>

#include "cuda/norm/plan.h"

namespace activation::norm {

class GridExchange {
 public:
  __device__ GridExchange(const Plan& plan, uint64_t* slots, int member) : plan_(plan), slots_(slots), member_(member) {}

  __device__ void open(uint32_t first_group, uint32_t teams) {
    if (threadIdx.x < plan_.width) {
#pragma unroll 1
      for (uint32_t group = first_group; group < plan_.groups; group += teams) *slot(group, member_, threadIdx.x) = kEmpty;
    }
    token_ = cooperative_groups::this_grid().barrier_arrive();
  }

  // Also a barrier for the block.
  __device__ void publish(uint32_t group, bool first, bool owner, float2 summary) {
    if (owner) {
      const uint64_t word = uint64_t{__float_as_uint(summary.y)} << 32 | __float_as_uint(summary.x);
      *slot(group, member_, threadIdx.x) = word == kEmpty ? kEmpty - 1 : word;  // Both are NaNs.
    }
    if (first) {
      cooperative_groups::this_grid().barrier_wait(static_cast<Token&&>(token_));
    } else {
      __syncthreads();
    }
  }

  __device__ float2 read(uint32_t group, int member, int column) const {
    const uint64_t word = *slot(group, member, column);
    return {__uint_as_float(word), __uint_as_float(word >> 32)};
  }

  __device__ static bool is_empty(float2 summary) {
    return (__float_as_uint(summary.x) & __float_as_uint(summary.y)) == static_cast<uint32_t>(kEmpty);
  }

 private:
  using Token = cooperative_groups::grid_group::arrival_token;
  static constexpr uint64_t kEmpty = ~uint64_t{0};

  __device__ volatile uint64_t* slot(uint32_t group, int member, int column) const {
    return slots_ + size_t{group} * (plan_.members * plan_.width) + (member * plan_.width + column);
  }

  const Plan& plan_;
  uint64_t* slots_;
  int member_;
  Token token_{};
};

}  // namespace activation::norm
