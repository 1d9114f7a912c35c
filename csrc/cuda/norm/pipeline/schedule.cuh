// Who does what in the pipeline (pipeline.cuh): the bundles of a block, and the part of each that a worker moves.
#pragma once

#include "cuda/norm/common/sums.cuh"

namespace activation::norm {

// A block works on one bundle in each round, as a member of its team.
struct Rounds {
  int member;
  uint32_t first_bundle, teams;
  int count;

  __device__ explicit Rounds(const Plan& plan)
      : member(blockIdx.x % plan.members),
        first_bundle(blockIdx.x / plan.members),
        teams(gridDim.x / plan.members),
        count((plan.bundles - first_bundle - 1) / teams + 1) {}

  __device__ uint32_t bundle(int round) const { return first_bundle + round * teams; }
};

// What a worker moves of a bundle: a few accesses in each tile, from element `first` on. Only the last tile can be
// short. A worker beyond the last channel has no access in any.
struct Walk {
  int64_t first;
  int accesses, last_accesses;

  __device__ int accesses_in(int tile, const Plan& plan) const {
    return tile == plan.tiles - 1 ? last_accesses : accesses;
  }
};

// A bundle is a sequence of items, vectors of a plane or rows of a slice, and `lanes` workers share an item. A warp
// takes kAccesses runs of items at a time. The members of a team take turns warp by warp, so they share a bundle
// evenly and read memory in order.
template <int kAccesses>
struct WarpSteps {
  int lane, per_access, per_tile, position;

  __device__ WarpSteps(const Plan& plan, int member) {
    const unsigned worker = threadIdx.x - plan.coordinators(), lane_bits = __ffs(plan.lanes) - 1;
    lane = worker & (plan.lanes - 1);
    per_access = kWarp >> lane_bits;
    per_tile = plan.workers() / kWarp * plan.members * kAccesses * per_access;
    position = (worker / kWarp * plan.members + member) * kAccesses * per_access + (worker % kWarp >> lane_bits);
  }

  __device__ Walk walk(const Plan& plan, int64_t first, int64_t items) const {
    const int left = static_cast<int>(items - int64_t{plan.tiles - 1} * per_tile) - position;
    return {first, kAccesses, (left + per_access - 1) >> (__ffs(per_access) - 1)};
  }

  // Writes a row of sums for each warp.
  template <int M>
  __device__ void hand_in(const Plan& plan, float2 (&sums)[M], float2* rows) const {
#pragma unroll 1
    for (int mask = plan.lanes; mask < kWarp; mask *= 2) {
#pragma unroll
      for (float2& sum : sums) sum = sum + from_lane(sum, mask);
    }
    const unsigned worker = threadIdx.x - plan.coordinators();
    if (worker % kWarp >= plan.lanes) return;
#pragma unroll
    for (int i = 0; i < M; ++i) rows[worker / kWarp * plan.width + i * plan.lanes + lane] = sums[i];
  }
};

}  // namespace activation::norm
