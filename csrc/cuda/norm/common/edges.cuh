// A contiguous plane that may start and end anywhere: whole aligned vectors, and single elements at its edges.
#pragma once

#include "cuda/norm/common/passes.cuh"

namespace activation::norm {

// The first vector starts at a multiple of kAlignment vectors.
template <typename T, typename Size, int kAlignment = 1>
struct PlaneCut {
  static constexpr int kVector = cuda::kVectorSize<T>;

  int64_t begin;
  int head;  // The elements before the first vector.
  Size vectors;
  int edges;  // The elements outside the vectors: fewer than (kAlignment + 1) * kVector.

  __device__ PlaneCut(Size size, uint32_t plane) : begin(int64_t{plane} * size) {
    head = min(static_cast<Size>(-begin & (kAlignment * kVector - 1)), size);
    vectors = static_cast<std::make_unsigned_t<Size>>(size - head) / kVector;
    edges = size - vectors * kVector;
  }

  __device__ int64_t vector(Size index) const { return begin + (head + index * kVector); }
  __device__ int64_t edge(int index) const { return begin + (index < head ? index : vectors * kVector + index); }
};

// The edge element of a thread, if it has one. It waits in a register.
template <typename T, typename Pass>
class Edge {
 public:
  template <typename Cut>
  __device__ Edge(const Problem& problem, const Cut& cut, int index)
      : present_(index < cut.edges), offset_(cut.edge(index)) {
#pragma unroll
    for (int i = 0; i < Pass::kInputs; ++i) {
      if (present_) values_[i] = input_of<T>(problem, i)[offset_];
    }
  }

  __device__ float x() const { return present_ ? static_cast<float>(values_[0]) : 0.0f; }

  __device__ void accumulate(const Problem& problem, const Plane (&plane)[1], float2 (&sums)[1]) const {
    if (!present_) return;
    float in[Pass::kInputs][1];
    unpack(in);
    Pass::accumulate(problem, plane, in, sums);
  }

  __device__ void apply(const Problem& problem, const Plane (&plane)[1]) const {
    if (!present_) return;
    float in[Pass::kInputs][1], out[1];
    unpack(in);
    Pass::apply(problem, plane, in, out);
    static_cast<T*>(problem.output)[offset_] = static_cast<T>(out[0]);
  }

 private:
  __device__ void unpack(float (&in)[Pass::kInputs][1]) const {
#pragma unroll
    for (int i = 0; i < Pass::kInputs; ++i) in[i][0] = static_cast<float>(values_[i]);
  }

  bool present_;
  int64_t offset_;
  T values_[Pass::kInputs];
};

}  // namespace activation::norm
