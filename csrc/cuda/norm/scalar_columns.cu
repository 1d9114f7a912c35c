// The pipeline on channels-last input whose rows are no whole number of vectors, such as RGB.
//
// A block lays its threads over as many whole rows as they cover, so its accesses have no gaps and each thread keeps
// one channel. Such narrow loads keep too little in flight, so L2 fetches ahead of them. Nothing stays in shared
// memory: the second reading goes backwards, so that it starts with what is still in the caches.

#include "cuda/norm/pipeline.cuh"
#include "cuda/norm/slice.cuh"

namespace activation::norm {
namespace {

// Stands in for Ring.
template <typename Pass, typename Layout>
class Rereader {
  using T = typename Layout::Element;
  static constexpr int kInputs = Pass::kInputs, kAccesses = kTileRows, kAhead = 4;

 public:
  __device__ Rereader(const Problem& problem, const Plan& plan, const Rounds& rounds, uint4*)
      : problem_(problem), plan_(plan), rounds_(rounds), steps_(plan, rounds.member) {}

  __device__ const BlockSteps<kAccesses>& steps() const { return steps_; }
  __device__ void start() const { prefetch_round(0); }

  __device__ void accumulate(int round, const Plane (&plane)[1], float2 (&sums)[1]) const {
    const Walk walk = walk_of(round);
    float2 part[1] = {};
#pragma unroll 1
    for (int tile = 0; tile < plan_.tiles; ++tile) {
      if (tile + kAhead < plan_.tiles) prefetch(walk, tile + kAhead);
      float in[kInputs][kAccesses];
      load(walk, tile, plane[0], in);
      Pass::accumulate(problem_, plane, in, part);
      move_into(sums[0], part[0]);
    }
    if (round + 1 < rounds_.count) prefetch_round(round + 1);
  }

  __device__ void apply(int round, const Plane (&plane)[1]) const {
    const Walk walk = walk_of(round);
#pragma unroll 1
    for (int tile = plan_.tiles - 1; tile >= 0; --tile) {
      if (tile >= kAhead) prefetch(walk, tile - kAhead);
      float in[kInputs][kAccesses], out[kAccesses];
      load(walk, tile, plane[0], in);
      Pass::apply(problem_, plane, in, out);
      T* output = static_cast<T*>(problem_.output) + offset(walk, tile);
      const int accesses = walk.accesses_in(tile, plan_);
#pragma unroll
      for (int access = 0; access < kAccesses; ++access, output += access_stride()) {
        if (access < accesses) *output = static_cast<T>(out[access]);
      }
    }
  }

 private:
  __device__ Walk walk_of(int round) const { return Layout(problem_, plan_, rounds_.group(round)).walk(steps_); }
  __device__ int64_t access_stride() const { return Layout::access_stride(problem_, steps_.per_access); }

  __device__ int64_t offset(const Walk& walk, int tile) const {
    return walk.first + int64_t{tile} * steps_.per_tile * Layout::item_stride(problem_);
  }

  // Between them, the lanes of a warp touch all its accesses in the tile.
  __device__ void prefetch(const Walk& walk, int tile) const {
    const int access = threadIdx.x % kAccesses;
    if (access >= walk.accesses_in(tile, plan_)) return;
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      asm volatile("prefetch.global.L2 [%0];" ::"l"(input_of<T>(problem_, i) + offset(walk, tile) + access * access_stride()));
    }
  }

  __device__ void prefetch_round(int round) const {
    const Walk walk = walk_of(round);
#pragma unroll 1
    for (int tile = 0; tile < min(plan_.tiles, kAhead); ++tile) prefetch(walk, tile);
  }

  // Beyond the end, x is the mean and dy is zero, which adds nothing to any sum.
  __device__ void load(const Walk& walk, int tile, const Plane& plane, float (&in)[kInputs][kAccesses]) const {
    const int accesses = walk.accesses_in(tile, plan_);
    T elements[kInputs][kAccesses] = {};
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      const T* input = input_of<T>(problem_, i) + offset(walk, tile);
#pragma unroll
      for (int access = 0; access < kAccesses; ++access, input += access_stride()) {
        if (access < accesses) elements[i][access] = *input;
      }
    }
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
#pragma unroll
      for (int access = 0; access < kAccesses; ++access) {
        in[i][access] = access < accesses ? static_cast<float>(elements[i][access]) : i == 0 ? plane.mean : 0.0f;
      }
    }
  }

  const Problem& problem_;
  const Plan& plan_;
  const Rounds& rounds_;
  const BlockSteps<kAccesses> steps_;
};

template <typename T>
struct ScalarColumns : Slice<T, 1> {
  using Slice<T, 1>::Slice;

  template <typename Pass>
  using Source = Rereader<Pass, ScalarColumns>;
  static constexpr int kMaxThreads = 1024, kGatherBatch = 4;
};

}  // namespace

void launch_scalar_columns(const Problem& problem, const Plan& plan, void* workspace, const cuda::Device& device) {
  launch_pipeline<ScalarColumns>(problem, plan, workspace, device);
}

}  // namespace activation::norm
