// Loops on torch's thread pool, so that torch.set_num_threads() applies and no second pool competes with it.
#pragma once

#include <cstdint>

namespace activation::cpu {

// The binding defines these two.
int thread_count();
void parallel_for(int64_t count, int64_t grain, void (*body)(int64_t, int64_t, void*), void* context);

// Calls `body(begin, end)` on ranges that cover [0, count). Up to `grain` items stay on the calling thread.
template <typename Body>
void parallel_for(int64_t count, int64_t grain, Body body) {
  const auto call = [](int64_t begin, int64_t end, void* context) { (*static_cast<Body*>(context))(begin, end); };
  parallel_for(count, grain, call, &body);
}

}  // namespace activation::cpu
