// What a tensor's sizes and strides say of its order in memory. The C ABI can only tell whether it is contiguous.
#pragma once

#include <hubkernels/options.h>

namespace hubkernels {

// The dimensions from the innermost to the outermost, for tensors of the rank that the format is for.
inline c10::IntArrayRef order_of(c10::MemoryFormat channels_last) {
  static constexpr int64_t images[] = {1, 3, 2, 0}, volumes[] = {1, 4, 3, 2, 0};
  return channels_last == c10::MemoryFormat::ChannelsLast ? c10::IntArrayRef(images) : c10::IntArrayRef(volumes);
}

// With `strictly`, even a dimension of one element must have the stride that the order gives it.
inline bool is_dense_in_order(c10::IntArrayRef sizes, c10::IntArrayRef strides, c10::IntArrayRef order, bool strictly) {
  if (sizes.size() != order.size()) return false;
  int64_t expected = 1;
  for (int64_t d : order) {
    if ((strictly || sizes[d] != 1) && strides[d] != expected) return false;
    expected *= sizes[d];
  }
  return true;
}

// There may be gaps. Where the strides fit the usual order as well, torch takes that one.
inline bool is_roughly_in_order(c10::IntArrayRef sizes, c10::IntArrayRef strides, c10::IntArrayRef order) {
  if (sizes.size() != order.size() || strides[1] == 0) return false;
  int64_t least = 0;
  for (int64_t d : order) {
    if (sizes[d] == 0 || strides[d] < least || (d == 0 && least == strides[1])) return false;
    least = strides[d] * sizes[d];
  }
  return true;
}

// Each stride must be the number of elements in the dimensions with smaller strides.
inline bool is_dense_in_some_order(c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  for (size_t d = 0; d < sizes.size(); ++d) {
    int64_t within = 1;
    for (size_t other = 0; other < sizes.size(); ++other) {
      if (strides[other] < strides[d] || (strides[other] == strides[d] && other < d)) within *= sizes[other];
    }
    if (sizes[d] > 1 && strides[d] != within) return false;
  }
  return true;
}

}  // namespace hubkernels
