// The current GPU, and the guards that change it for a scope.
#pragma once

#include <hubkernels/cuda/errors.h>
#include <hubkernels/device.h>

namespace c10::cuda {
inline namespace bridged {

inline DeviceIndex device_count() noexcept {
  int count = 0;
  if (!hubkernels::torch_has_cuda()) return 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return static_cast<DeviceIndex>(count);
  static_cast<void>(cudaGetLastError());
  return 0;
}

inline DeviceIndex current_device() {
  hubkernels::need_cuda();
  return static_cast<DeviceIndex>(hubkernels::ask<int32_t>("current_device", aoti_torch_get_current_device_index));
}

inline cudaError_t GetDevice(DeviceIndex* device) {
  *device = current_device();
  return cudaSuccess;
}

// Torch keeps its own record of a device that has no context yet, and only its guards can change that record.
inline cudaError_t SetDevice(DeviceIndex device, bool force = false) {
  TORCH_CHECK(device >= 0, "device id must be non-negative!", int{device});
  int of_runtime;
  C10_CUDA_CHECK(cudaGetDevice(&of_runtime));
  if (force || of_runtime != device) {
    if (cudaError_t status = cudaSetDevice(device)) return status;
  }
  if (current_device() != device) {
    // The second guard finds the device set. It ends last, and so "restores" that device for good.
    std::optional<DeviceGuard> first(std::in_place, Device(kCUDA, device));
    DeviceGuard second(Device(kCUDA, device));
    first.reset();
  }
  return cudaSuccess;
}

inline void set_device(DeviceIndex device, bool force = false) { C10_CUDA_CHECK(SetDevice(device, force)); }
// ATen's puts off making the device's context until it is needed.
inline cudaError_t MaybeSetDevice(DeviceIndex device) { return SetDevice(device); }

inline DeviceIndex ExchangeDevice(DeviceIndex device) {
  DeviceIndex before = current_device();
  set_device(device);
  return before;
}

inline void device_synchronize() { C10_CUDA_CHECK(cudaDeviceSynchronize()); }

class OptionalCUDAGuard {
 public:
  OptionalCUDAGuard() = default;
  explicit OptionalCUDAGuard(std::optional<Device> device) {
    if (device) set_device(*device);
  }
  explicit OptionalCUDAGuard(std::optional<DeviceIndex> index) {
    if (index) set_index(*index);
  }

  void set_index(DeviceIndex index) { set_device(Device(kCUDA, index)); }
  [[gnu::noinline]] void set_device(Device device) {
    TORCH_CHECK(device.is_cuda(), "CUDAGuardImpl initialized with non-CUDA DeviceType: ", device.type());
    hubkernels::need_cuda();
    guard_.reset_device(device);
  }

 private:
  OptionalDeviceGuard guard_;
};

struct CUDAGuard : OptionalCUDAGuard {
  explicit CUDAGuard(DeviceIndex index) { set_index(index); }
  explicit CUDAGuard(Device device) { set_device(device); }
};

}  // namespace bridged
}  // namespace c10::cuda
