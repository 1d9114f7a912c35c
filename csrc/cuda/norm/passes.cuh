// The arithmetic of the two passes (see norm.h), apart from how a kernel moves the data. For each plane, a kernel
// calls fetch and open, accumulate on all elements, finish on the total, and apply on all elements.
//
// accumulate and apply take N elements of each input, which belong to one plane (M = 1) or to one each (M = N).
#pragma once

#include "cuda/norm/parameters.cuh"
#include "cuda/norm/sums.cuh"

namespace activation::norm {

struct alignas(8) Plane {
  float mean, scale, bias;
  float inverse_deviation;
  float grad_mean, projection;  // dx = (g - grad_mean - (x - mean) * projection) * scale.

  // Both passes evaluate exactly this, so they agree on the side of the activation's kink.
  __device__ float normalize(float x) const { return fmaf(x - mean, scale, bias); }
};

struct FetchedPlane {
  Fetched weight, bias;
  float mean, variance;
};

template <typename Pass>
__device__ FetchedPlane fetch(const Problem& problem, uint32_t plane) {
  const uint32_t channel = plane % static_cast<uint32_t>(problem.channels);
  FetchedPlane fetched{Fetched::from(problem.weight, plane, channel), Fetched::from(problem.bias, plane, channel)};
  if (!Pass::kNeedsPivot || problem.fixed_statistics) {
    const uint32_t index = problem.fixed_statistics ? channel : plane;
    fetched.mean = problem.mean[index];
    fetched.variance = problem.variance[index];
  }
  return fetched;
}

// The hardware's estimate and a Newton step. With eps = 0, torch maps a constant plane to its bias.
__device__ inline float inverse_deviation(const Problem& problem, float variance) {
  const float padded = variance + problem.eps, estimate = rsqrtf(padded);
  const float refined = fmaf(fmaf(-padded * estimate, estimate, 1.0f), 0.5f * estimate, estimate);
  return padded == 0.0f || padded == INFINITY ? 0.0f : refined;
}

// Adds the terms to the first sum of their planes, and term * deviation to the second.
template <int M, int N>
__device__ void add_terms(const float (&terms)[N], const float (&deviations)[N], float2 (&sums)[M]) {
  if constexpr (M == 1 && N > 1) {
    float2 part{terms[0], terms[0] * deviations[0]};  // Short chains round less.
#pragma unroll
    for (int i = 1; i < N; ++i) part = {part.x + terms[i], fmaf(terms[i], deviations[i], part.y)};
    sums[0] = sums[0] + part;
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) sums[i] = {sums[i].x + terms[i], fmaf(terms[i], deviations[i], sums[i].y)};
  }
}

// Takes the sums of (x - pivot) and of its square, in one reading. The pivot is a guess at the mean, the same for
// the whole plane. It keeps the sums from cancelling, and they simply add, with none of Welford's divisions.
struct Forward {
  static constexpr int kInputs = 1;
  static constexpr bool kNeedsPivot = true;

  // Until `finish`, the mean is the pivot and the scale is the weight.
  __device__ static Plane open(const Problem& problem, const FetchedPlane& fetched, float pivot) {
    Plane plane{pivot, fetched.weight.value(problem.weight, 1.0f), fetched.bias.value(problem.bias, 0.0f)};
    if (problem.fixed_statistics) {
      plane.mean = fetched.mean;
      plane.scale *= inverse_deviation(problem, fetched.variance);
    }
    return plane;
  }

  template <int M, int N>
  __device__ static void accumulate(const Problem&, const Plane (&planes)[M], const float (&in)[1][N],
                                    float2 (&sums)[M]) {
    float deviations[N];
#pragma unroll
    for (int i = 0; i < N; ++i) deviations[i] = in[0][i] - planes[i % M].mean;
    add_terms(deviations, deviations, sums);
  }

  // Several threads may finish one plane. One of them `writes` its results.
  __device__ static Plane finish(const Problem& problem, Plane plane, float2 total, uint32_t index, bool writes) {
    if (problem.fixed_statistics) return plane;
    const float offset = total.x * problem.inverse_size;
    const float squares = fmaf(-offset, total.x, total.y);
    const float variance = squares < 0.0f ? 0.0f : squares * problem.inverse_size;
    plane.mean += offset;
    plane.scale *= inverse_deviation(problem, variance);
    if (writes && problem.mean) {
      problem.mean[index] = plane.mean;
      problem.variance[index] = variance;
    }
    return plane;
  }

  template <int M, int N>
  __device__ static void apply(const Problem& problem, const Plane (&planes)[M], const float (&in)[1][N],
                               float (&out)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) out[i] = planes[i % M].normalize(in[0][i]);
    if (problem.activation == Activation::Relu) {
#pragma unroll
      for (int i = 0; i < N; ++i) out[i] = out[i] < 0.0f ? 0.0f : out[i];  // Unlike fmaxf, this keeps a NaN.
    } else if (problem.activation == Activation::LeakyRelu) {
#pragma unroll
      for (int i = 0; i < N; ++i) out[i] = out[i] < 0.0f ? out[i] * problem.negative_slope : out[i];
    }
  }
};

// Takes the sums of g and of g * (x - mean).
struct Backward {
  static constexpr int kInputs = 2;  // x and dy.
  static constexpr bool kNeedsPivot = false;

  __device__ static Plane open(const Problem& problem, const FetchedPlane& fetched, float) {
    const float inverse = inverse_deviation(problem, fetched.variance);
    const float weight = fetched.weight.value(problem.weight, 1.0f);
    return {fetched.mean, weight * inverse, fetched.bias.value(problem.bias, 0.0f), inverse};
  }

  template <int M, int N>
  __device__ static void accumulate(const Problem& problem, const Plane (&planes)[M], const float (&in)[2][N],
                                    float2 (&sums)[M]) {
    float g[N], deviations[N];
#pragma unroll
    for (int i = 0; i < N; ++i) deviations[i] = in[0][i] - planes[i % M].mean;
    through_activation(problem, planes, in, g);
    add_terms(g, deviations, sums);
  }

  __device__ static Plane finish(const Problem& problem, Plane plane, float2 total, uint32_t index, bool writes) {
    const float grad_weight = total.y * plane.inverse_deviation;
    if (writes) {
      store(problem.grad_weight, index, grad_weight);
      store(problem.grad_bias, index, total.x);
    }
    if (!problem.fixed_statistics) {
      plane.grad_mean = total.x * problem.inverse_size;
      plane.projection = grad_weight * plane.inverse_deviation * problem.inverse_size;
    }
    return plane;
  }

  template <int M, int N>
  __device__ static void apply(const Problem& problem, const Plane (&planes)[M], const float (&in)[2][N],
                               float (&out)[N]) {
    through_activation(problem, planes, in, out);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const Plane& plane = planes[i % M];
      out[i] = fmaf(in[0][i] - plane.mean, -plane.projection, out[i] - plane.grad_mean) * plane.scale;
    }
  }

 private:
  template <int M, int N>
  __device__ static void through_activation(const Problem& problem, const Plane (&planes)[M], const float (&in)[2][N],
                                            float (&g)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) g[i] = in[1][i];
    if (problem.activation == Activation::Relu) {
#pragma unroll
      for (int i = 0; i < N; ++i) g[i] = planes[i % M].normalize(in[0][i]) <= 0.0f ? 0.0f : g[i];
    } else if (problem.activation == Activation::LeakyRelu) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (planes[i % M].normalize(in[0][i]) <= 0.0f) g[i] *= problem.negative_slope;
      }
    }
  }
};

template <typename T, int kInputs, int N>
__device__ void unpack(const uint4 (&bits)[kInputs], float (&in)[kInputs][N]) {
#pragma unroll
  for (int i = 0; i < kInputs; ++i) reinterpret_cast<const cuda::Vector<T>&>(bits[i]).unpack(in[i]);
}

// The intrinsic keeps nvcc from splitting the store, as it does when the values come from several branches.
template <typename T, int N>
__device__ void store_vector(T* address, const float (&out)[N]) {
  const auto packed = cuda::Vector<T>::pack(out);
  __stwb(reinterpret_cast<uint4*>(address), reinterpret_cast<const uint4&>(packed));
}

// Input 0 is x, and input 1 is dy.
template <typename T>
__device__ const T* input_of(const Problem& problem, int which) {
  return static_cast<const T*>(which == 0 ? problem.input : problem.grad_output);
}

// Calls `body(T{}, Pass{})` with the element type and the pass.
template <typename Body>
void dispatch(const Problem& problem, Body body) {
  cuda::dispatch(problem.dtype,
                 [&](auto zero) { problem.backward() ? body(zero, Backward{}) : body(zero, Forward{}); });
}

}  // namespace activation::norm
