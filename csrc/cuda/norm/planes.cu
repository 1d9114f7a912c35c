// The staged kernel on contiguous input: a group is one plane.
//
// A plane of any size moves in aligned 16-byte vectors. The few elements before the first and after the last go
// to the first threads of the team, one each.

#include "cuda/norm/plane.cuh"
#include "cuda/norm/staged.cuh"

namespace activation::norm {
namespace {

template <typename T>
class Planes {
  static constexpr int kVector = cuda::kVectorSize<T>;

 public:
  static constexpr int kMaxThreads = 1024, kPlanesPerThread = 1, kFirstCentring = 15;
  template <int kInputs>
  using Source = Ring<T, kInputs>;

  __device__ Planes(const Problem& problem, const Plan& plan, uint32_t group)
      : problem_(problem), plan_(plan), plane_(group), cut_(problem.size, group) {}

  __device__ static int64_t stride(const Problem&, const Turns& turns) { return turns.per_team * kVector; }
  __device__ uint32_t first_plane() const { return plane_; }
  __device__ int planes() const { return 1; }

  __device__ Walk walk(const Turns& turns) const {
    return {cut_.vector(turns.position), turns.thread_steps(plan_, cut_.vectors)};
  }

  template <typename Pass>
  __device__ Edge<T, Pass> edge(const Turns& turns) const {
    return {problem_, cut_, static_cast<int>(turns.position)};
  }

  __device__ float member_count(const Turns& turns, int member) const {
    return turns.member_items(plan_, cut_.vectors, member) * kVector + (member == 0 ? cut_.edges : 0);
  }

 private:
  const Problem& problem_;
  const Plan& plan_;
  uint32_t plane_;
  PlaneCut<T> cut_;
};

}  // namespace

void launch_planes(const Problem& problem, const Plan& plan, void* workspace, const cuda::Device& device) {
  launch_staged<Planes>(problem, plan, workspace, device);
}

}  // namespace activation::norm
