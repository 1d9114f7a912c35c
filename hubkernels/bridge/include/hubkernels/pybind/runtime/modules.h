// Importing an extension, and filling its modules.
#pragma once

#include <hubkernels/pybind/module.h>
#include <hubkernels/pybind/runtime/functions.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

// A second import under one name gives the first module again, because the body cannot bind its classes twice.
HUBKERNELS_RARELY PyObject* create_module(PyObject* spec, PyModuleDef* definition) {
  object name = {PyObject_GetAttrString(spec, "name"), object::stolen_t()};
  if (!name) return nullptr;
  handle finished = PyDict_GetItem(reinterpret_cast<Extension*>(definition)->finished, name.ptr());
  return finished ? finished.inc_ref().ptr() : PyModule_NewObject(name.ptr());
}

HUBKERNELS_RARELY int fill_module(PyObject* made) {
  Extension& extension = *reinterpret_cast<Extension*>(PyModule_GetDef(made));
  try {
    module_ module = {made, object::borrowed_t()};
    object name = attribute(module, "__name__");
    if (PyDict_GetItem(extension.finished, name.ptr()) == made) return 0;
#ifdef HUBKERNELS_PYBIND_SCOPE_BY_PACKAGE
    // Two versions of a package can then be loaded under two names, and each binds the same classes.
    join_registry(utf8(PyTuple_GetItem(owned(PyObject_CallMethod(name.ptr(), "partition", "s", ".")).ptr(), 0)).data());
#endif
    extension.body(module);
    return PyDict_SetItem(extension.finished, name.ptr(), made);
  } catch (error_already_set& error) {
    raise_from(error, PyExc_ImportError, "initialization failed");
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_ImportError, error.what());
  }
  return -1;
}

HUBKERNELS_RARELY PyObject* begin_extension(Extension& extension, const char* name, void (*body)(module_&),
                                            bool needs_torch) {
  static PyModuleDef_Slot steps[] = {{Py_mod_create, reinterpret_cast<void*>(create_module)},
                                     {Py_mod_exec, reinterpret_cast<void*>(fill_module)}, {0, nullptr}};
  if (needs_torch && !hubkernels::python::import_torch()) return nullptr;
  if (!extension.finished) {
    PyModuleDef definition = {PyModuleDef_HEAD_INIT, name, nullptr, 0, nullptr, steps, nullptr, nullptr, nullptr};
    extension = {definition, body, PyDict_New()};
  }
  return extension.finished ? PyModuleDef_Init(&extension.definition) : nullptr;
}

}  // namespace detail

HUBKERNELS_RARELY void module_::begin_function(detail::Overload& overload, const char* name) {
  detail::annotate(overload, pybind11::name(name));
  overload.scope = *this;
  overload.sibling = detail::borrowed(PyDict_GetItemString(PyModule_GetDict(m_ptr), name));
}

HUBKERNELS_RARELY module_& module_::add_function(detail::Draft& overload, const char* name) {
  detail::checked(PyDict_SetItemString(PyModule_GetDict(m_ptr), name, overload.finish().ptr()));
  return *this;
}

HUBKERNELS_RARELY void module_::add_object(const char* name, handle value, bool overwrite) {
  if (!overwrite && hasattr(*this, name)) detail::fail_for_taken(name);
  detail::checked(PyDict_SetItemString(PyModule_GetDict(m_ptr), name, value.ptr()));
}

HUBKERNELS_RARELY module_ module_::def_submodule(const char* name, const char* doc) {
  detail::Text full_name("%U.%s", detail::owned(PyModule_GetNameObject(m_ptr)).ptr(), name);
  module_ submodule = {detail::checked(PyImport_AddModuleObject(full_name.ptr())), borrowed_t()};
  if (doc) setattr(submodule, "__doc__", str(doc));
  if (object file = detail::attribute_if_any(*this, "__file__")) setattr(submodule, "__file__", file);
  setattr(*this, name, submodule);
  return submodule;
}

inline dict globals() {
  PyObject* of_caller = PyEval_GetGlobals();
  return {of_caller ? of_caller : PyModule_GetDict(module_::import("__main__").ptr()), object::borrowed_t()};
}

HUBKERNELS_PYBIND_END
