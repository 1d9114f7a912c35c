// What every binding needs: argument checks that name the argument, allocation, and the current stream.
#pragma once

#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>

#include "dtype.h"

#ifdef CUDA_KERNEL
#include "cuda/device.h"
#endif

// One more level of expansion turns TORCH_EXTENSION_NAME into its value.
#define DEFINE_OPS(library) DEFINE_OPS_IN(TORCH_EXTENSION_NAME, library)
#define DEFINE_OPS_IN(name, library) STABLE_TORCH_LIBRARY_FRAGMENT(name, library)
#define IMPLEMENT_OPS(key, library) IMPLEMENT_OPS_IN(TORCH_EXTENSION_NAME, key, library)
#define IMPLEMENT_OPS_IN(name, key, library) STABLE_TORCH_LIBRARY_IMPL(name, key, library)

namespace activation {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using Sizes = torch::headeronly::IntHeaderOnlyArrayRef;

// Raises a RuntimeError in Python, as torch's own checks do.
template <typename... Parts>
[[noreturn, gnu::cold]] void refuse(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::runtime_error(message.str());
}

inline std::string shape_text(Sizes sizes) {
  std::string text;
  for (const int64_t size : sizes) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

inline std::string device_text(const Tensor& tensor) {
  if (tensor.is_cuda()) return "cuda:" + std::to_string(tensor.get_device_index());
  return tensor.is_cpu() ? "cpu" : "another device";
}

inline const char* dtype_text(const Tensor& tensor) { return torch::headeronly::toString(tensor.scalar_type()); }

inline bool has_kernel_type(const Tensor& tensor) {
  const ScalarType type = tensor.scalar_type();
  return type == ScalarType::Float || type == ScalarType::Half || type == ScalarType::BFloat16;
}

inline DType dtype_of(const Tensor& tensor, const char* name) {
  switch (tensor.scalar_type()) {
    case ScalarType::Float: return DType::Float32;
    case ScalarType::Half: return DType::Float16;
    case ScalarType::BFloat16: return DType::BFloat16;
    default: refuse(name, " must be float32, float16 or bfloat16, not ", dtype_text(tensor));
  }
}

inline void check_same_device(const Tensor& tensor, const char* name, const Tensor& model, const char* model_name) {
  const bool same = model.is_cuda() ? tensor.is_cuda() && tensor.get_device_index() == model.get_device_index()
                                    : tensor.is_cpu() == model.is_cpu() && !tensor.is_cuda();
  if (!same) refuse(name, " must be on ", device_text(model), " like ", model_name, ", not on ", device_text(tensor));
}

inline void check_same_dtype(const Tensor& tensor, const char* name, const Tensor& model, const char* model_name) {
  if (tensor.scalar_type() != model.scalar_type()) {
    refuse(name, " must have the dtype of ", model_name, ", ", dtype_text(model), ", not ", dtype_text(tensor));
  }
}

inline void check_shape(const Tensor& tensor, const char* name, Sizes expected) {
  if (!tensor.sizes().equals(expected)) {
    refuse(name, " must have shape ", shape_text(expected), ", not ", shape_text(tensor.sizes()));
  }
}

// A new tensor on the device of `model`. It skips the boxed dispatch of torch::stable::empty.
inline Tensor allocate(const Tensor& model, Sizes sizes, Sizes strides, ScalarType type) {
  using torch::stable::detail::from, torch::stable::detail::to;
  const int32_t device_type = model.is_cuda() ? aoti_torch_device_type_cuda() : aoti_torch_device_type_cpu();
  AtenTensorHandle handle = nullptr;
  if (aoti_torch_empty_strided(sizes.size(), sizes.data(), strides.data(), to<int32_t>(from(type)), device_type,
                               model.get_device_index(), &handle) != TORCH_SUCCESS) {
    refuse("out of memory: cannot allocate a tensor of shape ", shape_text(sizes), " on ", device_text(model));
  }
  return Tensor(handle);
}

#ifdef CUDA_KERNEL

// Makes a tensor's GPU current while it lives. It is the Device that the launchers take.
class [[gnu::visibility("hidden")]] CudaScope : public cuda::Device {
 public:
  explicit CudaScope(const Tensor& tensor) : Device{tensor.get_device_index(), nullptr} {
    int current = 0;
    cuda::check(cudaGetDevice(&current));
    if (current != index) guard_.emplace(index);  // A guard allocates, and few calls need one.
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(index, reinterpret_cast<void**>(&stream)));
  }

 private:
  std::optional<torch::stable::accelerator::DeviceGuard> guard_;
};

#endif

}  // namespace activation
