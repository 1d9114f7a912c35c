// The arithmetic of the two passes (see norm.h), apart from how a kernel moves the data. For each plane, a kernel
// calls fetch and open, accumulate on all elements, finish on the total, and apply on all elements.
//
// accumulate and apply take N elements of each input, which belong to one plane (M = 1) or to one each (M = N).
#pragma once

#include "cuda/norm/parameters.cuh"
#include "cuda/norm/sums.cuh"

namespace activation::norm {

struct FetchedPlane {
  Fetched weight, bias, mean, variance;
};

// What apply needs to know of a plane.
struct Coefficients {
  float mean, scale, bias;
  float grad_mean, projection;  // Backward: dx = (g - grad_mean - (x - mean) * projection) * scale.

  // Both passes evaluate exactly this, so they agree on the side of the activation's kink.
  __device__ float normalize(float x) const { return fmaf(x - mean, scale, bias); }
};

// With eps = 0, torch maps a constant plane to its bias.
__device__ inline float inverse_deviation(const Problem& problem, float variance) {
  const float padded = variance + problem.eps;
  return padded == 0.0f ? 0.0f : __frsqrt_rn(padded);
}

__device__ inline FetchedPlane fetch_plane(const Problem& problem, uint32_t plane, bool statistics) {
  const uint32_t channel = plane % static_cast<uint32_t>(problem.channels);
  FetchedPlane fetched{Fetched::from(problem.weight, plane, channel), Fetched::from(problem.bias, plane, channel)};
  if (statistics) {
    fetched.mean = Fetched::from(problem.mean, plane, channel);
    fetched.variance = Fetched::from(problem.variance, plane, channel);
  }
  return fetched;
}

__device__ inline Coefficients affine(const Problem& problem, const FetchedPlane& fetched, float mean, float variance) {
  const float scale = fetched.weight.value(problem.weight, 1.0f) * inverse_deviation(problem, variance);
  return {mean, scale, fetched.bias.value(problem.bias)};
}

struct Forward {
  static constexpr int kInputs = 1;
  using Sums = Moments;

  __device__ static FetchedPlane fetch(const Problem& problem, uint32_t plane) {
    return fetch_plane(problem, plane, problem.fixed_statistics);
  }

  __device__ static Coefficients open(const Problem&, const FetchedPlane&) { return {}; }

  template <int M, int N>
  __device__ static void accumulate(const Problem&, const Coefficients (&)[M], const float (&in)[1][N],
                                    Sums (&sums)[M]) {
    if (sums[0].count == 0.0f) {
#pragma unroll
      for (int i = 0; i < M; ++i) sums[i].pivot = in[0][i];
      if constexpr (M == 1 && N == 4) sums[0].pivot = ((in[0][0] + in[0][1]) + (in[0][2] + in[0][3])) * 0.25f;
    }
    const float count = sums[0].count + N / M;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      Sums& plane = sums[i % M];
      const float deviation = in[0][i] - plane.pivot;
      plane.count = count;
      plane.sum += deviation;
      plane.squares = fmaf(deviation, deviation, plane.squares);
    }
  }

  // Several threads may finish one plane. One of them `writes` its results.
  __device__ static Coefficients finish(const Problem& problem, const FetchedPlane& fetched, const Sums& total,
                                        uint32_t plane, bool writes) {
    const float offset = __fdividef(total.sum, total.count);
    const float squares = fmaf(-offset, total.sum, total.squares);
    float mean = total.pivot + offset;
    float variance = squares < 0.0f ? 0.0f : squares * __frcp_rn(total.count);
    if (problem.fixed_statistics) {
      mean = fetched.mean.value(problem.mean);
      variance = fetched.variance.value(problem.variance);
    } else if (writes && problem.mean.data) {
      static_cast<float*>(problem.mean.data)[plane] = mean;
      static_cast<float*>(problem.variance.data)[plane] = variance;
    }
    return affine(problem, fetched, mean, variance);
  }

  template <int M, int N>
  __device__ static void apply(const Problem& problem, const Coefficients (&planes)[M], const float (&in)[1][N],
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

struct Backward {
  static constexpr int kInputs = 2;  // x and dy.
  using Sums = GradientSums;

  __device__ static FetchedPlane fetch(const Problem& problem, uint32_t plane) {
    return fetch_plane(problem, plane, true);
  }

  __device__ static Coefficients open(const Problem& problem, const FetchedPlane& fetched) {
    return affine(problem, fetched, fetched.mean.value(problem.mean), fetched.variance.value(problem.variance));
  }

  template <int M, int N>
  __device__ static void accumulate(const Problem& problem, const Coefficients (&planes)[M],
                                    const float (&in)[2][N], Sums (&sums)[M]) {
    float g[N];
    through_activation(problem, planes, in, g);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      Sums& plane = sums[i % M];
      plane.sum += g[i];
      plane.dot = fmaf(g[i], in[0][i] - planes[i % M].mean, plane.dot);
    }
  }

  __device__ static Coefficients finish(const Problem& problem, const FetchedPlane& fetched, const Sums& total,
                                        uint32_t plane, bool writes) {
    const float inverse = inverse_deviation(problem, fetched.variance.value(problem.variance));
    const float grad_weight = total.dot * inverse;
    if (writes) {
      store(problem.grad_weight, plane, grad_weight);
      store(problem.grad_bias, plane, total.sum);
    }
    Coefficients result = open(problem, fetched);
    if (!problem.fixed_statistics) {
      const float share = __frcp_rn(static_cast<float>(problem.size));
      result.grad_mean = total.sum * share;
      result.projection = grad_weight * inverse * share;
    }
    return result;
  }

  template <int M, int N>
  __device__ static void apply(const Problem& problem, const Coefficients (&planes)[M], const float (&in)[2][N],
                               float (&out)[N]) {
    through_activation(problem, planes, in, out);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const Coefficients& plane = planes[i % M];
      out[i] = fmaf(plane.mean - in[0][i], plane.projection, out[i] - plane.grad_mean) * plane.scale;
    }
  }

 private:
  template <int M, int N>
  __device__ static void through_activation(const Problem& problem, const Coefficients (&planes)[M],
                                            const float (&in)[2][N], float (&g)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) g[i] = in[1][i];
    if (problem.activation == Activation::Relu) {
#pragma unroll
      for (int i = 0; i < N; ++i) g[i] = planes[i % M].normalize(in[0][i]) <= 0.0f ? 0.0f : g[i];
    } else if (problem.activation == Activation::LeakyRelu) {
#pragma unroll
      for (int i = 0; i < N; ++i) g[i] = planes[i % M].normalize(in[0][i]) > 0.0f ? g[i] : g[i] * problem.negative_slope;
    }
  }
};

// Input 0 is x, and input 1 is dy.
template <typename T>
__device__ const T* input_of(const Problem& problem, int which) {
  return static_cast<const T*>(which == 0 ? problem.input : problem.grad_output);
}

// Calls `body(T{}, Pass{})` with the element type and the pass.
template <typename Body>
void dispatch(const Problem& problem, Body body) {
  cuda::dispatch(problem.dtype, [&](auto zero) { problem.backward() ? body(zero, Backward{}) : body(zero, Forward{}); });
}

}  // namespace activation::norm
