// dweight[c] and dbias[c], as the sums over the samples of what the backward pass wrote for each plane.
//
// A block takes eight channels. Its threads split the samples and add in a fixed order, with no atomics.

#include "cuda/norm/launch.cuh"
#include "cuda/norm/parameters.cuh"
#include "cuda/norm/sums.cuh"

namespace activation::norm {
namespace {

constexpr int kWidth = 8, kMaxThreads = 1024;

__global__ __launch_bounds__(kMaxThreads) void sample_sums_kernel(const __grid_constant__ SampleSums job) {
  __shared__ GradientSums buffer[kMaxThreads / kWarp * kWidth];
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  const uint32_t channel = blockIdx.x * kWidth + threadIdx.x % kWidth;
  const uint32_t samples = channel < job.channels ? job.samples : 0;
  GradientSums sums[1] = {};
#pragma unroll 4
  for (uint32_t sample = threadIdx.x / kWidth; sample < samples; sample += blockDim.x / kWidth) {
    const uint32_t plane = sample * static_cast<uint32_t>(job.channels) + channel;
    sums[0].absorb({job.sources[0] ? job.sources[0][plane] : 0.0f, job.sources[1] ? job.sources[1][plane] : 0.0f});
  }
  const GradientSums total = add_block(sums, kWidth, buffer);
  if (threadIdx.x < kWidth && samples > 0) {
    store(job.targets[0], channel, total.sum);
    store(job.targets[1], channel, total.dot);
  }
}

}  // namespace

int g_pdl = 0;
void run_on_gpu(const SampleSums& sums, const cuda::Device& device) {
  const int64_t warps = ceil_div<int64_t>(sums.samples * kWidth, 4 * kWarp);  // Four samples to a thread.
  const int threads = kWarp * (warps < kMaxThreads / kWarp ? warps : kMaxThreads / kWarp);
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(ceil_div<int64_t>(sums.channels, kWidth)), dim3(threads), 0, device.stream, &attribute, (unsigned)g_pdl};
  cuda::check(cudaLaunchKernelEx(&config, sample_sums_kernel, sums));
}

}  // namespace activation::norm
