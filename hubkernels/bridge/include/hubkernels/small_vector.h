// SmallVector and DimVector. Unlike ATen's, they keep even a few items on the heap.
#pragma once

#include <hubkernels/containers.h>

namespace c10 {
inline namespace bridged {

template <typename T>
struct SmallVectorImpl : std::vector<T> {
  using std::vector<T>::vector;

  void append(std::initializer_list<T> items) { this->insert(this->end(), items); }
  void append(size_t count, const T& item) { this->insert(this->end(), count, item); }
  void append(const SmallVectorImpl& items) { append(items.begin(), items.end()); }
  template <typename Iterator, typename = typename std::iterator_traits<Iterator>::iterator_category>
  void append(Iterator first, Iterator last) { this->insert(this->end(), first, last); }
  T pop_back_val() {
    T last = std::move(this->back());
    this->pop_back();
    return last;
  }

  friend std::ostream& operator<<(std::ostream& out, const SmallVectorImpl& items) { return out << ArrayRef<T>(items); }
};

template <typename T, unsigned N = 0>
struct SmallVector : SmallVectorImpl<T> {
  using SmallVectorImpl<T>::SmallVectorImpl;

  template <typename Items, typename = decltype(std::declval<const Items&>().begin())>
  explicit SmallVector(const Items& items) : SmallVectorImpl<T>(items.begin(), items.end()) {}
  template <typename Items, typename = decltype(std::declval<const Items&>().begin())>
  SmallVector& operator=(const Items& items) { return *this = SmallVector(items); }
};

constexpr size_t kDimVectorStaticSize = 5;
using DimVector = SmallVector<int64_t, kDimVectorStaticSize>;

}  // namespace bridged
}  // namespace c10
