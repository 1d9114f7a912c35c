// Checks of the statuses that CUDA's runtime and cuBLAS return.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>
#include <hubkernels/abi.h>

// Torch declares its C functions for CUDA only under USE_CUDA, and a kernel may give that name its own meaning.
extern "C" {
AOTITorchError torch_c10_cuda_check_msg(int32_t error, const char* file, const char* function, uint32_t line,
                                        bool device_assertions, char** message);
void torch_c10_cuda_free_error_msg(char* message);
}

// A torch for CPUs lacks those functions, and a binary that linked to one would not load there.
#define HUBKERNELS_CUDA(function)                                     \
  [] {                                                                \
    static void* found = ::hubkernels::find_cuda_function(#function); \
    return reinterpret_cast<decltype(&function)>(found);              \
  }()

namespace hubkernels {

inline bool torch_has_cuda() {
  static const bool has_it = dlsym(RTLD_DEFAULT, "aoti_torch_get_current_cuda_stream");
  return has_it;
}

[[gnu::noinline]] inline void need_cuda() {
  TORCH_CHECK(torch_has_cuda(), "This call needs CUDA, and the installed torch is for CPUs. Install a torch for CUDA.");
}

HUBKERNELS_COLD inline void* find_cuda_function(const char* name) {
  need_cuda();
  void* found = dlsym(RTLD_DEFAULT, name);
  TORCH_CHECK(found, "The installed torch lacks ", name);
  return found;
}

[[noreturn, gnu::cold, gnu::noinline]] inline void raise_cuda_error(cudaError_t error, const char* file,
                                                                    const char* function, uint32_t line) {
  // A binary may have its own copy of the runtime, whose last error torch cannot clear.
  static_cast<void>(cudaGetLastError());
  char* message = nullptr;
  check(HUBKERNELS_CUDA(torch_c10_cuda_check_msg)(error, file, function, line, true, &message), "A call of CUDA");
  c10::AcceleratorError exception(error, message ? message : cudaGetErrorString(error));
  HUBKERNELS_CUDA(torch_c10_cuda_free_error_msg)(message);
  throw exception;
}

}  // namespace hubkernels

#define C10_CUDA_CHECK(call)                                                                            \
  do {                                                                                                  \
    const cudaError_t hubkernels_status = static_cast<cudaError_t>(call);                               \
    if (hubkernels_status != cudaSuccess) {                                                             \
      ::hubkernels::raise_cuda_error(hubkernels_status, __FILE__, __func__, __LINE__);                  \
    }                                                                                                   \
  } while (false)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
#define C10_CUDA_CLEAR_ERROR() static_cast<void>(cudaGetLastError())
#define C10_CUDA_IGNORE_ERROR(call) do { if ((call) != cudaSuccess) C10_CUDA_CLEAR_ERROR(); } while (false)
#define C10_CUDA_CHECK_WARN(call)                                                                       \
  do {                                                                                                  \
    const cudaError_t hubkernels_status = call;                                                         \
    if (hubkernels_status != cudaSuccess) {                                                             \
      C10_CUDA_CLEAR_ERROR();                                                                           \
      TORCH_WARN("CUDA warning: ", cudaGetErrorString(hubkernels_status));                              \
    }                                                                                                   \
  } while (false)
#define AT_CUDA_CHECK(call) C10_CUDA_CHECK(call)

#define TORCH_CUDABLAS_CHECK(call)                                                                      \
  do {                                                                                                  \
    const cublasStatus_t hubkernels_status = call;                                                      \
    TORCH_CHECK(hubkernels_status == CUBLAS_STATUS_SUCCESS,                                             \
                "CUDA error: ", cublasGetStatusName(hubkernels_status), " when calling `" #call "`");   \
  } while (false)
