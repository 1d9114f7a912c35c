// Strategy "team", for planes that are large or few: any number of blocks share a group, up to the whole GPU.
//
// A cooperative launch guarantees that all blocks run at once, so they may wait for one another. A block writes its
// sums as one 8-byte word into a slot that was marked as empty, and polls the slots of its team: one trip to L2 and
// back, with no fence or atomic. Where that would be many slots, each column is added by one member, which relays
// the total. The marks need the only barrier across the grid, and it passes while the first loads are in flight.
#pragma once

#include <cooperative_groups.h>

#include "cuda/norm/schedule.cuh"
#include "cuda/norm/sums.cuh"

namespace activation::norm {

// All threads of a block call `arrive` after its `mark`, and `wait` before its first `total`. The rest is for its
// coordinators, of which thread t has column t % width.
class Team {
 public:
  __device__ Team(const Plan& plan, const Rounds& rounds, uint64_t* slots)
      : plan_(plan), rounds_(rounds), slots_(slots) {}

  __device__ void mark() const {
    if (threadIdx.x >= plan_.width) return;
#pragma unroll 1
    for (int round = 0; round < rounds_.count; ++round) {
      *slot(round, rounds_.member, threadIdx.x) = kEmpty;
      if (rounds_.member == 0) *slot(round, plan_.members, threadIdx.x) = kEmpty;
    }
  }

  __device__ void arrive() { token_ = cooperative_groups::this_grid().barrier_arrive(); }
  __device__ void wait() { cooperative_groups::this_grid().barrier_wait(static_cast<Token&&>(token_)); }

  __device__ void publish(int round, float2 sums) const {
    if (threadIdx.x < plan_.width) write(slot(round, rounds_.member, threadIdx.x), sums);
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
      if (thread % kWarp == 0) write(slot(round, plan_.members, mine), sums);
    }
    return gather<1>(slot(round, plan_.members, column), 0, 1, 1);
  }

 private:
  using Token = cooperative_groups::grid_group::arrival_token;
  static constexpr uint32_t kEmptyHalf = 0xffffffffu;  // A NaN.
  static constexpr uint64_t kEmpty = uint64_t{kEmptyHalf} << 32;

  // A group has a row of slots for each member, and one for relayed totals.
  __device__ uint64_t* slot(int round, int row, int column) const {
    return slots_ + size_t{rounds_.group(round)} * ((plan_.members + 1) * plan_.width) + (row * plan_.width + column);
  }

  __device__ static void write(uint64_t* slot, float2 sums) {
    const uint64_t word = uint64_t{min(__float_as_uint(sums.y), kEmptyHalf - 1)} << 32 | __float_as_uint(sums.x);
    asm volatile("st.relaxed.gpu.global.b64 [%0], %1;" ::"l"(slot), "l"(word) : "memory");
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
        for (int i = 0; i < kBatch; ++i, slot += step * plan_.width) {
          uint64_t word = 0;
          if (first + i * step < rows)
            asm volatile("ld.relaxed.gpu.global.b64 %0, [%1];" : "=l"(word) : "l"(slot) : "memory");
          parts[i] = {__uint_as_float(word), __uint_as_float(word >> 32)};
        }
        waiting = false;
#pragma unroll
        for (int i = 0; i < kBatch; ++i) waiting |= __float_as_uint(parts[i].y) == kEmptyHalf;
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
  Token token_{};
};

}  // namespace activation::norm
