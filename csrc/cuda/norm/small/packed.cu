// Strategy "packed", for small contiguous planes that are no whole number of vectors, such as 7 x 7.
//
// Eight such planes together are. A block copies a run of planes to shared memory in 16-byte vectors, a few lanes
// work on each plane there, word by word and in place, and the run goes back in vectors.

#include "cuda/norm/common/async_copy.cuh"
#include "cuda/norm/common/launch.cuh"
#include "cuda/norm/common/passes.cuh"
#include "cuda/norm/common/sums.cuh"

namespace activation::norm {
namespace {

// A lane's part of a plane in shared memory: every `lanes`-th 4-byte word, and of 16-bit planes perhaps an element
// at an end that shares its word with the next plane. Input 1 lies `input_stride` elements after input 0.
template <typename T, int kInputs>
class Share {
  static constexpr int kWord = 4 / sizeof(T);

 public:
  __device__ Share(T* run, int begin, int size, int lane, int lanes, int input_stride)
      : plane_(run + begin),
        size_(size),
        head_(min(begin % kWord, size)),
        lane_(lane),
        lanes_(lanes),
        input_stride_(input_stride) {}

  // Calls `body(in, out)` on some elements at a time. With kWrites, `out` then replaces input 0.
  template <bool kWrites, typename Body>
  __device__ void for_each(Body body) const {
    const unsigned words = (size_ - head_) / kWord, count = (words + lanes_ - 1 - lane_) >> (__ffs(lanes_) - 1);
    T* word = plane_ + head_ + lane_ * kWord;
#pragma unroll 1
    for (int i = 0; i < count / 4; ++i, word += 4 * lanes_ * kWord) visit<kWrites, 4, kWord>(word, body);
#pragma unroll 1
    for (int i = 0; i < count % 4; ++i, word += lanes_ * kWord) visit<kWrites, 1, kWord>(word, body);
    if constexpr (kWord > 1) {
#pragma unroll 1
      for (int edge = lane_; edge < size_ - words * kWord; edge += lanes_) {
        visit<kWrites, 1, 1>(plane_ + (edge < head_ ? 0 : size_ - 1), body);
      }
    }
  }

 private:
  template <bool kWrites, int kPieces, int N, typename Body>
  __device__ void visit(T* first, Body body) const {
    using Piece = cuda::Vector<T, N>;
    float in[kInputs][kPieces * N], out[kPieces * N], floats[N];
#pragma unroll
    for (int i = 0; i < kInputs * kPieces; ++i) {
      const int input = i / kPieces, piece = i % kPieces;
      Piece::load(first + input * input_stride_ + piece * lanes_ * N).unpack(floats);
      for (int j = 0; j < N; ++j) in[input][piece * N + j] = floats[j];
    }
    body(in, out);
#pragma unroll
    for (int piece = 0; piece < (kWrites ? kPieces : 0); ++piece) {
      for (int j = 0; j < N; ++j) floats[j] = out[piece * N + j];
      Piece::pack(floats).store(first + piece * lanes_ * N);
    }
  }

  T* plane_;
  unsigned size_, head_;
  int lane_, lanes_, input_stride_;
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
  T* const run = shared_array<T>(0);
  const int local = thread >> lane_bits, lane = thread & (lanes - 1);
  const bool present = local < planes;
  const uint32_t plane = first_plane + (present ? local : 0), channel = plane % static_cast<uint32_t>(problem.channels);
  await_for_plane(problem, plane, channel, input_of<T>(problem, 0) + begin + rest);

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

  const FetchedPlane fetched = fetch<Pass>(problem, plane, channel);
  wait_for_copies<0>();
  __syncthreads();

  const Share<T, kInputs> share(run, local * size, present ? size : 0, lane, lanes, input_stride);
  float pivot = 0.0f;
  if constexpr (Pass::kNeedsPivot && sizeof(T) == 2) {
    // At worst it costs the variance `size` roundings, which 16-bit results do not show.
    if (present) pivot = static_cast<float>(run[local * size]);
  } else if constexpr (Pass::kNeedsPivot) {
    share.template for_each<false>([&](const auto& in, auto&) {
      for (const float x : in[0]) pivot += x;
    });
    pivot = add_lanes(pivot, 1, lanes) * problem.inverse_size;
  }
  Plane state[1] = {Pass::open(problem, fetched, pivot)};
  float2 sums[1] = {};
  share.template for_each<false>([&](const auto& in, auto&) { Pass::accumulate(problem, state, in, sums); });
  state[0] = Pass::finish(problem, state[0], add_lanes(sums[0], 1, lanes), plane, present && lane == 0);
  share.template for_each<true>([&](const auto& in, auto& out) { Pass::apply(problem, state, in, out); });
  __syncthreads();

  T* const output = static_cast<T*>(problem.output) + begin;
#pragma unroll 1
  for (int v = thread; v < vectors; v += blockDim.x) {
    __stwb(reinterpret_cast<uint4*>(output) + v, load_shared(shared_address(run + v * kVector)));
  }
  if (rest < planes * size) output[rest] = run[rest];
}

}  // namespace

void launch_packed(const Problem& problem, const Plan& plan, const cuda::Device& device) {
  dispatch<false>(problem, [&](auto zero, auto pass) {
    launch(packed_kernel<decltype(zero), decltype(pass)>, plan.grid(), device, problem, plan.lanes);
  });
}

}  // namespace activation::norm
