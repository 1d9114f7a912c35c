// Strategy "team", for planes that are large or few: any number of blocks share a bundle, up to the whole GPU.
//
// Each block publishes its sums in a slot (slots.cuh), and polls those of its team. Where that would be many slots,
// each column is added by one member, which relays the total.
#pragma once

#include "cuda/norm/common/slots.cuh"
#include "cuda/norm/common/sums.cuh"
#include "cuda/norm/pipeline/schedule.cuh"

namespace activation::norm {

// For a block's coordinators, of which thread t has column t % width. A GridBarrier must lie between `mark` and the
// first `total`.
class Team {
 public:
  __device__ Team(const Plan& plan, const Rounds& rounds, uint64_t* slots)
      : plan_(plan), rounds_(rounds), slots_(slots) {}

  __device__ void mark() const {
    if (threadIdx.x >= plan_.width) return;
#pragma unroll 1
    for (int round = 0; round < rounds_.count; ++round) {
      mark_empty(slot(round, rounds_.member, threadIdx.x));
      if (rounds_.member == 0) mark_empty(slot(round, plan_.members, threadIdx.x));
    }
  }

  __device__ void publish(int round, float2 sums) const {
    if (threadIdx.x < plan_.width) write_slot(slot(round, rounds_.member, threadIdx.x), sums);
  }

  template <int kBatch>
  __device__ float2 total(int round) const {
    const int thread = threadIdx.x, column = thread & (plan_.width - 1), width_bits = __ffs(plan_.width) - 1;
    if (!plan_.relay) {
      const int readers = plan_.coordinators() >> width_bits;
      return add_lanes(gather<kBatch>(slot(round, 0, column), thread >> width_bits, readers, plan_.members),
                       plan_.width);
    }
    const int warps = plan_.coordinators() / kWarp, warp = __shfl_sync(0xffffffffu, thread / kWarp, 0);
#pragma unroll 1
    for (int mine = warp * plan_.members + rounds_.member; mine < plan_.width; mine += warps * plan_.members) {
      const float2 sums = add_lanes(gather<4>(slot(round, 0, mine), thread % kWarp, kWarp, plan_.members));
      if (thread % kWarp == 0) write_slot(slot(round, plan_.members, mine), sums);
    }
    return gather<1>(slot(round, plan_.members, column), 0, 1, 1);
  }

 private:
  // A bundle has a row of slots for each member, and one for relayed totals.
  __device__ uint64_t* slot(int round, int row, int column) const {
    return slots_ + size_t{rounds_.bundle(round)} * ((plan_.members + 1) * plan_.width) + (row * plan_.width + column);
  }

  // Adds the rows first, first + step, ... of a column, kBatch at a time, as soon as they are there.
  template <int kBatch>
  __device__ float2 gather(const uint64_t* column, int first, int step, int rows) const {
    float2 sums{};
#pragma unroll 1
    for (int base = 0; base < rows; base += kBatch * step, first += kBatch * step) {
      float2 parts[kBatch] = {};
      for (bool waiting = true; waiting; waiting = __any_sync(0xffffffffu, waiting)) {
        const uint64_t* slot = column + first * plan_.width;
#pragma unroll
        for (int i = 0; i < kBatch; ++i, slot += step * plan_.width)
          parts[i] = read_slot(slot, first + i * step < rows);
        waiting = false;
#pragma unroll
        for (int i = 0; i < kBatch; ++i) waiting |= is_empty(parts[i]);
      }
#pragma unroll
      for (int i = 1; i < kBatch; ++i) parts[(kBatch - i - 1) / 2] = parts[(kBatch - i - 1) / 2] + parts[kBatch - i];
      sums = sums + parts[0];
    }
    return sums;
  }

  const Plan& plan_;
  const Rounds& rounds_;
  uint64_t* slots_;
};

}  // namespace activation::norm
