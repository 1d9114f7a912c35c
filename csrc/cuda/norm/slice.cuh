// A group of channels-last input: some neighbouring channels in all rows of one sample. `lanes` threads share a
// row, with M channels each, and a thread stays with its channels from row to row.
#pragma once

#include "cuda/norm/staged.cuh"

namespace activation::norm {

template <int M>
class Slice {
  struct NoEdge {
    template <typename... Arguments>
    __device__ void accumulate(const Arguments&...) const {}
    template <typename... Arguments>
    __device__ void apply(const Arguments&...) const {}
  };

 public:
  static constexpr int kPlanesPerThread = M;

  __device__ Slice(const Problem& problem, const Plan& plan, uint32_t group) : problem_(problem), plan_(plan) {
    const uint32_t slices = (static_cast<uint32_t>(problem.channels) + plan.width - 1) >> (__ffs(plan.width) - 1);
    sample_ = group / slices;
    channel_ = group % slices * plan.width;
  }

  __device__ static int64_t stride(const Problem& problem, const Turns& turns) { return turns.per_team * problem.channels; }
  __device__ uint32_t first_plane() const { return sample_ * static_cast<uint32_t>(problem_.channels) + channel_; }
  __device__ int planes() const { return min(plan_.width, static_cast<int>(problem_.channels - channel_)); }

  __device__ Walk walk(const Turns& turns) const {
    const int column = (threadIdx.x & (plan_.lanes - 1)) * M;
    const int64_t row = sample_ * problem_.size + turns.position;
    return {row * problem_.channels + channel_ + column, column < planes() ? turns.thread_steps(plan_, problem_.size) : 0};
  }

  template <typename Pass>
  __device__ NoEdge edge(const Turns&) const {
    return {};
  }

  __device__ float member_count(const Turns& turns, int member) const {
    return turns.member_items(plan_, problem_.size, member);
  }

 private:
  const Problem& problem_;
  const Plan& plan_;
  uint32_t sample_, channel_;
};

}  // namespace activation::norm
