// The C ABI has a function of its own for each of these operators, so a kernel can allocate without the GIL.
// Each shortcut gives null or false where it does not apply or fails. The operator then takes its usual route.
#pragma once

#include <hubkernels/options.h>
#include <hubkernels/scalar.h>

namespace hubkernels {

inline std::vector<int64_t> contiguous_strides(c10::IntArrayRef sizes) {
  std::vector<int64_t> strides(sizes.size(), 1);
  for (size_t d = sizes.size(); d > 1; --d) strides[d - 2] = strides[d - 1] * std::max<int64_t>(sizes[d - 1], 1);
  return strides;
}

// For the CPU, this C function would bypass the dispatcher, and with it torch's modes.
[[gnu::noinline]]
inline AtenTensorHandle try_empty(c10::IntArrayRef sizes, std::optional<c10::ScalarType> type,
                                  std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                                  std::optional<bool> pinned, std::optional<c10::MemoryFormat> format) {
  AtenTensorHandle made = nullptr;
  bool is_plain = layout.value_or(c10::kStrided) == c10::kStrided && pinned != true && !format;
  if (is_plain && type && device && device->is_cuda()) {
    succeeded(aoti_torch_empty_strided(sizes.size(), sizes.data(), contiguous_strides(sizes).data(), int32_t(*type),
                                       int32_t(c10::kCUDA), device->index(), &made));
  }
  return made;
}

// The next two C functions take their Scalar as a double. A small integer fills any type with the same value.
inline std::optional<double> as_double(const c10::Scalar& value, bool is_type_given) {
  ScalarParts parts(value);
  bool is_small = value.type() == c10::kLong && static_cast<int32_t>(parts.integer) == parts.integer;
  if (is_small && is_type_given) return static_cast<double>(parts.integer);
  return value.isFloatingPoint() ? std::optional(parts.real) : std::nullopt;
}

[[gnu::noinline]]
inline AtenTensorHandle try_full(c10::IntArrayRef sizes, const c10::Scalar& value, std::optional<c10::ScalarType> type,
                                 std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                                 std::optional<bool> pinned) {
  AtenTensorHandle made = nullptr;
  if (std::optional<double> number = as_double(value, type.has_value())) {
    int32_t codes[] = {type ? int32_t(*type) : 0, layout ? int32_t(*layout) : 0, device ? int32_t(device->type()) : 0,
                       pinned == true};
    succeeded(aoti_torch_aten_full(sizes.data(), sizes.size(), *number, type ? &codes[0] : nullptr,
                                   layout ? &codes[1] : nullptr, device ? &codes[2] : nullptr,
                                   device ? device->index() : -1, pinned ? &codes[3] : nullptr, &made));
  }
  return made;
}

template <typename Tensor>
bool try_fill(const Tensor& self, const c10::Scalar& value) {
  std::optional<double> number = as_double(value, true);
  return number && succeeded(aoti_torch_aten_fill__Scalar(self.handle(), *number));
}

}  // namespace hubkernels
