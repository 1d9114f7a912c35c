// The kernel for all that does not fit in registers, in either layout. On its own, it is strategy "block".
//
// A group is a contiguous plane, or a slice of the channels of one channels-last sample. A block, or a team of them
// (team.cuh), takes one group in each round. Its workers bring the group into shared memory (ring.cuh), sum it, and
// later map it from there. In between, its coordinator warp adds up the sums and works out the coefficients. That
// is mostly waiting, so where the ring has room the workers lag: they sum the next group before they map this one.
//
//   workers       sum 0    sum 1   map 0    sum 2   map 1    ...
//   coordinator        finish 0        finish 1         finish 2
//
// A Layout (planes.cu, slice.cuh) says where a group lies in memory.
#pragma once

#include "cuda/norm/launch.cuh"
#include "cuda/norm/passes.cuh"
#include "cuda/norm/team.cuh"

namespace activation::norm {

// The two sides meet once a round if the workers lag, and otherwise both before and after the coordinator finishes.
// Unlike __syncthreads, this may be called from different places.
__device__ inline void meet() { asm volatile("bar.sync 0;" ::: "memory"); }

// What the two sides tell each other, for two rounds. Plane j of the workers in lane l is in column j * lanes + l.
class Mailbox {
  static_assert(mailbox_bytes(1, 1) == 4 * sizeof(Plane) + 2 * sizeof(float2));

 public:
  __device__ Mailbox(const Plan& plan, uint4* memory) : plan_(plan), planes_(reinterpret_cast<Plane*>(memory)) {}

  __device__ Plane* opened(int round) const { return planes_ + (round & 1) * plan_.width; }
  __device__ Plane* finished(int round) const { return planes_ + (2 + (round & 1)) * plan_.width; }
  __device__ int sum_count() const { return plan_.sum_rows * plan_.width; }
  __device__ float2* sums(int round) const {
    return reinterpret_cast<float2*>(planes_ + 4 * plan_.width) + (round & 1) * sum_count();
  }

 private:
  const Plan& plan_;
  Plane* planes_;
};

// A guess at the mean of a plane: that of a few elements spread over it, less the two extremes. Its squared error is
// about a seventh of the variance (a fifteenth for float32), and the sums' rounding error grows by only as much.
template <typename T>
struct Pivot {
  static constexpr int kCount = sizeof(T) == 2 ? 8 : 16;
  T elements[kCount];

  __device__ void fetch(const T* plane, int64_t size, int64_t stride) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      // Fractions of 2^16 that are odd, so they fall on no border or single column of an image.
      elements[i] = plane[(size * ((2 * i + 1) * (32768 / kCount - 27) + 418) >> 16) * stride];
    }
  }

  __device__ float value() const {
    float sum = 0.0f, least = INFINITY, most = -INFINITY;
#pragma unroll
    for (const T element : elements) {
      const float x = static_cast<float>(element);
      sum += x;
      least = fminf(least, x);
      most = fmaxf(most, x);
    }
    return (sum - least - most) * (1.0f / (kCount - 2));
  }
};

template <typename Pass, typename Layout>
__device__ void coordinate(const Problem& problem, const Plan& plan, const Rounds& rounds, const Mailbox& mail,
                           Team& team) {
  using T = typename Layout::Element;
  constexpr int M = Layout::kPlanesPerThread;
  const int thread = threadIdx.x, column = thread & (plan.width - 1);
  const int own = M == 1 ? column : (column & (plan.lanes - 1)) * M + (column >> (__ffs(plan.lanes) - 1));
  cuda::await_previous_kernel();

#pragma unroll 1
  for (int round = -1 - plan.lag; round < rounds.count; ++round) {
    // These loads are in flight while this round is finished.
    const int coming = round + 1 + plan.lag;
    FetchedPlane fetched{};
    Pivot<T> pivot{};
    if (coming < rounds.count) {
      const Layout layout(problem, plan, rounds.group(coming));
      const int index = min(own, layout.planes() - 1);
      if (Pass::kNeedsPivot)
        pivot.fetch(input_of<T>(problem, 0) + layout.begin(index), problem.size, layout.position_stride());
      fetched = fetch<Pass>(problem, layout.first_plane() + index);
    }
    if (coming == 0 && plan.exchange) {
      team.mark();
      team.arrive();
    }

    if (round >= 0) {
      const Layout layout(problem, plan, rounds.group(round));
      const auto edge = layout.template edge<Pass>(rounds.member);
      Plane state[1] = {mail.opened(round)[column]};
      float2 sums[1] = {};
      edge.accumulate(problem, state, sums);
      if (!plan.lag) meet();
#pragma unroll 4
      for (int i = thread; i < mail.sum_count(); i += plan.coordinators()) sums[0] = sums[0] + mail.sums(round)[i];
      float2 total = add_lanes(sums[0], plan.width);
      if (plan.exchange) {
        team.publish(round, total);
        if (round == 0) team.wait();
        total = team.total<Layout::kGatherBatch>(round);
      }
      const bool writes = rounds.member == 0 && thread < plan.width && own < layout.planes();
      state[0] = Pass::finish(problem, state[0], total, layout.first_plane() + own, writes);
      if (thread < plan.width) mail.finished(round)[column] = state[0];
      edge.apply(problem, state);
    }

    __syncwarp();
    if (coming < rounds.count && thread < plan.width) {
      mail.opened(coming)[column] = Pass::open(problem, fetched, Pass::kNeedsPivot ? pivot.value() : 0.0f);
    }
    meet();
  }
}

template <typename Pass, typename Layout>
__device__ void work(const Problem& problem, const Plan& plan, const Rounds& rounds, const Mailbox& mail, Team& team) {
  constexpr int M = Layout::kPlanesPerThread;
  typename Layout::template Source<Pass> source(problem, plan, rounds, shared_memory);
  const int lane = source.steps().lane;
  cuda::await_previous_kernel();
  source.start();
  if (plan.exchange) team.arrive();

#pragma unroll 1
  for (int round = -1; round < rounds.count + plan.lag; ++round) {
    Plane planes[M];
    if (round >= 0 && round < rounds.count) {
      float2 sums[M] = {};
#pragma unroll
      for (int i = 0; i < M; ++i) planes[i] = mail.opened(round)[i * plan.lanes + lane];
      source.accumulate(round, planes, sums);
      source.steps().hand_in(plan, sums, mail.sums(round));
    }
    meet();
    if (round == 0 && plan.exchange) team.wait();
    if (round >= 0 && !plan.lag) meet();

    if (const int due = round - plan.lag; due >= 0) {
#pragma unroll
      for (int i = 0; i < M; ++i) planes[i] = mail.finished(due)[i * plan.lanes + lane];
      source.apply(due, planes);
    }
  }
}

template <typename Pass, typename Layout>
__global__ __launch_bounds__(Layout::kMaxThreads, 1) void pipeline_kernel(const __grid_constant__ Problem problem,
                                                                          const __grid_constant__ Plan plan,
                                                                          uint64_t* slots) {
  const Rounds rounds(plan);
  const Mailbox mail(plan, shared_memory + plan.workers() * plan.depth * kTileVectors);
  Team team(plan, rounds, slots);
  // The shuffle shows the compiler that no warp diverges here, which spares every later one a slow twin.
  if (__shfl_sync(0xffffffffu, threadIdx.x, 0) < plan.coordinators()) {
    coordinate<Pass, Layout>(problem, plan, rounds, mail, team);
  } else {
    work<Pass, Layout>(problem, plan, rounds, mail, team);
  }
}

template <template <typename> typename Layout>
void launch_pipeline(const Problem& problem, const Plan& plan, void* workspace, const cuda::Device& device) {
  dispatch(problem, [&](auto zero, auto pass) {
    launch(pipeline_kernel<decltype(pass), Layout<decltype(zero)>>, plan, device, problem, plan,
           static_cast<uint64_t*>(workspace));
  });
}

}  // namespace activation::norm
