// The sums that a pass takes over a plane, and how threads add theirs. The order of addition follows from the
// plan alone, so results are the same from run to run.
#pragma once

#include <cuda_runtime.h>

namespace activation::norm {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

// The sums of (x - pivot) and of its square. Near the mean, the pivot keeps them from cancelling; and with a
// common pivot, two of them simply add, without the division of a Welford step.
struct alignas(16) Moments {
  float count, pivot, sum, squares;

  __device__ void move_to(float new_pivot) {
    const float shift = pivot - new_pivot;
    const float new_sum = fmaf(count, shift, sum);
    squares = fmaf(shift, sum + new_sum, squares);
    sum = new_sum;
    pivot = new_pivot;
  }

  __device__ void centre() { move_to(pivot + __fdividef(sum, fmaxf(count, 1.0f))); }

  // This one must not be empty, unless both are.
  __device__ void absorb(Moments other) {
    other.move_to(pivot);
    count += other.count;
    sum += other.sum;
    squares += other.squares;
  }

  __device__ void agree_with_lane(int lane) {
    centre();
    move_to(__shfl_sync(kAllLanes, pivot, lane));
  }

  __device__ void add_lane(int mask) {
    count += __shfl_xor_sync(kAllLanes, count, mask);
    sum += __shfl_xor_sync(kAllLanes, sum, mask);
    squares += __shfl_xor_sync(kAllLanes, squares, mask);
  }

  // Eight bytes for another block, which knows the count.
  __device__ float2 summary() const {
    const float offset = __fdividef(sum, fmaxf(count, 1.0f));
    return {pivot + offset, fmaf(-offset, sum, squares)};
  }

  __device__ static Moments from_summary(float2 summary, float count) { return {count, summary.x, 0.0f, summary.y}; }
};

// The sums of g and of g * (x - mean).
struct alignas(8) GradientSums {
  float sum, dot;

  __device__ void centre() {}
  __device__ void agree_with_lane(int) {}

  __device__ void absorb(GradientSums other) {
    sum += other.sum;
    dot += other.dot;
  }

  __device__ void add_lane(int mask) {
    absorb({__shfl_xor_sync(kAllLanes, sum, mask), __shfl_xor_sync(kAllLanes, dot, mask)});
  }

  __device__ float2 summary() const { return {sum, dot}; }
  __device__ static GradientSums from_summary(float2 summary, float) { return {summary.x, summary.y}; }
};

// Adds over the lanes that are `stride` apart within a run of `span`, and gives each the total. Both are powers
// of two. The first of those lanes must not be empty, unless all are.
template <typename Sums, int M>
__device__ void add_lanes(Sums (&sums)[M], int stride, int span) {
  const int leader = threadIdx.x % kWarp & ~(span - stride);
#pragma unroll
  for (int i = 0; i < M; ++i) sums[i].agree_with_lane(leader);
#pragma unroll 1
  for (int mask = stride; mask < span; mask *= 2) {
#pragma unroll
    for (int i = 0; i < M; ++i) sums[i].add_lane(mask);
  }
}

// Adds over the block, where thread t has columns (t % lanes) * M and up. Thread c gets the total of column c.
// The buffer holds a row of lanes * M for each warp, and may be used again after another barrier.
template <typename Sums, int M>
__device__ Sums add_block(Sums (&sums)[M], int lanes, Sums* buffer) {
  const int thread = threadIdx.x, width = lanes * M;
  const int row_threads = max(lanes, kWarp), row_shift = __ffs(row_threads) - 1;
  add_lanes(sums, min(lanes, kWarp), kWarp);
  if (const int lane = thread & (row_threads - 1); lane < lanes) {
#pragma unroll
    for (int i = 0; i < M; ++i) buffer[(thread >> row_shift) * width + lane * M + i] = sums[i];
  }
  __syncthreads();

  Sums total[1] = {};
  const int readers = max(width, kWarp), entries = (blockDim.x >> row_shift) * width;
  if (thread < readers) {
    if (thread < entries) total[0] = buffer[thread];
#pragma unroll 4
    for (int i = thread + readers; i < entries; i += readers) total[0].absorb(buffer[i]);
    if (width < kWarp) add_lanes(total, width, kWarp);
  }
  return total[0];
}

}  // namespace activation::norm
