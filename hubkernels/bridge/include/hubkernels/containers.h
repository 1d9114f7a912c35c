// Views of arrays, lists, and c10's names for the standard library's vocabulary types.
#pragma once

#include <hubkernels/errors.h>
#include <torch/headeronly/util/HeaderOnlyArrayRef.h>

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace c10 {

using std::make_optional;
using std::nullopt;
using std::nullopt_t;
using std::optional;
using std::string_view;

inline namespace bridged {

template <typename T>
class ArrayRef : public HeaderOnlyArrayRef<T> {
 public:
  using HeaderOnlyArrayRef<T>::HeaderOnlyArrayRef;

  const T& front() const {
    TORCH_CHECK(!this->empty(), "ArrayRef: attempted to access front() of empty list");
    return this->Data[0];
  }
  const T& back() const {
    TORCH_CHECK(!this->empty(), "ArrayRef: attempted to access back() of empty list");
    return this->Data[this->Length - 1];
  }
  const T& at(size_t index) const {
    TORCH_CHECK(index < this->Length, "ArrayRef: invalid index Index = ", index, "; Length = ", this->Length);
    return this->Data[index];
  }
  ArrayRef slice(size_t start, size_t count) const {
    TORCH_CHECK(start + count <= this->Length,
                "ArrayRef: invalid slice, N = ", start, "; M = ", count, "; size = ", this->Length);
    return ArrayRef(this->Data + start, count);
  }
  ArrayRef slice(size_t start) const {
    TORCH_CHECK(start <= this->Length, "ArrayRef: invalid slice, N = ", start, "; size = ", this->Length);
    return slice(start, this->Length - start);
  }

  friend std::ostream& operator<<(std::ostream& out, ArrayRef items) {
    return out << '[' << Join(", ", items) << ']';
  }
};

template <typename T> ArrayRef(const std::vector<T>&) -> ArrayRef<T>;
template <typename T> ArrayRef(const T*, size_t) -> ArrayRef<T>;

using IntArrayRef = ArrayRef<int64_t>;

// Unlike std::optional<ArrayRef<T>>, it can be made from whatever an ArrayRef can, such as {0, 1}.
template <typename T>
class OptionalArrayRef : public std::optional<ArrayRef<T>> {
  using Optional = std::optional<ArrayRef<T>>;

 public:
  OptionalArrayRef() = default;
  OptionalArrayRef(std::nullopt_t) {}
  OptionalArrayRef(const T& item) : Optional(item) {}
  OptionalArrayRef(const std::initializer_list<T>& items) : Optional(ArrayRef<T>(items)) {}
  OptionalArrayRef(const Optional& items) : Optional(items) {}
  OptionalArrayRef(const std::optional<std::vector<T>>& items) : Optional(items) {}
  template <typename Items, typename = std::enable_if_t<std::is_convertible_v<const Items&, ArrayRef<T>> &&
                                                        !std::is_arithmetic_v<Items>>>
  OptionalArrayRef(const Items& items) : Optional(ArrayRef<T>(items)) {}
};

using OptionalIntArrayRef = OptionalArrayRef<int64_t>;

// Unlike ATen's, it cannot borrow.
template <typename T>
class MaybeOwned {
 public:
  static MaybeOwned owned(T&& value) { return MaybeOwned(std::move(value)); }
  const T& operator*() const { return value_; }
  const T* operator->() const { return &value_; }

 private:
  explicit MaybeOwned(T value) : value_(std::move(value)) {}
  T value_;
};

// Copies of a List share their items, as in Python.
template <typename T>
class List {
 public:
  using value_type = T;

  List() = default;
  List(std::initializer_list<T> items) { items_->assign(items); }
  explicit List(ArrayRef<T> items) { items_->assign(items.begin(), items.end()); }

  size_t size() const { return items_->size(); }
  bool empty() const { return items_->empty(); }
  T get(size_t index) const { return items_->at(index); }
  decltype(auto) operator[](size_t index) const { return items_->at(index); }
  auto begin() const { return items_->begin(); }
  auto end() const { return items_->end(); }
  std::vector<T> vec() const { return *items_; }
  void reserve(size_t count) const { items_->reserve(count); }
  void push_back(T item) const { items_->push_back(std::move(item)); }
  template <typename... Part>
  void emplace_back(Part&&... parts) const { items_->emplace_back(std::forward<Part>(parts)...); }
  void set(size_t index, T item) const { items_->at(index) = std::move(item); }

 private:
  std::shared_ptr<std::vector<T>> items_ = std::make_shared<std::vector<T>>();
};

}  // namespace bridged
}  // namespace c10
