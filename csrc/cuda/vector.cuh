// Elements on the GPU: their types, their conversion to and from float, and accesses of up to 16 bytes.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "dtype.h"

namespace activation::cuda {

// Calls `body(T{})` with the element type: dispatch(dtype, [&](auto zero) { using T = decltype(zero); }).
template <typename Body>
void dispatch(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::Float32: return body(float{});
    case DType::Float16: return body(__half{});
    case DType::BFloat16: return body(__nv_bfloat16{});
  }
}

// The elements in the widest access.
template <typename T>
constexpr int kVectorSize = 16 / sizeof(T);

// N elements that move in one instruction, so their address must be a multiple of their size.
template <typename T, int N = kVectorSize<T>>
struct alignas(sizeof(T) * N) Vector {
  T values[N];

  __device__ static Vector load(const T* address) { return *reinterpret_cast<const Vector*>(address); }
  __device__ void store(T* address) const { *reinterpret_cast<Vector*>(address) = *this; }

  __device__ void unpack(float (&floats)[N]) const {
    if constexpr (std::is_same_v<T, __nv_bfloat16> && N % 2 == 0) {
      // A shift and a mask for each pair; converting the elements one by one takes a third instruction.
#pragma unroll
      for (int i = 0; i < N; i += 2) {
        const uint32_t pair = *reinterpret_cast<const uint32_t*>(values + i);
        floats[i] = __uint_as_float(pair << 16);
        floats[i + 1] = __uint_as_float(pair & 0xffff0000u);
      }
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) floats[i] = static_cast<float>(values[i]);
    }
  }

  // Rounds to the nearest, two elements to an instruction.
  __device__ static Vector pack(const float (&floats)[N]) {
    Vector result;
    if constexpr (sizeof(T) == 2 && N % 2 == 0) {
#pragma unroll
      for (int i = 0; i < N; i += 2) {
        if constexpr (std::is_same_v<T, __half>) {
          *reinterpret_cast<__half2*>(result.values + i) = __floats2half2_rn(floats[i], floats[i + 1]);
        } else {
          *reinterpret_cast<__nv_bfloat162*>(result.values + i) = __floats2bfloat162_rn(floats[i], floats[i + 1]);
        }
      }
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) result.values[i] = static_cast<T>(floats[i]);
    }
    return result;
  }
};

__host__ __device__ inline bool is_aligned(const void* address, int bytes = 16) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

}  // namespace activation::cuda
