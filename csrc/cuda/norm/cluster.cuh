// Strategy "cluster", from Hopper on: the blocks of a team are a thread-block cluster.
//
// Each block leaves its sums in its own shared memory, where the others read them after a barrier in hardware.
// A cluster works on one group and ends, so the GPU's own scheduler spreads the groups. Older GPUs use "grid".
#pragma once

#include <cooperative_groups.h>

namespace activation::norm {

class ClusterExchange {
 public:
  __device__ explicit ClusterExchange(float2* summaries) : summaries_(summaries) {}

#if __CUDA_ARCH__ >= 900
  __device__ void publish(bool owner, float2 summary) const {
    if (owner) summaries_[threadIdx.x] = summary;
    Cluster::sync();
  }

  __device__ float2 read(int member, int column) const { return Cluster::map_shared_rank(summaries_, member)[column]; }

  // A block must outlive the reads of its memory. It calls the first after its own reads, and the second last.
  __device__ void release() const { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
  __device__ void close() const { asm volatile("barrier.cluster.wait;" ::: "memory"); }

 private:
  using Cluster = cooperative_groups::cluster_group;
#else
  __device__ void publish(bool, float2) const { __trap(); }
  __device__ float2 read(int, int) const { return {}; }
  __device__ void release() const {}
  __device__ void close() const {}

 private:
#endif
  float2* summaries_;
};

}  // namespace activation::norm
