// The gradients of parameters that the samples share, as the sums of what the backward pass wrote for each plane.
//
// A block takes eight channels of two parameters. Its threads split the samples and add in a fixed order, with no
// atomics.
#pragma once

#include <algorithm>

#include "cuda/launch.cuh"
#include "cuda/norm/common/parameters.cuh"
#include "cuda/norm/common/sums.cuh"
#include "cuda/norm/run.h"

namespace activation::norm {
namespace {

constexpr int kWidth = 8, kMaxWarps = 32, kBatch = 4;

__global__ __launch_bounds__(kMaxWarps* kWarp) void sample_sums_kernel(const __grid_constant__ SampleSums job) {
  __shared__ float2 warps[kMaxWarps * kWidth];
  const uint32_t thread = threadIdx.x, channel = blockIdx.x * kWidth + thread % kWidth;
  const uint32_t samples = channel < job.channels ? job.samples : 0, step = blockDim.x / kWidth;
  const int first_part = 2 * blockIdx.y, second_part = min(first_part + 1, SampleSums::kParts - 1);
  const float* const sources[2] = {job.sources[first_part],
                                   first_part < second_part ? job.sources[second_part] : nullptr};
  const Parameter targets[2] = {job.targets[first_part], job.targets[second_part]};
  cuda::await_previous_kernel(sources[0], sources[1], Fetched::address(targets[0], channel, channel),
                              Fetched::address(targets[1], channel, channel));

  float2 sums{};
#pragma unroll 1
  for (uint32_t first = thread / kWidth; first < samples; first += kBatch * step) {
    float2 parts[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const uint32_t sample = first + i * step, plane = sample * static_cast<uint32_t>(job.channels) + channel;
      if (sample < samples) parts[i].x = sources[0][plane];
      if (sample < samples && sources[1]) parts[i].y = sources[1][plane];
    }
    sums = sums + ((parts[0] + parts[1]) + (parts[2] + parts[3]));
  }
  sums = add_lanes(sums, kWidth);
  if (blockDim.x > kWarp) {
    if (thread % kWarp < kWidth) warps[thread / kWarp * kWidth + thread % kWarp] = sums;
    __syncthreads();
    if (thread >= kWarp) return;
    sums = {};
#pragma unroll 1
    for (uint32_t i = thread; i < blockDim.x / kWarp * kWidth; i += kWarp) sums = sums + warps[i];
    sums = add_lanes(sums, kWidth);
  }
  if (thread < kWidth && samples > 0) {
    store(targets[0], channel, sums.x);
    if (sources[1]) store(targets[1], channel, sums.y);
  }
}

}  // namespace

void run_on_gpu(const SampleSums& sums, const cuda::Device& device) {
  const int64_t warps = std::min<int64_t>(ceil_div<int64_t>(sums.samples * kWidth, kBatch * kWarp), kMaxWarps);
  const dim3 blocks(ceil_div<int64_t>(sums.channels, kWidth), sums.sources[2] ? 2 : 1);
  cuda::launch_early(sample_sums_kernel, blocks, warps * kWarp, device, sums);
}

}  // namespace activation::norm
