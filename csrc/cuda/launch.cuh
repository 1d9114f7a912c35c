// Programmatic dependent launch. From compute capability 9.0, a kernel's blocks can be placed while the
// kernel before it still runs, which hides most of the gap between two launches.
#pragma once

#include <array>
#include <atomic>

#include "cuda/device.h"

namespace activation::cuda {

// A kernel started by launch_early() calls this before it touches memory. The next kernel is let in only
// after the wait, so that it never overlaps the one before this.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The same, once these addresses have been worked out. ptxas would move a plain wait ahead of that arithmetic, which
// then delays the first loads by some 600 cycles. The condition always holds, but it cannot know that.
template <typename... Addresses>
__device__ void await_previous_kernel(Addresses... addresses) {
#if __CUDA_ARCH__ >= 900
  const uintptr_t bits = (reinterpret_cast<uintptr_t>(addresses) | ...);
  asm volatile("{ .reg .pred p; setp.ne.s64 p, %0, -1; @p griddepcontrol.wait; }" ::"l"(bits) : "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Makes the compiler work a value out here, such as while loads are in flight, and not where it is used.
__device__ inline int settled(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

template <typename T>
__device__ T* settled(T* address) {
  asm volatile("" : "+l"(address));
  return address;
}

// Whether the code that runs has the instructions of compute capability 9.0, such as that wait. The GPU's generation
// does not tell: a new one may be running PTX of an old one.
inline bool has_hopper_code(const void* kernel, const Device& device) {
  static std::array<std::atomic<int>, 128> versions;  // By device. torch's index is a signed byte.
  std::atomic<int>& version = versions.at(device.index);
  if (version == 0) {
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, kernel));
    version = attributes.ptxVersion;
  }
  return version >= 90;
}

template <typename... Parameters, typename... Arguments>
void launch_early(void (*kernel)(Parameters...), dim3 blocks, dim3 threads, const Device& device,
                  const Arguments&... arguments) {
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const unsigned attributes = has_hopper_code(reinterpret_cast<const void*>(kernel), device) ? 1 : 0;
  const cudaLaunchConfig_t config{blocks, threads, 0, device.stream, &early, attributes};
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace activation::cuda
