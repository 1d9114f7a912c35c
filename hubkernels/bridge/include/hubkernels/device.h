// Devices, and the guards that make one current for a scope.
#pragma once

#include <hubkernels/abi.h>
#include <hubkernels/containers.h>
#include <torch/headeronly/core/DeviceType.h>

#include <cctype>

namespace c10 {
inline namespace bridged {

using DeviceIndex = int8_t;

HUBKERNELS_COLD inline std::string DeviceTypeName(DeviceType type, bool lower_case = false) {
  static constexpr const char* names[] = {"CPU", "CUDA", "MKLDNN", "OPENGL", "OPENCL", "IDEEP", "HIP",
                                          "FPGA", "MAIA", "XLA",   "VULKAN", "METAL",  "XPU",   "MPS",
                                          "META", "HPU",  "VE",    "LAZY",   "IPU",    "MTIA",  "PRIVATEUSEONE"};
  TORCH_CHECK(static_cast<size_t>(type) < std::size(names), "Unknown device: ", static_cast<int>(type));
  std::string name = names[static_cast<size_t>(type)];
  if (lower_case) {
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  }
  return name;
}

HUBKERNELS_COLD inline std::ostream& operator<<(std::ostream& out, DeviceType type) {
  return out << DeviceTypeName(type, true);
}

}  // namespace bridged

struct Device {
  using Type = DeviceType;

  Device(DeviceType type, DeviceIndex index = -1) : type_(type), index_(index) {}
  Device(const std::string& name) {
    uint32_t type;
    index_ = static_cast<DeviceIndex>(
        hubkernels::ask<int32_t>("Parsing a device's name", torch_parse_device_string, name.c_str(), &type));
    type_ = static_cast<DeviceType>(type);
  }

  DeviceType type() const { return type_; }
  DeviceIndex index() const { return index_; }
  bool has_index() const { return index_ != -1; }
  void set_index(DeviceIndex index) { index_ = index; }
  bool is_cpu() const { return type_ == kCPU; }
  bool is_cuda() const { return type_ == kCUDA; }
  bool is_hip() const { return type_ == kHIP; }
  bool is_meta() const { return type_ == kMeta; }
  bool is_mps() const { return type_ == kMPS; }
  bool is_privateuseone() const { return type_ == kPrivateUse1; }
  bool is_xpu() const { return type_ == kXPU; }
  HUBKERNELS_COLD std::string str() const { return has_index() ? c10::str(type_, ':', +index_) : c10::str(type_); }

  bool operator==(const Device& other) const { return type_ == other.type_ && index_ == other.index_; }
  bool operator!=(const Device& other) const { return !(*this == other); }

 private:
  DeviceType type_;
  DeviceIndex index_;
};

inline std::ostream& operator<<(std::ostream& out, const Device& device) { return out << device.str(); }

inline namespace bridged {

class OptionalDeviceGuard {
 public:
  OptionalDeviceGuard() = default;
  explicit OptionalDeviceGuard(std::optional<Device> device) {
    if (device) reset_device(*device);
  }
  OptionalDeviceGuard(const OptionalDeviceGuard&) = delete;
  ~OptionalDeviceGuard() {
    if (guard_) aoti_torch_delete_device_guard(guard_);
  }

  void reset_device(Device device) {
    // There is no current CPU, and a device without an index stands for the current one.
    if (device.is_cpu() || device.is_meta() || !device.has_index()) return;
    if (guard_) {
      hubkernels::check(aoti_torch_device_guard_set_index(guard_, device.index()), "Setting the device");
    } else {
      guard_ = hubkernels::ask<DeviceGuardHandle>("Setting the device", aoti_torch_create_device_guard, device.index());
    }
  }

 private:
  DeviceGuardHandle guard_ = nullptr;
};

struct DeviceGuard : OptionalDeviceGuard {
  explicit DeviceGuard(Device device) : OptionalDeviceGuard(device) {}
};

}  // namespace bridged
}  // namespace c10

template <>
struct std::hash<c10::Device> {
  size_t operator()(c10::Device device) const noexcept {
    return uint8_t(device.type()) << 16 | uint8_t(device.index());
  }
};
