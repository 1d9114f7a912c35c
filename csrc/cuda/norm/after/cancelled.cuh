// An addend cancels in a norm with one plane a group, so the kernels there never read it. But a NaN or an infinity does
// not cancel. This kernel follows them, and turns each plane with such an addend into NaNs.
//
// It has a launch of its own because one more load slowed the other kernels by 3 to 10% on small inputs.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/norm/common/parameters.cuh"
#include "cuda/norm/run.h"

namespace activation::norm {
namespace {

constexpr int kThreads = 256;

__global__ __launch_bounds__(kThreads) void spoil_planes_kernel(const __grid_constant__ Problem problem) {
  const uint32_t plane = blockIdx.x * kThreads + threadIdx.x, channel = plane % static_cast<uint32_t>(problem.channels);
  cuda::await_previous_kernel();
  if (plane >= problem.planes()) return;
  if (isfinite(Fetched::from(problem.addend, plane, channel).value(problem.addend, 0.0f))) return;

  if (problem.mean) problem.mean[plane] = problem.variance[plane] = NAN;
  const int64_t first = problem.channels_last ? (plane - channel) * problem.size + channel : plane * problem.size;
  const int64_t step = problem.channels_last ? problem.channels : 1;
  for (int64_t position = 0; position < problem.size; ++position) {
    const int64_t index = first + position * step;
    // A number with all bits set is a NaN in each of the types.
    if (problem.dtype == DType::Float32) {
      static_cast<uint32_t*>(problem.output)[index] = UINT32_MAX;
    } else {
      static_cast<uint16_t*>(problem.output)[index] = UINT16_MAX;
    }
  }
}

}  // namespace

void launch_spoil_planes(const Problem& problem, const cuda::Device& device) {
  cuda::launch_early(spoil_planes_kernel, ceil_div<int64_t>(problem.planes(), kThreads), kThreads, device, problem);
}

}  // namespace activation::norm
