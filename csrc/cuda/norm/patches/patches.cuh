// The kernel on patches: the general one, for any groups and any number of channels, in either layout.
//
// A block brings its patch (patch_plan.h) into shared memory in aligned vectors, sums it, meets the other blocks of
// its team, and maps it. What does not fit on the chip is read twice. One thread sees to each plane of the patch: it
// opens and finishes the plane, and leaves the coefficients in shared memory.
#pragma once

#include "cuda/norm/common/pivot.cuh"
#include "cuda/norm/patches/ring.cuh"
#include "cuda/norm/patches/totals.cuh"

namespace activation::norm {
namespace {

static_assert(sizeof(Plane) == kPlaneBytes && sizeof(float2) == kSumBytes);

// One launch does all three, unless the blocks meet between two launches, or flat.cuh maps.
struct Stages {
  bool sum, finish, map;
};

// What a plane is opened with. Nothing waits for the loads until `open`.
template <typename T, typename Pass, bool kChannelsLast>
class Opening {
 public:
  // Works out the addresses, waits for the previous kernel, and starts the loads.
  __device__ void await_and_fetch(const Problem& problem, const PatchPlan& plan, uint32_t plane) {
    const uint32_t channel = plan.channels.remainder(plane), within = plan.group_planes.remainder(channel);
    const int64_t size = problem.size;
    const int64_t start = kChannelsLast ? (plane - channel) * size + (channel - within) : (plane - within) * size;
    const T* const group = input_of<T>(problem, 0) + start;
    const int64_t position_stride = kChannelsLast ? plan.channels.value : 1, plane_stride = kChannelsLast ? 1 : size;
    const uintptr_t for_pivot = pivot_.addresses(group, size, position_stride, problem.group_planes, plane_stride);
    await_for_plane(problem, plane, channel, Pass::kNeedsPivot ? for_pivot : 0);

    if (Pass::kNeedsPivot) pivot_.fetch(group, size, position_stride, problem.group_planes, plane_stride);
    fetched_ = fetch<Pass>(problem, plane, channel);
    if (!Pass::kNeedsPivot || !problem.addend.data) return;
    addends_.fetch(problem, plane - within, channel - within);
    own_addend_ = Fetched::from(problem.addend, plane, channel);
  }

  // All blocks take the same guess at a group's mean. Less its addend, that is each plane's pivot.
  __device__ Plane open(const Problem& problem) const {
    if constexpr (!Pass::kNeedsPivot) return Pass::open(problem, fetched_, 0.0f);
    if (!problem.addend.data) return Pass::open(problem, fetched_, pivot_.value());
    const float pivot = pivot_.value(problem, addends_) - own_addend_.value(problem.addend, 0.0f);
    return Pass::open(problem, fetched_, pivot);
  }

 private:
  FetchedPlane fetched_;
  QuickPivot<T> pivot_;
  typename QuickPivot<T>::Addends addends_;
  Fetched own_addend_;
};

// The thread's number with the warps counted from the last. Work that starts there runs beside that of the first.
__device__ int from_last_warp() { return blockDim.x - kWarp - threadIdx.x + 2 * (threadIdx.x % kWarp); }

template <typename Pass>
__device__ Plane finish(const Problem& problem, Plane opened, float2 own, float2 total, uint32_t index, bool writes) {
  if (problem.group_planes == 1) return Pass::finish(problem, opened, total, index, writes);
  return Pass::finish_in_group(problem, opened, own, total, index, writes);
}

template <typename T, typename Pass, bool kChannelsLast>
__global__ __launch_bounds__(kPatchThreads, 1) void patches_kernel(const __grid_constant__ Problem problem,
                                                                   const __grid_constant__ PatchPlan plan,
                                                                   Stages stages, uint64_t* slots, Plane* results) {
  constexpr int V = cuda::kVectorSize<T>, M = kChannelsLast ? V : 1;
  const int rank = plan.team.remainder(blockIdx.x), mover = threadIdx.x - plan.first_mover, plane = from_last_warp();
  uint32_t bundle = plan.team.quotient(blockIdx.x);

#pragma unroll 1
  do {
    const bool first_round = bundle < plan.teams, marks = first_round && plan.meeting == Meeting::Cooperative;
    const Patch patch(plan, bundle, rank);
    const Share<V, M> share(problem, plan, patch, mover);
    const PatchRing<T, Pass, M> ring(problem, plan, share, mover);
    const bool has_plane = plane < patch.planes;

    // These few loads go first, as the sums cannot start without them.
    Opening<T, Pass, kChannelsLast> opening;
    if (has_plane) {
      opening.await_and_fetch(problem, plan, patch.first_plane + plane);
    } else {
      cuda::await_previous_kernel();
    }
    if (marks) mark_slots(plan, slots);
    if (stages.sum || stages.map) ring.start(stages.sum);

    const PatchSums<V, M> sums(problem, plan, patch, plane, slots + plan.first_slot(bundle));
    Plane* const coefficients = shared_array<Plane>(plan.coefficients_at);
    Plane* const own_plane = settled_array<Plane>(plan.coefficients_at, spread(plane));
    int indexes[M];
    share.find_planes(plan, patch, indexes);
    const Plane* sources[M];
#pragma unroll
    for (int i = 0; i < M; ++i) sources[i] = settled_array<Plane>(plan.coefficients_at, spread(indexes[i]));
    sums.await_cluster();

    Plane planes[M];
    if (!first_round) __syncthreads();  // The last round's coefficients have been read.
    if (has_plane) *own_plane = opening.open(problem);
    __syncthreads();
    GridBarrier marked;
    if (marks) marked.arrive();
    if (stages.sum) {
      float2 own[M] = {};
#pragma unroll
      for (int i = 0; i < M; ++i) planes[i] = *sources[i];
      ring.accumulate(planes, own);
      sums.hand_in(share, own);
      if (bundle + plan.teams < plan.bundles) [[unlikely]] {
        // Memory would lie idle while the blocks meet.
        const Patch next(plan, bundle + plan.teams, rank);
        ring.prefetch(next.offset(problem, plan) - patch.offset(problem, plan));
      }
      sums.template publish<Pass>(coefficients);
    }
    if (marks) marked.wait();
    if (!stages.finish) continue;

    sums.meet();
    Plane opened;
    float2 total;
    if (has_plane) {
      opened = *own_plane;
      total = sums.group_total();
      *own_plane = finish<Pass>(problem, opened, {}, total, 0, false);
    }
    __syncthreads();
    // The other warps need not wait for the plane's results.
    if (has_plane && plan.has_results && sums.writes()) {
      const uint32_t index = patch.first_plane + plane;
      const Plane finished = finish<Pass>(problem, opened, sums.plane_total(), total, index, true);
      if (!stages.map) results[index] = finished;
    }
    if (!stages.map) continue;
#pragma unroll
    for (int i = 0; i < M; ++i) planes[i] = *sources[i];
    ring.apply(planes, stages.sum);
  } while ((bundle += plan.teams) < plan.bundles);
}

}  // namespace

void launch_patches(const Problem& problem, const PatchPlan& plan, void* workspace, const cuda::Device& device) {
  auto* const slots = static_cast<uint64_t*>(workspace);
  auto* const results = reinterpret_cast<Plane*>(slots + plan.slots());
  dispatch<true>(problem, [&](auto zero, auto pass) {
    using T = decltype(zero);
    using Pass = decltype(pass);
    const auto kernel = problem.channels_last ? patches_kernel<T, Pass, true> : patches_kernel<T, Pass, false>;
    const auto run = [&](Stages stages) { launch(kernel, plan.grid, device, problem, plan, stages, slots, results); };
    if (plan.meeting == Meeting::Launches) {
      run({.sum = true, .finish = false, .map = false});
      run({.sum = false, .finish = true, .map = !plan.flat});
    } else {
      run({.sum = problem.backward() || !problem.fixed_statistics, .finish = true, .map = !plan.flat});
    }
  });
  if (plan.flat) launch_flat(problem, results, device);
}

bool has_clusters(const cuda::Device& device) {
  const auto kernel = reinterpret_cast<const void*>(patches_kernel<float, Forward<Silu::ByExp>, false>);
  return device.attribute(cudaDevAttrClusterLaunch) && cuda::has_hopper_code(kernel, device);
}

}  // namespace activation::norm
