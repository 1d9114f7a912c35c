// The arithmetic of the two passes (see norm.h), apart from how a kernel moves the data. For each plane, a kernel
// calls fetch and open, accumulate on all elements, finish on the total, and apply on all elements.
//
// With several planes in a group, the group's total is the sum of each plane's `weigh`, and finish_in_group follows.
//
// accumulate and apply take N elements of each input, which belong to one plane (M = 1) or to one each (M = N).
#pragma once

#include <numbers>

#include "cuda/launch.cuh"
#include "cuda/norm/common/parameters.cuh"
#include "cuda/norm/common/sums.cuh"

namespace activation::norm {

struct alignas(8) Plane {
  float mean, scale, bias;
  float grad_mean, projection, shift;  // dx = (g - grad_mean) * scale - (x - mean) * projection + shift.

  // Both passes evaluate exactly this, so they agree on the side of the activation's kink.
  __device__ float normalize(float x) const { return fmaf(x - mean, scale, bias); }
};

struct FetchedPlane {
  Fetched weight, bias;
  float mean, variance;
};

template <typename Pass>
__device__ FetchedPlane fetch(const Problem& problem, uint32_t plane, uint32_t channel) {
  FetchedPlane fetched{Fetched::from(problem.weight, plane, channel), Fetched::from(problem.bias, plane, channel)};
  if (!Pass::kNeedsPivot || problem.fixed_statistics) {
    const uint32_t index = problem.fixed_statistics ? channel : plane;
    fetched.mean = problem.mean[index];
    fetched.variance = problem.variance[index];
  }
  return fetched;
}

template <typename Pass>
__device__ FetchedPlane fetch(const Problem& problem, uint32_t plane) {
  return fetch<Pass>(problem, plane, plane % static_cast<uint32_t>(problem.channels));
}

// Waits for the previous kernel, with these addresses and those of `fetch` worked out.
template <typename... Addresses>
__device__ void await_for_plane(const Problem& problem, uint32_t plane, uint32_t channel, Addresses... addresses) {
  cuda::await_previous_kernel(Fetched::address(problem.weight, plane, channel),
                              Fetched::address(problem.bias, plane, channel), problem.mean, addresses...);
}

// The hardware's estimate and a Newton step. With eps = 0, torch maps a constant plane to its bias.
__device__ inline float inverse_deviation(const Problem& problem, float variance) {
  const float padded = variance + problem.eps, estimate = rsqrtf(padded);
  const float refined = fmaf(fmaf(-padded * estimate, estimate, 1.0f), 0.5f * estimate, estimate);
  return padded == 0.0f || padded == INFINITY ? 0.0f : refined;
}

// How a kernel computes SiLU. One that is never planned with it leaves it out, as the branch alone costs the tightest
// kernels a few percent. Two special functions an element would take longer than 16-bit elements take to write, so
// those use the GPU's tanh. Its error is at most 2^-12 of SiLU's argument, which is within that argument's rounding.
enum class Silu { Absent, ByExp, ByTanh };

__device__ inline float fast_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float sigmoid(float x) {
  return cuda::fast_reciprocal(1.0f + cuda::fast_exp2(x * -std::numbers::log2e_v<float>));
}

// The tanh is of half SiLU's argument. So with it, a plane holds half its scale and bias, and the next two functions
// take that half. That doubles g, which the halved scale undoes in all but dweight and dbias.
template <Silu kSilu>
constexpr float kSiluScale = kSilu == Silu::ByTanh ? 0.5f : 1.0f;

template <Silu kSilu>
__device__ float argument_scale(const Problem& problem) {
  return problem.activation == Activation::Silu ? kSiluScale<kSilu> : 1.0f;
}

template <Silu kSilu>
__device__ float silu(float x) {
  return kSilu == Silu::ByTanh ? fmaf(fast_tanh(x), x, x) : x * sigmoid(x);
}

template <Silu kSilu>
__device__ float through_silu(float x, float grad) {
  if constexpr (kSilu == Silu::ByTanh) {
    const float tanh = fast_tanh(x), gated = fmaf(grad, tanh, grad);
    return fmaf(gated, fmaf(-x, tanh, x), gated);
  } else {
    const float share = sigmoid(x);
    return grad * fmaf(x, fmaf(-share, share, share), share);
  }
}

// With the weight for its scale.
template <Silu kSilu>
__device__ Plane affine_plane(const Problem& problem, const FetchedPlane& fetched, float mean) {
  const float scale = argument_scale<kSilu>(problem);
  return {mean, fetched.weight.value(problem.weight, 1.0f) * scale, fetched.bias.value(problem.bias, 0.0f) * scale};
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
// the whole group. It keeps the sums from cancelling, and they simply add, with none of Welford's divisions.
template <Silu kSilu>
struct Forward {
  static constexpr int kInputs = 1;
  static constexpr bool kNeedsPivot = true;

  // Until `finish`, the mean is the pivot and the scale is the weight.
  __device__ static Plane open(const Problem& problem, const FetchedPlane& fetched, float pivot) {
    Plane plane = affine_plane<kSilu>(problem, fetched, pivot);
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
    const float weight = plane.scale;
    plane.scale *= inverse_deviation(problem, variance);
    if (writes && problem.mean) {
      const float unscale = problem.activation == Activation::Silu ? 1.0f / kSiluScale<kSilu> : 1.0f;
      problem.mean[index] = plane.mean;
      problem.variance[index] = variance;
      problem.used_weight()[index] = weight * unscale;
      problem.used_bias()[index] = plane.bias * unscale;
      if (problem.drift) problem.drift[index] = 0.0f;
    }
    return plane;
  }

  __device__ static float2 weigh(const Plane&, float2 sums) { return sums; }

  // The plane's `own` sums matter only to the thread that writes.
  __device__ static Plane finish_in_group(const Problem& problem, Plane plane, float2 own, float2 total, uint32_t index,
                                          bool writes) {
    plane = finish(problem, plane, total, index, writes);
    if (writes && problem.drift && problem.addend.data) {
      problem.drift[index] = fmaf(own.x, problem.group_planes, -total.x) * problem.inverse_size;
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
    } else if (kSilu != Silu::Absent && problem.activation == Activation::Silu) {
#pragma unroll
      for (int i = 0; i < N; ++i) out[i] = silu<kSilu>(out[i]);
    }
  }
};

// Takes the sums of g and of g * (x - mean).
template <Silu kSilu>
struct Backward {
  static constexpr int kInputs = 2;  // x and dy.
  static constexpr bool kNeedsPivot = false;

  // Until `finish`, the projection is the inverse deviation.
  __device__ static Plane open(const Problem& problem, const FetchedPlane& fetched, float) {
    Plane plane = affine_plane<kSilu>(problem, fetched, fetched.mean);
    plane.projection = inverse_deviation(problem, fetched.variance);
    plane.scale *= plane.projection;
    return plane;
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
    const float inverse = plane.projection;
    if (writes) write_gradients(problem, total, inverse, index);
    plane.projection = 0.0f;
    if (!problem.fixed_statistics) {
      plane.grad_mean = total.x * problem.inverse_size;  // Unlike a shift, this cancels a constant g exactly.
      plane.projection = total.y * inverse * inverse * problem.inverse_size * plane.scale;
    }
    if (writes) store(problem.grad_addend, index, plane.projection - plane.projection);  // 0, or a NaN as in dx.
    return plane;
  }

  __device__ static float2 weigh(const Plane& plane, float2 sums) {
    return {sums.x * plane.scale, sums.y * plane.scale};
  }

  __device__ static Plane finish_in_group(const Problem& problem, Plane plane, float2 own, float2 total, uint32_t index,
                                          bool writes) {
    const float inverse = plane.projection;
    plane.shift = -total.x * problem.inverse_size;
    plane.projection = total.y * inverse * inverse * problem.inverse_size;
    if (writes) write_gradients(problem, own, inverse, index);
    if (writes && problem.grad_addend.data) {
      const float through_statistics = fmaf(problem.drift[index], -plane.projection, plane.shift) * problem.size;
      store(problem.grad_addend, index, fmaf(own.x, plane.scale, through_statistics));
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
      const float through_statistics = fmaf(in[0][i] - plane.mean, -plane.projection, plane.shift);
      out[i] = fmaf(out[i] - plane.grad_mean, plane.scale, through_statistics);
    }
  }

  // SiLU's slope is half of the map's arithmetic. So a kernel that holds dy on the chip may call this in place of
  // `accumulate`, keep g in dy's place, and then map with `apply_kept`. In 16 bits that rounds g, as torch does.
  template <int M, int N>
  __device__ static void accumulate_silu(const Plane (&planes)[M], const float (&in)[2][N], float2 (&sums)[M],
                                         float (&kept)[N]) {
    float g[N], deviations[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      deviations[i] = in[0][i] - planes[i % M].mean;
      g[i] = through_silu<kSilu>(planes[i % M].normalize(in[0][i]), in[1][i]);
      kept[i] = g[i] * kSiluScale<kSilu>;  // The doubled g could overflow float16.
    }
    add_terms(g, deviations, sums);
  }

  template <int M, int N>
  __device__ static void apply_kept(const Plane (&planes)[M], const float (&in)[2][N], float (&out)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const Plane& plane = planes[i % M];
      const float shift = fmaf(plane.grad_mean, -plane.scale, plane.shift);
      const float through_statistics = fmaf(in[0][i] - plane.mean, -plane.projection, shift);
      out[i] = fmaf(in[1][i], plane.scale * (1.0f / kSiluScale<kSilu>), through_statistics);
    }
  }

 private:
  __device__ static void write_gradients(const Problem& problem, float2 sums, float inverse, uint32_t index) {
    const float scale = argument_scale<kSilu>(problem);
    store(problem.grad_weight, index, sums.y * scale * inverse);
    store(problem.grad_bias, index, sums.x * scale);
  }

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
    } else if (kSilu != Silu::Absent && problem.activation == Activation::Silu) {
#pragma unroll
      for (int i = 0; i < N; ++i) g[i] = through_silu<kSilu>(planes[i % M].normalize(in[0][i]), g[i]);
    }
  }
};

template <typename T, int kInputs, int N>
__device__ void unpack(const uint4 (&bits)[kInputs], float (&in)[kInputs][N]) {
#pragma unroll
  for (int i = 0; i < kInputs; ++i) cuda::bits_as<cuda::Vector<T>>(bits[i]).unpack(in[i]);
}

// Hides that these bits were converted before: keeping the floats would take twice the registers.
template <typename T, int kInputs, int N>
__device__ void unpack_again(uint4 (&bits)[kInputs], float (&in)[kInputs][N]) {
  for (uint4& each : bits) asm volatile("" : "+r"(each.x), "+r"(each.y), "+r"(each.z), "+r"(each.w));
  unpack<T>(bits, in);
}

template <typename T, int N>
__device__ uint4 pack(const float (&values)[N]) {
  return cuda::bits_as<uint4>(cuda::Vector<T>::pack(values));
}

// The intrinsic keeps nvcc from splitting the store, as it does when the values come from several branches.
template <typename T, int N>
__device__ void store_vector(T* address, const float (&out)[N]) {
  __stwb(reinterpret_cast<uint4*>(address), pack<T>(out));
}

// Input 0 is x, and input 1 is dy.
template <typename T>
__device__ const T* input_of(const Problem& problem, int which) {
  return static_cast<const T*>(which == 0 ? problem.input : problem.grad_output);
}

// With x at the mean and dy at zero, an element adds nothing to any sum.
template <int kInputs, int N>
__device__ void silence(const Plane& plane, float (&in)[kInputs][N], int index) {
  in[kInputs - 1][index] = 0.0f;
  in[0][index] = plane.mean;
}

// Calls `body(T{}, Pass{})` with the element type and the pass.
template <bool kWithSilu, typename Body>
void dispatch(const Problem& problem, Body body) {
  cuda::dispatch(problem.dtype, [&](auto zero) {
    constexpr Silu kForType = sizeof(zero) == 2 ? Silu::ByTanh : Silu::ByExp;
    constexpr Silu kSilu = kWithSilu ? kForType : Silu::Absent;
    problem.backward() ? body(zero, Backward<kSilu>{}) : body(zero, Forward<kSilu>{});
  });
}

}  // namespace activation::norm
