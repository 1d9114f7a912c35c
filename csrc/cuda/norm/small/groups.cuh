// Strategy "groups", for group norm and SiLU on small contiguous planes.
//
// A block has whole groups, and a few lanes sum each plane as instance norm would, in registers or in a packed run.
// The planes of a group then add their sums through a table in shared memory, with one barrier.
#pragma once

#include "cuda/norm/common/sums.cuh"
#include "cuda/norm/small/packed_run.cuh"

namespace activation::norm {
namespace {

struct Geometry {
  int lanes, lane_bits;  // For each plane: a power of two within a warp, and its logarithm.
  int capacity;          // The planes of a block.
  int table_at;          // An offset in shared memory.
  cuda::Divisor channels, group_planes;
};

// The plane that a thread works on. Threads past the block's last plane are not present, and follow its first.
template <typename T, typename Pass>
class Seat {
 public:
  uint32_t first_plane;  // The block's first plane,
  int planes;            // and how many it has.
  bool present;
  int local, lane;  // The plane's number in the block, and the thread's in the plane.

  __device__ Seat(const Problem& problem, const Geometry& geometry)
      : first_plane(blockIdx.x * geometry.capacity),
        planes(min(geometry.capacity, static_cast<int>(problem.planes() - first_plane))),
        present(threadIdx.x >> geometry.lane_bits < planes),
        local(present ? threadIdx.x >> geometry.lane_bits : 0),
        lane(threadIdx.x & (geometry.lanes - 1)),
        problem_(problem),
        geometry_(geometry),
        plane_(first_plane + local),
        channel_(geometry.channels.remainder(plane_)) {}

  __device__ void await(const void* address) const { await_for_plane(problem_, plane_, channel_, address); }

  // Starts the loads of the plane's parameters. The thread works out its part of the table while they are in flight.
  __device__ void fetch_parameters() {
    fetched_ = fetch<Pass>(problem_, plane_, channel_);
    if (Pass::kNeedsPivot) addend_ = Fetched::from(problem_.addend, plane_, channel_);
    entry_ = settled_array<float2>(geometry_.table_at, local);
    group_ = settled_array<float2>(geometry_.table_at, local - geometry_.group_planes.remainder(local));
    entries_ = cuda::settled(turns(problem_.group_planes));
  }

  // How many of so many items fall to this thread, if the lanes of its plane take turns.
  __device__ int turns(int items) const { return (items - lane + geometry_.lanes - 1) >> geometry_.lane_bits; }

  __device__ Plane open(float pivot) const { return Pass::open(problem_, fetched_, pivot); }

  // Goes from the sums of a thread to the coefficients of its plane. All threads of a block call it.
  __device__ Plane finish(Plane opened, float2 sums) const {
    float2 own = add_lanes(sums, 1, geometry_.lanes), total;
    if (problem_.group_planes == 1) return Pass::finish(problem_, opened, own, plane_, writes());
    if constexpr (Pass::kNeedsPivot) {
      // Each plane has had a pivot of its own. So it hands in its mean, and its squared deviations from that.
      const float size = static_cast<int>(problem_.size), addend = addend_.value(problem_.addend, 0.0f);
      const float offset = own.x * (problem_.inverse_size * problem_.group_planes);
      const float mean = opened.mean + (addend + offset);
      hand_in({mean, fmaf(-offset, own.x, own.y)});
      float pivot = group_->x;  // As in a plane, 16-bit results do not show that this guess is rough.
      if (sizeof(T) == 4) pivot = add_group([](float2 plane) { return plane.x; }) * (problem_.inverse_size * size);
      total = add_group([&](float2 plane) {
        const float deviation = plane.x - pivot;
        return float2{deviation * size, fmaf(deviation * size, deviation, plane.y)};
      });
      opened.mean = pivot - addend;
      own.x = (mean - pivot) * size;
    } else {
      hand_in(Pass::weigh(opened, own));
      total = add_group([](float2 plane) { return plane; });
    }
    return Pass::finish_in_group(problem_, opened, own, total, plane_, writes());
  }

 private:
  __device__ bool writes() const { return present && lane == 0; }

  __device__ void hand_in(float2 sums) const {
    if (writes()) *entry_ = sums;
    __syncthreads();
  }

  // Adds a term for what each plane of the group has handed in. The lanes of a plane take turns.
  template <typename Term>
  __device__ auto add_group(Term term) const {
    decltype(term(float2{})) total{};
    const float2* entry = group_ + lane;
#pragma unroll 1
    for (int left = entries_; left > 0; left -= 4, entry += 4 * geometry_.lanes) {
      decltype(total) terms[4] = {};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (i < left) terms[i] = term(entry[i * geometry_.lanes]);
      }
      total = total + ((terms[0] + terms[1]) + (terms[2] + terms[3]));
    }
    return add_lanes(total, 1, geometry_.lanes);
  }

  const Problem& problem_;
  const Geometry& geometry_;
  uint32_t plane_, channel_;
  FetchedPlane fetched_;
  Fetched addend_;
  float2 *entry_, *group_;  // The plane's place in the table, and the first of its group.
  int entries_;             // Those that the thread adds.
};

// For planes of whole vectors, which wait in registers.
template <typename T, typename Pass>
__global__ __launch_bounds__(kGroupThreads) void held_groups_kernel(const __grid_constant__ Problem problem,
                                                                    const __grid_constant__ Geometry geometry) {
  constexpr int kVector = cuda::kVectorSize<T>, kInputs = Pass::kInputs;
  Seat<T, Pass> seat(problem, geometry);
  const uint32_t size = problem.size, stride = geometry.lanes * kVector;
  const uint64_t first = uint64_t{seat.first_plane + seat.local} * size + seat.lane * kVector;
  const int steps = cuda::settled(seat.present ? seat.turns(size / kVector) : 0);
  const T* sources[kInputs];
  for (int i = 0; i < kInputs; ++i) sources[i] = cuda::settled(input_of<T>(problem, i) + first);
  seat.await(sources[0] + steps);

  uint4 held[kRegisterVectors][kInputs] = {};
#pragma unroll
  for (int step = 0; step < kRegisterVectors; ++step) {
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      if (step < steps) held[step][i] = cuda::load_128_bits(sources[i] + step * stride);
    }
  }
  seat.fetch_parameters();

  // The pivots are those of packed_run.cuh.
  float in[kInputs][kVector], out[kVector], pivot = 0.0f;
  if constexpr (Pass::kNeedsPivot && sizeof(T) == 2) {
    unpack<T>(held[0], in);
    pivot = __shfl_sync(0xffffffffu, in[0][0], 0, geometry.lanes);
  } else if constexpr (Pass::kNeedsPivot) {
#pragma unroll
    for (int step = 0; step < kRegisterVectors; ++step) {
      unpack<T>(held[step], in);
      for (const float x : in[0]) pivot += x;
    }
    pivot = add_lanes(pivot, 1, geometry.lanes) * (problem.inverse_size * problem.group_planes);
  }

  Plane state[1] = {};
  float2 sums[1] = {};
#pragma unroll
  for (int step = 0; step < kRegisterVectors; ++step) {
    if (step >= steps) break;
    // Outside this branch, ptxas would wait for the parameters before it starts the other loads.
    if (step == 0) state[0] = seat.open(pivot);
    unpack<T>(held[step], in);
    Pass::accumulate(problem, state, in, sums);
  }
  state[0] = seat.finish(state[0], sums[0]);

#pragma unroll
  for (int step = 0; step < kRegisterVectors; ++step) {
    if (step >= steps) break;
    unpack_again<T>(held[step], in);
    Pass::apply(problem, state, in, out);
    store_vector(static_cast<T*>(problem.output) + first + step * stride, out);
  }
}

// For other planes, which wait in shared memory.
template <typename T, typename Pass>
__global__ __launch_bounds__(kGroupThreads, 2) void packed_groups_kernel(const __grid_constant__ Problem problem,
                                                                         const __grid_constant__ Geometry geometry) {
  Seat<T, Pass> seat(problem, geometry);
  const PackedRun<T, Pass::kInputs> run(problem, geometry.capacity, seat.first_plane, seat.planes);
  seat.await(run.address(problem));
  run.start_loads(problem);
  seat.fetch_parameters();
  __syncwarp();  // Without it, ptxas waits for the copies before it starts the last of those loads.
  run.await_loads();

  const auto share = run.share(seat.local, seat.present, seat.lane, geometry.lanes);
  Plane state[1] = {seat.open(Pass::kNeedsPivot ? share.pivot(problem.inverse_size * problem.group_planes) : 0.0f)};
  float2 sums[1] = {};
  share.template for_each<false>([&](const auto& in, auto&) { Pass::accumulate(problem, state, in, sums); });
  state[0] = seat.finish(state[0], sums[0]);
  share.template for_each<true>([&](const auto& in, auto& out) { Pass::apply(problem, state, in, out); });
  run.store(problem);
}

}  // namespace

void launch_groups(const Problem& problem, const Plan& plan, const cuda::Device& device) {
  const Geometry geometry{.lanes = plan.lanes,
                          .lane_bits = std::countr_zero<unsigned>(plan.lanes),
                          .capacity = plan.width,
                          .table_at = plan.shared_bytes - plan.width * kSumBytes,
                          .channels = cuda::Divisor(problem.channels),
                          .group_planes = cuda::Divisor(problem.group_planes)};
  dispatch<true>(problem, [&](auto zero, auto pass) {
    using T = decltype(zero);
    using Pass = decltype(pass);
    const auto kernel = plan.kernel == Kernel::HeldGroups ? held_groups_kernel<T, Pass> : packed_groups_kernel<T, Pass>;
    launch(kernel, plan.grid(), device, problem, geometry);
  });
}

}  // namespace activation::norm
