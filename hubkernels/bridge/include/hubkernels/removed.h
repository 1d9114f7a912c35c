// Spellings that torch has deprecated or removed. Each does what its successor does.
#pragma once

#include <ATen/Dispatch.h>
#include <hubkernels/tensor.h>

#define AT_CHECK(...) TORCH_CHECK(__VA_ARGS__)

namespace at {
inline namespace bridged {

using IntList = IntArrayRef;

// What `x.type()` returns: a kind of device, a layout and an element type.
class DeprecatedTypeProperties {
 public:
  explicit DeprecatedTypeProperties(const Tensor& tensor)
      : device_(tensor.defined() ? tensor.device().type() : kCPU),
        layout_(tensor.layout()),
        type_(tensor.scalar_type()) {}

  ScalarType scalarType() const { return type_; }
  DeviceType device_type() const { return device_; }
  bool is_cuda() const { return device_ == kCUDA; }
  bool is_sparse() const { return layout_ == kSparse; }
  TensorOptions options(DeviceIndex index = -1) const {
    return TensorOptions(type_).device(device_, index).layout(layout_);
  }
  operator TensorOptions() const { return options(); }

  std::string toString() const {
    if (type_ == ScalarType::Undefined) return "UndefinedType";
    return c10::str(is_sparse() ? "Sparse" : "", device_ == kMeta ? "Meta" : DeviceTypeName(device_), type_, "Type");
  }

  bool operator==(const DeprecatedTypeProperties& other) const {
    return device_ == other.device_ && layout_ == other.layout_ && type_ == other.type_;
  }
  bool operator!=(const DeprecatedTypeProperties& other) const { return !(*this == other); }
  friend std::ostream& operator<<(std::ostream& out, const DeprecatedTypeProperties& type) {
    return out << type.toString();
  }

 private:
  DeviceType device_;
  Layout layout_;
  ScalarType type_;
};

}  // namespace bridged

inline DeprecatedTypeProperties Tensor::type() const { return DeprecatedTypeProperties(*this); }
inline std::string Tensor::toString() const { return type().toString(); }

}  // namespace at

// The dispatch macros pass their first argument through this function.
namespace detail {
inline at::ScalarType scalar_type(const at::DeprecatedTypeProperties& type) { return type.scalarType(); }
}  // namespace detail
