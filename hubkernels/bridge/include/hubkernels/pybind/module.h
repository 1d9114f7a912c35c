// Modules, and the macro that makes an extension of one.
#pragma once

#include <hubkernels/pybind/function.h>

HUBKERNELS_PYBIND_BEGIN

class module_ : public object {
  HUBKERNELS_OBJECT(module_, object, "types.ModuleType", PyModule_Check(source), nullptr)
  module_() = default;

  template <typename Function, typename... Extra>
  module_& def(const char* name, Function&& function, const Extra&... extra) {
    using Guard = typename detail::GuardsAmong<Extra...>::type;
    detail::Draft overload = detail::draft<void, Guard>(std::forward<Function>(function));
    begin_function(*overload, name);
    (detail::annotate(*overload, extra), ...);
    return add_function(overload, name);
  }

  module_ def_submodule(const char* name, const char* doc = nullptr);
  void add_object(const char* name, handle value, bool overwrite = false);
  static module_ import(const char* name) { return {detail::checked(PyImport_ImportModule(name)), stolen_t()}; }
  void reload() { object::operator=(detail::owned(PyImport_ReloadModule(m_ptr))); }

 private:
  void begin_function(detail::Overload& overload, const char* name);
  module_& add_function(detail::Draft& overload, const char* name);
};

using module = module_;

dict globals();

// A binary for the limited API never loads in a Python without the GIL, so this says nothing.
struct mod_gil_not_used {
  explicit mod_gil_not_used(bool = true) {}
};

namespace detail {

// All that one PYBIND11_MODULE needs to keep. Python finds it through its first member.
struct Extension {
  PyModuleDef definition;
  void (*body)(module_&);
  PyObject* finished;  // The modules that the body has filled, by name.
};

PyObject* begin_extension(Extension& extension, const char* name, void (*body)(module_&), bool needs_torch);
inline void module_options(mod_gil_not_used = mod_gil_not_used()) {}

}  // namespace detail
HUBKERNELS_PYBIND_END

#define PYBIND11_MODULE(name, variable, ...)                                                                  \
  static void PYBIND11_CONCAT(pybind11_init_, name)(::pybind11::module_&);                                    \
  extern "C" PYBIND11_EXPORT PyObject* PYBIND11_CONCAT(PyInit_, name)();                                      \
  extern "C" PyObject* PYBIND11_CONCAT(PyInit_, name)() {                                                     \
    static ::pybind11::detail::Extension extension;                                                           \
    ::pybind11::detail::module_options(__VA_ARGS__);                                                          \
    return ::pybind11::detail::begin_extension(extension, PYBIND11_TOSTRING(name),                            \
                                               PYBIND11_CONCAT(pybind11_init_, name), HUBKERNELS_NEEDS_TORCH); \
  }                                                                                                           \
  void PYBIND11_CONCAT(pybind11_init_, name)(::pybind11::module_ & variable)
