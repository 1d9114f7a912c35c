// What a module needs of the bridge, both with real pybind11 and with the stand-ins. Python.h comes before this.
#pragma once

#include <hubkernels/python/object.h>

// python.h sets this. Importing torch is what makes its types and operators work.
#define HUBKERNELS_NEEDS_TORCH false

namespace hubkernels::python {

// Raises the exceptions that a module would with ATen, where torch itself translates them.
inline void translate(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const Raised&) {
    set_current(caught());
  } catch (const c10::Error&) {
    PyErr_Clear();  // The source may have left an exception, which this one replaces.
    set_current(caught());
  }
}

inline bool import_torch() {
  PyObject* torch = PyImport_ImportModule("torch");
  Py_DecRef(torch);
  return torch;
}

// Takes what `complex(number)` takes, except a string. The limited API has no function for that.
inline bool read_complex(PyObject* number, double (&parts)[2]) {
  if (PyUnicode_Check(number)) return false;
  PyObject* read = PyObject_CallFunctionObjArgs(reinterpret_cast<PyObject*>(&PyComplex_Type), number, nullptr);
  if (!read) return PyErr_Clear(), false;
  parts[0] = PyComplex_RealAsDouble(read);
  parts[1] = PyComplex_ImagAsDouble(read);
  Py_DecRef(read);
  return true;
}

}  // namespace hubkernels::python

#ifndef Py_LIMITED_API

namespace hubkernels::python {

// Every release of pybind11 begins a module with this check, which returns null after an error.
[[gnu::visibility("hidden")]] inline PyObject* begin_module(bool needs_torch) {
  PYBIND11_CHECK_PYTHON_VERSION
  if (needs_torch && !import_torch()) return nullptr;
  pybind11::register_exception_translator(translate);
  return Py_None;
}

}  // namespace hubkernels::python

// pybind11 calls this between converting a function's arguments and running it. Every `def` has a sibling.
template <>
inline void pybind11::detail::process_attribute_default<pybind11::sibling>::precall(function_call&) {
  hubkernels::python::Gaps::wait_until_closed();
}

#undef PYBIND11_CHECK_PYTHON_VERSION
#define PYBIND11_CHECK_PYTHON_VERSION \
  if (!::hubkernels::python::begin_module(HUBKERNELS_NEEDS_TORCH)) return nullptr;

#endif
