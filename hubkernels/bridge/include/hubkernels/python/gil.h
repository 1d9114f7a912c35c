// Taking and releasing Python's global lock, the GIL, in a way that cannot hang.
//
// The danger is a worker thread that waits for the GIL, while the thread that holds it waits for the worker.
// So a thread that Python does not know takes the GIL only during a `WithoutGil` of another thread, and that
// does not end until the worker has let go. Kernels, parallel loops and `std::thread::join` all have one.
#pragma once

#include <dlfcn.h>
#include <hubkernels/errors.h>
#include <hubkernels/python/api.h>
#include <time.h>

#include <atomic>

namespace hubkernels::python {

struct [[gnu::visibility("hidden")]] Workers {
  static inline std::atomic<int> invitations{0};  // How many `WithoutGil` let workers in.
  static inline std::atomic<int> inside{0};
  static inline thread_local bool is_inside = false;
  static inline int patience_ms = 10000;  // How long a worker waits for an invitation.

  static void pause() {
    timespec tenth_of_a_millisecond{0, 100000};
    nanosleep(&tenth_of_a_millisecond, nullptr);
  }

  [[gnu::cold, gnu::noinline]] static void enter() {
    for (int tries = 0; ++inside, invitations == 0; ++tries) {
      --inside;
      if (tries > patience_ms * 10) {
        throw c10::Error("On the stable ABI this call needs Python's GIL, and the thread that holds the GIL may be "
                         "waiting for this one. Wait with std::thread::join or use at::parallel_for. Or else release "
                         "the GIL in the waiting thread, and take it here with pybind11's gil_scoped_acquire.");
      }
      pause();
    }
    is_inside = true;
  }
};

// With ATen, a pybind11 function holds the GIL from start to end, and much code relies on that for its statics and
// locks. Here it lets go during an operator or a wait. So in such a gap, no other function of this binary may start.
// The GIL guards these counts.
struct [[gnu::visibility("hidden")]] Gaps {
  static inline int open = 0;
  static inline thread_local int open_here = 0;
  static inline unsigned arrived = 0, admitted = 0;

  static void count(int change) {
    open += change;
    open_here += change;
  }

  // Threads go in turn, or a busy one would starve the others. The limit serves a gap that waits for this very call.
  static void wait_until_closed() {
    if (open_here) return;
    unsigned turn = arrived++;
    for (int tries = 0; turn != admitted || (open && tries < Workers::patience_ms * 10); ++tries) {
      void* thread = api::save_thread();
      Workers::pause();
      api::restore_thread(thread);
    }
    ++admitted;
  }
};

constexpr int kHeldBefore = 0;  // PyGILState_LOCKED

inline bool is_running() { return api::is_initialized && api::is_initialized(); }

// Whether this thread has run Python code, or is one of torch's own threads for gradients.
inline bool knows_this_thread() { return is_running() && api::state_of_this_thread(); }

// The limited API cannot tell. Every Python so far has this function, and without it we only lose time.
inline bool may_hold_gil() {
  static auto holds = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "PyGILState_Check"));
  return !holds || holds();
}

// Holds the GIL for a scope, whether or not the thread held it before. Make it before any `Object`.
class Gil {
 public:
  [[gnu::noinline, gnu::visibility("hidden")]] Gil() : is_worker_(!knows_this_thread()) {
    if (!is_running()) throw c10::Error("On the stable ABI this call needs Python, which is not running.");
    if (is_worker_) Workers::enter();
    state_ = api::ensure_gil();
    if (state_ == kHeldBefore) Gaps::count(1);
  }
  Gil(const Gil&) = delete;
  [[gnu::noinline, gnu::visibility("hidden")]] ~Gil() {
    if (state_ == kHeldBefore) Gaps::count(-1);
    api::release_gil(state_);
    if (!is_worker_) return;
    Workers::is_inside = false;
    --Workers::inside;
  }

 private:
  bool is_worker_;
  int state_;
};

// For a scope that may wait for other threads. If this thread holds the GIL, it lets go until the scope ends.
class WithoutGil {
 public:
  // A worker's own caller may hold the GIL, so a worker invites nobody, unless torch has called it as a kernel.
  [[gnu::noinline, gnu::visibility("hidden")]] explicit WithoutGil(bool is_kernel = false) {
    bool is_known = knows_this_thread();
    if (is_known && may_hold_gil()) {
      state_ = api::ensure_gil();
      is_gap_ = state_ == kHeldBefore && !is_kernel;
      Gaps::count(is_gap_);
      thread_ = api::save_thread();
    }
    invites_ = (is_known || is_kernel) && !Workers::is_inside;
    if (invites_) ++Workers::invitations;
  }
  WithoutGil(const WithoutGil&) = delete;
  [[gnu::noinline, gnu::visibility("hidden")]] ~WithoutGil() {
    if (invites_ && --Workers::invitations == 0) {
      while (Workers::inside > 0 && Workers::invitations == 0) Workers::pause();
    }
    if (!thread_) return;
    api::restore_thread(thread_);
    Gaps::count(-is_gap_);
    api::release_gil(state_);
  }

 private:
  bool invites_, is_gap_ = false;
  int state_ = 0;
  void* thread_ = nullptr;
};

// Code that was written for ATen waits for its threads while it holds the GIL. So within this binary, these two
// take the place of the functions that wait, and call them without the GIL. dlsym passes over ours, which are hidden.
#ifndef __CUDA_ARCH__
// A pointer to a member with an odd address would stand for a virtual function.
#define HUBKERNELS_IN_PLACE_OF(symbol) __asm__(symbol) __attribute__((visibility("hidden"), used, aligned(16)))

inline void join(void* thread) HUBKERNELS_IN_PLACE_OF("_ZNSt6thread4joinEv");
inline void join(void* thread) {
  WithoutGil released;
  reinterpret_cast<decltype(&join)>(dlsym(RTLD_DEFAULT, "_ZNSt6thread4joinEv"))(thread);
}

#ifdef _OPENMP
inline void omp_parallel(void (*)(void*), void*, unsigned, unsigned) HUBKERNELS_IN_PLACE_OF("GOMP_parallel");
inline void omp_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags) {
  static auto original = reinterpret_cast<decltype(&omp_parallel)>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  WithoutGil released;
  original(body, data, threads, flags);
}
#endif

#undef HUBKERNELS_IN_PLACE_OF
#endif

}  // namespace hubkernels::python
