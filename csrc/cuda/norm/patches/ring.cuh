// A thread's share of a patch on its way through shared memory, where as much as fits stays between the two readings.
//
// Tile t lies in slot t % depth. The sums go forwards, which leaves the last tiles in the ring. The map goes backwards,
// so it starts with those, and then reads again what is likeliest to be in L2. No thread touches the slots of another,
// so there is no barrier. In the backward of SiLU, the sums leave g in the place of dy in those last tiles.
#pragma once

#include "cuda/norm/common/async_copy.cuh"
#include "cuda/norm/common/launch.cuh"
#include "cuda/norm/common/passes.cuh"
#include "cuda/norm/patches/shares.h"

namespace activation::norm {

// With a predicate in place of a branch.
__device__ inline void store_global(void* address, uint4 bits, bool evict_first) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %5, 0;"
      "  @p st.global.cs.v4.b32 [%0], {%1, %2, %3, %4};"
      "  @!p st.global.wb.v4.b32 [%0], {%1, %2, %3, %4}; }" ::"l"(address),
      "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w), "r"(static_cast<int>(evict_first))
      : "memory");
}

// A vector has elements of M planes.
template <typename T, typename Pass, int M>
class PatchRing {
  static constexpr int kInputs = Pass::kInputs, kVector = cuda::kVectorSize<T>, kAccesses = kTileVectors / kInputs;
  static constexpr uint32_t kAccessBytes = kWarp * sizeof(uint4), kSlotBytes = kTileVectors * kAccessBytes;
  static constexpr bool kCompensated = M <= 4;  // Eight 16-bit planes need less precision, and have no registers left.
  static constexpr bool kBackward = kInputs == 2;
  using Tile = uint4[kAccesses][kInputs];

 public:
  __device__ PatchRing(const Problem& problem, const PatchPlan& plan, const Share<kVector, M>& share, int mover)
      : problem_(problem), plan_(plan), share_(share), whole_(!share.uneven && share.mask == share.kWhole) {
    memory_ = shared_address(shared_array<uint4>(0) + threadIdx.x % kWarp);
    memory_ = cuda::settled(memory_ + (mover >> 5) * plan.ring_vectors * kAccessBytes);
  }

  // Starts the loads for `accumulate`, or else for an `apply` without it.
  __device__ void start(bool for_sums) const {
    int tile = for_sums ? 0 : plan_.tiles - 1, slot = for_sums ? 0 : plan_.last_slot;
#pragma unroll 1
    for (int i = for_sums ? kTilesAhead : max(plan_.depth, kTilesAhead); i > 0; --i) {
      load(tile, slot, !for_sums || stays(tile));
      tile += for_sums ? 1 : -1;
      slot = for_sums ? slot + 1 : before(slot);
    }
  }

  __device__ void accumulate(const Plane (&planes)[M], float2 (&sums)[M]) const {
    float2 parts[M] = {};
    int slot = 0, load_slot = after(kTilesAhead - 1);
#pragma unroll 1
    for (int tile = 0; tile < plan_.tiles; ++tile, slot = after(slot), load_slot = after(load_slot)) {
      Tile bits;
      const int accesses = take(tile, slot, bits);
      load(tile + kTilesAhead, load_slot, stays(tile + kTilesAhead));
      if (keeps_gradient()) {
        add_tile<kBackward>(tile, slot, bits, accesses, planes, kCompensated ? parts : sums);
      } else {
        add_tile<false>(tile, slot, bits, accesses, planes, kCompensated ? parts : sums);
      }
#pragma unroll
      for (int i = 0; i < (kCompensated ? M : 0); ++i) move_into(sums[i], parts[i]);
    }
  }

  // In a second launch, the ring holds fresh copies and not what the sums left.
  __device__ void apply(const Plane (&planes)[M], bool after_sums) const {
    int tile = plan_.tiles - 1, slot = plan_.last_slot;
    if (keeps_gradient() && after_sums) {
#pragma unroll 1
      for (; stays(tile); --tile, slot = before(slot)) map_tile<kBackward>(tile, slot, planes);
    }
#pragma unroll 1
    for (; tile >= 0; --tile, slot = before(slot)) map_tile<false>(tile, slot, planes);
  }

  // Has L2 fetch the first two tiles of the same share of another patch, which lies so many elements further on.
  // That patch may be narrower, so the last access is left out.
  __device__ void prefetch(int64_t distance) const {
    int64_t offset = share_.first + distance;
#pragma unroll 1
    for (int left = min(share_.count - 1, 2 * kAccesses); left > 0; --left, offset += plan_.stride) {
#pragma unroll
      for (int i = 0; i < kInputs; ++i)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(input_of<T>(problem_, i) + offset));
    }
  }

 private:
  __device__ bool keeps_gradient() const { return kBackward && problem_.activation == Activation::Silu; }
  __device__ bool stays(int tile) const { return tile >= plan_.tiles - plan_.depth; }
  __device__ int after(int slot) const { return slot + 1 == plan_.depth ? 0 : slot + 1; }
  __device__ int before(int slot) const { return (slot == 0 ? plan_.depth : slot) - 1; }
  __device__ int64_t offset(uint32_t tile) const { return share_.first + tile * kAccesses * plan_.stride; }

  __device__ uint32_t address(int slot, int access, int input) const {
    return memory_ + slot * kSlotBytes + (access * kInputs + input) * kAccessBytes;
  }

  template <bool kKeeps>
  __device__ void add_tile(int tile, int slot, const Tile& bits, int accesses, const Plane (&planes)[M],
                           float2 (&sums)[M]) const {
#pragma unroll
    for (int i = 0; i < kAccesses; ++i) {
      if (i >= accesses) break;
      float in[kInputs][kVector];
      unpack<T>(bits[i], in);
      if (share_.uneven) [[unlikely]]
        silence_neighbours(share_.mask_of(tile * kAccesses + i), planes, in);
      if constexpr (kKeeps) {
        float kept[kVector];
        Pass::accumulate_silu(planes, in, sums, kept);
        if (stays(tile)) store_shared(address(slot, i, 1), pack<T>(kept));
      } else if constexpr (kBackward) {
        Backward<Silu::Absent>::accumulate(problem_, planes, in, sums);  // This spares the binary a dead branch.
      } else {
        Pass::accumulate(problem_, planes, in, sums);
      }
    }
  }

  template <bool kKept>
  __device__ void map_tile(int tile, int slot, const Plane (&planes)[M]) const {
    Tile bits;
    const int accesses = take(tile, slot, bits);
    load_again(tile - plan_.depth, slot);
    T* output = static_cast<T*>(problem_.output) + offset(tile);
    asm("" : "+l"(output));  // Or nvcc works it out again for every access.
#pragma unroll
    for (int i = 0; i < kAccesses; ++i, output += plan_.stride) {
      if (i >= accesses) break;
      float in[kInputs][kVector], out[kVector];
      unpack<T>(bits[i], in);
      if constexpr (kKept) {
        Pass::apply_kept(planes, in, out);
      } else {
        Pass::apply(problem_, planes, in, out);
      }
      store(output, cuda::Vector<T>::pack(out), tile * kAccesses + i);
    }
  }

  // A tile that does not exist makes an empty batch of copies, so that the waits always count the same.
  __device__ void load(uint32_t tile, int slot, bool last_reading) const {
    if (tile < static_cast<uint32_t>(plan_.tiles)) {
      const int accesses = share_.count - share_.clipped - static_cast<int>(tile * kAccesses);
      const uint64_t policy = cache_policy(last_reading && plan_.evict_first);
#pragma unroll
      for (int i = 0; i < kInputs; ++i) {
        const T* input = input_of<T>(problem_, i) + offset(tile);
#pragma unroll
        for (int access = 0; access < kAccesses; ++access, input += plan_.stride) {
          start_copy_if(access < accesses, address(slot, access, i), input, policy);
        }
      }
      if (share_.clipped && accesses >= 0 && accesses < kAccesses) [[unlikely]]
        copy_end_of_tensor(slot, accesses);
    }
    commit_copies();
  }

  // Shares end in the last two tiles, and those always stay. So any other is whole, unless the thread has no share.
  __device__ void load_again(int tile, int slot) const {
    if (tile >= 0 && share_.count > 0) {
      const uint64_t policy = cache_policy(plan_.evict_first);
#pragma unroll
      for (int i = 0; i < kInputs; ++i) {
        const T* input = input_of<T>(problem_, i) + offset(tile);
#pragma unroll
        for (int access = 0; access < kAccesses; ++access, input += plan_.stride) {
          start_copy(address(slot, access, i), input, policy);
        }
      }
    }
    commit_copies();
  }

  __device__ void copy_end_of_tensor(int slot, int access) const {
    const int64_t first = share_.last_offset(plan_);
    const int elements = problem_.planes() * problem_.size - first;
#pragma unroll 1
    for (int element = 0; element < elements; ++element) {
#pragma unroll
      for (int i = 0; i < kInputs; ++i) {
        T* target = static_cast<T*>(__cvta_shared_to_generic(address(slot, access, i)));
        target[element] = input_of<T>(problem_, i)[first + element];
      }
    }
  }

  // Waits for a tile, and returns how many of its accesses the thread has.
  __device__ int take(int tile, int slot, Tile& bits) const {
    const int accesses = share_.count - tile * kAccesses;
    wait_for_copies<kTilesAhead - 1>();
#pragma unroll
    for (int access = 0; access < kAccesses; ++access) {
#pragma unroll
      for (int i = 0; i < kInputs; ++i) {
        if (access < accesses) bits[access][i] = load_shared(address(slot, access, i));
      }
    }
    return accesses;
  }

  // The sums of elements outside the share's own mask are never handed in, so those may stay.
  __device__ void silence_neighbours(uint32_t mask, const Plane (&planes)[M], float (&in)[kInputs][kVector]) const {
    if (mask == share_.mask) return;
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      if (!(mask >> i & 1)) silence(planes[i % M], in, i);
    }
  }

  __device__ void store(T* output, cuda::Vector<T> vector, int access) const {
    if (whole_ || share_.mask_of(access) == share_.kWhole) [[likely]] {
      return store_global(output, cuda::bits_as<uint4>(vector), plan_.evict_output);
    }
    __builtin_assume(__isGlobal(output));
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      if (share_.mask_of(access) >> i & 1) output[i] = vector.values[i];
    }
  }

  const Problem& problem_;
  const PatchPlan& plan_;
  const Share<kVector, M>& share_;
  bool whole_;  // Whether all its vectors are.
  uint32_t memory_;
};

}  // namespace activation::norm
