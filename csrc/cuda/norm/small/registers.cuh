// Strategy "registers", for contiguous planes of up to 64 KB.
//
// A plane is read once into the registers of a few lanes, a warp or a block, four vectors to a thread. All loads
// are in flight at once, and within a warp the sums meet through shuffles, with no barrier.
#pragma once

#include "cuda/norm/common/edges.cuh"
#include "cuda/norm/common/launch.cuh"
#include "cuda/norm/common/pivot.cuh"
#include "cuda/norm/common/sums.cuh"

namespace activation::norm {
namespace {

// Gives each thread the total of its plane. Lanes are a power of two within a warp, or else the whole block.
template <typename Sum>
__device__ Sum add_plane(Sum sum, int lanes) {
  sum = add_lanes(sum, 1, lanes);
  if (lanes <= kWarp) return sum;
  __shared__ Sum warps[kWarp];
  const unsigned lane = threadIdx.x % kWarp;
  if (lane == 0) warps[threadIdx.x / kWarp] = sum;
  __syncthreads();
  return add_lanes(lane * kWarp < lanes ? warps[lane] : Sum{});
}

template <typename T, typename Pass>
__global__ __launch_bounds__(1024) void registers_kernel(const __grid_constant__ Problem problem, int lanes) {
  constexpr int kVector = cuda::kVectorSize<T>, kInputs = Pass::kInputs;
  const bool whole_block = lanes > kWarp;
  const int lane = whole_block ? threadIdx.x : threadIdx.x & (lanes - 1), lane_bits = __ffs(lanes) - 1;
  const uint32_t wanted =
      whole_block ? blockIdx.x : blockIdx.x * (blockDim.x >> lane_bits) + (threadIdx.x >> lane_bits);
  const bool present = wanted < problem.planes();
  const uint32_t plane = present ? wanted : 0;
  const PlaneCut<T, int> cut(present ? problem.size : 0, plane);
  const int64_t first = cut.vector(lane);
  const auto has = [&](int step) { return lane + step * lanes < cut.vectors; };
  const uint32_t channel = plane % static_cast<uint32_t>(problem.channels);
  if constexpr (kInputs == 1) {
    await_for_plane(problem, plane, channel, input_of<T>(problem, 0) + first);
  } else {
    cuda::await_previous_kernel();  // The backward pass has no registers to keep addresses in.
  }

  uint4 held[kRegisterVectors][kInputs];
#pragma unroll
  for (int step = 0; step < kRegisterVectors; ++step) {
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      const auto* vectors = reinterpret_cast<const cuda::Vector<T>*>(input_of<T>(problem, i) + first);
      if (has(step)) held[step][i] = cuda::load_128_bits(vectors + step * lanes);
    }
  }
  const Edge<T, Pass> edge(problem, cut, lane);
  const FetchedPlane fetched = fetch<Pass>(problem, plane, channel);

  float in[kInputs][kVector], out[kVector], pivot = 0.0f;
  if constexpr (Pass::kNeedsPivot && sizeof(T) == 2) {
    QuickPivot<T> guess;
    guess.fetch(input_of<T>(problem, 0) + cut.begin, static_cast<int>(problem.size), 1);
    pivot = guess.value();
  } else if constexpr (Pass::kNeedsPivot) {
    pivot = edge.x();
#pragma unroll
    for (int step = 0; step < kRegisterVectors; ++step) {
      if (!has(step)) continue;
      unpack<T>(held[step], in);
      for (const float x : in[0]) pivot += x;
    }
    pivot = add_plane(pivot, lanes) * problem.inverse_size;
  }

  Plane state[1] = {Pass::open(problem, fetched, pivot)};
  float2 sums[1] = {};
#pragma unroll
  for (int step = 0; step < kRegisterVectors; ++step) {
    if (!has(step)) continue;
    unpack<T>(held[step], in);
    Pass::accumulate(problem, state, in, sums);
  }
  edge.accumulate(problem, state, sums);
  state[0] = Pass::finish(problem, state[0], add_plane(sums[0], lanes), plane, present && lane == 0);
  edge.apply(problem, state);

#pragma unroll
  for (int step = 0; step < kRegisterVectors; ++step) {
    if (!has(step)) continue;
    unpack_again<T>(held[step], in);
    Pass::apply(problem, state, in, out);
    store_vector(static_cast<T*>(problem.output) + first + step * lanes * kVector, out);
  }
}

}  // namespace

void launch_registers(const Problem& problem, const Plan& plan, const cuda::Device& device) {
  dispatch<false>(problem, [&](auto zero, auto pass) {
    launch(registers_kernel<decltype(zero), decltype(pass)>, plan.grid(), device, problem, plan.lanes);
  });
}

}  // namespace activation::norm
