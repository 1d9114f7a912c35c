// A guess at the mean of a group: that of a few elements spread over it, less the two extremes. Its squared error is
// about half the variance with 3 elements, a seventh with 8 and a fifteenth with 16. The sums' rounding error grows by
// only as much.
#pragma once

#include "cuda/norm/common/parameters.cuh"

namespace activation::norm {

template <typename T, int kCount>
struct Pivot {
  T elements[kCount];

  // Those of the elements, in the group that starts at some plane and channel.
  struct Addends {
    Fetched values[kCount];

    __device__ void fetch(const Problem& problem, uint32_t plane, uint32_t channel) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const uint32_t within = plane_of(i, problem.group_planes);
        values[i] = Fetched::from(problem.addend, plane + within, channel + within);
      }
    }
  };

  __device__ void fetch(const T* group, int64_t size, int64_t position_stride, uint32_t planes = 1,
                        int64_t plane_stride = 0) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) elements[i] = group[offset(i, size, position_stride, planes, plane_stride)];
  }

  // One value that depends on all the addresses that `fetch` reads, for await_previous_kernel.
  __device__ static uintptr_t addresses(const T* group, int64_t size, int64_t position_stride, uint32_t planes = 1,
                                        int64_t plane_stride = 0) {
    uintptr_t bits = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      bits |= reinterpret_cast<uintptr_t>(group + offset(i, size, position_stride, planes, plane_stride));
    }
    return bits;
  }

  __device__ float value() const {
    return trimmed_mean([](int) { return -0.0f; });
  }

  __device__ float value(const Problem& problem, const Addends& addends) const {
    return trimmed_mean([&](int i) { return addends.values[i].value(problem.addend, 0.0f); });
  }

 private:
  __device__ static uint32_t plane_of(int element, uint32_t planes) { return uint64_t{planes} * element / kCount; }

  __device__ static int64_t offset(int i, int64_t size, int64_t position_stride, uint32_t planes,
                                   int64_t plane_stride) {
    // Fractions of 2^16 that are odd, so they fall on no border or single column of an image.
    const int64_t position = size * ((2 * i + 1) * (32768 / kCount - 27) + 418) >> 16;
    return position * position_stride + plane_of(i, planes) * plane_stride;
  }

  template <typename Addend>
  __device__ float trimmed_mean(Addend addend) const {
    float sum = 0.0f, least = INFINITY, most = -INFINITY;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float x = static_cast<float>(elements[i]) + addend(i);
      sum += x;
      least = fminf(least, x);
      most = fmaxf(most, x);
    }
    return (sum - least - most) * (1.0f / (kCount - 2));
  }
};

// For kernels whose threads all wait for the guess.
template <typename T>
using QuickPivot = Pivot<T, sizeof(T) == 2 ? 3 : 8>;

}  // namespace activation::norm
