// Copies of 16 bytes from global to shared memory that pass through no register. GPUs before Ampere lack them, and
// copy at once.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "cuda/vector.cuh"

namespace activation::norm {

__device__ inline uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ inline uint4 load_shared(uint32_t address) {
  uint4 bits;
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
               : "r"(address)
               : "memory");
  return bits;
}

__device__ inline void store_shared(uint32_t address, uint4 bits) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(bits.x), "r"(bits.y), "r"(bits.z),
               "r"(bits.w)
               : "memory");
}

__device__ inline void start_copy(uint32_t shared, const void* global) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared), "l"(global) : "memory");
#else
  store_shared(shared, cuda::load_128_bits(global));
#endif
}

// What L2 does with the lines that a copy reads.
__device__ inline uint64_t cache_policy(bool evict_first) {
  uint64_t first = 0, normal = 0;
#if __CUDA_ARCH__ >= 800
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(first));
  asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(normal));
#endif
  return evict_first ? first : normal;
}

__device__ inline void start_copy(uint32_t shared, const void* global, uint64_t policy) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(shared), "l"(global), "l"(policy)
               : "memory");
#else
  start_copy(shared, global);
#endif
}

// With a predicate in place of a branch.
__device__ inline void start_copy_if(bool wanted, uint32_t shared, const void* global, uint64_t policy) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %3, 0; @p cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2; }" ::"r"(
          shared),
      "l"(global), "l"(policy), "r"(static_cast<int>(wanted))
      : "memory");
#else
  if (wanted) start_copy(shared, global);
#endif
}

// Closes a batch of this thread's copies. It may be empty.
__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's batches but the latest few.
template <int kPending>
__device__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// The instruction takes only a constant. Past four, waiting for more than was asked costs nothing.
__device__ inline void wait_for_copies(int pending) {
  if (pending >= 4) {
    wait_for_copies<4>();
  } else if (pending == 3) {
    wait_for_copies<3>();
  } else if (pending == 2) {
    wait_for_copies<2>();
  } else if (pending == 1) {
    wait_for_copies<1>();
  } else {
    wait_for_copies<0>();
  }
}

}  // namespace activation::norm
