// What all the modules in a process share: their classes, their instances and their translators of exceptions.
//
// Binaries of different releases of hubkernels meet here. So a change to the layout of these structs, of `Class` or of
// `Overload` needs a new number in HUBKERNELS_PYBIND_KEY.
#pragma once

#include <hubkernels/pybind/exception.h>

#define HUBKERNELS_PYBIND_KEY "hubkernels_pybind_1_" PYBIND11_TOSTRING(_GLIBCXX_USE_CXX11_ABI)

HUBKERNELS_PYBIND_BEGIN
namespace detail {

struct Part;

struct Translator {
  ExceptionTranslator translate;
  const Translator* next;
};

// The GIL guards it, and it is never freed. Each list has the newest first.
struct Registry {
  const Translator* translators;
  const Class* classes;

  // A hash table of every instance's C++ objects, by address. The number of buckets is a power of two.
  Part** buckets;
  size_t bucket_count, part_count;

  // These are made for the first class.
  PyObject *metaclass, *instance_type, *static_property_type;
};

inline Registry* known_registry = nullptr;  // Its address also stands for this binary.

// Binaries that name different packages share nothing.
HUBKERNELS_RARELY void join_registry(const char* package) {
  if (known_registry) return;
  PyObject* state = PyInterpreterState_GetDict(PyInterpreterState_Get());
  object key = owned(PyUnicode_FromFormat(HUBKERNELS_PYBIND_KEY "_%s", package));
  PyObject* found = PyDict_GetItem(state, key.ptr());
  known_registry = found ? static_cast<Registry*>(PyLong_AsVoidPtr(found)) : new Registry();
  checked(PyDict_SetItem(state, key.ptr(), owned(PyLong_FromVoidPtr(known_registry)).ptr()));
}

inline Registry& registry() {
  if (!known_registry) join_registry("");
  return *known_registry;
}

HUBKERNELS_RARELY const Class* find_class(const std::type_info& type, bool is_local) {
  for (const Class* bound = registry().classes; bound; bound = bound->next) {
    bool is_in_view = is_local ? bound->is_local && bound->binary == &known_registry : !bound->is_local;
    if (is_in_view && *bound->cpp_type == type) return bound;
  }
  return nullptr;
}

HUBKERNELS_RARELY const Class* find_class(const std::type_info& type) {
  const Class* local = find_class(type, true);
  return local ? local : find_class(type, false);
}

inline const Class* class_with_type(handle python_type) {
  const Class* bound = registry().classes;
  while (bound && bound->python_type != python_type.ptr()) bound = bound->next;
  return bound;
}

}  // namespace detail
HUBKERNELS_PYBIND_END
