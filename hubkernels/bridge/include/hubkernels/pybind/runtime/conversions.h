// Which Python objects count as a number, a truth value or a string.
#pragma once

#include <hubkernels/pybind/runtime/text.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

// If `read` fails, a conversion still takes what `coerce` makes of a number, such as int(x).
template <typename Number>
bool read_number(handle source, bool convert, Number& value, Number (*read)(PyObject*),
                 PyObject* (*coerce)(PyObject*)) {
  value = read(source.ptr());
  if (value != Number(-1) || !PyErr_Occurred()) return true;
  PyErr_Clear();
  if (!convert || !PyNumber_Check(source.ptr())) return false;
  object coerced = {coerce(source.ptr()), object::stolen_t()};
  PyErr_Clear();
  return load_number(coerced, false, value);
}

// A float is never cut to an integer.
inline bool may_be_integer(PyObject* source, bool convert) {
  return source && (PyLong_CheckExact(source) || (!PyFloat_Check(source) && (convert || PyIndex_Check(source))));
}

HUBKERNELS_OFTEN bool load_number(handle source, bool convert, long& value) {
  return may_be_integer(source.ptr(), convert) && read_number(source, convert, value, PyLong_AsLong, PyNumber_Long);
}

HUBKERNELS_OFTEN bool load_number(handle source, bool convert, unsigned long& value) {
  return may_be_integer(source.ptr(), convert) &&
         read_number(source, convert, value, PyLong_AsUnsignedLong, PyNumber_Long);
}

HUBKERNELS_OFTEN bool load_number(handle source, bool convert, double& value) {
  return source && (convert || PyFloat_Check(source.ptr())) &&
         read_number(source, convert, value, PyFloat_AsDouble, PyNumber_Float);
}

// A conversion takes None, and whatever has `__bool__`. A length is not enough. NumPy's bool is an exact match.
HUBKERNELS_RARELY bool counts_as_bool(handle source, bool convert) {
  if (!convert) {
    object name = python_name(source.get_type());
    return is_text(name, "numpy.bool") || is_text(name, "numpy.bool_");
  }
  if (source.is_none() || PyType_GetSlot(Py_TYPE(source.ptr()), Py_nb_bool)) return true;
  if (!PyErr_Occurred()) return false;
  PyErr_Clear();  // Python 3.9 tells the slots only of a heap type.
  return bool(find_in_bases(source.get_type(), Text("__bool__")));
}

HUBKERNELS_OFTEN bool load_bool(handle source, bool convert, bool& value) {
  if (!source) return false;
  if (!PyBool_Check(source.ptr())) {
    if (PyLong_CheckExact(source.ptr()) ? !convert : !counts_as_bool(source, convert)) return false;
  }
  int truth = PyObject_IsTrue(source.ptr());
  if (truth < 0) return PyErr_Clear(), false;
  value = truth;
  return true;
}

HUBKERNELS_OFTEN bool load_text(handle source, std::string_view& value) {
  if (str::check_(source) || bytes::check_(source)) {
    value = utf8(source);
    if (!value.data()) PyErr_Clear();
    return value.data();
  }
  if (!source || !PyByteArray_Check(source.ptr())) return false;
  value = {PyByteArray_AsString(source.ptr()), size_t(PyByteArray_Size(source.ptr()))};
  return true;
}

// A char holds one of the first 256 code points. `text` is UTF-8, or null for None.
HUBKERNELS_OFTEN char only_character(const char* text, size_t size) {
  if (!text) throw value_error("Cannot convert None to a character");
  if (size == 0) throw value_error("Cannot convert empty string to a character");
  if (size == 1) return text[0];
  unsigned char lead = text[0];
  size_t first_size = lead < 0x80 ? 1 : lead >> 5 == 0b110 ? 2 : lead >> 4 == 0b1110 ? 3 : 4;
  if (first_size != size) throw value_error("Expected a character, but multi-character string found");
  if (lead >> 2 != 0b110000) throw value_error("Character code point not in range(0x100)");
  return char(lead << 6 | (text[1] & 0x3F));
}

HUBKERNELS_OFTEN PyObject* new_tuple(object* items, size_t count) {
  object made = owned(PyTuple_New(count));
  for (size_t i = 0; i < count; ++i) {
    if (!items[i]) return nullptr;
    PyTuple_SetItem(made.ptr(), i, items[i].release().ptr());
  }
  return made.release().ptr();
}

HUBKERNELS_RARELY void fail_to_cast(handle source, const std::type_info& wanted) {
  error_scope aside;  // A source's own caster may have left an exception.
  Text message("Unable to cast Python instance of type %S to C++ type ", source.get_type().ptr());
  if (kIsDetailed) message.add("'%U'", cpp_name(wanted).ptr());
  else message.add("'?' (%s details)", kHowToGetDetails);
  throw cast_error(message.c_str());
}

HUBKERNELS_RARELY void fail_to_move(handle source, const std::type_info& wanted) {
  PyObject* type = source.get_type().ptr();
  Text message(kIsDetailed ? "Unable to move from Python %S instance to C++ %U instance"
                           : "Unable to cast Python %S instance to C++ rvalue", type, cpp_name(wanted).ptr());
  message.add(": instance has multiple references");
  if (!kIsDetailed) message.add(" (%s details)", kHowToGetDetails);
  throw cast_error(message.c_str());
}

}  // namespace detail
HUBKERNELS_PYBIND_END
