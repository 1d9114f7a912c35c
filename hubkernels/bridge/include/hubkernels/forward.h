// The compiler reads this before every source, so that a source may declare `namespace at { class Tensor; }` itself.
//
// Such a declaration would not find a class in the inline namespace `bridged`. These classes get a tag in their
// symbols instead, which keeps them apart from torch's just as well, but must come with their first declaration.
#pragma once

// A function with one of them in its signature gets the tag too, and so needs no inline namespace.
#define HUBKERNELS_TAGGED __attribute__((abi_tag("bridged")))

#ifdef __cplusplus
namespace at {
class HUBKERNELS_TAGGED Tensor;
}
namespace c10 {
class HUBKERNELS_TAGGED Scalar;
struct HUBKERNELS_TAGGED Device;
struct HUBKERNELS_TAGGED TensorOptions;
}
#endif

// Modules with this name in common share their classes. A class with a tensor in it has other members here than
// in a module that was built against ATen, so pybind11 must never take the one for the other.
#undef PYBIND11_COMPILER_TYPE
#define PYBIND11_COMPILER_TYPE "_bridged"
