// Reads and writes of the small arrays, whose types are known only at run time.
#pragma once

#include "cuda/vector.cuh"
#include "norm.h"

namespace activation::norm {

// A number on its way from memory. Nothing waits for it until `value`, so the loads of several overlap, with one
// another and with the plane's. That is also why the type selects addresses, and no branch.
struct Fetched {
  uint32_t low, high;

  __device__ static const uint16_t* address(const Parameter& parameter, uint32_t plane, uint32_t channel) {
    const size_t index = parameter.per_plane ? plane : channel;
    return static_cast<const uint16_t*>(parameter.data) + (index << (parameter.dtype == DType::Float32));
  }

  __device__ static Fetched from(const Parameter& parameter, uint32_t plane, uint32_t channel) {
    if (!parameter.data) return {};
    const int wide = parameter.dtype == DType::Float32;
    const uint16_t* halves = address(parameter, plane, channel);
    return {cuda::load_16_bits(halves), cuda::load_16_bits(halves + wide)};
  }

  __device__ float value(const Parameter& parameter, float absent) const {
    const float leading = __uint_as_float(high << 16 | (parameter.dtype == DType::Float32 ? low : 0));
    const float number = parameter.dtype == DType::Float16 ? __half2float(__ushort_as_half(low)) : leading;
    return parameter.data ? number : absent;
  }
};

__device__ inline void store(const Parameter& parameter, uint32_t index, float value) {
  if (!parameter.data) return;
  if (parameter.dtype == DType::Float32) {
    static_cast<float*>(parameter.data)[index] = value;
  } else if (parameter.dtype == DType::Float16) {
    static_cast<__half*>(parameter.data)[index] = __float2half_rn(value);
  } else {
    static_cast<__nv_bfloat16*>(parameter.data)[index] = __float2bfloat16_rn(value);
  }
}

}  // namespace activation::norm
