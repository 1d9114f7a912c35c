// How the blocks of a cluster pass sums to one another: each writes into the shared memory of the others, where a
// barrier counts the bytes that have arrived. That is one trip, with no fence, and no block has to outlive a reader.
//
// Only code for compute capability 9.0 and later is ever launched in clusters.
#pragma once

#include "cuda/norm/common/async_copy.cuh"
#include "cuda/norm/common/sums.cuh"

namespace activation::norm {

class Inbox {
 public:
  __device__ explicit Inbox(uint64_t* barrier) : barrier_(shared_address(barrier)) {}

  // All threads call `open`, and `await_others` before they send.
  __device__ void open() const {
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x == 0) {
      asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(barrier_) : "memory");
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#endif
  }

  __device__ void await_others(int expected_sums) const {
#if __CUDA_ARCH__ >= 900
    asm volatile("barrier.cluster.wait;" ::: "memory");
    if (threadIdx.x != 0) return;
    const uint32_t bytes = expected_sums * sizeof(float2);
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier_), "r"(bytes) : "memory");
#endif
  }

  // Writes to that place in the shared memory of the block with that rank.
  __device__ void send(int rank, float2* place, float2 sums) const {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{ .reg .b32 place, barrier;"
        "  mapa.shared::cluster.u32 place, %0, %2;"
        "  mapa.shared::cluster.u32 barrier, %1, %2;"
        "  st.async.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [place], {%3, %4}, [barrier]; }" ::"r"(
            shared_address(place)),
        "r"(barrier_), "r"(rank), "f"(sums.x), "f"(sums.y)
        : "memory");
#endif
  }

  __device__ void await_sums() const {
#if __CUDA_ARCH__ >= 900
    for (int arrived = 0; !arrived;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
          : "=r"(arrived)
          : "r"(barrier_)
          : "memory");
    }
#endif
  }

  // Adds what so many blocks have sent to neighbouring places.
  __device__ static float2 add(const float2* parts, int senders) {
    float2 sums[2] = {parts[0]};
#pragma unroll
    for (int i = 1; i < kLargestCluster; ++i) {
      if (i < senders) sums[i % 2] = sums[i % 2] + parts[i];
    }
    return sums[0] + sums[1];
  }

 private:
  uint32_t barrier_;
};

}  // namespace activation::norm
