// The kernel for all that is too large for registers, in either layout. Alone, it is strategy "block".
//
// A group is a contiguous plane, or a slice of the channels of one channels-last sample. A team of blocks reads it
// into shared memory (ring.cuh), takes the sums, and maps it from there. The team is one block, a cluster
// (cluster.cuh) or part of the grid (grid.cuh). Its members take turns along the group, so that together they read
// memory in order, and each sees a fair sample of the values.
//
// A Layout (planes.cu, columns.cuh) says where a group lies, in items: vectors of a plane, or rows of a slice.
#pragma once

#include "cuda/norm/cluster.cuh"
#include "cuda/norm/grid.cuh"
#include "cuda/norm/launch.cuh"
#include "cuda/norm/ring.cuh"

namespace activation::norm {

// The items in one step of a block, of the whole team, and this thread's place among the latter.
struct Turns {
  int per_block;
  int64_t per_team, position;

  __device__ Turns(const Plan& plan, int member) {
    const int lane_bits = __ffs(plan.lanes) - 1;
    per_block = plan.threads >> lane_bits;
    per_team = int64_t{per_block} * plan.members;
    position = int64_t{per_block} * member + (threadIdx.x >> lane_bits);
  }

  // Only the last step can be incomplete.
  __device__ int thread_steps(const Plan& plan, int64_t items) const {
    return plan.steps - (position + (plan.steps - 1) * per_team >= items);
  }

  __device__ float member_items(const Plan& plan, int64_t items, int member) const {
    const int last = static_cast<int>(items - (plan.steps - 1) * per_team) - member * per_block;
    return static_cast<float>(plan.steps - 1) * per_block + min(max(last, 0), per_block);
  }
};

// Adds the summaries of all members, in a fixed order. Thread c gets the total of column c.
template <typename Sums, typename Read, typename Count>
__device__ Sums add_team(const Plan& plan, Sums* buffer, Read read, Count count) {
  constexpr int kBatch = 4;
  const int width_bits = __ffs(plan.width) - 1;
  const int column = threadIdx.x & (plan.width - 1), readers = plan.threads >> width_bits;
  const int first = threadIdx.x >> width_bits;
  Sums total[1] = {};
#pragma unroll 1
  for (int base = first; base < plan.members; base += kBatch * readers) {
    float2 summaries[kBatch];
    bool waiting;
    do {
      waiting = false;
#pragma unroll
      for (int i = 0; i < kBatch; ++i) summaries[i] = base + i * readers < plan.members ? read(base + i * readers, column) : float2{};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) waiting |= GridExchange::is_empty(summaries[i]);
    } while (waiting && plan.exchange == Exchange::Grid);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int member = base + i * readers;
      if (member >= plan.members) break;
      const Sums part = Sums::from_summary(summaries[i], count(member));
      if (member == first) {
        total[0] = part;
      } else {
        total[0].absorb(part);
      }
    }
  }
  return add_block(total, plan.width, buffer);
}

template <typename Pass, typename Layout>
__global__ __launch_bounds__(Layout::kMaxThreads, 1) void staged_kernel(const __grid_constant__ Problem problem,
                                                                     const __grid_constant__ Plan plan, uint64_t* slots) {
  using Sums = typename Pass::Sums;
  constexpr int M = Layout::kPlanesPerThread;
  const int thread = threadIdx.x, member = blockIdx.x % plan.members;
  const uint32_t first_group = blockIdx.x / plan.members, teams = gridDim.x / plan.members;
  const int first_column = (thread & (plan.lanes - 1)) * M;

  // staged_shared_bytes in plan.h follows this order.
  Sums* const buffer = reinterpret_cast<Sums*>(shared_memory + plan.depth * Pass::kInputs * plan.threads);
  float2* const summaries = reinterpret_cast<float2*>(buffer + plan.threads / kWarp * plan.width);
  Coefficients* const opened = reinterpret_cast<Coefficients*>(summaries + plan.width);
  Coefficients* const finished = opened + plan.width;

  const Turns turns(plan, member);
  const auto walk_of = [&](uint32_t group) { return group < plan.groups ? Layout(problem, plan, group).walk(turns) : Walk{}; };
  typename Layout::template Source<Pass::kInputs> source(problem, plan, Layout::stride(problem, turns), shared_memory);
  Walk walk = walk_of(first_group);
  source.fill(walk);

  const ClusterExchange cluster(summaries);
  GridExchange grid(plan, slots, member);
  if (plan.exchange == Exchange::Grid) grid.open(first_group, teams);

#pragma unroll 1
  for (uint32_t group = first_group; group < plan.groups; group += teams) {
    const Layout layout(problem, plan, group);
    const auto edge = layout.template edge<Pass>(turns);
    // Thread c looks after plane c of the group.
    const bool owner = thread < layout.planes();
    const uint32_t plane = layout.first_plane() + thread;
    const FetchedPlane fetched = owner ? Pass::fetch(problem, plane) : FetchedPlane{};

    Coefficients coefficients[M];
    const auto share = [&](const Coefficients* all) {
      __syncthreads();
#pragma unroll
      for (int i = 0; i < M; ++i) coefficients[i] = all[first_column + i];
    };
    if constexpr (std::is_same_v<Pass, Backward>) {
      if (thread < plan.width) opened[thread] = Pass::open(problem, fetched);
      share(opened);
    }

    Sums sums[M] = {};
    source.read(walk, [&](int step, const auto& in) {
      Pass::accumulate(problem, coefficients, in, sums);
      // A first element is a poor pivot for a long walk: move it to the mean so far, ever more rarely.
      if ((step & (step + 1)) == 0 && step >= Layout::kFirstCentring) {
#pragma unroll
        for (int i = 0; i < M; ++i) sums[i].centre();
      }
    });
    edge.accumulate(problem, coefficients, sums);
    const Walk next = walk_of(group + teams);
    source.prefetch_next(next);

    Sums total = add_block(sums, plan.lanes, buffer);
    if (plan.exchange != Exchange::None) {
      const bool clustered = plan.exchange == Exchange::Cluster;
      if (clustered) {
        cluster.publish(thread < plan.width, total.summary());
      } else {
        grid.publish(group, group == first_group, thread < plan.width, total.summary());
      }
      total = add_team(
          plan, buffer,
          [&](int other, int column) { return clustered ? cluster.read(other, column) : grid.read(group, other, column); },
          [&](int other) { return layout.member_count(turns, other); });
      if (clustered) cluster.release();
    }
    if (thread < plan.width) finished[thread] = Pass::finish(problem, fetched, total, plane, owner && member == 0);
    share(finished);

    source.map(walk, next, [&](const auto& in, auto& out) { Pass::apply(problem, coefficients, in, out); });
    edge.apply(problem, coefficients);
    walk = next;
  }
  if (plan.exchange == Exchange::Cluster) cluster.close();
}

template <template <typename> typename Layout>
void launch_staged(const Problem& problem, const Plan& plan, void* workspace, const cuda::Device& device) {
  dispatch(problem, [&](auto zero, auto pass) {
    launch(staged_kernel<decltype(pass), Layout<decltype(zero)>>, plan, device, problem, plan, static_cast<uint64_t*>(workspace));
  });
}

}  // namespace activation::norm
