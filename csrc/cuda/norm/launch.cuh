// Launches a kernel as its plan says.
#pragma once

#include <cuda_runtime.h>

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
  cudaLaunchAttribute attribute{};
  if (plan.exchange == Exchange::Cluster) {
    if (plan.members > 8) cuda::check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    attribute.id = cudaLaunchAttributeClusterDimension;
    attribute.val.clusterDim = {static_cast<unsigned>(plan.members), 1, 1};
  } else if (plan.exchange == Exchange::Grid) {
    attribute.id = cudaLaunchAttributeCooperative;
    attribute.val.cooperative = 1;
  }
  const cudaLaunchConfig_t config{dim3(plan.blocks), dim3(plan.threads), static_cast<size_t>(plan.shared_bytes),
                                  device.stream,     &attribute,         plan.exchange != Exchange::None};
  cuda::check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace activation::norm
