// Indexing as in Python: `x.index({Slice(1, None), Ellipsis, mask})` and `x.index_put_(...)`.
// ATen's code for these also serves Python's `x[...]`, so that is what the bridge calls.
#pragma once

#include <hubkernels/factories.h>

namespace at::indexing {
inline namespace bridged {

constexpr std::nullopt_t None = std::nullopt;

struct EllipsisIndexType {};
constexpr EllipsisIndexType Ellipsis;

struct Slice {
  Slice(std::optional<int64_t> start = None, std::optional<int64_t> stop = None, std::optional<int64_t> step = None)
      : start_(start), stop_(stop), step_(step) {
    TORCH_CHECK_VALUE(step_ != 0, "slice step cannot be zero");
  }

 private:
  friend struct TensorIndex;
  std::optional<int64_t> start_, stop_, step_;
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
  // An undefined tensor selects its whole dimension.
  TensorIndex(Tensor tensor) : kind_(tensor.defined() ? kTensor : kSlice), tensor_(std::move(tensor)) {}

 private:
  friend class at::Tensor;
  using Object = hubkernels::python::Object;
  enum Kind { kNewAxis, kEllipsis, kInteger, kBoolean, kSlice, kTensor };

  Object in_python() const {
    using namespace hubkernels::python;
    static Global ellipsis{"builtins", "Ellipsis"}, slice{"builtins", "slice"};
    switch (kind_) {
      case kNewAxis: return Object::none();
      case kEllipsis: return ellipsis();
      case kInteger: return to_python(integer_);
      case kBoolean: return to_python(integer_ != 0);
      case kSlice: return slice()(slice_.start_, slice_.stop_, slice_.step_);
      default: return to_python(tensor_);
    }
  }

  // What stands between the brackets.
  static Object subscript(ArrayRef<TensorIndex> indices, const char* method) {
    TORCH_CHECK(!indices.empty(), "Passing an empty index list to Tensor::", method, "() is not valid syntax");
    if (indices.size() == 1) return indices[0].in_python();
    Object tuple = Object::steal(hubkernels::python::api::new_tuple(indices.size()));
    for (size_t i = 0; i < indices.size(); ++i) {
      hubkernels::python::api::set_in_tuple(tuple.get(), i, indices[i].in_python().release());
    }
    return tuple;
  }

  Kind kind_;
  int64_t integer_ = 0;
  Slice slice_;
  Tensor tensor_;
};

}  // namespace bridged
}  // namespace at::indexing

namespace at {

inline Tensor Tensor::index(ArrayRef<indexing::TensorIndex> indices) const {
  hubkernels::python::AsFromCpp scope;
  auto subscript = indexing::TensorIndex::subscript(indices, "index");
  return hubkernels::python::tensor_class().attr("__getitem__")(*this, subscript).as<Tensor>();
}

inline Tensor& Tensor::index_put_(ArrayRef<indexing::TensorIndex> indices, const Tensor& value) {
  hubkernels::python::AsFromCpp scope;
  auto subscript = indexing::TensorIndex::subscript(indices, "index_put_");
  hubkernels::python::tensor_class().attr("__setitem__")(*this, subscript, value);
  return *this;
}

inline Tensor& Tensor::index_put_(ArrayRef<indexing::TensorIndex> indices, const Scalar& value) {
  hubkernels::python::AsFromCpp scope;
  auto subscript = indexing::TensorIndex::subscript(indices, "index_put_");
  hubkernels::python::tensor_class().attr("__setitem__")(*this, subscript, value);
  return *this;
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

}  // namespace at
