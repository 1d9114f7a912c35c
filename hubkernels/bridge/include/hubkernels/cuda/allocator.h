// Scratch memory from torch's caching allocator, on the current device and stream.
#pragma once

#include <hubkernels/cuda/stream.h>

extern "C" {
AOTITorchError aoti_torch_cuda_caching_allocator_raw_alloc(uint64_t bytes, void** memory);
AOTITorchError aoti_torch_cuda_caching_allocator_raw_delete(void* memory);
}

namespace c10::cuda::CUDACachingAllocator {
inline namespace bridged {

inline void* raw_alloc(size_t bytes) {
  return hubkernels::ask<void*>("Allocating GPU memory", HUBKERNELS_CUDA(aoti_torch_cuda_caching_allocator_raw_alloc),
                                bytes);
}

inline void* raw_alloc_with_stream(size_t bytes, cudaStream_t stream) {
  CUDAStreamGuard guard(getStreamFromExternal(stream, current_device()));
  return raw_alloc(bytes);
}

inline void emptyCache() {
  hubkernels::python::Gil gil;
  hubkernels::python::import("torch.cuda").attr("empty_cache")();
}

inline void raw_delete(void* memory) {
  hubkernels::check(HUBKERNELS_CUDA(aoti_torch_cuda_caching_allocator_raw_delete)(memory), "Freeing GPU memory");
}

struct CUDAAllocator {
  // ATen's DataPtr also frees its memory when it goes, and gives it out through `get()`.
  auto allocate(size_t bytes) { return std::unique_ptr<void, void (*)(void*)>(raw_alloc(bytes), raw_delete); }
};

inline CUDAAllocator* get() {
  static CUDAAllocator allocator;
  return &allocator;
}

}  // namespace bridged
}  // namespace c10::cuda::CUDACachingAllocator
