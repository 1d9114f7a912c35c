// Checks of named arguments, as in ATen/TensorUtils.h.
#pragma once

#include <hubkernels/removed.h>

namespace at {
inline namespace bridged {

using CheckedFrom = const char*;

struct TensorArg {
  const Tensor& tensor;
  const char* name;
  int pos;  // Counted from 1. The position of `self` or of the result is 0.

  TensorArg(const Tensor& tensor, const char* name, int pos) : tensor(tensor), name(name), pos(pos) {}
  TensorArg(Tensor&&, const char*, int) = delete;
  const Tensor* operator->() const { return &tensor; }
  const Tensor& operator*() const { return tensor; }

  friend std::ostream& operator<<(std::ostream& out, const TensorArg& argument) {
    if (argument.pos != 0) out << "argument #" << argument.pos << ' ';
    return out << '\'' << argument.name << '\'';
  }
};

#define HUBKERNELS_CHECK_ARGUMENT(condition, ...) \
  TORCH_CHECK(condition, __VA_ARGS__, " (while checking arguments for ", caller, ")")

HUBKERNELS_LAZY void checkDefined(CheckedFrom caller, const TensorArg& t) {
  HUBKERNELS_CHECK_ARGUMENT(t->defined(), "Expected tensor for ", t, " to be non-null, but it was undefined ");
}

HUBKERNELS_LAZY void checkDim(CheckedFrom caller, const TensorArg& t, int64_t dim) {
  HUBKERNELS_CHECK_ARGUMENT(t->dim() == dim, "Expected ", dim, "-dimensional tensor, but got ", t->dim(),
                            "-dimensional tensor for ", t);
}

HUBKERNELS_LAZY void checkDim(CheckedFrom caller, const Tensor& tensor, const char* name, int pos, int64_t dim) {
  checkDim(caller, {tensor, name, pos}, dim);
}

HUBKERNELS_LAZY void checkDimRange(CheckedFrom caller, const TensorArg& t, int64_t start, int64_t end) {
  HUBKERNELS_CHECK_ARGUMENT(start <= t->dim() && t->dim() < end, "Expected ", start, " to ", end - 1,
                            " dimensions, but got ", t->dim(), "-dimensional tensor for ", t);
}

HUBKERNELS_LAZY void checkNumel(CheckedFrom caller, const TensorArg& t, int64_t numel) {
  HUBKERNELS_CHECK_ARGUMENT(t->numel() == numel, "Expected tensor for ", t, " to have ", numel,
                            " elements; but it actually has ", t->numel(), " elements");
}

HUBKERNELS_LAZY void checkSize(CheckedFrom caller, const TensorArg& t, IntArrayRef sizes) {
  checkDim(caller, t, sizes.size());
  HUBKERNELS_CHECK_ARGUMENT(t->sizes() == sizes, "Expected tensor of size ", sizes, ", but got tensor of size ",
                            t->sizes(), " for ", t);
}

HUBKERNELS_LAZY void checkSize(CheckedFrom caller, const TensorArg& t, int64_t dim, int64_t size) {
  HUBKERNELS_CHECK_ARGUMENT(t->size(dim) == size, "Expected tensor to have size ", size, " at dimension ", dim,
                            ", but got size ", t->size(dim), " for ", t);
}

HUBKERNELS_LAZY void checkContiguous(CheckedFrom caller, const TensorArg& t) {
  HUBKERNELS_CHECK_ARGUMENT(t->is_contiguous(), "Expected contiguous tensor, but got non-contiguous tensor for ", t);
}

HUBKERNELS_LAZY void checkScalarType(CheckedFrom caller, const TensorArg& t, ScalarType type) {
  HUBKERNELS_CHECK_ARGUMENT(t->scalar_type() == type, "Expected tensor for ", t, " to have scalar type ", type,
                            "; but got ", t->type(), " instead");
}

HUBKERNELS_LAZY void checkScalarTypes(CheckedFrom caller, const TensorArg& t, ArrayRef<ScalarType> types) {
  HUBKERNELS_CHECK_ARGUMENT(std::count(types.begin(), types.end(), t->scalar_type()), "Expected tensor for ", t,
                            " to have one of the following scalar types: ", c10::Join(", ", types), "; but got ",
                            t->type(), " instead");
}

HUBKERNELS_LAZY void checkDeviceType(CheckedFrom caller, ArrayRef<Tensor> tensors, DeviceType type) {
  for (const Tensor& t : tensors) {
    HUBKERNELS_CHECK_ARGUMENT(!t.defined() || t.device().type() == type, "Expected tensor to have ", type,
                              " DeviceType, but got tensor with ", t.device().type(), " DeviceType");
  }
}

HUBKERNELS_LAZY void checkLayout(CheckedFrom caller, ArrayRef<Tensor> tensors, Layout layout) {
  for (const Tensor& t : tensors) {
    HUBKERNELS_CHECK_ARGUMENT(!t.defined() || t.layout() == layout, "Expected tensor to have ", layout,
                              " Layout, but got tensor with ", t.layout(), " Layout");
  }
}

HUBKERNELS_LAZY void checkSameDim(CheckedFrom caller, const TensorArg& a, const TensorArg& b) {
  HUBKERNELS_CHECK_ARGUMENT(a->dim() == b->dim(), "Expected tensor for ", a, " to have the same dimension as tensor for ",
                            b, "; but ", a->dim(), " does not equal ", b->dim());
}

HUBKERNELS_LAZY void checkSameNumel(CheckedFrom caller, const TensorArg& a, const TensorArg& b) {
  HUBKERNELS_CHECK_ARGUMENT(a->numel() == b->numel(), "Expected tensor for ", a,
                            " to have same number of elements as tensor for ", b, "; but ", a->numel(),
                            " does not equal ", b->numel());
}

HUBKERNELS_LAZY void checkSameSize(CheckedFrom caller, const TensorArg& a, const TensorArg& b) {
  HUBKERNELS_CHECK_ARGUMENT(a->sizes() == b->sizes(), "Expected tensor for ", a, " to have same size as tensor for ",
                            b, "; but ", a->sizes(), " does not equal ", b->sizes());
}

HUBKERNELS_LAZY void checkSameType(CheckedFrom caller, const TensorArg& a, const TensorArg& b) {
  HUBKERNELS_CHECK_ARGUMENT(a->type() == b->type(), "Expected tensor for ", a, " to have the same type as tensor for ",
                            b, "; but type ", a->type(), " does not equal ", b->type());
}

HUBKERNELS_LAZY void checkSameGPU(CheckedFrom caller, const TensorArg& a, const TensorArg& b) {
  HUBKERNELS_CHECK_ARGUMENT(!a->is_cpu() && !b->is_cpu(),
                            a->is_cpu() ? c10::str("Tensor for ", a, " is on CPU, ") : "",
                            b->is_cpu() ? c10::str("Tensor for ", b, " is on CPU, ") : "",
                            "but expected it to be on GPU");
  HUBKERNELS_CHECK_ARGUMENT(a->get_device() == b->get_device(), "Expected tensor for ", a,
                            " to have the same device as tensor for ", b, "; but device ", int{a->get_device()},
                            " does not equal ", int{b->get_device()});
}

#undef HUBKERNELS_CHECK_ARGUMENT

HUBKERNELS_LAZY void check_dim_size(const Tensor& tensor, int64_t rank, int64_t dim, int64_t size) {
  TORCH_CHECK(tensor.dim() == rank && tensor.size(dim) == size, "Expected a tensor of dimension ", rank,
              " and tensor.size[", dim, "] == ", size, " but got: dimension ", tensor.dim(), " and tensor.size[", dim,
              "] = ", tensor.size(dim));
}

inline void* maybe_data_ptr(const Tensor& tensor) { return tensor.defined() ? tensor.data_ptr() : nullptr; }
inline void* maybe_data_ptr(const TensorArg& t) { return maybe_data_ptr(*t); }

}  // namespace bridged
}  // namespace at

namespace hubkernels {

template <typename Check>
void compare_with_first(at::CheckedFrom caller, c10::ArrayRef<at::TensorArg> arguments, Check check) {
  const at::TensorArg* first = nullptr;
  for (const at::TensorArg& argument : arguments) {
    if (!argument->defined()) continue;
    if (first) check(caller, *first, argument);
    if (!first) first = &argument;
  }
}

}  // namespace hubkernels

namespace at {
inline namespace bridged {

HUBKERNELS_LAZY void checkAllSameGPU(CheckedFrom caller, ArrayRef<TensorArg> arguments) {
  hubkernels::compare_with_first(caller, arguments, checkSameGPU<>);
}
HUBKERNELS_LAZY void checkAllSameType(CheckedFrom caller, ArrayRef<TensorArg> arguments) {
  hubkernels::compare_with_first(caller, arguments, checkSameType<>);
}
HUBKERNELS_LAZY void checkAllSameSize(CheckedFrom caller, ArrayRef<TensorArg> arguments) {
  hubkernels::compare_with_first(caller, arguments, checkSameSize<>);
}
HUBKERNELS_LAZY void checkAllSameNumel(CheckedFrom caller, ArrayRef<TensorArg> arguments) {
  hubkernels::compare_with_first(caller, arguments, checkSameNumel<>);
}
HUBKERNELS_LAZY void checkAllDefined(CheckedFrom caller, ArrayRef<TensorArg> arguments) {
  for (const TensorArg& argument : arguments) checkDefined(caller, argument);
}
HUBKERNELS_LAZY void checkAllContiguous(CheckedFrom caller, ArrayRef<TensorArg> arguments) {
  for (const TensorArg& argument : arguments) {
    if (argument->defined()) checkContiguous(caller, argument);
  }
}

}  // namespace bridged
}  // namespace at
