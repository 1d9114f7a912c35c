// out = f(gate) × up, or f(gate) alone, and its gradients: what the binding asks of the CPU and CUDA kernels.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "dtype.h"

namespace activation {

// GeluNew and GeluFast are GeluTanh as two chains of torch operations, each of which rounds.
enum class Function { Silu, Gelu, GeluTanh, GeluNew, GeluFast, GeluQuick, Fatrelu };

// A matrix whose rows are dense and start `stride` elements apart.
struct Matrix {
  void* data = nullptr;
  int64_t stride = 0;
};

// Every matrix is rows × columns. Without `up` there is no product, and no `grad_up`.
// The forward writes `out`, which may be one of its inputs. The backward reads the gradient from `out`.
struct Problem {
  Function function;
  float threshold;  // Of Fatrelu.
  DType dtype;
  int64_t rows, columns;
  Matrix gate, up, out, grad_gate, grad_up;

  template <typename Body>
  void for_each_matrix(Body body) {
    for (Matrix* matrix : {&gate, &up, &out, &grad_gate, &grad_up}) {
      if (matrix->data) body(*matrix);
    }
  }

  // What lies below and to the right of an element.
  Problem from(int64_t row, int64_t column) const {
    Problem rest = *this;
    rest.rows -= row;
    rest.columns -= column;
    rest.for_each_matrix([&](Matrix& matrix) {
      matrix.data = static_cast<char*>(matrix.data) + (row * matrix.stride + column) * element_size(dtype);
    });
    return rest;
  }
};

enum class Pass { Forward, Backward };

// Calls `body(f)`, where `f.value` is the function as a constant.
template <typename Body>
auto dispatch(Function function, Body&& body) {
  using enum Function;
  switch (function) {
    case Silu: return body(std::integral_constant<Function, Silu>{});
    case Gelu: return body(std::integral_constant<Function, Gelu>{});
    case GeluTanh: return body(std::integral_constant<Function, GeluTanh>{});
    case GeluNew: return body(std::integral_constant<Function, GeluNew>{});
    case GeluFast: return body(std::integral_constant<Function, GeluFast>{});
    case GeluQuick: return body(std::integral_constant<Function, GeluQuick>{});
    default: return body(std::integral_constant<Function, Fatrelu>{});
  }
}

// Functions that differ only in their rounding share one backward.
constexpr Function unrounded(Function function) {
  return function == Function::GeluNew || function == Function::GeluFast ? Function::GeluTanh : function;
}

constexpr float kGeluScale = 0.7978845608028654f;  // √(2/π)
constexpr float kGeluCubic = 0.044715f;
// GeluTanh is also x σ(linear × x + cubic × x³).
constexpr float kSigmoidLinear = 2.0f * kGeluScale, kSigmoidCubic = kSigmoidLinear * kGeluCubic;
constexpr float kGeluQuickScale = 1.702f;
constexpr float kNormalPeak = 0.3989422804014327f;  // 1/√(2π)
constexpr float kLog2E = 1.4426950408889634f;

namespace cpu {
void activate(Pass pass, const Problem& problem);
}

namespace cuda {
struct Device;
void activate(Pass pass, const Problem& problem, const Device& device);
}  // namespace cuda

}  // namespace activation
