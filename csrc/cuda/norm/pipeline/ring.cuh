// Shared memory as a queue of tiles for each worker, which keeps a bundle on the chip between its two readings.
//
// A slot is refilled as soon as it has been used, so the loads run ahead into the next bundles. If a bundle is longer
// than the ring, its last tiles stay and the others are read again, the latest first, as those are the likeliest
// to be in L2. No thread touches the slots of another, so there is no barrier.
#pragma once

#include "cuda/norm/common/async_copy.cuh"
#include "cuda/norm/common/launch.cuh"
#include "cuda/norm/common/passes.cuh"
#include "cuda/norm/common/sums.cuh"
#include "cuda/norm/pipeline/schedule.cuh"

namespace activation::norm {

template <typename Pass, typename Layout>
class Ring {
  using T = typename Layout::Element;
  static constexpr int kInputs = Pass::kInputs, kVector = cuda::kVectorSize<T>, kAccesses = kTileVectors / kInputs;
  static constexpr uint32_t kAccessBytes = kWarp * sizeof(uint4), kSlotBytes = kTileVectors * kAccessBytes;
  static constexpr int M = Layout::kPlanesPerThread;
  static constexpr bool kCompensated = M <= 4;  // Eight 16-bit planes need less precision, and have no registers left.
  using Planes = Plane[M];

 public:
  __device__ Ring(const Problem& problem, const Plan& plan, const Rounds& rounds)
      : problem_(problem), plan_(plan), rounds_(rounds), steps_(plan, rounds.member), free_(plan.depth) {
    const unsigned worker = threadIdx.x - plan.coordinators();
    memory_ = shared_address(shared_array<uint4>(0) + worker % kWarp) + worker / kWarp * plan.depth * kSlotBytes;
    loading_ = walk(0);
  }

  __device__ const WarpSteps<kAccesses>& steps() const { return steps_; }

  // Filling the whole ring at once would delay the first tiles. The rest fills as those are read.
  __device__ void start() {
#pragma unroll 1
    for (int tile = 0; tile < min(plan_.depth, 3); ++tile) load_next();
  }

  __device__ void accumulate(int round, const Planes& planes, float2 (&sums)[M]) {
    const Walk reading = walk(round);
    float2 parts[M] = {};
#pragma unroll 1
    for (int tile = 0; tile < plan_.tiles; ++tile) {
      uint4 bits[kAccesses][kInputs];
      take(await_next(), bits);
      if (tile < spilled()) release();
      if (free_ > 0) load_next();
      const int accesses = reading.accesses_in(tile, plan_);
#pragma unroll
      for (int access = 0; access < kAccesses; ++access) {
        if (access >= accesses) break;
        float in[kInputs][kVector];
        unpack<T>(bits[access], in);
        Pass::accumulate(problem_, planes, in, kCompensated ? parts : sums);
      }
#pragma unroll
      for (int i = 0; i < (kCompensated ? M : 0); ++i) move_into(sums[i], parts[i]);
    }
  }

  __device__ void apply(int round, const Planes& planes) {
    const Walk writing = walk(round);
    const int kept = plan_.tiles - spilled();
#pragma unroll 1
    for (int turn = 0; turn < plan_.tiles; ++turn) {
      const int tile = turn < kept ? spilled() + turn : plan_.tiles - 1 - turn;
      if (turn >= kept) await_next();
      uint4 bits[kAccesses][kInputs];
      take(release(), bits);
      load_next();
      T* output = static_cast<T*>(problem_.output) + offset(writing, tile);
      asm("" : "+l"(output));
      const int accesses = writing.accesses_in(tile, plan_);
#pragma unroll
      for (int access = 0; access < kAccesses; ++access, output += access_stride()) {
        float in[kInputs][kVector], out[kVector];
        unpack<T>(bits[access], in);
        Pass::apply(problem_, planes, in, out);
        if (access < accesses) store_vector(output, out);
      }
    }
  }

 private:
  __device__ int spilled() const { return max(plan_.tiles - plan_.depth, 0); }
  __device__ int64_t access_stride() const { return Layout::access_stride(problem_, steps_.per_access); }

  __device__ Walk walk(int round) const {
    Walk result = Layout(problem_, plan_, rounds_.bundle(round)).walk(steps_);
    asm("" : "+l"(result.first));  // Or nvcc works it out again for every access.
    return result;
  }

  __device__ int64_t offset(const Walk& walk, int tile) const {
    return walk.first + int64_t{tile} * steps_.per_tile * Layout::item_stride(problem_);
  }

  // Returns the address of a slot, and moves its cursor on.
  __device__ uint32_t advance(int& slot) const {
    const uint32_t address = memory_ + slot * kSlotBytes;
    slot = slot + 1 == plan_.depth ? 0 : slot + 1;
    return address;
  }

  __device__ uint32_t await_next() {
    wait_for_copies(--in_flight_);
    return advance(await_slot_);
  }

  __device__ uint32_t release() {
    ++free_;
    return advance(release_slot_);
  }

  __device__ static void take(uint32_t slot, uint4 (&bits)[kAccesses][kInputs]) {
#pragma unroll
    for (int i = 0; i < kTileVectors; ++i) bits[i / kInputs][i % kInputs] = load_shared(slot + i * kAccessBytes);
  }

  // A round loads its tiles in order, and then the spilled ones backwards.
  __device__ void load_next() {
    if (load_round_ == rounds_.count) return;
    const int tile = load_turn_ < plan_.tiles ? load_turn_ : plan_.tiles + spilled() - 1 - load_turn_;
    const uint64_t policy = cache_policy(load_turn_ >= spilled() && plan_.evict_first);
    const uint32_t slot = advance(load_slot_);
    const int accesses = loading_.accesses_in(tile, plan_);
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      const T* input = input_of<T>(problem_, i) + offset(loading_, tile);
#pragma unroll
      for (int access = 0; access < kAccesses; ++access, input += access_stride()) {
        if (access < accesses) start_copy(slot + (access * kInputs + i) * kAccessBytes, input, policy);
      }
    }
    commit_copies();
    --free_;
    ++in_flight_;
    if (++load_turn_ == plan_.tiles + spilled()) {
      load_turn_ = 0;
      if (++load_round_ < rounds_.count) loading_ = walk(load_round_);
    }
  }

  const Problem& problem_;
  const Plan& plan_;
  const Rounds& rounds_;
  const WarpSteps<kAccesses> steps_;
  uint32_t memory_;
  Walk loading_;
  int load_round_ = 0, load_turn_ = 0;
  int load_slot_ = 0, await_slot_ = 0, release_slot_ = 0;
  int free_, in_flight_ = 0;
};

}  // namespace activation::norm
