// Strategy "scalars", for instance norm on small channels-last samples with any number of channels.
//
// Each lane of a row of threads has a plane of its own, so a row reads neighbouring elements one by one. The rows of a
// block, or of a cluster of them, take turns along the positions. All stays in registers. Narrow accesses cost
// bandwidth, but a thread needs the coefficients of only one plane, and for small planes those are most of the work.
#pragma once

#include "cuda/norm/common/cluster.cuh"
#include "cuda/norm/common/launch.cuh"
#include "cuda/norm/common/passes.cuh"
#include "cuda/norm/common/pivot.cuh"

namespace activation::norm {
namespace {

struct Rows {
  cuda::Divisor lanes, members, channels;
  int rows;       // In a block.
  int positions;  // The most that a thread holds.
};

// The elements of one plane that a thread holds. Each address takes one instruction.
template <typename T>
class Positions {
 public:
  __device__ Positions(T* first, uint32_t step) : first_(first), step_bytes_(step * sizeof(T)) {
    asm("" : "+l"(first_));  // Or nvcc works it out again for every access.
  }

  __device__ T& operator[](uint32_t index) const {
    T* const address = reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(first_) + uint64_t{step_bytes_} * index);
    __builtin_assume(__isGlobal(address));
    return *address;
  }

 private:
  T* first_;
  uint32_t step_bytes_;
};

// Gives each thread the block's sum of its plane. A warp with several rows adds those first.
__device__ float2 add_rows(float2 sum, const Rows& layout, int row, int lane) {
  __shared__ float2 entries[kScalarThreads];
  const int lanes = layout.lanes.value, in_warp = threadIdx.x % kWarp;
  if (layout.rows == 1 && lanes >= kWarp) return sum;
  int count = layout.rows;
  if (lanes < kWarp) {
    count = blockDim.x / kWarp;
    row = threadIdx.x / kWarp;
#pragma unroll 1
    for (int distance = lanes; distance < kWarp; distance *= 2) {
      const float2 other{__shfl_down_sync(0xffffffffu, sum.x, distance),
                         __shfl_down_sync(0xffffffffu, sum.y, distance)};
      if (in_warp + distance < kWarp) sum = sum + other;
    }
  }
  if (in_warp < lanes) entries[row * lanes + lane] = sum;
  __syncthreads();
  sum = {};
#pragma unroll 4
  for (int i = 0; i < count; ++i) sum = sum + entries[i * lanes + lane];
  return sum;
}

// The same over a cluster. Row r sends the block's sums to member r.
__device__ float2 add_members(float2 sum, const Inbox& inbox, const Rows& layout, int member, int row, int lane) {
  float2* const parts = shared_array<float2>(0) + lane * layout.members.value;
  if (row < layout.members.value) inbox.send(row, parts + member, sum);
  inbox.await_sums();
  return Inbox::add(parts, layout.members.value);
}

template <typename T, typename Pass>
__global__ __launch_bounds__(kScalarThreads, 2) void scalars_kernel(const __grid_constant__ Problem problem,
                                                                    const Rows layout) {
  constexpr int kInputs = Pass::kInputs, kBatch = 8 / kInputs, kBatches = kHeldScalars / kInputs / kBatch;
  __shared__ uint64_t barrier;
  const Inbox inbox(&barrier);
  const int members = layout.members.value, member = layout.members.remainder(blockIdx.x);
  if (members > 1) inbox.open();
  const int row = layout.lanes.quotient(threadIdx.x), lane = layout.lanes.remainder(threadIdx.x);
  const uint32_t wanted = layout.members.quotient(blockIdx.x) * layout.lanes.value + lane;
  const bool present = wanted < problem.planes() && row < layout.rows;
  const uint32_t plane = present ? wanted : 0, channel = layout.channels.remainder(plane);
  // The planner keeps a sample below 2^31 bytes.
  const int size = problem.size, position = member * layout.rows + row, step = members * layout.rows;
  const int most = layout.positions, count = present ? most - (position + (most - 1) * step >= size) : 0;
  const int64_t start = int64_t{plane - channel} * size + channel;
  const int64_t first = start + int64_t{position} * layout.channels.value;
  const Positions<const T> inputs[] = {{input_of<T>(problem, 0) + first, step * layout.channels.value},
                                       {input_of<T>(problem, 1) + first, step * layout.channels.value}};
  const T* const group = input_of<T>(problem, 0) + start;
  const uintptr_t for_pivot = Pass::kNeedsPivot ? QuickPivot<T>::addresses(group, size, layout.channels.value) : 0;
  await_for_plane(problem, plane, channel, &inputs[0][0], for_pivot);

  QuickPivot<T> pivot;
  if (Pass::kNeedsPivot) pivot.fetch(group, size, layout.channels.value);
  const FetchedPlane fetched = fetch<Pass>(problem, plane, channel);
  T held[kBatches][kInputs][kBatch];
#pragma unroll
  for (int batch = 0; batch < kBatches; ++batch) {
    if (batch * kBatch >= most) break;
#pragma unroll
    for (int i = 0; i < kInputs * kBatch; ++i) {
      const int input = i / kBatch, index = batch * kBatch + i % kBatch;
      if (index < count) held[batch][input][i % kBatch] = inputs[input][index];
    }
  }
  if (members > 1) inbox.await_others(members * layout.lanes.value);
  Plane state[1] = {Pass::open(problem, fetched, Pass::kNeedsPivot ? pivot.value() : 0.0f)};

  float in[kBatches][kInputs][kBatch];
  float2 sums[1] = {};
#pragma unroll
  for (int batch = 0; batch < kBatches; ++batch) {
    if (batch * kBatch >= most) break;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      for (int input = 0; input < kInputs; ++input) in[batch][input][i] = static_cast<float>(held[batch][input][i]);
      if (batch * kBatch + i >= count) silence(state[0], in[batch], i);
    }
    Pass::accumulate(problem, state, in[batch], sums);
  }
  float2 total = add_rows(sums[0], layout, row, lane);
  if (members > 1) total = add_members(total, inbox, layout, member, row, lane);
  state[0] = Pass::finish(problem, state[0], total, plane, present && position == 0);

  const Positions<T> output(static_cast<T*>(problem.output) + first, step * layout.channels.value);
#pragma unroll
  for (int batch = 0; batch < kBatches; ++batch) {
    if (batch * kBatch >= most) break;
    float out[kBatch];
    Pass::apply(problem, state, in[batch], out);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (batch * kBatch + i < count) output[batch * kBatch + i] = static_cast<T>(out[i]);
    }
  }
}

}  // namespace

void launch_scalars(const Problem& problem, const Plan& plan, const cuda::Device& device) {
  Rows layout;
  layout.lanes = plan.lanes;
  layout.members = plan.members;
  layout.channels = problem.channels;
  layout.rows = plan.threads / plan.lanes;
  layout.positions = ceil_div<int64_t>(problem.size, layout.rows * plan.members);
  dispatch<false>(problem, [&](auto zero, auto pass) {
    launch(scalars_kernel<decltype(zero), decltype(pass)>, plan.grid(), device, problem, layout);
  });
}

}  // namespace activation::norm
