// Shared memory as a queue of vectors for each thread, which keeps a group on the chip between its two readings.
//
// A slot is refilled as soon as it has been used, so the loads of the next group overlap the stores of this one.
// If a group is longer than the ring, its last vectors stay, and the others are read again, the latest first, as
// those are the likeliest to be in L2. No thread touches the slots of another, so there is no barrier.
#pragma once

#include "cuda/norm/async_copy.cuh"
#include "cuda/norm/passes.cuh"
#include "cuda/norm/plan.h"

namespace activation::norm {

// What a thread reads of a group: at `first + step * stride`, for each step below `steps`.
struct Walk {
  int64_t first;
  int steps;
};

template <typename T, int kInputs>
class Ring {
  static constexpr int kVector = cuda::kVectorSize<T>;
  static constexpr int kLookahead = ring_lookahead(kInputs);
  using Vector = cuda::Vector<T>;

  // The loads to come. The loops below run once for each vector, so all that they do to this is add.
  struct Loads {
    const T* input;
    int64_t stride;
    int left;
    uint64_t policy;
  };

 public:
  __device__ Ring(const Problem& problem, const Plan& plan, int64_t stride, uint4* memory)
      : problem_(problem), plan_(plan), stride_(stride), begin_(shared_address(memory + threadIdx.x)), slot_(begin_) {}

  __device__ void fill(const Walk& walk) {
    Loads loads = forwards(walk, 0, plan_.steps == plan_.depth);
#pragma unroll 1
    for (int step = 0; step < plan_.depth; ++step) refill(loads);
  }

  __device__ void prefetch_next(const Walk& walk) {
    const int count = min(walk.steps, plan_.hints >> 2);
#pragma unroll 1
    for (int step = 0; step < count; ++step)
      for (int i = 0; i < kInputs; ++i) prefetch(input_of<T>(problem_, i) + walk.first + step * stride_);
  }

  // Calls `body(step, in)` on each vector.
  template <typename Body>
  __device__ void read(const Walk& walk, Body body) {
    // Each step closes one batch of copies, so the oldest is always the same number of batches back.
#pragma unroll 1
    for (int batches = plan_.depth; batches < kLookahead; ++batches) commit_copies();
    int step = 0;
#pragma unroll 1
    while (step < plan_.steps) {
      const int last_spill = plan_.steps - 2 * plan_.depth;
      const bool staying = step >= last_spill;
      Loads loads = forwards(walk, step + plan_.depth, staying);
#pragma unroll 1
      for (const int end = staying ? plan_.steps : last_spill; step < end; ++step) {
        wait_for_copies<kLookahead - 1>();
        float in[kInputs][kVector];
        unpack(in);
        refill(loads);
        if (step < walk.steps) body(step, in);
      }
    }
  }

  // Stores what `body(in, out)` makes of each vector, and fills the ring with the next group.
  template <typename Body>
  __device__ void map(const Walk& walk, const Walk& next, Body body) {
    const int spilled = plan_.steps - plan_.depth;
    int turn = 0;
#pragma unroll 1
    while (turn < plan_.steps) {
      // Up to three stretches, within which the stores and the loads each keep their direction.
      const bool kept = turn < plan_.depth, again = turn < spilled;
      const int end = min(kept ? plan_.depth : plan_.steps, again ? spilled : plan_.steps);
      Loads loads = again ? backwards(walk, spilled - 1 - turn) : forwards(next, turn - spilled, spilled == 0);
      const int step = kept ? spilled + turn : plan_.steps - 1 - turn;
      T* output = static_cast<T*>(problem_.output) + walk.first + step * stride_;
      const int64_t stride = kept ? stride_ : -stride_;
      const int stores_end = kept ? walk.steps - spilled : walk.steps > 0 ? end : 0;
#pragma unroll 1
      for (; turn < end; ++turn, output += stride) {
        if (!kept) wait_for_copies<kLookahead - 1>();
        float in[kInputs][kVector], out[kVector];
        unpack(in);
        refill(loads);
        body(in, out);
        const Vector result = Vector::pack(out);
        if (turn < stores_end) {
          if (plan_.hints & 2) __stcs(reinterpret_cast<uint4*>(output), reinterpret_cast<const uint4&>(result));
          else __stwb(reinterpret_cast<uint4*>(output), reinterpret_cast<const uint4&>(result));
        }
      }
    }
  }

 private:
  __device__ Loads forwards(const Walk& walk, int step, bool last_use) const {
    return {input_of<T>(problem_, 0) + walk.first + step * stride_, stride_, walk.steps - step, cache_policy(last_use && plan_.hints & 1)};
  }

  __device__ Loads backwards(const Walk& walk, int step) const {
    return {input_of<T>(problem_, 0) + walk.first + step * stride_, -stride_, walk.steps > 0 ? step + 1 : 0, cache_policy(plan_.hints & 1)};
  }

  __device__ uint32_t row_bytes() const { return plan_.threads * sizeof(uint4); }

  __device__ void unpack(float (&in)[kInputs][kVector]) const {
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      const uint4 bits = load_shared(slot_ + i * row_bytes());
      reinterpret_cast<const Vector&>(bits).unpack(in[i]);
    }
  }

  // Starts the next load, if one is left, into the current slot, and moves on.
  __device__ void refill(Loads& loads) {
    if (loads.left-- > 0) {
#pragma unroll
      for (int i = 0; i < kInputs; ++i) {
        const intptr_t distance = reinterpret_cast<intptr_t>(input_of<T>(problem_, i)) - reinterpret_cast<intptr_t>(problem_.input);
        start_copy(slot_ + i * row_bytes(), reinterpret_cast<const char*>(loads.input) + distance, loads.policy);
      }
    }
    commit_copies();
    loads.input += loads.stride;
    slot_ += kInputs * row_bytes();
    if (slot_ == begin_ + plan_.depth * kInputs * row_bytes()) slot_ = begin_;
  }

  const Problem& problem_;
  const Plan& plan_;
  int64_t stride_;
  uint32_t begin_, slot_;
};

}  // namespace activation::norm
