// Loops on torch's own thread pool.
#pragma once

#include <hubkernels/abi.h>
#include <hubkernels/python/convert.h>

#include <atomic>
#include <exception>
#include <vector>

namespace at::internal {
constexpr int64_t GRAIN_SIZE = 32768;
}

namespace at {
inline namespace bridged {

inline int get_num_threads() { return hubkernels::ask<uint32_t>("get_num_threads", torch_get_num_threads); }
inline int get_thread_num() { return hubkernels::ask<uint32_t>("get_thread_num", torch_get_thread_idx); }
inline void set_num_threads(int count) {
  TORCH_CHECK(count > 0, "Expected positive number of threads");
  hubkernels::python::Gil gil;
  hubkernels::python::import("torch").attr("set_num_threads")(count);
}
inline bool in_parallel_region() {
  static auto* in_parallel = hubkernels::newer_function<int()>("omp_in_parallel");  // Torch has loaded OpenMP.
  return in_parallel && in_parallel();
}
inline int64_t divup(int64_t x, int64_t y) { return (x + y - 1) / y; }

}  // namespace bridged
}  // namespace at

namespace hubkernels {

// ATen's loops are inline, so they have threads only in a file that is compiled with -fopenmp. Code that was
// never compiled so may rely on running in order.
[[maybe_unused]] static bool is_threaded([[maybe_unused]] int64_t count, [[maybe_unused]] int64_t grain_size) {
#ifdef _OPENMP
  return count > grain_size && !at::in_parallel_region() && at::get_num_threads() > 1;
#else
  return false;
#endif
}

}  // namespace hubkernels

namespace at {
inline namespace bridged {

template <typename Body>
void parallel_for(int64_t begin, int64_t end, int64_t grain_size, const Body& body) {
  std::optional<hubkernels::python::WithoutGil> released;  // The other threads may call Python.
  if (hubkernels::is_threaded(end - begin, grain_size)) {
    released.emplace();
  } else {
    grain_size = end - begin;
  }

  // The C function would turn an exception into an error code, so the first one is carried around it.
  struct Loop {
    const Body& body;
    std::atomic<bool> failed{false};
    std::exception_ptr error{};
  } loop{body};

  ParallelFunc run = [](int64_t first, int64_t last, void* context) {
    Loop& loop = *static_cast<Loop*>(context);
    try {
      loop.body(first, last);
    } catch (...) {
      if (!loop.failed.exchange(true)) loop.error = std::current_exception();
    }
  };
  hubkernels::check(torch_parallel_for(begin, end, grain_size, run, &loop), "parallel_for");
  if (loop.error) std::rethrow_exception(loop.error);
}

template <typename T, typename Body, typename Combine>
T parallel_reduce(int64_t begin, int64_t end, int64_t grain_size, const T identity, const Body& body,
                  const Combine& combine) {
  TORCH_CHECK(grain_size >= 0);
  T total = identity;
  if (!hubkernels::is_threaded(end - begin, grain_size)) {
    parallel_for(begin, end, grain_size, [&](int64_t, int64_t) { total = body(begin, end, identity); });
    return total;
  }

  struct Partial { T value; };  // Threads could not write to a vector<bool> side by side.
  std::vector<Partial> partials(get_num_threads(), Partial{identity});
  parallel_for(begin, end, grain_size, [&](int64_t first, int64_t last) {
    partials[get_thread_num()].value = body(first, last, identity);
  });
  for (const Partial& partial : partials) total = combine(total, partial.value);
  return total;
}

}  // namespace bridged
}  // namespace at
