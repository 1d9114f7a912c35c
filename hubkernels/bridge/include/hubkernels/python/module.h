// Makes a pybind11 module raise the exceptions that it would with ATen, where torch itself translates them.
#pragma once

#include <hubkernels/python/object.h>
#include <pybind11/pybind11.h>

namespace hubkernels::python {

inline void translate(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const Raised&) {
    set_current(caught());
  } catch (const c10::Error&) {
    set_current(caught());
  }
}

// Every release of pybind11 begins a module with this check, which returns null after an error.
[[gnu::visibility("hidden")]] inline PyObject* begin_module() {
  PYBIND11_CHECK_PYTHON_VERSION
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
  if (!::hubkernels::python::begin_module()) return nullptr;
