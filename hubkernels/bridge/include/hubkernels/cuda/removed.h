// What old kernels take from THC and from CUDAApplyUtils.cuh.
#pragma once

#include <hubkernels/cuda/context.h>
#include <math.h>  // Torch's own headers of these names bring it, and with it `float sqrt(float)`.

#ifdef __CUDACC__
#include <ATen/cuda/Atomic.cuh>
#include <ATen/cuda/DeviceUtils.cuh>
#include <ATen/cuda/detail/IndexUtils.cuh>
#endif

#define THCudaCheck(call) C10_CUDA_CHECK(call)

template <typename T>
C10_HOST_DEVICE T THCCeilDiv(T a, T b) { return (a + b - 1) / b; }

namespace at::cuda {
inline namespace bridged {

template <typename T>
C10_HOST_DEVICE T ATenCeilDiv(T a, T b) { return (a + b - 1) / b; }

}  // namespace bridged
}  // namespace at::cuda
