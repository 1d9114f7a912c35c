// Strategy "packed", for instance norm on small contiguous planes that are no whole number of vectors, such as 7 x 7.
// A few lanes take each plane of a run in shared memory (packed_run.cuh).
#pragma once

#include "cuda/norm/common/sums.cuh"
#include "cuda/norm/small/packed_run.cuh"

namespace activation::norm {
namespace {

template <typename T, typename Pass>
__global__ __launch_bounds__(256) void packed_kernel(const __grid_constant__ Problem problem, int lanes) {
  const int thread = threadIdx.x, lane_bits = __ffs(lanes) - 1, capacity = blockDim.x >> lane_bits;
  const uint32_t first_plane = blockIdx.x * capacity;
  const int planes = min(int64_t{capacity}, problem.planes() - first_plane);
  const PackedRun<T, Pass::kInputs> run(problem, capacity, first_plane, planes);
  const int local = thread >> lane_bits, lane = thread & (lanes - 1);
  const bool present = local < planes;
  const uint32_t plane = first_plane + (present ? local : 0), channel = plane % static_cast<uint32_t>(problem.channels);
  await_for_plane(problem, plane, channel, run.address(problem));

  run.start_loads(problem);
  const FetchedPlane fetched = fetch<Pass>(problem, plane, channel);
  run.await_loads();

  const auto share = run.share(local, present, lane, lanes);
  const float pivot = Pass::kNeedsPivot ? share.pivot(problem.inverse_size) : 0.0f;
  Plane state[1] = {Pass::open(problem, fetched, pivot)};
  float2 sums[1] = {};
  share.template for_each<false>([&](const auto& in, auto&) { Pass::accumulate(problem, state, in, sums); });
  state[0] = Pass::finish(problem, state[0], add_lanes(sums[0], 1, lanes), plane, present && lane == 0);
  share.template for_each<true>([&](const auto& in, auto& out) { Pass::apply(problem, state, in, out); });
  run.store(problem);
}

}  // namespace

void launch_packed(const Problem& problem, const Plan& plan, const cuda::Device& device) {
  dispatch<false>(problem, [&](auto zero, auto pass) {
    launch(packed_kernel<decltype(zero), decltype(pass)>, plan.grid(), device, problem, plan.lanes);
  });
}

}  // namespace activation::norm
