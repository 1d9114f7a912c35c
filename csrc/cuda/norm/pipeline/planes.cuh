// The pipeline on contiguous input: a bundle is one plane.
//
// A plane of any size moves in aligned 16-byte vectors. The few elements before the first and after the last go
// to the coordinator of the team's first member, one to a lane.
#pragma once

#include "cuda/norm/common/edges.cuh"
#include "cuda/norm/pipeline/pipeline.cuh"

namespace activation::norm {
namespace {

template <typename T>
class Planes {
  static constexpr int kVector = cuda::kVectorSize<T>;

 public:
  using Element = T;
  static constexpr int kMaxThreads = 1024, kPlanesPerThread = 1, kGatherBatch = 5;

  __device__ Planes(const Problem& problem, const Plan& plan, uint32_t bundle)
      : problem_(problem), plan_(plan), plane_(bundle), cut_(problem.size, bundle) {}

  __device__ static int64_t item_stride(const Problem&) { return kVector; }
  __device__ static int64_t access_stride(const Problem&, int) { return kWarp * kVector; }
  __device__ int64_t position_stride() const { return 1; }
  __device__ uint32_t first_plane() const { return plane_; }
  __device__ int planes() const { return 1; }
  __device__ int64_t begin(int) const { return cut_.begin; }

  template <typename Steps>
  __device__ Walk walk(const Steps& steps) const {
    return steps.walk(plan_, cut_.vector(steps.position), cut_.vectors);
  }

  template <typename Pass>
  __device__ Edge<T, Pass> edge(int member) const {
    return {problem_, cut_, member == 0 ? static_cast<int>(threadIdx.x) : kWarp};
  }

 private:
  const Problem& problem_;
  const Plan& plan_;
  uint32_t plane_;
  PlaneCut<T, int64_t, 2> cut_;  // So that warps write whole sectors.
};

}  // namespace

void launch_planes(const Problem& problem, const Plan& plan, void* workspace, const cuda::Device& device) {
  launch_pipeline<Planes>(problem, plan, workspace, device);
}

}  // namespace activation::norm
