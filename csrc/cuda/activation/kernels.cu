// Forward:   out = round(f(gate)) × up
// Backward:  grad_gate = grad × up × f′(gate),  grad_up = grad × f(gate)
//
// Memory is the limit, so each byte moves once. A flat grid gives every thread one 16-byte span of each
// matrix: measured on an H200, more spans a thread, larger blocks and cache hints were all no faster.

#include <algorithm>
#include <type_traits>

#include "cuda/activation/functions.cuh"
#include "cuda/activation/spans.cuh"
#include "cuda/launch.cuh"

namespace activation::cuda {
namespace {

constexpr int kThreads = 128;

// The size of one launch, which lets a kernel number its spans and columns in 32 bits.
constexpr int64_t kMaxSpans = int64_t{1} << 28;
constexpr int64_t kMaxColumns = int64_t{1} << 29;

template <Function F, typename T, bool kShortcut, typename Span>
__global__ void __launch_bounds__(kThreads) forward(Problem p, Spans spans) {
  const Span span(spans, blockIdx.x * kThreads + threadIdx.x, p.columns, p.out);
  await_previous_kernel();
  if (!span.active) return;
  // choose_forward() sends aligned spans here only with `up`, so their load of it needs no condition. ptxas 12.8 may
  // delay a conditional load until after the arithmetic, and a small call then waits for memory twice.
  const bool gated = std::is_same_v<Span, AlignedSpan<T>> || p.up.data;
  const auto gate = span.fetch(p.gate);
  const auto up = gated ? span.fetch(p.up) : typename Span::Fetched{};
  const Vector<T> value = apply<F, kShortcut>(span.finish(p.gate, gate), p.threshold);
  span.store(p.out, gated ? value * span.finish(p.up, up) : value);
}

// With no `up`, one span a thread would keep too few bytes in flight to fill the bus.
template <Function F, typename T, bool kShortcut>
__global__ void __launch_bounds__(kThreads) forward_two_spans(Problem p, Spans spans) {
  const uint32_t index = blockIdx.x * 2 * kThreads + threadIdx.x;
  const AlignedSpan<T> first(spans, index, p.columns, p.out), second(spans, index + kThreads, p.columns, p.out);
  await_previous_kernel();
  if (!first.active) return;
  const uint4 a = first.fetch(p.gate), b = second.active ? second.fetch(p.gate) : uint4{};
  first.store(p.out, apply<F, kShortcut>(first.finish(p.gate, a), p.threshold));
  if (second.active) second.store(p.out, apply<F, kShortcut>(second.finish(p.gate, b), p.threshold));
}

template <Function F, typename T, typename Span>
__global__ void __launch_bounds__(kThreads) backward(Problem p, Spans spans) {
  constexpr int N = kVectorSize<T>;
  const Span span(spans, blockIdx.x * kThreads + threadIdx.x, p.columns, p.grad_gate);
  await_previous_kernel();
  if (!span.active) return;
  const auto fetched_gate = span.fetch(p.gate), fetched_grad = span.fetch(p.out);
  const auto fetched_up = p.up.data ? span.fetch(p.up) : typename Span::Fetched{};

  float gate[N], up[N], grad[N], grad_gate[N], grad_up[N];
  span.finish(p.gate, fetched_gate).unpack(gate);
  span.finish(p.out, fetched_grad).unpack(grad);
  (p.up.data ? span.finish(p.up, fetched_up) : filled<T>(1.0f)).unpack(up);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const Derivative derivative = differentiate<F, T>(gate[i], grad[i] * up[i], p.threshold);
    grad_gate[i] = derivative.gradient;
    grad_up[i] = grad[i] * derivative.value;
  }
  span.store(p.grad_gate, Vector<T>::pack(grad_gate));
  if (p.up.data) span.store_second(p.grad_up, Vector<T>::pack(grad_up));
}

struct Kernel {
  void (*entry)(Problem, Spans);
  int64_t (*spans_per_row)(int64_t columns);
  uint32_t spans_per_block = kThreads;
};

template <Function F, typename T, bool kShortcut>
Kernel choose_forward(bool aligned, bool gated) {
  if (!aligned) return {forward<F, T, kShortcut, RaggedSpan<T>>, RaggedSpan<T>::per_row};
  if (gated) return {forward<F, T, kShortcut, AlignedSpan<T>>, AlignedSpan<T>::per_row};
  return {forward_two_spans<F, T, kShortcut>, AlignedSpan<T>::per_row, 2 * kThreads};
}

template <Function F, typename T>
Kernel choose(Pass pass, bool aligned, bool gated, bool on_hopper) {
  if (pass == Pass::Backward) {
    if (aligned) return {backward<unrounded(F), T, AlignedSpan<T>>, AlignedSpan<T>::per_row};
    return {backward<unrounded(F), T, RaggedSpan<T>>, RaggedSpan<T>::per_row};
  }
  if constexpr (kShortcutOnHopper<F, T>) {
    if (on_hopper) return choose_forward<F, T, true>(aligned, gated);
  }
  return choose_forward<F, T, kShortcutAnywhere<F, T>>(aligned, gated);
}

Kernel choose(Pass pass, Problem problem, bool on_hopper) {
  const int size = element_size(problem.dtype);
  bool aligned = problem.columns * size % 16 == 0;
  problem.for_each_matrix([&](Matrix matrix) { aligned &= is_aligned(matrix.data) && matrix.stride * size % 16 == 0; });
  Kernel kernel;
  dispatch(problem.dtype, [&](auto zero) {
    kernel = activation::dispatch(problem.function, [&](auto function) {
      return choose<decltype(function)::value, decltype(zero)>(pass, aligned, problem.up.data != nullptr, on_hopper);
    });
  });
  return kernel;
}

}  // namespace

void activate(Pass pass, const Problem& problem, const Device& device) {
  const Kernel kernel = choose(pass, problem, device.major() == 9);
  for (int64_t column = 0; column < problem.columns; column += kMaxColumns) {
    const int64_t columns = std::min(problem.columns - column, kMaxColumns);
    const int64_t per_row = kernel.spans_per_row(columns), max_rows = kMaxSpans / per_row;
    for (int64_t row = 0; row < problem.rows; row += max_rows) {
      Problem part = problem.from(row, column);
      part.rows = std::min(part.rows, max_rows);
      part.columns = columns;
      const Spans spans(per_row, part.rows);
      launch_early(kernel.entry, ceil_div(spans.count, kernel.spans_per_block), kThreads, device, part, spans);
    }
  }
}

}  // namespace activation::cuda
