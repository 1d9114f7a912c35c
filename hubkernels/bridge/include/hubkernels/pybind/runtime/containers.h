// Which Python objects may fill a standard container.
#pragma once

#include <hubkernels/pybind/runtime/text.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

HUBKERNELS_RARELY bool has_type_among(handle source, std::initializer_list<const char*> names) {
  object name = python_name(source.get_type());
  for (const char* wanted : names) {
    if (is_text(name, wanted)) return true;
  }
  return false;
}

HUBKERNELS_RARELY bool is_abstractly(handle source, const char* kind) {
  return isinstance(source, attribute(owned(PyImport_ImportModule("collections.abc")), kind));
}

// Any sequence but a string. A conversion also takes a set, and the usual things that can be iterated only once.
HUBKERNELS_OFTEN object items_for_sequence(handle source, bool convert) {
  if (sequence::check_(source)) return str::check_(source) || bytes::check_(source) ? object() : borrowed(source);
  if (!source || !convert) return object();
  bool fits = anyset::check_(source) ||
              has_type_among(source, {"generator", "dict_keys", "dict_values", "dict_items", "map", "zip"});
  return fits ? owned(PySequence_Tuple(source.ptr())) : object();
}

HUBKERNELS_OFTEN object items_for_set(handle source, bool convert) {
  bool fits = anyset::check_(source) || (source && convert && is_abstractly(source, "Set"));
  return fits ? borrowed(source) : object();
}

// The result is a dict.
HUBKERNELS_OFTEN object items_for_map(handle source, bool convert) {
  if (dict::check_(source)) return borrowed(source);
  if (!source || !convert) return object();
  bool has_items = PyMapping_Check(source.ptr()) && function::check_(attribute_if_any(source, "items"));
  if (!has_items && !is_abstractly(source, "Mapping")) return object();
  return owned(to_dict(owned(PyMapping_Items(source.ptr())).ptr()));
}

}  // namespace detail
HUBKERNELS_PYBIND_END
