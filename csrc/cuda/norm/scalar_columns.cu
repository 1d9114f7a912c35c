// The staged kernel on channels-last input whose rows are no whole number of vectors, such as RGB.
//
// A thread has one channel, and loads eight rows of it at a time to keep enough in flight. Nothing stays in shared
// memory: the second reading goes backwards, so that it starts with what is still in the caches.

#include "cuda/norm/slice.cuh"

namespace activation::norm {
namespace {

// Has the interface of Ring.
template <typename T, int kInputs>
class Rereader {
  static constexpr int kBatch = 8;

 public:
  __device__ Rereader(const Problem& problem, const Plan&, int64_t stride, uint4*) : problem_(problem), stride_(stride) {}

  __device__ void fill(const Walk&) const {}
  __device__ void prefetch_next(const Walk&) const {}

  template <typename Body>
  __device__ void read(const Walk& walk, Body body) const {
    const int batches = walk.steps / kBatch;
    float many[kInputs][kBatch], one[kInputs][1];
#pragma unroll 1
    for (int batch = 0; batch < batches; ++batch) {
      load(walk, batch * kBatch, many);
      body(batch, many);
    }
#pragma unroll 1
    for (int step = batches * kBatch; step < walk.steps; ++step) {
      load(walk, step, one);
      body(step, one);
    }
  }

  template <typename Body>
  __device__ void map(const Walk& walk, const Walk&, Body body) const {
    int step = walk.steps;
#pragma unroll 1
    while (step % kBatch != 0) map<1>(walk, --step, body);
#pragma unroll 1
    while (step > 0) map<kBatch>(walk, step -= kBatch, body);
  }

 private:
  template <int N>
  __device__ void load(const Walk& walk, int step, float (&in)[kInputs][N]) const {
#pragma unroll
    for (int i = 0; i < kInputs * N; ++i) {
      in[i / N][i % N] = static_cast<float>((input_of<T>(problem_, i / N) + walk.first + step * stride_)[i % N * stride_]);
    }
  }

  template <int N, typename Body>
  __device__ void map(const Walk& walk, int step, Body body) const {
    float in[kInputs][N], out[N];
    load(walk, step, in);
    body(in, out);
    T* const output = static_cast<T*>(problem_.output) + walk.first + step * stride_;
#pragma unroll
    for (int i = 0; i < N; ++i) output[i * stride_] = static_cast<T>(out[i]);
  }

  const Problem& problem_;
  int64_t stride_;
};

template <typename T>
struct ScalarColumns : Slice<1> {
  using Slice::Slice;

  static constexpr int kMaxThreads = 1024, kFirstCentring = 0;
  template <int kInputs>
  using Source = Rereader<T, kInputs>;
};

}  // namespace

void launch_scalar_columns(const Problem& problem, const Plan& plan, void* workspace, const cuda::Device& device) {
  launch_staged<ScalarColumns>(problem, plan, workspace, device);
}

}  // namespace activation::norm
