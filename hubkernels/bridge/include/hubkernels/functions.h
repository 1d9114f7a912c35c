// The functions in `at::`: the generated ones, and those that ATen also writes by hand.
#pragma once

#include <hubkernels/generated/functions.h>

inline c10::TypeMeta c10::bridged::get_default_dtype() { return at::empty({0}).dtype(); }

namespace c10 {
inline namespace bridged {
inline ScalarType promoteTypes(ScalarType a, ScalarType b) { return at::promote_types(a, b); }
}  // namespace bridged
}  // namespace c10

namespace at {

inline int64_t numel(const Tensor& tensor) { return tensor.numel(); }
inline int64_t size(const Tensor& tensor, int64_t dim) { return tensor.size(dim); }
inline int64_t stride(const Tensor& tensor, int64_t dim) { return tensor.stride(dim); }
inline DeviceIndex get_device(const Tensor& tensor) { return tensor.get_device(); }
inline bool is_complex(const Tensor& tensor) { return tensor.is_complex(); }
inline bool is_floating_point(const Tensor& tensor) { return tensor.is_floating_point(); }
inline bool is_signed(const Tensor& tensor) { return tensor.is_signed(); }

// Without these, a dimension would be taken for the flag `unbiased`.
inline Tensor std(const Tensor& self, int dim) { return self.std(dim); }
inline Tensor var(const Tensor& self, int dim) { return self.var(dim); }
HUBKERNELS_LAZY
std::tuple<Tensor, Tensor> std_mean(const Tensor& self, int dim) { return std_mean(self, IntArrayRef{dim}); }
HUBKERNELS_LAZY
std::tuple<Tensor, Tensor> var_mean(const Tensor& self, int dim) { return var_mean(self, IntArrayRef{dim}); }

// Before torch 2.13, these also took names for the dimensions. Some code passes nullopt for them.
#define HUBKERNELS_UNPACKED \
  std::optional<ScalarType> dtype, std::optional<Layout> layout, std::optional<Device> device, std::optional<bool> pin
inline Tensor zeros(IntArrayRef size, std::nullopt_t, HUBKERNELS_UNPACKED) {
  return zeros(size, dtype, layout, device, pin);
}
inline Tensor ones(IntArrayRef size, std::nullopt_t, HUBKERNELS_UNPACKED) {
  return ones(size, dtype, layout, device, pin);
}
inline Tensor empty(IntArrayRef size, std::nullopt_t, HUBKERNELS_UNPACKED, std::optional<MemoryFormat> format) {
  return empty(size, dtype, layout, device, pin, format);
}
#undef HUBKERNELS_UNPACKED

// `reversed` is the result with the number on the left.
#define HUBKERNELS_OPERATOR(symbol, method, reversed)                                      \
  inline Tensor operator symbol(const Tensor& x, const Tensor& y) { return x.method(y); } \
  inline Tensor operator symbol(const Tensor& x, const Scalar& y) { return x.method(y); } \
  inline Tensor operator symbol(const Scalar& x, const Tensor& y) { return reversed; }
HUBKERNELS_OPERATOR(+, add, y.add(x))
HUBKERNELS_OPERATOR(-, sub, empty_like(y, MemoryFormat::Preserve).fill_(x).sub_(y))
HUBKERNELS_OPERATOR(*, mul, y.mul(x))
HUBKERNELS_OPERATOR(/, div, empty_like(y, MemoryFormat::Preserve).fill_(x).div_(y))
HUBKERNELS_OPERATOR(%, remainder, empty_like(y, MemoryFormat::Preserve).fill_(x).remainder_(y))
HUBKERNELS_OPERATOR(&, bitwise_and, y.bitwise_and(x))
HUBKERNELS_OPERATOR(|, bitwise_or, y.bitwise_or(x))
HUBKERNELS_OPERATOR(^, bitwise_xor, y.bitwise_xor(x))
HUBKERNELS_OPERATOR(<, lt, y.gt(x))
HUBKERNELS_OPERATOR(<=, le, y.ge(x))
HUBKERNELS_OPERATOR(>, gt, y.lt(x))
HUBKERNELS_OPERATOR(>=, ge, y.le(x))
HUBKERNELS_OPERATOR(==, eq, y.eq(x))
HUBKERNELS_OPERATOR(!=, ne, y.ne(x))
#undef HUBKERNELS_OPERATOR

// Python prints a tensor in its own way. Only TorchScript's `str` reaches the printer of ATen.
HUBKERNELS_LAZY std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  using namespace hubkernels::python;
  if (!tensor.defined()) return out << "[ Tensor (undefined) ]";
  AsFromCpp scope;
  static PyObject* script = nullptr;
  if (!script) script = import("torch._C").attr("CompilationUnit")("def show(x: Tensor):\n  return str(x)\n").release();
  return out << Object::borrow(script).attr("show")(tensor).str();
}

}  // namespace at
