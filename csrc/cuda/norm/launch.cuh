// Launches a kernel as its plan says. The kernel must call await_previous_kernel before it touches memory.
#pragma once

#include <cuda_runtime.h>

#include "cuda/launch.cuh"
#include "cuda/norm/plan.h"

namespace activation::norm {

extern __shared__ uint4 shared_memory[];

template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), const Plan& plan, const cuda::Device& device, Arguments... arguments) {
  if (plan.shared_bytes > 48 * 1024) {
    // Always the device's limit: a smaller one could undercut the launch of another thread.
    const int limit = device.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    cuda::check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit));
  }
  cudaLaunchAttribute attributes[2] = {};
  unsigned count = 0;
  if (plan.exchange) {
    attributes[count].id = cudaLaunchAttributeCooperative;
    attributes[count++].val.cooperative = 1;
  }
  if (cuda::can_await(reinterpret_cast<const void*>(kernel), device)) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  const cudaLaunchConfig_t config{dim3(plan.blocks), dim3(plan.threads), static_cast<size_t>(plan.shared_bytes),
                                  device.stream,     attributes,         count};
  cuda::check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace activation::norm
