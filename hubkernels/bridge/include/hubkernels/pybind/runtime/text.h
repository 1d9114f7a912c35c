// Messages and signatures. They are built as Python's strings, which takes far less code than std::string would.
#pragma once

#include <hubkernels/pybind/runtime/registry.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

inline PyTypeObject* as_type(handle type) { return reinterpret_cast<PyTypeObject*>(type.ptr()); }

// Its formats are those of PyUnicode_FromFormat: %s for C's text, %U for a str, and %S and %R for any object.
class Text : public object {
 public:
  [[gnu::cold, gnu::noinline]] explicit Text(const char* format = "", ...) {
    va_list arguments;
    va_start(arguments, format);
    m_ptr = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    checked(m_ptr);
  }
  [[gnu::cold, gnu::noinline]] void add(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PyUnicode_AppendAndDel(&m_ptr, PyUnicode_FromFormatV(format, arguments));
    va_end(arguments);
    checked(m_ptr);
  }
  [[gnu::cold, gnu::noinline]] const char* c_str() const {
    const char* text = utf8(*this).data();
    if (!text) throw_python_error();
    return text;
  }
};

HUBKERNELS_RARELY object attribute(handle owner, const char* name) {
  return owned(PyObject_GetAttrString(owner.ptr(), name));
}

// No object if there is no such attribute.
HUBKERNELS_RARELY object attribute_if_any(handle owner, const char* name) {
  PyObject* found = PyObject_GetAttrString(owner.ptr(), name);
  if (!found) PyErr_Clear();
  return {found, object::stolen_t()};
}

inline bool is_text(handle text, const char* wanted) {
  return PyUnicode_CompareWithASCIIString(text.ptr(), wanted) == 0;
}

// As a source would write the type.
HUBKERNELS_RARELY object cpp_name(const std::type_info& type) {
  char* readable = abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr);
  object name = {PyUnicode_FromString(readable ? readable : type.name()), object::stolen_t()};
  free(readable);
  for (const char* noise : {"pybind11::", "bridged::", "[abi:bridged]"}) {
    name = owned(PyObject_CallMethod(checked(name.ptr()), "replace", "ss", noise, ""));
  }
  return name;
}

// The `tp_name` that Python's messages show, which the limited API hides. Only a `class` statement leaves out the
// module, and `builtins` is never shown.
HUBKERNELS_RARELY object python_name(handle type) {
  constexpr unsigned long kIsImmutable = 1 << 8;
  unsigned long flags = PyType_GetFlags(as_type(type));
  object name = attribute(type, "__name__"), module = attribute_if_any(type, "__module__");
  bool is_from_c = !(flags & Py_TPFLAGS_HEAPTYPE) || (flags & kIsImmutable) || class_with_type(type);
  if (!is_from_c || !str::check_(module) || is_text(module, "builtins")) return name;
  return Text("%U.%U", module.ptr(), name.ptr());
}

// The module's name for a module, a class or a function, or no object.
HUBKERNELS_RARELY object module_name(handle scope) {
  if (!scope) return object();
  object name = attribute_if_any(scope, "__module__");
  return name ? name : attribute_if_any(scope, "__name__");
}

inline bool has_own_attribute(handle owner, const char* name) {
  object own = attribute_if_any(owner, "__dict__");
  return own && PyMapping_HasKeyString(own.ptr(), name);
}

// An attribute of a type or its bases, without asking a descriptor or the metaclass. No object if there is none.
HUBKERNELS_RARELY object find_in_bases(handle type, handle name) {
  object order = attribute(type, "__mro__");
  for (ssize_t i = 0; i < PyTuple_Size(order.ptr()); ++i) {
    object own = attribute(PyTuple_GetItem(order.ptr(), i), "__dict__");
    if (checked(PySequence_Contains(own.ptr(), name.ptr()))) return owned(PyObject_GetItem(own.ptr(), name.ptr()));
  }
  return object();
}

// pybind11 names C++ types in its errors only if NDEBUG is not defined.
constexpr const char* kHowToGetDetails = "#define PYBIND11_DETAILED_ERROR_MESSAGES or compile in debug mode for";

}  // namespace detail
HUBKERNELS_PYBIND_END
