// Indexing as in Python: `x.index({Slice(1, None), Ellipsis, mask})` and `x.index_put_(...)`.
#pragma once

#include <hubkernels/factories.h>

namespace at::indexing {
inline namespace bridged {

constexpr std::nullopt_t None = std::nullopt;

struct EllipsisIndexType {};
constexpr EllipsisIndexType Ellipsis;

struct Slice {
  Slice(std::optional<int64_t> start = None, std::optional<int64_t> stop = None, std::optional<int64_t> step = None)
      : start_(start.value_or(0)), stop_(stop.value_or(INT64_MAX)), step_(step.value_or(1)) {
    TORCH_CHECK_VALUE(step_ != 0, "slice step cannot be zero");
  }

 private:
  friend struct TensorIndex;
  int64_t start_, stop_, step_;
};

struct TensorIndex {
  TensorIndex(std::nullopt_t) : kind_(kNewAxis) {}
  TensorIndex(EllipsisIndexType) : kind_(kEllipsis) {}
  TensorIndex(const char* text) : kind_(kEllipsis) {
    TORCH_CHECK_VALUE(std::string_view(text) == "...",
                      "Expected \"...\" to represent an ellipsis index, but got \"", text, "\"");
  }
  template <typename T, typename = std::enable_if_t<std::is_integral_v<T>>>
  TensorIndex(T value) : kind_(std::is_same_v<T, bool> ? kBoolean : kInteger), integer_(value) {}
  TensorIndex(Slice slice) : kind_(kSlice), slice_(slice) {}
  TensorIndex(Tensor tensor) : kind_(kTensor), tensor_(std::move(tensor)) {}

 private:
  friend class at::Tensor;
  enum Kind { kNewAxis, kEllipsis, kInteger, kBoolean, kSlice, kTensor };

  // The view that the integers and slices select, and the tensors that then index its dimensions.
  struct Selection {
    Tensor view;
    List<std::optional<Tensor>> tensors;
    int64_t dim = 0;      // The dimension of the view that the next index applies to.
    int64_t covered = 0;  // How many dimensions `tensors` accounts for.

    void add(const Tensor& tensor, int64_t dimensions) {
      for (; covered < dim; ++covered) tensors.push_back(std::nullopt);
      tensors.push_back(tensor);
      covered = dim += dimensions;
    }
  };

  bool is_mask() const { return tensor_.scalar_type() == kBool || tensor_.scalar_type() == kByte; }

  int64_t dimensions_used() const {
    if (kind_ == kTensor) return is_mask() ? tensor_.dim() : 1;
    return kind_ == kInteger || kind_ == kSlice;
  }

  void apply(Selection& selection, int64_t position, int64_t unnamed_dimensions) const {
    Tensor& view = selection.view;
    if (kind_ == kEllipsis) {
      selection.dim += unnamed_dimensions;
    } else if (kind_ == kNewAxis) {
      view = view.unsqueeze(selection.dim++);
    } else if (kind_ == kSlice) {
      TORCH_CHECK_VALUE(slice_.step_ > 0, "step must be greater than zero");
      view = view.slice(selection.dim++, slice_.start_, slice_.stop_, slice_.step_);
    } else if (kind_ == kInteger) {
      int64_t size = view.size(selection.dim);
      TORCH_CHECK_INDEX(-size <= integer_ && integer_ < size,
                        "index ", integer_, " is out of bounds for dimension ", position, " with size ", size);
      view = view.select(selection.dim, integer_);
    } else if (kind_ == kBoolean) {
      view = view.unsqueeze(selection.dim);
      selection.add(at::zeros({integer_}, view.options().dtype(kLong)), 1);
    } else if (tensor_.dim() == 0 && isIntegralType(tensor_.scalar_type(), true)) {
      TensorIndex number = is_mask() ? TensorIndex(tensor_.item<bool>()) : TensorIndex(tensor_.item<int64_t>());
      number.apply(selection, position, unnamed_dimensions);
    } else {
      selection.add(tensor_, dimensions_used());
    }
  }

  static Selection select(const Tensor& self, ArrayRef<TensorIndex> indices) {
    TORCH_CHECK(!indices.empty(), "Passing an empty index list to Tensor::index() is not valid syntax");
    TORCH_CHECK_INDEX(self.dim() > 0 || indices.size() > 1 || indices[0].kind_ != kInteger,
                      "invalid index of a 0-dim tensor. Use `tensor.item()` in Python or `tensor.item<T>()` "
                      "in C++ to convert a 0-dim tensor to a number");
    int64_t unnamed_dimensions = self.dim();
    for (const TensorIndex& index : indices) unnamed_dimensions -= index.dimensions_used();
    TORCH_CHECK_INDEX(unnamed_dimensions >= 0, "too many indices for tensor of dimension ", self.dim());

    Selection selection{self, {}};
    for (size_t position = 0; position < indices.size(); ++position) {
      indices[position].apply(selection, position, unnamed_dimensions);
    }
    return selection;
  }

  Kind kind_;
  int64_t integer_ = 0;
  Slice slice_;
  Tensor tensor_;
};

}  // namespace bridged
}  // namespace at::indexing

namespace at {
extern "C++" {

inline Tensor Tensor::operator[](const Tensor& index) const {
  TORCH_CHECK_INDEX(index.defined(), "Can only index with tensors that are defined");
  TORCH_CHECK_INDEX(index.dim() == 0, "Can only index with tensors that are scalars (zero-dim)");
  TORCH_CHECK_INDEX(index.item().isIntegral(), "Can only index tensors with integral scalars");
  return select(0, index.item<int64_t>());
}

inline Tensor Tensor::index(ArrayRef<indexing::TensorIndex> indices) const {
  auto selection = indexing::TensorIndex::select(*this, indices);
  if (!selection.tensors.empty()) return selection.view.index(selection.tensors);
  return selection.view.is_same(*this) ? alias() : selection.view;
}

inline Tensor& Tensor::index_put_(ArrayRef<indexing::TensorIndex> indices, const Tensor& value) {
  auto selection = indexing::TensorIndex::select(*this, indices);
  const Tensor& target = selection.view;
  // As in NumPy, the value may have leading dimensions of size 1 that the target lacks.
  IntArrayRef sizes = value.sizes();
  while (!sizes.empty() && sizes[0] == 1) sizes = sizes.slice(1);

  if (!selection.tensors.empty()) {
    target.index_put_(selection.tensors, value.view(sizes));
  } else if (target.sizes() == value.sizes()) {
    target.copy_(value);
  } else if (value.dim() == 0 && value.is_cpu()) {
    target.fill_(value);
  } else {
    target.copy_(value.view(sizes).expand(target.sizes()));
  }
  return *this;
}

inline Tensor& Tensor::index_put_(ArrayRef<indexing::TensorIndex> indices, const Scalar& value) {
  return index_put_(indices, at::scalar_tensor(value, is_cuda() ? options().device(kCPU) : options()));
}

inline Tensor Tensor::index(std::initializer_list<indexing::TensorIndex> indices) const {
  return index(ArrayRef<indexing::TensorIndex>(indices));
}
inline Tensor& Tensor::index_put_(std::initializer_list<indexing::TensorIndex> indices, const Tensor& value) {
  return index_put_(ArrayRef<indexing::TensorIndex>(indices), value);
}
inline Tensor& Tensor::index_put_(std::initializer_list<indexing::TensorIndex> indices, const Scalar& value) {
  return index_put_(ArrayRef<indexing::TensorIndex>(indices), value);
}

}  // namespace bridged
}  // namespace at
