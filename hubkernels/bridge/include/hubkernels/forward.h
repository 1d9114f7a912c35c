// The compiler reads this before every source, so that a source may declare `namespace at { class Tensor; }` itself.
//
// Such a declaration would not find a class in the inline namespace `bridged`. These classes get a tag in their
// symbols instead, which keeps them apart from torch's just as well, but must come with their first declaration.
#pragma once

#ifdef __cplusplus
namespace at {
class __attribute__((abi_tag("bridged"))) Tensor;
}
namespace c10 {
class __attribute__((abi_tag("bridged"))) Scalar;
struct __attribute__((abi_tag("bridged"))) Device;
struct __attribute__((abi_tag("bridged"))) TensorOptions;
}
#endif

// Modules with this name in common share their classes. A class with a tensor in it has other members here than
// in a module that was built against ATen, so pybind11 must never take the one for the other.
#undef PYBIND11_COMPILER_TYPE
#define PYBIND11_COMPILER_TYPE "_bridged"
