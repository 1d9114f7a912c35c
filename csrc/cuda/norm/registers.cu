// Strategy "registers", for contiguous planes of up to 64 KB.
//
// A plane is read once into the registers of a few lanes, a warp or a block, four vectors to a thread. All loads
// are in flight at once, and within a warp the sums meet through shuffles, with no barrier.

#include "cuda/norm/launch.cuh"
#include "cuda/norm/plane.cuh"

namespace activation::norm {
namespace {

template <typename T, typename Pass>
__global__ __launch_bounds__(1024) void registers_kernel(const __grid_constant__ Problem problem, int lanes) {
  using Vector = cuda::Vector<T>;
  using Sums = typename Pass::Sums;
  constexpr int kVector = cuda::kVectorSize<T>;

  // Lanes are a power of two within a warp, or else the whole block.
  const bool whole_block = lanes > kWarp;
  const int lane = whole_block ? threadIdx.x : threadIdx.x & (lanes - 1);
  const uint32_t wanted = whole_block ? blockIdx.x : (uint64_t{blockIdx.x} * blockDim.x + threadIdx.x) >> (__ffs(lanes) - 1);
  const bool present = wanted < problem.planes();
  const uint32_t plane = present ? wanted : 0;
  const PlaneCut<T> cut(present ? problem.size : 0, plane);
  const int vectors = cut.vectors;

  uint4 held[kRegisterVectors][Pass::kInputs];
#pragma unroll
  for (int step = 0; step < kRegisterVectors; ++step) {
    if (lane + step * lanes >= vectors) continue;
#pragma unroll
    for (int i = 0; i < Pass::kInputs; ++i) {
      held[step][i] = *reinterpret_cast<const uint4*>(input_of<T>(problem, i) + cut.vector(lane) + step * lanes * kVector);
    }
  }
  const auto unpack = [&](int step, float (&in)[Pass::kInputs][kVector]) {
#pragma unroll
    for (int i = 0; i < Pass::kInputs; ++i) {
      // Hides that both readings convert the same bits: keeping the floats would take twice the registers.
      uint4& bits = held[step][i];
      asm volatile("" : "+r"(bits.x), "+r"(bits.y), "+r"(bits.z), "+r"(bits.w));
      reinterpret_cast<const Vector&>(bits).unpack(in[i]);
    }
  };
  const Edge<T, Pass> edge(problem, cut, lane);
  const FetchedPlane fetched = Pass::fetch(problem, plane);

  Coefficients coefficients[1] = {Pass::open(problem, fetched)};
  Sums sums[1] = {};
#pragma unroll
  for (int step = 0; step < kRegisterVectors; ++step) {
    if (lane + step * lanes >= vectors) continue;
    float in[Pass::kInputs][kVector];
    unpack(step, in);
    Pass::accumulate(problem, coefficients, in, sums);
  }
  edge.accumulate(problem, coefficients, sums);

  add_lanes(sums, 1, min(lanes, kWarp));
  if (whole_block) {
    __shared__ Sums warps[kWarp];
    const int index = lane % kWarp;
    if (index == 0) warps[lane / kWarp] = sums[0];
    __syncthreads();
    sums[0] = index < lanes / kWarp ? warps[index] : Sums{};
    add_lanes(sums, 1, kWarp);
  }
  coefficients[0] = Pass::finish(problem, fetched, sums[0], plane, present && lane == 0);

#pragma unroll
  for (int step = 0; step < kRegisterVectors; ++step) {
    if (lane + step * lanes >= vectors) continue;
    float in[Pass::kInputs][kVector], out[kVector];
    unpack(step, in);
    Pass::apply(problem, coefficients, in, out);
    Vector::pack(out).store(static_cast<T*>(problem.output) + cut.vector(lane) + step * lanes * kVector);
  }
  edge.apply(problem, coefficients);
}

}  // namespace

void launch_registers(const Problem& problem, const Plan& plan, const cuda::Device& device) {
  dispatch(problem, [&](auto zero, auto pass) {
    launch(registers_kernel<decltype(zero), decltype(pass)>, plan, device, problem, plan.lanes);
  });
}

}  // namespace activation::norm
