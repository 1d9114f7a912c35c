// CUDA's generators, and the state that a kernel draws random numbers from.
#pragma once

#include <ATen/cuda/PhiloxCudaState.h>
#include <hubkernels/cuda/context.h>

#ifdef __CUDACC__
#include <ATen/cuda/PhiloxUtils.cuh>
#endif

namespace hubkernels {

// Python has `philox_state` from torch 2.14. Releases 2.10 to 2.13 will never change, and in all of them a generator's
// lock follows its table of methods and its count of references, and PhiloxCudaState is the one that we borrow.
HUBKERNELS_LAZY at::PhiloxCudaState reserve_in_old_torch(const python::Object& generator, uint64_t increment) {
  using Reserve = at::PhiloxCudaState (*)(char* generator, uint64_t increment);
  static auto reserve = reinterpret_cast<Reserve>(find_cuda_function("_ZN2at17CUDAGeneratorImpl17philox_cuda_stateEm"));
  char* address = reinterpret_cast<char*>(generator.attr("_cdata").as<uintptr_t>());
  std::lock_guard lock(*reinterpret_cast<std::mutex*>(address + 16));
  try {
    return reserve(address, increment);
  } catch (const std::exception& error) {
    std::string_view message = error.what();
    TORCH_CHECK(false, message.substr(0, message.find("\nException raised from")));
  }
}

}  // namespace hubkernels

namespace at {
inline namespace bridged {

// Reserves `increment` numbers for each thread of a kernel, and gives the seed and the offset where they start.
// During the capture of a CUDA graph, it gives where each replay will find them.
template <int>
PhiloxCudaState CUDAGeneratorImpl::philox_cuda_state(uint64_t increment) {
  using namespace hubkernels::python;
  Gil gil;
  Object generator = object_.object();
  if (!hubkernels::torch_is_at_least(2, 14)) return hubkernels::reserve_in_old_torch(generator, increment);

  Object reserved = generator.attr("philox_state")(increment);
  auto [seed, offset, within_graph] = reserved.as<std::tuple<Tensor, Tensor, Tensor>>();
  int64_t *seed_at = seed.data_ptr<int64_t>(), *offset_at = offset.data_ptr<int64_t>();
  if (seed.is_cpu()) return PhiloxCudaState(*seed_at, *offset_at);
  return PhiloxCudaState(seed_at, offset_at, *within_graph.data_ptr<int64_t>());
}

template <int>
std::pair<uint64_t, uint64_t> CUDAGeneratorImpl::philox_engine_inputs(uint64_t increment) {
  TORCH_CHECK(cuda::currentStreamCaptureStatus() == cuda::CaptureStatus::None,
              "Cannot call CUDAGeneratorImpl::philox_engine_inputs during CUDA graph capture. Use philox_cuda_state.");
  PhiloxCudaState state = philox_cuda_state(increment);
  return {state.seed_.val, state.offset_.val};
}

}  // namespace bridged
}  // namespace at

namespace at::cuda::detail {
inline namespace bridged {

HUBKERNELS_LAZY const Generator& getDefaultCUDAGenerator(DeviceIndex device = -1) {
  return globalContext().defaultGenerator(Device(kCUDA, device));
}

HUBKERNELS_LAZY Generator createCUDAGenerator(DeviceIndex device = -1) {
  Device place(kCUDA, device == -1 ? current_device() : device);
  hubkernels::python::Gil gil;
  return hubkernels::python::import("torch").attr("Generator")(place).as<Generator>();
}

}  // namespace bridged
}  // namespace at::cuda::detail
