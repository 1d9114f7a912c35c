// Everything of torch/all.h that the bridge has: ATen under the name `torch`, and a few names of its own.
#pragma once

#include <hubkernels/autograd.h>
#include <hubkernels/library.h>
#include <hubkernels/parallel.h>
#include <torch/headeronly/version.h>

namespace torch {

using Dtype = ScalarType;

constexpr ScalarType kUInt8 = kByte, kU8 = kByte;
constexpr ScalarType kInt8 = kChar, kI8 = kChar;
constexpr ScalarType kInt16 = kShort, kI16 = kShort;
constexpr ScalarType kInt32 = kInt, kI32 = kInt;
constexpr ScalarType kInt64 = kLong, kI64 = kLong;
constexpr ScalarType kFloat16 = kHalf, kF16 = kHalf;
constexpr ScalarType kFloat32 = kFloat, kF32 = kFloat;
constexpr ScalarType kFloat64 = kDouble, kF64 = kDouble;

inline namespace bridged {

// Classes that pybind11 binds often have this base. Only TorchScript's custom classes need it, and those need ATen.
struct CustomClassHolder {
  virtual ~CustomClassHolder() = default;
};

}  // namespace bridged
}  // namespace torch

namespace torch::cuda {
inline namespace bridged {

inline bool is_available() { return at::hasCUDA(); }
inline void synchronize(int64_t device = -1) {
  hubkernels::python::Gil gil;
  hubkernels::python::import("torch.cuda").attr("synchronize")(device == -1 ? std::nullopt : std::optional(device));
}

}  // namespace bridged
}  // namespace torch::cuda

namespace torch::nn::functional {
inline namespace bridged {

// Constant padding only.
class PadFuncOptions {
 public:
  PadFuncOptions(std::vector<int64_t> pad) : pad_(std::move(pad)) {}
  const std::vector<int64_t>& pad() const { return pad_; }
  double value() const { return value_; }
  PadFuncOptions& value(double value) {
    value_ = value;
    return *this;
  }

 private:
  std::vector<int64_t> pad_;
  double value_ = 0;
};

inline Tensor pad(const Tensor& input, const PadFuncOptions& options) {
  return at::pad(input, options.pad(), "constant", options.value());
}

}  // namespace bridged
}  // namespace torch::nn::functional
