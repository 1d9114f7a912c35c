// Taking and releasing Python's global lock, the GIL, in a way that cannot hang.
//
// The danger is a worker thread that waits for the GIL, while the thread that holds it waits for the worker.
// So a thread that Python does not know takes the GIL only during a `WithoutGil` of another thread, and that
// does not end until the worker has let go. Kernels, parallel loops and the standard library's waits all have one.
// A worker that nobody waits for sends a porter: a thread that can afford to wait for the GIL, and then invites it.
#pragma once

#include <dlfcn.h>
#include <hubkernels/errors.h>
#include <hubkernels/python/api.h>
#include <pthread.h>
#include <time.h>

#include <atomic>

namespace hubkernels::python {

// When Python exits, it ends a thread that asks for the GIL by unwinding its stack. A destructor would abort the
// process then, so the thread sleeps instead, as it does from Python 3.14.
[[gnu::noinline]] inline void take_gil_back(void* thread) noexcept {
  try {
    api::restore_thread(thread);
  } catch (...) {
    while (true) ::pause();
  }
}

struct [[gnu::visibility("hidden")]] Workers {
  static inline std::atomic<int> invitations{0};  // How many `WithoutGil` and porters let workers in.
  static inline std::atomic<int> waiting{0}, inside{0};
  static inline thread_local bool is_inside = false;
  static inline int patience_ms = 10000;  // How long a worker waits for an invitation.

  [[gnu::noinline]] static void pause() {
    timespec tenth_of_a_millisecond{0, 100000};
    nanosleep(&tenth_of_a_millisecond, nullptr);
  }

  // The last invitation ends only when the workers have left.
  static void end_invitation() {
    if (--invitations > 0) return;
    while (inside > 0 && invitations == 0) pause();
  }
};

// With ATen, a pybind11 function holds the GIL from start to end, and much code relies on that for its statics and
// locks. Here it lets go during an operator or a wait. So in such a gap, no other function of this binary may start.
// The GIL guards these counts.
struct [[gnu::visibility("hidden")]] Gaps {
  static inline int open = 0;
  static inline thread_local int open_here = 0;
  static inline unsigned arrived = 0, admitted = 0;
  static inline bool is_porter_open = false;

  static void count(int change) {
    open += change;
    open_here += change;
  }

  // Threads go in turn, or a busy one would starve the others. The limit serves a gap that waits for this very call.
  static void wait_until_closed() {
    if (open_here || Workers::is_inside) return;
    unsigned turn = arrived++;
    for (int tries = 0; turn != admitted || is_porter_open || (open && tries < Workers::patience_ms * 10); ++tries) {
      void* thread = api::save_thread();
      Workers::pause();
      take_gil_back(thread);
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

// A porter takes its turn as a function of this binary would, so that none of those can come to wait for the worker.
class [[gnu::visibility("hidden")]] Porter {
 public:
  HUBKERNELS_COLD static void wait_for_invitation() {
    ++Workers::waiting;
    for (int tries = 0; ++Workers::inside, Workers::invitations == 0; ++tries) {
      --Workers::inside;
      if (tries > Workers::patience_ms * 10 || !is_running()) {
        --Workers::waiting;
        TORCH_CHECK(false, "On the stable ABI this call needs Python's GIL, and the thread that holds the GIL may be "
                    "waiting for this one. Release the GIL in that thread, with pybind11's gil_scoped_release.");
      }
      if (!is_out_.exchange(true)) send();
      Workers::pause();
    }
    --Workers::waiting;
    Workers::is_inside = true;
  }

 private:
  static void send() {
    pthread_t porter;
    if (pthread_create(&porter, nullptr, invite, nullptr) == 0) pthread_detach(porter);
    else is_out_ = false;
  }

  static void* invite(void*) {
    int state = api::ensure_gil();
    if (Workers::waiting > 0) Gaps::wait_until_closed();
    if (Workers::waiting > 0 && !Gaps::open) {
      Gaps::is_porter_open = true;
      void* thread = api::save_thread();
      ++Workers::invitations;
      while (Workers::waiting > 0) Workers::pause();
      Workers::end_invitation();
      take_gil_back(thread);
      Gaps::is_porter_open = false;
    }
    api::release_gil(state);
    is_out_ = false;
    return nullptr;
  }

  // A forked child has none of the other threads, and would wait for them for ever.
  static void forget_other_threads() {
    Workers::invitations = Workers::waiting = Workers::inside = 0;
    Gaps::open = Gaps::open_here;
    Gaps::admitted = Gaps::arrived;
    Gaps::is_porter_open = is_out_ = false;
  }

  static inline std::atomic<bool> is_out_{false};
  static inline const int after_fork_ = pthread_atfork(nullptr, nullptr, forget_other_threads);
};

// Holds the GIL for a scope, whether or not the thread held it before. Make it before any `Object`.
class Gil {
 public:
  [[gnu::noinline, gnu::visibility("hidden")]] Gil() : is_worker_(!knows_this_thread()) {
    TORCH_CHECK(is_running(), "On the stable ABI this call needs Python, which is not running.");
    if (is_worker_) Porter::wait_for_invitation();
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
    if (invites_) Workers::end_invitation();
    if (!thread_) return;
    take_gil_back(thread_);
    Gaps::count(-is_gap_);
    api::release_gil(state_);
  }

 private:
  bool invites_, is_gap_ = false;
  int state_ = 0;
  void* thread_ = nullptr;
};

// Code that was written for ATen waits for its threads while it holds the GIL. So within this binary, these
// take the place of the functions that wait, and call them without the GIL. dlsym passes over ours, which are hidden.
#ifndef __CUDA_ARCH__
// A pointer to a member with an odd address would stand for a virtual function.
#define HUBKERNELS_IN_PLACE_OF(symbol) __asm__(symbol) __attribute__((visibility("hidden"), used, aligned(16)))

inline void join(void* thread) HUBKERNELS_IN_PLACE_OF("_ZNSt6thread4joinEv");
inline void join(void* thread) {
  WithoutGil released;
  reinterpret_cast<decltype(&join)>(dlsym(RTLD_DEFAULT, "_ZNSt6thread4joinEv"))(thread);
}

// A thread may idle in the next two for ever, so it invites workers only if it has the GIL to give up.
inline void wait_for_condition(std::condition_variable*, std::unique_lock<std::mutex>*)
    HUBKERNELS_IN_PLACE_OF("_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE");
inline void wait_for_condition(std::condition_variable* condition, std::unique_lock<std::mutex>* lock) {
  std::mutex& mutex = *lock->mutex();
  auto wait = [&] { pthread_cond_wait(condition->native_handle(), mutex.native_handle()); };
  if (!knows_this_thread() || !may_hold_gil()) return wait();

  // Another thread may hold either of the mutex and the GIL and want the other. So never wait for one with the other.
  for (bool has_waited = false; !has_waited || !mutex.try_lock(); has_waited = true) {
    WithoutGil released;
    has_waited ? mutex.lock() : wait();
    mutex.unlock();
  }
}

#define HUBKERNELS_FUTURE_WAIT                                                                        \
  "_ZNSt28__atomic_futex_unsigned_base19_M_futex_wait_untilEPjjbNSt6chrono8durationIlSt5ratioILl1ELl1" \
  "EEEENS2_IlS3_ILl1ELl1000000000EEEE"
inline bool wait_for_future(void*, unsigned*, unsigned, bool, long, long)
    HUBKERNELS_IN_PLACE_OF(HUBKERNELS_FUTURE_WAIT);
inline bool wait_for_future(void* self, unsigned* state, unsigned value, bool is_timed, long seconds, long nanos) {
  static auto original = reinterpret_cast<decltype(&wait_for_future)>(dlsym(RTLD_DEFAULT, HUBKERNELS_FUTURE_WAIT));
  std::optional<WithoutGil> released;
  if (knows_this_thread() && may_hold_gil()) released.emplace();
  return original(self, state, value, is_timed, seconds, nanos);
}
#undef HUBKERNELS_FUTURE_WAIT

#ifdef _OPENMP
inline void omp_parallel(void (*)(void*), void*, unsigned, unsigned) HUBKERNELS_IN_PLACE_OF("GOMP_parallel");
inline void omp_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags) {
  static auto original = reinterpret_cast<decltype(&omp_parallel)>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  WithoutGil released;
  original(body, data, threads, flags);
}

// A long loop calls this in its first thread, which with ATen still has the GIL.
inline int check_signals() HUBKERNELS_IN_PLACE_OF("PyErr_CheckSignals");
inline int check_signals() {
  static auto original = reinterpret_cast<decltype(&check_signals)>(dlsym(RTLD_DEFAULT, "PyErr_CheckSignals"));
  Gil gil;
  return original();
}
#endif

#undef HUBKERNELS_IN_PLACE_OF
#endif

}  // namespace hubkernels::python
