// The pipeline on channels-last input whose rows are whole 16-byte vectors.
//
// A vector holds 4 or 8 channels, so a thread keeps that many sums. Slicing the channels makes a bundle small
// enough to stay on the chip, while each piece of a row still fills whole sectors of memory.
#pragma once

#include "cuda/norm/pipeline/pipeline.cuh"

namespace activation::norm {
namespace {

// `lanes` threads share a row of the slice, with M channels each, and a thread stays with its channels from row to row.
template <typename T>
class Columns {
  static constexpr int M = cuda::kVectorSize<T>;

  struct NoEdge {
    template <typename... Arguments>
    __device__ void accumulate(const Arguments&...) const {}
    template <typename... Arguments>
    __device__ void apply(const Arguments&...) const {}
  };

 public:
  using Element = T;
  static constexpr int kMaxThreads = kColumnThreads, kPlanesPerThread = M, kGatherBatch = 16;

  __device__ Columns(const Problem& problem, const Plan& plan, uint32_t bundle) : problem_(problem), plan_(plan) {
    sample_ = bundle / plan.slices;
    channel_ = bundle % plan.slices * plan.lanes * M;
  }

  __device__ static int64_t item_stride(const Problem& problem) { return channels(problem); }
  __device__ static int64_t access_stride(const Problem& problem, uint32_t rows) {
    return uint64_t{rows} * channels(problem);
  }
  __device__ int64_t position_stride() const { return channels(problem_); }
  __device__ uint32_t first_plane() const { return sample_ * channels(problem_) + channel_; }
  __device__ int planes() const { return min(plan_.lanes * M, static_cast<int>(channels(problem_) - channel_)); }
  __device__ int64_t begin(int plane) const {
    return sample_ * channels(problem_) * problem_.size + (channel_ + plane);
  }

  template <typename Steps>
  __device__ Walk walk(const Steps& steps) const {
    const int plane = steps.lane * M;
    if (plane >= planes()) return {};
    return steps.walk(plan_, begin(plane) + steps.position * position_stride(), problem_.size);
  }

  template <typename Pass>
  __device__ NoEdge edge(int) const {
    return {};
  }

 private:
  __device__ static uint32_t channels(const Problem& problem) { return problem.channels; }

  const Problem& problem_;
  const Plan& plan_;
  uint32_t sample_, channel_;
};

}  // namespace

void launch_columns(const Problem& problem, const Plan& plan, void* workspace, const cuda::Device& device) {
  launch_pipeline<Columns>(problem, plan, workspace, device);
}

}  // namespace activation::norm
