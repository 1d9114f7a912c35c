// <pybind11/complex.h>: std::complex as Python's complex.
#pragma once

#include <hubkernels/pybind/all.h>

#undef I  // As in pybind11, because C's <complex.h> defines it.

HUBKERNELS_PYBIND_BEGIN
namespace detail {

template <typename T>
class type_caster<std::complex<T>> {
  PYBIND11_TYPE_CASTER(std::complex<T>,
                       io_name("typing.SupportsComplex | typing.SupportsFloat | typing.SupportsIndex", "complex"));

  bool load(handle source, bool convert) {
    if (!source || (!convert && !PyComplex_Check(source.ptr()))) return false;
    double parts[2];
    if (!hubkernels::python::read_complex(source.ptr(), parts)) return false;
    value = {static_cast<T>(parts[0]), static_cast<T>(parts[1])};
    return true;
  }
  static handle cast(const std::complex<T>& source, return_value_policy, handle) {
    return PyComplex_FromDoubles(source.real(), source.imag());
  }
};

}  // namespace detail
HUBKERNELS_PYBIND_END
