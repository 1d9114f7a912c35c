// CUDA's generators, and the state that a kernel draws random numbers from.
#pragma once

#include <ATen/cuda/PhiloxCudaState.h>
#include <hubkernels/cuda/context.h>

#ifdef __CUDACC__
#include <ATen/cuda/PhiloxUtils.cuh>
#endif

namespace at {
inline namespace bridged {

// Reserves `increment` numbers for each thread of a kernel, and gives the seed and the offset where they start.
inline std::pair<uint64_t, uint64_t> CUDAGeneratorImpl::philox_engine_inputs(uint64_t increment) {
  // A graph reads these two from tensors that torch keeps to itself. Constants would repeat at each replay.
  TORCH_CHECK(cuda::currentStreamCaptureStatus() == cuda::CaptureStatus::None,
              "On the stable ABI, a kernel cannot take a generator's philox state during CUDA graph capture. "
              "Call it outside the graph, or build it with `--abi aten`.");
  hubkernels::python::Gil gil;  // Held throughout, so that no other thread of a bridged kernel gets the same numbers.
  uint64_t offset = get_offset();
  set_offset(offset + (increment + 3) / 4 * 4);  // Philox makes four numbers at a time.
  return {current_seed(), offset};
}

inline PhiloxCudaState CUDAGeneratorImpl::philox_cuda_state(uint64_t increment) {
  auto [seed, offset] = philox_engine_inputs(increment);
  return PhiloxCudaState(seed, offset);
}

}  // namespace bridged
}  // namespace at

namespace at::cuda::detail {
inline namespace bridged {

inline const Generator& getDefaultCUDAGenerator(DeviceIndex device = -1) {
  return globalContext().defaultGenerator(Device(kCUDA, device));
}

inline Generator createCUDAGenerator(DeviceIndex device = -1) {
  Device place(kCUDA, device == -1 ? current_device() : device);
  hubkernels::python::Gil gil;
  return hubkernels::python::import("torch").attr("Generator")(place).as<Generator>();
}

}  // namespace bridged
}  // namespace at::cuda::detail
