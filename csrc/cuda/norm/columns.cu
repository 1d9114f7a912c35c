// The staged kernel on channels-last input whose rows are whole 16-byte vectors.
//
// A vector holds 4 or 8 channels, so a thread keeps that many sums. Slicing the channels makes a group small
// enough to stay on the chip, while each piece of a row still fills whole sectors of memory.

#include "cuda/norm/slice.cuh"

namespace activation::norm {
namespace {

template <typename T>
struct Columns : Slice<cuda::kVectorSize<T>> {
  using Slice<cuda::kVectorSize<T>>::Slice;

  static constexpr int kMaxThreads = 512, kFirstCentring = sizeof(T) == 4 ? 1 : 31;
  template <int kInputs>
  using Source = Ring<T, kInputs>;
};

}  // namespace

void launch_columns(const Problem& problem, const Plan& plan, void* workspace, const cuda::Device& device) {
  launch_staged<Columns>(problem, plan, workspace, device);
}

}  // namespace activation::norm
