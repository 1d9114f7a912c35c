// The kernel for instance norm on planes that do not fit in registers. On its own, it is strategy "block".
//
// A bundle is a contiguous plane, or a slice of the channels of one channels-last sample. A block, or a team of them
// (team.cuh), takes one bundle in each round. Its workers bring the bundle into shared memory (ring.cuh), sum it, and
// later map it from there. In between, its coordinator warp adds up the sums and works out the coefficients. That
// is mostly waiting, so where the ring has room the workers lag: they sum the next bundle before they map this one.
//
//   workers       sum 0    sum 1   map 0    sum 2   map 1    ...
//   coordinator        finish 0        finish 1         finish 2
//
// A Layout (planes.cuh, columns.cuh) says where a bundle lies in memory.
#pragma once

#include "cuda/norm/common/launch.cuh"
#include "cuda/norm/common/passes.cuh"
#include "cuda/norm/common/pivot.cuh"
#include "cuda/norm/pipeline/ring.cuh"
#include "cuda/norm/pipeline/team.cuh"

namespace activation::norm {

// The two sides meet once a round if the workers lag, and otherwise both before and after the coordinator finishes.
// They do so from different branches, which PTX allows for barrier.sync but not for __syncthreads or bar.sync.
__device__ inline void meet() { asm volatile("barrier.sync 0;" ::: "memory"); }

// What the two sides tell each other, for two rounds. Plane j of the workers in lane l is in column j * lanes + l.
class Mailbox {
  static_assert(mailbox_bytes(1, 1) == 4 * sizeof(Plane) + 2 * sizeof(float2));

 public:
  __device__ Mailbox(const Plan& plan, int byte_offset) : plan_(plan), planes_(shared_array<Plane>(byte_offset)) {}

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

// Thread t of the coordinators has column t % width of the mailbox.
template <typename Pass, typename Layout>
class Coordinator {
  using T = typename Layout::Element;
  static constexpr int M = Layout::kPlanesPerThread;

 public:
  // What a plane is opened with, on its way from memory.
  struct Opening {
    FetchedPlane fetched;
    Pivot<T, sizeof(T) == 2 ? 8 : 16> pivot;
  };

  __device__ Coordinator(const Problem& problem, const Plan& plan, const Rounds& rounds, const Mailbox& mail)
      : problem_(problem), plan_(plan), rounds_(rounds), mail_(mail), column_(threadIdx.x & (plan.width - 1)) {
    own_ = M == 1 ? column_ : (column_ & (plan.lanes - 1)) * M + (column_ >> (__ffs(plan.lanes) - 1));
  }

  __device__ Opening request(int round) const {
    Opening opening{};
    if (round >= rounds_.count) return opening;
    const Layout layout(problem_, plan_, rounds_.bundle(round));
    const int index = min(own_, layout.planes() - 1);
    if (Pass::kNeedsPivot)
      opening.pivot.fetch(input_of<T>(problem_, 0) + layout.begin(index), problem_.size, layout.position_stride());
    opening.fetched = fetch<Pass>(problem_, layout.first_plane() + index);
    return opening;
  }

  __device__ void open(int round, const Opening& opening) const {
    if (round >= rounds_.count || threadIdx.x >= plan_.width) return;
    const float pivot = Pass::kNeedsPivot ? opening.pivot.value() : 0.0f;
    mail_.opened(round)[column_] = Pass::open(problem_, opening.fetched, pivot);
  }

  // All that follows the workers' sums of round 0.
  __device__ void run(const Team& team) const {
    const int thread = threadIdx.x;
#pragma unroll 1
    for (int round = 0; round < rounds_.count; ++round) {
      const int coming = round + 1 + plan_.lag;
      const Opening opening = request(coming);  // These loads are in flight while this round is finished.
      const Layout layout(problem_, plan_, rounds_.bundle(round));
      const auto edge = layout.template edge<Pass>(rounds_.member);
      Plane state[1] = {mail_.opened(round)[column_]};
      float2 sums[1] = {};
      edge.accumulate(problem_, state, sums);
      if (!plan_.lag && round > 0) meet();
#pragma unroll 4
      for (int i = thread; i < mail_.sum_count(); i += plan_.coordinators()) sums[0] = sums[0] + mail_.sums(round)[i];
      float2 total = add_lanes(sums[0], plan_.width);
      if (plan_.exchange) {
        team.publish(round, total);
        total = team.total<Layout::kGatherBatch>(round);
      }
      const bool writes = rounds_.member == 0 && thread < plan_.width && own_ < layout.planes();
      state[0] = Pass::finish(problem_, state[0], total, layout.first_plane() + own_, writes);
      if (thread < plan_.width) mail_.finished(round)[column_] = state[0];
      edge.apply(problem_, state);
      __syncwarp();
      open(coming, opening);
      meet();
    }
  }

 private:
  const Problem& problem_;
  const Plan& plan_;
  const Rounds& rounds_;
  const Mailbox& mail_;
  int column_, own_;
};

template <typename Pass, typename Layout>
class Worker {
  static constexpr int M = Layout::kPlanesPerThread;

 public:
  __device__ Worker(const Problem& problem, const Plan& plan, const Rounds& rounds, const Mailbox& mail)
      : plan_(plan), rounds_(rounds), mail_(mail), ring_(problem, plan, rounds) {}

  __device__ void start() { ring_.start(); }

  __device__ void sum(int round) {
    Plane planes[M];
    float2 sums[M] = {};
    read(mail_.opened(round), planes);
    ring_.accumulate(round, planes, sums);
    ring_.steps().hand_in(plan_, sums, mail_.sums(round));
  }

  // All that follows the sums of round 0.
  __device__ void run() {
#pragma unroll 1
    for (int round = 0; round < rounds_.count; ++round) {
      const int ahead = round + plan_.lag;
      if (ahead > 0 && ahead < rounds_.count) sum(ahead);
      if (!plan_.lag && round > 0) meet();
      meet();
      Plane planes[M];
      read(mail_.finished(round), planes);
      ring_.apply(round, planes);
    }
  }

 private:
  __device__ void read(const Plane* columns, Plane (&planes)[M]) const {
#pragma unroll
    for (int i = 0; i < M; ++i) {
      planes[i] = columns[i * plan_.lanes + ring_.steps().lane];
      planes[i].shift = 0.0f;  // It always is with one plane a group. Saying so saves a register.
    }
  }

  const Plan& plan_;
  const Rounds& rounds_;
  const Mailbox& mail_;
  Ring<Pass, Layout> ring_;
};

template <typename Pass, typename Layout>
__global__ __launch_bounds__(Layout::kMaxThreads, 1) void pipeline_kernel(const __grid_constant__ Problem problem,
                                                                          const __grid_constant__ Plan plan,
                                                                          uint64_t* slots) {
  const Rounds rounds(plan);
  const Mailbox mail(plan, plan.workers() * plan.depth * kTileVectors * sizeof(uint4));
  const Team team(plan, rounds, slots);
  const Coordinator<Pass, Layout> coordinator(problem, plan, rounds, mail);
  Worker<Pass, Layout> worker(problem, plan, rounds, mail);
  // The shuffle shows the compiler that no warp diverges on this, which spares every later one a slow twin.
  const bool coordinates = __shfl_sync(0xffffffffu, threadIdx.x, 0) < plan.coordinators();
  cuda::await_previous_kernel();

  // All threads must reach the barrier across the grid in one place, so the sides part for good only after it.
  typename Coordinator<Pass, Layout>::Opening opening{};
  if (coordinates) {
    opening = coordinator.request(0);
    if (plan.exchange) team.mark();
  } else {
    worker.start();
  }
  GridBarrier marked;
  if (plan.exchange) marked.arrive();
  if (coordinates) coordinator.open(0, opening);
  __syncthreads();
  if (!coordinates) {
    worker.sum(0);
  } else if (plan.lag) {
    coordinator.open(1, coordinator.request(1));
  }
  if (plan.exchange) marked.wait();
  __syncthreads();

  if (coordinates) {
    coordinator.run(team);
  } else {
    worker.run();
  }
}

template <template <typename> typename Layout>
void launch_pipeline(const Problem& problem, const Plan& plan, void* workspace, const cuda::Device& device) {
  dispatch<false>(problem, [&](auto zero, auto pass) {
    launch(pipeline_kernel<decltype(pass), Layout<decltype(zero)>>, plan.grid(), device, problem, plan,
           static_cast<uint64_t*>(workspace));
  });
}

}  // namespace activation::norm
