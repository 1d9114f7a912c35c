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

}  // namespace hubkernels::python

#undef PYBIND11_MODULE
#define PYBIND11_MODULE(name, variable, ...)                                       \
  static void C10_CONCATENATE(hubkernels_module_, name)(::pybind11::module_&);     \
  PYBIND11_MODULE_PYINIT(name, ##__VA_ARGS__)                                      \
  PYBIND11_MODULE_EXEC(name, module) {                                             \
    ::pybind11::register_exception_translator(::hubkernels::python::translate);    \
    C10_CONCATENATE(hubkernels_module_, name)(module);                             \
  }                                                                                \
  void C10_CONCATENATE(hubkernels_module_, name)(::pybind11::module_ & variable)
