// How threads add their sums. The order follows from the plan alone, so results are the same from run to run.
#pragma once

#include <cuda_runtime.h>

#include "cuda/norm/planner/plan.h"

namespace activation::norm {

__device__ inline float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }

// Moves `part` into `sum`, and leaves in it what rounding lost, for the next time (Kahan's summation).
__device__ inline void move_into(float2& sum, float2& part) {
  const float2 before = sum;
  sum = sum + part;
  part = {part.x - (sum.x - before.x), part.y - (sum.y - before.y)};
}

__device__ inline float from_lane(float value, int mask) { return __shfl_xor_sync(0xffffffffu, value, mask); }
__device__ inline float2 from_lane(float2 value, int mask) {
  return {from_lane(value.x, mask), from_lane(value.y, mask)};
}

// Adds over the lanes that are `stride` apart within a run of `span`, both powers of two. Each gets the total.
template <typename Sum>
__device__ Sum add_lanes(Sum sum, int stride = 1, int span = kWarp) {
#pragma unroll
  for (int mask = 1; mask < kWarp; mask *= 2) {
    if (mask >= stride && mask < span) sum = sum + from_lane(sum, mask);
  }
  return sum;
}

}  // namespace activation::norm
