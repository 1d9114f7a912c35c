// TensorOptions: what a factory needs to know of a tensor besides its sizes.
#pragma once

#include <hubkernels/device.h>
#include <hubkernels/scalar_type.h>
#include <torch/headeronly/core/Layout.h>
#include <torch/headeronly/core/MemoryFormat.h>

namespace c10 {
inline namespace bridged {

inline TypeMeta get_default_dtype();
inline ScalarType get_default_dtype_as_scalartype() { return get_default_dtype().toScalarType(); }

inline std::ostream& operator<<(std::ostream& out, Layout layout) {
  static constexpr const char* names[] = {"Strided",   "Sparse",    "SparseCsr", "Mkldnn",
                                          "SparseCsc", "SparseBsr", "SparseBsc", "Jagged"};
  return out << names[static_cast<size_t>(layout)];
}

inline std::ostream& operator<<(std::ostream& out, MemoryFormat format) {
  static constexpr const char* names[] = {"Contiguous", "Preserve", "ChannelsLast", "ChannelsLast3d"};
  return out << names[static_cast<size_t>(format)];
}

}  // namespace bridged

struct TensorOptions {
  TensorOptions() = default;
  TensorOptions(ScalarType dtype) : dtype_(dtype) {}
  TensorOptions(TypeMeta dtype) : dtype_(dtype.toScalarType()) {}
  TensorOptions(Layout layout) : layout_(layout) {}
  TensorOptions(MemoryFormat format) : memory_format_(format) {}
  template <typename... Parts, typename = std::enable_if_t<std::is_constructible_v<Device, Parts...>>>
  TensorOptions(Parts&&... parts) : device_(Device(std::forward<Parts>(parts)...)) {}

  // Each of these returns a copy with one field changed.
  TensorOptions dtype(std::optional<ScalarType> dtype) const { return with(&TensorOptions::dtype_, dtype); }
  TensorOptions dtype(TypeMeta type) const { return dtype(type.toScalarType()); }
  template <typename T>
  TensorOptions& dtype() { return *this = dtype(CppTypeToScalarType<T>::value); }
  TensorOptions device(std::optional<Device> device) const { return with(&TensorOptions::device_, device); }
  template <typename... Parts, typename = std::enable_if_t<std::is_constructible_v<Device, Parts...>>>
  TensorOptions device(Parts&&... parts) const {
    return device(std::optional<Device>(std::in_place, std::forward<Parts>(parts)...));
  }
  TensorOptions device_index(DeviceIndex index) const { return device(kCUDA, index); }
  TensorOptions layout(std::optional<Layout> layout) const { return with(&TensorOptions::layout_, layout); }
  TensorOptions requires_grad(std::optional<bool> on) const { return with(&TensorOptions::requires_grad_, on); }
  TensorOptions pinned_memory(std::optional<bool> on) const { return with(&TensorOptions::pinned_memory_, on); }
  TensorOptions memory_format(std::optional<MemoryFormat> format) const {
    return with(&TensorOptions::memory_format_, format);
  }

  HUBKERNELS_LAZY TensorOptions merge_in(TensorOptions other) const {
    auto fill = [](auto& field, const auto& own) { field = field ? field : own; };
    fill(other.dtype_, dtype_);
    fill(other.device_, device_);
    fill(other.layout_, layout_);
    fill(other.requires_grad_, requires_grad_);
    fill(other.pinned_memory_, pinned_memory_);
    fill(other.memory_format_, memory_format_);
    return other;
  }

  TypeMeta dtype() const { return dtype_ ? scalarTypeToTypeMeta(*dtype_) : get_default_dtype(); }
  Device device() const { return device_.value_or(kCPU); }
  DeviceIndex device_index() const { return device().index(); }
  Layout layout() const { return layout_.value_or(kStrided); }
  bool requires_grad() const { return requires_grad_.value_or(false); }
  bool pinned_memory() const { return pinned_memory_.value_or(false); }

  bool has_dtype() const { return dtype_.has_value(); }
  bool has_device() const { return device_.has_value(); }
  bool is_sparse() const { return layout() == kSparse; }
  HUBKERNELS_LAZY std::optional<TypeMeta> dtype_opt() const { return dtype_ ? std::optional(dtype()) : std::nullopt; }
  std::optional<Device> device_opt() const { return device_; }
  std::optional<Layout> layout_opt() const { return layout_; }
  std::optional<bool> pinned_memory_opt() const { return pinned_memory_; }
  std::optional<MemoryFormat> memory_format_opt() const { return memory_format_; }

  HUBKERNELS_LAZY friend std::ostream& operator<<(std::ostream& out, const TensorOptions& options) {
    auto note = [](const auto& field) { return field ? "" : " (default)"; };
    out << std::boolalpha << "TensorOptions(dtype=" << options.dtype() << note(options.dtype_)
        << ", device=" << options.device() << note(options.device_)
        << ", layout=" << options.layout() << note(options.layout_)
        << ", requires_grad=" << options.requires_grad() << note(options.requires_grad_)
        << ", pinned_memory=" << options.pinned_memory() << note(options.pinned_memory_) << ", memory_format=";
    return options.memory_format_ ? out << *options.memory_format_ << ')' : out << "(nullopt))";
  }

 private:
  template <typename Field>
  TensorOptions with(Field TensorOptions::*field, Field value) const {
    TensorOptions changed = *this;
    changed.*field = value;
    return changed;
  }

  std::optional<ScalarType> dtype_;
  std::optional<Device> device_;
  std::optional<Layout> layout_;
  std::optional<bool> requires_grad_;
  std::optional<bool> pinned_memory_;
  std::optional<MemoryFormat> memory_format_;
};

inline namespace bridged {

inline TensorOptions dtype(ScalarType type) { return TensorOptions(type); }
inline TensorOptions dtype(TypeMeta type) { return TensorOptions(type); }
template <typename T>
TensorOptions dtype() { return TensorOptions(CppTypeToScalarType<T>::value); }
inline TensorOptions device(Device device) { return TensorOptions(device); }
inline TensorOptions layout(Layout layout) { return TensorOptions(layout); }
inline TensorOptions memory_format(MemoryFormat format) { return TensorOptions(format); }
inline TensorOptions requires_grad(bool on = true) { return TensorOptions().requires_grad(on); }

}  // namespace bridged
}  // namespace c10
