// The Python module, which is empty, and torch's thread pool as the CPU kernels see it.

#include "registration.h"

#include "common.h"
#include "cpu/parallel.h"

namespace activation::cpu {

int thread_count() { return static_cast<int>(torch::stable::get_num_threads()); }

void parallel_for(int64_t count, int64_t grain, void (*body)(int64_t, int64_t, void*), void* context) {
  TORCH_ERROR_CODE_CHECK(torch_parallel_for(0, count, grain, body, context));
}

}  // namespace activation::cpu

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
