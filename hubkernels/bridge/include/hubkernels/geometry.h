// What can be told from a tensor's sizes and strides alone.
#pragma once

#include <hubkernels/tensor.h>

namespace at {
inline namespace bridged {

// The sizes that two tensors broadcast to.
HUBKERNELS_LAZY std::vector<int64_t> infer_size(IntArrayRef a, IntArrayRef b) {
  std::vector<int64_t> sizes(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= sizes.size(); ++back) {
    int64_t of_a = back <= a.size() ? a[a.size() - back] : 1, of_b = back <= b.size() ? b[b.size() - back] : 1;
    TORCH_CHECK(of_a == of_b || of_a == 1 || of_b == 1, "The size of tensor a (", of_a, ") must match the size of "
                "tensor b (", of_b, ") at non-singleton dimension ", sizes.size() - back);
    sizes[sizes.size() - back] = of_a == 1 ? of_b : of_a;
  }
  return sizes;
}

// It outlives its tensor, and does not keep the tensor's memory.
struct TensorGeometry {
  TensorGeometry() = default;
  explicit TensorGeometry(const Tensor& tensor)
      : sizes_(tensor.sizes().vec()), strides_(tensor.strides().vec()), offset_(tensor.storage_offset()),
        numel_(tensor.numel()), is_contiguous_(tensor.is_contiguous()) {}

  int64_t dim() const { return static_cast<int64_t>(sizes_.size()); }
  IntArrayRef sizes() const { return sizes_; }
  IntArrayRef strides() const { return strides_; }
  int64_t size(int64_t d) const { return sizes_.at(maybe_wrap_dim(d, dim())); }
  int64_t stride(int64_t d) const { return strides_.at(maybe_wrap_dim(d, dim())); }
  int64_t storage_offset() const { return offset_; }
  int64_t numel() const { return numel_; }
  bool is_contiguous() const { return is_contiguous_; }

 private:
  std::vector<int64_t> sizes_, strides_;
  int64_t offset_ = 0, numel_ = 0;
  bool is_contiguous_ = true;
};

}  // namespace bridged
}  // namespace at

namespace at::native {
inline namespace bridged {

// Whether the number of elements and the offset of the last one are both below the limit.
inline bool canUse32BitIndexMath(const Tensor& tensor, int64_t limit = INT32_MAX) {
  int64_t last = 0;
  for (int64_t d = 0; d < tensor.dim() && tensor.numel() > 0; ++d) last += (tensor.size(d) - 1) * tensor.stride(d);
  return tensor.numel() < limit && last < limit;
}

}  // namespace bridged
}  // namespace at::native
