// Guards, streams, events, properties and cuBLAS. `x` and `y` are on the GPU, and the stream is not the default one.
#include "harness.h"

#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAEvent.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <ATen/cuda/CUDAGraphsUtils.cuh>
#include <ATen/cuda/CUDAUtils.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/cuda.h>
#ifdef WITH_BRIDGE
#include <THC/THC.h>
#else  // ATen has dropped THC, and has the last one only for nvcc.
#include <ATen/ceil_div.h>
#define THCudaCheck C10_CUDA_CHECK
#define THCCeilDiv at::ceil_div
namespace at::cuda {
int ATenCeilDiv(int a, int b) { return at::ceil_div(a, b); }
}
#endif

namespace cu = at::cuda;

CASE(devices) {
  SHOW(c10::str(+c10::cuda::device_count(), +c10::cuda::current_device(), cu::is_available(), cu::getNumGPUs(), cu::warp_size()))
  SHOW(c10::str(cu::getCurrentDeviceProperties()->name, cu::getDeviceProperties(0)->multiProcessorCount, cu::getDeviceProperties(-1)->major))
  SHOW(c10::str(cu::check_device({x, y}), cu::check_device({x.cpu()}), THCCeilDiv(7, 2), cu::ATenCeilDiv(9, 4)))
  RUN(cu::CUDAGuard guard(x.device()); guard.set_index(0); guard.set_device(y.device()))
  RUN(cu::CUDAGuard guard{(char)x.get_device()})
  RUN(cu::CUDAGuard guard(at::Device(at::kCUDA)))
  RUN(cu::OptionalCUDAGuard none, some(at::device_of(x)), by_index(x.get_device()))
  RUN(cu::OptionalCUDAGuard guard(at::device_of(x.cpu())))
  RUN(cu::CUDAGuard guard(99))
  RUN(c10::cuda::set_device(0); c10::cuda::device_synchronize())
}

CASE(streams) {
  cu::CUDAStream current = cu::getCurrentCUDAStream(), other = cu::getStreamFromPool(true);
  SHOW(c10::str(current.stream(), cudaStream_t(current), +current.device_index(), current.device()))
  SHOW(c10::str(current == cu::getCurrentCUDAStream(0), current != cu::getDefaultCUDAStream(), other == current))
  SHOW(cu::getStreamFromExternal(current.stream(), 0).stream())

  Tensor sum = x + y;
  cu::CUDAEvent event;
  SHOW(event.isCreated())
  event.record();
  event.block(other);
  {
    cu::CUDAStreamGuard guard(other);
    SHOW(cu::getCurrentCUDAStream() == other)
    sum.mul_(2);
  }
  event.record(other);
  event.synchronize();
  SHOW(c10::str(event.isCreated(), event.event() == cudaEvent_t(event), cu::getCurrentCUDAStream() == current))
  other.synchronize();
  c10::cuda::stream_synchronize(current);
  SHOW(other.query())
  SHOW(sum)

  cu::setCurrentCUDAStream(cu::getDefaultCUDAStream());
  SHOW(cu::getCurrentCUDAStream().stream())
  cu::setCurrentCUDAStream(current);
  SHOW(cu::getCurrentCUDAStream().stream())
}

CASE(errors) {
  RUN(C10_CUDA_CHECK(cudaSuccess); C10_CUDA_KERNEL_LAUNCH_CHECK())
  RUN(AT_CUDA_CHECK(cudaErrorInvalidValue))
  RUN(try { AT_CUDA_CHECK(cudaErrorInvalidValue); } catch (const c10::AcceleratorError& error) { SHOW(error.get_error_code()) })
  RUN(THCudaCheck(cudaSetDevice(99)))
  RUN(C10_CUDA_KERNEL_LAUNCH_CHECK())
  RUN(TORCH_CUDABLAS_CHECK(CUBLAS_STATUS_INVALID_VALUE))
}

CASE(scratch_memory) {
  namespace caching = c10::cuda::CUDACachingAllocator;
  auto allocated = [] { return py::module_::import("torch").attr("cuda").attr("memory_allocated")().cast<int64_t>(); };
  int64_t before = allocated();
  {
    caching::CUDAAllocator& allocator = *caching::get();
    auto scratch = allocator.allocate(4096), nothing = allocator.allocate(0);
    void* raw = caching::raw_alloc(1024);
    SHOW(allocated() - before)
    SHOW(at::from_blob(scratch.get(), {3, 4}, x.options()).copy_(x.detach()).clone())
    caching::raw_delete(raw);
  }
  SHOW(allocated() - before)
}

CASE(blas) {
  Tensor sum = y.detach().clone();
  float factor = 2;
  RUN(TORCH_CUDABLAS_CHECK(cublasSaxpy(cu::getCurrentCUDABlasHandle(), x.numel(), &factor, x.data_ptr<float>(), 1, sum.data_ptr<float>(), 1)))
  SHOW(sum)
  SHOW(static_cast<void*>(cu::getCurrentCUDABlasHandle()))
  SHOW(cu::getCurrentCUDABlasLtHandle() != nullptr)
}

CASE(setting_the_device) {
  c10::DeviceIndex device = -1;
  SHOW(c10::str(c10::cuda::SetDevice(0), c10::cuda::SetDevice(0, true), c10::cuda::MaybeSetDevice(0), +c10::cuda::ExchangeDevice(0)))
  SHOW(c10::cuda::GetDevice(&device) + device)
  RUN(C10_CUDA_IGNORE_ERROR(c10::cuda::SetDevice(99)); C10_CUDA_CHECK_WARN(cudaSuccess); C10_CUDA_CLEAR_ERROR())
  SHOW(+c10::cuda::current_device())
  RUN(at::globalContext().lazyInitCUDA(); at::globalContext().lazyInitDevice(at::kCUDA); torch::cuda::synchronize(); torch::cuda::synchronize(0))
}

CASE(stream_ids) {
  cu::CUDAStream current = cu::getCurrentCUDAStream(), other = cu::getStreamFromPool();
  c10::StreamId id = current.id();
  SHOW(c10::str(id, ' ', cu::getDefaultCUDAStream().id(), ' ', cu::getStreamFromExternal(current, 0).id()))
  for (cu::CUDAStream stream : {other, cu::getStreamFromPool(true), cu::getStreamFromPool(-1, 0), cu::getStreamFromPool(1)}) {
    int priority;
    cudaStreamGetPriority(stream, &priority);
    cu::OptionalCUDAStreamGuard none;
    cu::CUDAStreamGuard guard(stream);
    SHOW(c10::str(priority, ' ', stream.id() % 32, ' ', cu::getCurrentCUDAStream().id() == stream.id()))
  }
  SHOW(cu::getCurrentCUDAStream().id())
  SHOW(c10::str(cu::currentStreamCaptureStatus() == cu::CaptureStatus::None, cu::currentStreamCaptureStatusMayInitCtx() != cu::CaptureStatus::Active))
}

CASE(timing_events) {
  cu::CUDAEvent start(cudaEventDefault), end(cudaEventDefault), untimed;
  SHOW(start.query())
  SHOW(start.elapsed_time(end))
  SHOW(start.elapsed_time(untimed))
  start.record();
  end.record();
  end.synchronize();
  SHOW(start.elapsed_time(end) >= 0)
}

CASE(memory_of_another_stream) {
  namespace caching = c10::cuda::CUDACachingAllocator;
  cudaStream_t other = cu::getStreamFromPool();
  caching::emptyCache();
  // A freed block is used again only by its own stream.
  void* first = caching::raw_alloc_with_stream(1 << 22, other);
  caching::raw_delete(first);
  void *current = caching::raw_alloc(1 << 22), *second = caching::raw_alloc_with_stream(1 << 22, other);
  SHOW(c10::str(current == first, second == first))
  caching::raw_delete(current);
  caching::raw_delete(second);
}

CASE(philox) {
  at::manual_seed(5);
  std::optional<at::Generator> none, own = cu::detail::createCUDAGenerator();
  for (const auto& given : {none, own}) {
    auto* generator = at::get_generator_or_default<at::CUDAGeneratorImpl>(given, cu::detail::getDefaultCUDAGenerator());
    for (uint64_t increment : {0, 1, 4, 6}) {
      std::lock_guard<std::mutex> lock(generator->mutex_);
      at::PhiloxCudaState state = generator->philox_cuda_state(increment);
      SHOW(c10::str(state.seed_.val, ' ', state.offset_.val, ' ', state.captured_, ' ', generator->philox_offset_per_thread()))
    }
    SHOW(generator->philox_engine_inputs(3).second)
    SHOW(at::rand_like(x))
    SHOW(generator->get_offset())
  }
  SHOW(at::check_generator<at::CUDAGeneratorImpl>(at::detail::getDefaultCPUGenerator()) != nullptr)
  SHOW(at::globalContext().defaultGenerator(x.device()) == cu::detail::getDefaultCUDAGenerator(0))
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  bind_cases(module);
  // The four fields of the state. The first two are addresses during the capture of a graph.
  module.def("reserve", [](at::Generator given, uint64_t increment) {
    auto* generator = at::check_generator<at::CUDAGeneratorImpl>(given);
    std::lock_guard<std::mutex> lock(generator->mutex_);
    at::PhiloxCudaState state = generator->philox_cuda_state(increment);
    return std::tuple(state.seed_.val, state.offset_.val, state.offset_intragraph_, state.captured_);
  });
  module.def("copy_from", [](Tensor out, uintptr_t address) {
    C10_CUDA_CHECK(cudaMemcpyAsync(out.data_ptr(), reinterpret_cast<void*>(address), out.nbytes(), cudaMemcpyDeviceToDevice, cu::getCurrentCUDAStream()));
  });
}
