// Launches a kernel as its plan says. The kernel must call await_previous_kernel before it touches memory.
#pragma once

#include <cuda_runtime.h>

#include "cuda/launch.cuh"
#include "cuda/norm/common/async_copy.cuh"
#include "cuda/norm/run.h"

namespace activation::norm {

// Bytes are storage for any type. A kernel keeps each part of them to one.
extern __shared__ __align__(16) unsigned char shared_memory[];

template <typename T>
__device__ T* shared_array(int byte_offset) {
  return reinterpret_cast<T*>(shared_memory + byte_offset);
}

// The same from some element on, with its address worked out here and now.
template <typename T>
__device__ T* settled_array(int byte_offset, int index = 0) {
  const uint32_t address = shared_address(shared_array<T>(byte_offset) + index);
  return static_cast<T*>(__cvta_shared_to_generic(cuda::settled(address)));
}

// These mean that the blocks which must run at the same time do not fit.
inline bool is_refusal(cudaError_t status, const Grid& grid) {
  if (grid.cooperative) return status == cudaErrorCooperativeLaunchTooLarge;
  return grid.cluster > 1 && (status == cudaErrorInvalidClusterSize || status == cudaErrorLaunchOutOfResources);
}

template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), const Grid& grid, const cuda::Device& device, Arguments... arguments) {
  if (grid.shared_bytes > 48 * 1024) {
    // Always the device's limit: a smaller one could undercut the launch of another thread.
    const int limit = device.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    cuda::check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit));
  }
  cudaLaunchAttribute attributes[2] = {};
  unsigned count = 0;
  if (grid.cooperative) {
    attributes[count].id = cudaLaunchAttributeCooperative;
    attributes[count++].val.cooperative = 1;
  } else if (grid.cluster > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
  }
  if (cuda::has_hopper_code(reinterpret_cast<const void*>(kernel), device)) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  const cudaLaunchConfig_t config{dim3(grid.blocks), dim3(grid.threads), static_cast<size_t>(grid.shared_bytes),
                                  device.stream,     attributes,         count};
  const cudaError_t status = cudaLaunchKernelEx(&config, kernel, arguments...);
  if (is_refusal(status, grid)) {
    cudaGetLastError();  // Clear it, or the next launch would report it again.
    throw TeamRefused{};
  }
  cuda::check(status);
}

}  // namespace activation::norm
