// Small contiguous planes that are no whole number of vectors, such as 7 x 7, on their way through shared memory.
//
// Eight such planes together are whole vectors. A block copies a run of planes to shared memory in 16-byte vectors, a
// few lanes work on each plane there, word by word and in place, and the run goes back in vectors.
#pragma once

#include "cuda/norm/common/async_copy.cuh"
#include "cuda/norm/common/launch.cuh"
#include "cuda/norm/common/passes.cuh"
#include "cuda/norm/common/sums.cuh"

namespace activation::norm {

// A lane's part of a plane in shared memory: every `lanes`-th 4-byte word, and of 16-bit planes perhaps an element
// at an end that shares its word with the next plane. Input 1 lies `input_stride` elements after input 0.
template <typename T, int kInputs>
class PackedShare {
  static constexpr int kWord = 4 / sizeof(T);

 public:
  __device__ PackedShare(T* run, int begin, int size, bool present, int lane, int lanes, int input_stride)
      : plane_(run + begin),
        present_(present),
        size_(present ? size : 0),
        head_(min(begin % kWord, present ? size : 0)),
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

  // The plane's mean, or in 16 bits its first element. At worst that costs the variance `size` roundings, which 16-bit
  // results do not show.
  __device__ float pivot(float inverse_size) const {
    if constexpr (sizeof(T) == 2) {
      return present_ ? static_cast<float>(*plane_) : 0.0f;
    } else {
      float sum = 0.0f;
      for_each<false>([&](const auto& in, auto&) {
        for (const float x : in[0]) sum += x;
      });
      return add_lanes(sum, 1, lanes_) * inverse_size;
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
  bool present_;
  unsigned size_, head_;
  int lane_, lanes_, input_stride_;
};

// The planes of a block, which has room for `capacity` of them. All its threads call each step.
template <typename T, int kInputs>
class PackedRun {
  static constexpr int kVector = cuda::kVectorSize<T>;

 public:
  __device__ PackedRun(const Problem& problem, int capacity, uint32_t first_plane, int planes)
      : size_(problem.size),
        input_stride_(capacity * size_),
        begin_(int64_t{first_plane} * size_),
        elements_(planes * size_),
        vectors_(elements_ / kVector),
        rest_(vectors_ * kVector + static_cast<int>(threadIdx.x)) {}

  // An address that depends on all of the above, for await_previous_kernel.
  __device__ const T* address(const Problem& problem) const { return input_of<T>(problem, 0) + begin_ + rest_; }

  __device__ void start_loads(const Problem& problem) const {
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      const T* source = input_of<T>(problem, i) + begin_;
      T* target = shared_array<T>(0) + i * input_stride_;
#pragma unroll 1
      for (int v = threadIdx.x; v < vectors_; v += blockDim.x) {
        start_copy(shared_address(target + v * kVector), source + v * kVector);
      }
      if (rest_ < elements_) target[rest_] = source[rest_];
    }
    commit_copies();
  }

  __device__ void await_loads() const {
    wait_for_copies<0>();
    __syncthreads();
  }

  // Planes count from the block's first. A thread whose plane is not present gets an empty share.
  __device__ PackedShare<T, kInputs> share(int plane, bool present, int lane, int lanes) const {
    return {shared_array<T>(0), plane * size_, size_, present, lane, lanes, input_stride_};
  }

  __device__ void store(const Problem& problem) const {
    __syncthreads();
    const T* const run = shared_array<T>(0);
    T* const output = static_cast<T*>(problem.output) + begin_;
#pragma unroll 1
    for (int v = threadIdx.x; v < vectors_; v += blockDim.x) {
      __stwb(reinterpret_cast<uint4*>(output) + v, load_shared(shared_address(run + v * kVector)));
    }
    if (rest_ < elements_) output[rest_] = run[rest_];
  }

 private:
  int size_, input_stride_;
  int64_t begin_;
  int elements_, vectors_;
  int rest_;  // The thread's element after the vectors. Only the last block has any.
};

}  // namespace activation::norm
