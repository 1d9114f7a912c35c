// The map alone, on channels-last input in the order of memory, with coefficients that the kernel on patches has left.
//
// Where a row is no whole number of sectors, strips of it write parts of sectors, which takes L2 several times as long
// as whole ones. Here each warp writes whole sectors. A lap is a whole number of both pixels and sectors, so a thread
// that takes the same 4-byte word of several laps stays with its one or two channels.
#pragma once

#include <numeric>

#include "cuda/norm/common/launch.cuh"
#include "cuda/norm/common/passes.cuh"

namespace activation::norm {
namespace {

constexpr int kThreads = 256, kWords = 16;  // A thread has so many words of all inputs together.

// A sample is cut into stretches of as many laps as a thread has words of an input.
struct Laps {
  uint32_t elements;
  cuda::Divisor blocks, stretches, channels;  // Side by side in a lap, in a sample, and the problem's.
};

template <typename T, typename Pass>
__global__ __launch_bounds__(kThreads, 4) void flat_kernel(const __grid_constant__ Problem problem, const Laps laps,
                                                           const Plane* coefficients) {
  constexpr int V = 4 / sizeof(T), kSector = 8 * V, kInputs = Pass::kInputs, kLaps = kWords / kInputs;
  using Word = cuda::Vector<T, V>;
  // The sums went forwards, so the end is the likeliest to be in L2.
  const uint32_t block = gridDim.x - 1 - blockIdx.x, stretch = laps.blocks.quotient(block);
  const uint32_t sample = laps.stretches.quotient(stretch);
  const uint32_t place = (laps.blocks.remainder(block) * kThreads + threadIdx.x) * V;
  if (place >= laps.elements) return;
  const int64_t length = problem.size * laps.channels.value, begin = sample * length;
  const int before = begin & (kSector - 1);
  const int64_t from_begin = int64_t{laps.stretches.remainder(stretch)} * kLaps * laps.elements + place - before;
  // The elements that belong to the sample, counted from the thread's first.
  const int start = max(-from_begin, int64_t{0}), end = min(length - from_begin, int64_t{kLaps} * laps.elements);
  const bool whole = start == 0 && (kLaps - 1) * static_cast<int>(laps.elements) + V <= end;
  const int64_t first = begin + from_begin;
  cuda::await_previous_kernel(input_of<T>(problem, 0) + first);

  Plane planes[V];
#pragma unroll
  for (int i = 0; i < V; ++i) {
    const uint32_t channel = laps.channels.remainder(laps.elements + place + i - before);
    planes[i] = coefficients[sample * laps.channels.value + channel];
  }
  T* const output = static_cast<T*>(problem.output) + first;
  if (whole) {
    float in[kInputs][kLaps * V], out[kLaps * V], floats[V];
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const int input = i / kLaps, lap = i % kLaps;
      Word::load(input_of<T>(problem, input) + first + lap * laps.elements).unpack(floats);
      for (int j = 0; j < V; ++j) in[input][lap * V + j] = floats[j];
    }
    Pass::apply(problem, planes, in, out);
#pragma unroll
    for (int lap = 0; lap < kLaps; ++lap) {
      for (int j = 0; j < V; ++j) floats[j] = out[lap * V + j];
      Word::pack(floats).store(output + lap * laps.elements);
    }
    return;
  }
  // At the two ends of a sample, elements move one by one.
#pragma unroll 1
  for (int batch = 0; batch < kLaps; batch += 4) {
    const auto offset = [&](int i) { return (batch + i / V) * static_cast<int>(laps.elements) + i % V; };
    const auto belongs = [&](int i) { return offset(i) >= start && offset(i) < end; };
    float in[kInputs][4 * V] = {}, out[4 * V];
#pragma unroll
    for (int i = 0; i < kInputs * 4 * V; ++i) {
      const int input = i / (4 * V), element = i % (4 * V);
      if (belongs(element)) in[input][element] = input_of<T>(problem, input)[first + offset(element)];
    }
    Pass::apply(problem, planes, in, out);
#pragma unroll
    for (int i = 0; i < 4 * V; ++i) {
      if (belongs(i)) output[offset(i)] = static_cast<T>(out[i]);
    }
  }
}

}  // namespace

void launch_flat(const Problem& problem, const void* coefficients, const cuda::Device& device) {
  const int64_t word = 4 / element_size(problem.dtype), sector = 8 * word, width = kThreads * word;
  const int64_t period = std::lcm(problem.channels, sector), lap = period * ceil_div(4 * width, period);
  const int64_t stretch = lap * kWords / problem.inputs();
  Laps laps;
  laps.elements = lap;
  laps.blocks = ceil_div(lap, width);
  laps.stretches = ceil_div(problem.size * problem.channels + sector - 1, stretch);
  laps.channels = problem.channels;
  const Grid grid{problem.samples * laps.stretches.value * laps.blocks.value, kThreads};
  dispatch<true>(problem, [&](auto zero, auto pass) {
    launch(flat_kernel<decltype(zero), decltype(pass)>, grid, device, problem, laps,
           static_cast<const Plane*>(coefficients));
  });
}

}  // namespace activation::norm
