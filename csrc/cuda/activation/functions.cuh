// The functions and their derivatives, for one element of type T that is held in a float.
//
// A forward gives the bits that eager torch gives. In float32 it does so by the same operations. In 16 bits
// those would take longer than the memory does, but there are only 65,536 inputs: each `shortcut` below has
// about half the instructions and rounds to the same result for every one of them, which the GPU tests check.
#pragma once

#include "activation.h"
#include "cuda/vector.cuh"

namespace activation::cuda {

template <typename T>
constexpr bool kIsHalf = std::is_same_v<T, __half>;

// Whether a shortcut matches can turn on the last bit of the GPU's approximate exp2 and reciprocal, so
// shortcuts serve only the generation on which they were checked.
#if __CUDA_ARCH__ == 900
constexpr bool kShortcutsMatch = true;
#else
constexpr bool kShortcutsMatch = false;
#endif

__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

template <typename... Rest>
__device__ float polynomial(float x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return constant;
  } else {
    return fmaf(polynomial(x, rest...), x, constant);
  }
}

// The nearest T. Converting a pair runs on a faster unit than converting one element.
template <typename T>
__device__ float round_to(float x) {
  float pair[2] = {0.0f, x};
  Vector<T, 2>::pack(pair).unpack(pair);
  return pair[1];
}

// erfc(size / √2), as 2 to the power of a polynomial. Each input allows an interval of exponents that round
// to torch's GELU; a linear program chose the coefficients that keep the most room to the intervals' ends.
template <typename T>
__device__ float normal_tails(float size) {
  return fast_exp2(size * (kIsHalf<T> ? polynomial(size, -1.15109742f, -0.459322065f, -0.0520667918f, 6.31605787e-3f,
                                                   5.78716397e-4f, -5.89228177e-4f, 1.74625064e-4f, -2.90394801e-5f,
                                                   2.66058237e-6f, -1.07520734e-7f)
                                      : polynomial(size, -1.15090263f, -0.460170597f, -0.0512988344f, 6.77549932e-3f,
                                                   -4.21781966e-4f)));
}

// `scale` cancels out, except in rounding. In bfloat16 it keeps the reciprocal from underflowing before
// torch's quotient does. In float16 it is, with the last digits of the other constants, a choice among many
// that moves the two or three results nearest to a tie to torch's side.
template <Function F, typename T>
__device__ float shortcut(float x) {
  const float size = fabsf(x);
  if constexpr (F == Function::Silu) {
    const float scale = kIsHalf<T> ? 0.141028345f : 0.25f;
    return x * scale * fast_reciprocal(fmaf(fast_exp2(x * -kLog2E), scale, scale));
  } else if constexpr (F == Function::Gelu) {
    return 0.5f * x * (1.0f + copysignf(1.0f - normal_tails<T>(size), x));
  } else {
    const float scale = kIsHalf<T> ? 0.187696293f : 0.25f;
    const float rate = kIsHalf<T> ? fmaf(x * x, 0.102943204f, 2.30220842f) : fmaf(x * x, 0.102943242f, 2.30220819f);
    const float tanh = fmaf(fast_reciprocal(fmaf(fast_exp2(size * rate), scale, scale)), -2.0f * scale, 1.0f);
    return 0.5f * x * (1.0f + copysignf(tanh, x));
  }
}

// One of torch's operations on tensors of T. The intrinsics keep the compiler from fusing two of them.
template <typename T>
__device__ float times(float a, float b) {
  return round_to<T>(__fmul_rn(a, b));
}

template <typename T>
__device__ float plus(float a, float b) {
  return round_to<T>(__fadd_rn(a, b));
}

// f(x), which the caller rounds to T.
template <Function F, typename T>
__device__ float evaluate(float x, float threshold) {
  using enum Function;
  if constexpr (F == Fatrelu) {
    return x <= round_to<T>(threshold) ? 0.0f : x;
  } else if constexpr (F == GeluQuick) {
    return x * round_to<T>(1.0f / (1.0f + expf(-times<T>(x, kGeluQuickScale))));
  } else if constexpr (F == GeluNew || F == GeluFast) {
    const float inner = F == GeluNew
                            ? times<T>(plus<T>(x, times<T>(times<T>(times<T>(x, x), x), kGeluCubic)), kGeluScale)
                            : times<T>(times<T>(x, kGeluScale), plus<T>(times<T>(times<T>(x, kGeluCubic), x), 1.0f));
    return times<T>(x, 0.5f) * plus<T>(round_to<T>(tanhf(inner)), 1.0f);
  } else if constexpr (sizeof(T) == 2 && kShortcutsMatch) {
    return shortcut<F, T>(x);
  } else if constexpr (F == Silu) {
    return x / (1.0f + expf(-x));
  } else if constexpr (F == Gelu) {
    return x * 0.5f * (1.0f + erff(x * 0.7071067811865476f));
  } else {
    return 0.5f * x * (1.0f + tanhf(kGeluScale * fmaf(x * x * x, kGeluCubic, x)));
  }
}

struct Derivative {
  float value;     // f(x)
  float gradient;  // upstream × f′(x)
};

// float32 follows torch's operations. 16-bit types take approximations that are far below their rounding.
template <Function F, typename T>
__device__ Derivative differentiate(float x, float upstream, float threshold) {
  using enum Function;
  constexpr bool kPrecise = sizeof(T) == 4;
  if constexpr (F == Fatrelu) {
    return x <= round_to<T>(threshold) ? Derivative{0.0f, 0.0f} : Derivative{x, upstream};
  } else if constexpr (F == Gelu && kPrecise) {
    const float cdf = 0.5f * (1.0f + erff(x * 0.7071067811865476f));
    return {x * cdf, upstream * fmaf(x, expf(-0.5f * x * x) * kNormalPeak, cdf)};
  } else if constexpr (F == Gelu) {
    const float tail = 0.5f * normal_tails<T>(fabsf(x)), cdf = x < 0.0f ? tail : 1.0f - tail;
    constexpr float kLog2NormalPeak = -1.3257480647361592f;
    return {x * cdf, upstream * fmaf(x, fast_exp2(fmaf(x * x, -0.5f * kLog2E, kLog2NormalPeak)), cdf)};
  } else if constexpr (F == GeluTanh && kPrecise) {
    const float square = x * x, tanh = tanhf(kGeluScale * fmaf(square * x, kGeluCubic, x));
    const float inner_slope = kGeluScale * fmaf(square, 3.0f * kGeluCubic, 1.0f);
    const float left = 0.5f * x, right = 1.0f + tanh;
    return {left * right, upstream * (0.5f * right + left * (1.0f - tanh * tanh) * inner_slope)};
  } else if constexpr (F == GeluTanh) {
    constexpr float kLinear = 2.0f * kGeluScale, kCubic = kLinear * kGeluCubic;  // f(x) = x σ(linear x + cubic x³)
    const float sigmoid = fast_reciprocal(1.0f + fast_exp2(x * fmaf(x * x, -kLog2E * kCubic, -kLog2E * kLinear)));
    const float value = x * sigmoid;
    return {value, upstream * fmaf(fmaf(-value, sigmoid, value), fmaf(x * x, 3.0f * kCubic, kLinear), sigmoid)};
  } else {
    const float inner = F == Silu ? x : x * kGeluQuickScale;  // f(x) = x σ(inner)
    const float divisor = 1.0f + (kPrecise ? expf(-inner) : fast_exp2(inner * -kLog2E));
    const float sigmoid = kPrecise ? 1.0f / divisor : fast_reciprocal(divisor);
    return {kPrecise && F == Silu ? x / divisor : x * sigmoid, upstream * sigmoid * fmaf(inner, 1.0f - sigmoid, 1.0f)};
  }
}

}  // namespace activation::cuda
