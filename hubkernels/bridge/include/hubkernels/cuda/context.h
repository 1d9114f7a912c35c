// Everything of ATen/cuda/CUDAContext.h that the bridge has: device properties and cuBLAS handles.
#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>
#include <hubkernels/aten.h>
#include <hubkernels/cuda/allocator.h>

extern "C" AOTITorchError torch_get_current_cuda_blas_handle(void** handle);

namespace at::cuda {
inline namespace bridged {

inline bool is_available() { return device_count() > 0; }
inline int64_t getNumGPUs() { return device_count(); }

inline CaptureStatus currentStreamCaptureStatus() { return currentStreamCaptureStatusMayInitCtx(); }

inline cudaDeviceProp* getDeviceProperties(DeviceIndex device) {
  static std::mutex mutex;
  static std::map<DeviceIndex, cudaDeviceProp> known;
  if (device == -1) device = current_device();

  std::lock_guard lock(mutex);
  if (!known.count(device)) {
    cudaDeviceProp properties;
    C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, device));
    known[device] = properties;
  }
  return &known[device];
}

inline cudaDeviceProp* getCurrentDeviceProperties() { return getDeviceProperties(current_device()); }
inline int warp_size() { return getCurrentDeviceProperties()->warpSize; }

// Torch has already given the handle the current stream and a workspace.
inline cublasHandle_t getCurrentCUDABlasHandle() {
  return static_cast<cublasHandle_t>(
      hubkernels::ask<void*>("getCurrentCUDABlasHandle", HUBKERNELS_CUDA(torch_get_current_cuda_blas_handle)));
}

// A cuBLAS handle is also a cuBLASLt handle.
inline cublasLtHandle_t getCurrentCUDABlasLtHandle() {
  return reinterpret_cast<cublasLtHandle_t>(getCurrentCUDABlasHandle());
}

}  // namespace bridged
}  // namespace at::cuda
