// Strategy "packed", for small contiguous planes that are no whole number of vectors, such as 7 x 7.
//
// Eight such planes together are. A block copies a run of planes to shared memory in 16-byte vectors, a few lanes
// work on each plane there, element by element and in place, and the run goes back in vectors.

#include "cuda/norm/async_copy.cuh"
#include "cuda/norm/launch.cuh"
#include "cuda/norm/passes.cuh"
#include "cuda/norm/sums.cuh"

namespace activation::norm {
namespace {

// A lane's elements of a plane in shared memory. Input 1 lies `input_stride` after input 0.
template <typename T, int kInputs>
struct Share {
  T* first;
  int count, stride, input_stride;

  // Calls `body(element, in, out)` on four elements at a time, and then on the last few singly.
  template <typename Body>
  __device__ void for_each(Body body) const {
    T* element = first;
#pragma unroll 1
    for (int i = 0; i < count / 4; ++i, element += 4 * stride) visit<4>(element, body);
#pragma unroll 1
    for (int i = 0; i < count % 4; ++i, element += stride) visit<1>(element, body);
  }

  template <int N>
  __device__ void store(T* element, const float (&out)[N]) const {
    const auto rounded = cuda::Vector<T, N>::pack(out);
#pragma unroll
    for (int i = 0; i < N; ++i) element[i * stride] = rounded.values[i];
  }

  template <int N, typename Body>
  __device__ void visit(T* element, Body body) const {
    float in[kInputs][N], out[N];
#pragma unroll
    for (int i = 0; i < kInputs * N; ++i) in[i / N][i % N] = static_cast<float>(element[i / N * input_stride + i % N * stride]);
    body(element, in, out);
  }
};

template <typename T, typename Pass>
__global__ __launch_bounds__(256) void packed_kernel(const __grid_constant__ Problem problem, int lanes) {
  constexpr int kVector = cuda::kVectorSize<T>, kInputs = Pass::kInputs;
  const int thread = threadIdx.x, size = problem.size, lane_bits = __ffs(lanes) - 1;
  const int capacity = blockDim.x >> lane_bits, input_stride = capacity * size;
  const uint32_t first_plane = blockIdx.x * capacity;
  const int planes = min(int64_t{capacity}, problem.planes() - first_plane);
  const int64_t begin = int64_t{first_plane} * size;
  const int vectors = planes * size / kVector;
  const int rest = vectors * kVector + thread;  // Only the last block has elements after its vectors.
  T* const run = reinterpret_cast<T*>(shared_memory);
  cuda::await_previous_kernel();

#pragma unroll
  for (int i = 0; i < kInputs; ++i) {
    const T* source = input_of<T>(problem, i) + begin;
    T* target = run + i * input_stride;
#pragma unroll 1
    for (int v = thread; v < vectors; v += blockDim.x) {
      start_copy(shared_address(target + v * kVector), source + v * kVector);
    }
    if (rest < planes * size) target[rest] = source[rest];
  }
  commit_copies();

  const int local = thread >> lane_bits, lane = thread & (lanes - 1);
  const bool present = local < planes;
  const uint32_t plane = first_plane + (present ? local : 0);
  const FetchedPlane fetched = fetch<Pass>(problem, plane);
  wait_for_copies<0>();
  __syncthreads();

  const int count = present ? (size - lane + lanes - 1) >> lane_bits : 0;
  const Share<T, kInputs> share{run + local * size + lane, count, lanes, input_stride};
  float pivot = 0.0f;
  if constexpr (Pass::kNeedsPivot && sizeof(T) == 2) {
    // At worst it costs the variance `size` roundings, which 16-bit results do not show.
    pivot = static_cast<float>(run[present ? local * size : 0]);
  } else if constexpr (Pass::kNeedsPivot) {
    share.for_each([&](T*, const auto& in, auto&) {
      for (const float x : in[0]) pivot += x;
    });
    pivot = add_lanes(pivot, 1, lanes) * problem.inverse_size;
  }
  Plane state[1] = {Pass::open(problem, fetched, pivot)};
  float2 sums[1] = {};
  share.for_each([&](T*, const auto& in, auto&) { Pass::accumulate(problem, state, in, sums); });
  state[0] = Pass::finish(problem, state[0], add_lanes(sums[0], 1, lanes), plane, present && lane == 0);
  share.for_each([&](T* element, const auto& in, auto& out) {
    Pass::apply(problem, state, in, out);
    share.store(element, out);
  });
  __syncthreads();

  T* const output = static_cast<T*>(problem.output) + begin;
#pragma unroll 1
  for (int v = thread; v < vectors; v += blockDim.x) reinterpret_cast<uint4*>(output)[v] = shared_memory[v];
  if (rest < planes * size) output[rest] = run[rest];
}

}  // namespace

void launch_packed(const Problem& problem, const Plan& plan, const cuda::Device& device) {
  dispatch(problem, [&](auto zero, auto pass) {
    launch(packed_kernel<decltype(zero), decltype(pass)>, plan, device, problem, plan.lanes);
  });
}

}  // namespace activation::norm
