// Signatures, and the docstrings and errors that show them.
#pragma once

#include <hubkernels/pybind/runtime/errors.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

// A parameter that allows no conversion is shown as a result is: `int`, and not all that converts to one.
HUBKERNELS_RARELY void add_type(Text& text, const TypeHint& type, Side side, bool converts) {
  for (const Word* word = type.words; word != type.words + type.size; ++word) {
    if (word->as_argument) {
      bool is_argument = (word->side == Side::kEither ? side : word->side) == Side::kArgument;
      text.add("%s", is_argument && converts ? word->as_argument : word->as_result);
    } else if (!word->type) {
      text.add("%zu", word->number);
    } else if (const Class* bound = find_class(*word->type)) {
      text.add("%S.", attribute(bound->python_type, "__module__").ptr());
      text.add("%S", attribute(bound->python_type, "__qualname__").ptr());
    } else {
      text.add("%U", cpp_name(*word->type).ptr());
    }
  }
}

// Runs of white space become one space, unless the value is a quoted string.
HUBKERNELS_RARELY object on_one_line(const object& shown) {
  ssize_t size = PyUnicode_GetLength(shown.ptr());
  if (size >= 2 && PyUnicode_ReadChar(shown.ptr(), 0) == '\'' && PyUnicode_ReadChar(shown.ptr(), size - 1) == '\'') {
    return shown;
  }
  return owned(PyUnicode_Join(Text(" ").ptr(), owned(PyUnicode_Split(shown.ptr(), nullptr, -1)).ptr()));
}

// Such as `(x: torch.Tensor, *, scale: float = 1.0) -> None`.
HUBKERNELS_RARELY object write_signature(const Overload& overload) {
  Text text("(");
  int number = overload.as_method ? -1 : 0;
  for (size_t i = 0; i < overload.count; ++i) {
    const Parameter& parameter = overload.parameters[i];
    if (i > 0) text.add(", ");
    if (parameter.type->role != Role::kPlain) {
      text.add(parameter.type->role == Role::kArgs ? "*args" : "**kwargs");
      continue;
    }
    if (i == overload.positional) text.add("*, ");
    if (parameter.name) text.add("%U: ", parameter.name.ptr());
    else text.add(number < 0 ? "self: " : "arg%d: ", number);
    ++number;
    add_type(text, *parameter.type, Side::kArgument, parameter.converts);
    if (parameter.shown_fallback) text.add(" = %U", on_one_line(parameter.shown_fallback).ptr());
    if (i + 1 == overload.positional_only) text.add(", /");
  }
  text.add(") -> ");
  add_type(text, *overload.result, Side::kResult, true);
  return std::move(text);
}

HUBKERNELS_RARELY Text write_docstring(const Overload& first) {
  Text text(first.next ? "%U(*args, **kwargs)\nOverloaded function.\n" : "", first.name.ptr());
  int number = 0;
  for (const Overload* overload = &first; overload; overload = overload->next) {
    if (first.next) text.add("\n%d. ", ++number);
    text.add("%U%U\n", first.name.ptr(), overload->signature.ptr());
    if (overload->doc && len(overload->doc)) text.add("\n%U\n", overload->doc.ptr());
  }
  return text;
}

HUBKERNELS_RARELY void raise_type_error(Text& message) {
  if (PyUnicode_Contains(message.ptr(), Text("std::").ptr())) {
    message.add("\n\nDid you forget to `#include <pybind11/stl.h>`? Or <pybind11/complex.h>,\n"
                "<pybind11/functional.h>, <pybind11/chrono.h>, etc. Some automatic\n"
                "conversions are optional and require extra headers to be included\n"
                "when compiling your pybind11 module.");
  }
  raise(PyExc_TypeError, message.c_str());
}

HUBKERNELS_RARELY void raise_for_result(const Overload& overload) {
  Text message("Unable to convert function return value to a Python type! The signature was\n\t%U",
               overload.signature.ptr());
  raise_type_error(message);
}

// `(self: Name, x: int) -> None` becomes `Name(x: int)`.
HUBKERNELS_RARELY void add_as_constructor(Text& text, const Overload& overload) {
  PyObject* signature = overload.signature.ptr();
  ssize_t end = PyUnicode_Find(signature, Text(") -> ").ptr(), 0, PY_SSIZE_T_MAX, -1);
  ssize_t comma = PyUnicode_Find(signature, Text(", ").ptr(), 0, end, 1);
  text.add("%U(", owned(PyUnicode_Substring(signature, sizeof("(self: ") - 1, comma < 0 ? end : comma)).ptr());
  text.add("%U)", owned(PyUnicode_Substring(signature, comma < 0 ? end : comma + 2, end)).ptr());
}

HUBKERNELS_RARELY void add_argument(Text& text, PyObject* argument) {
  object shown = {PyObject_Repr(argument), object::stolen_t()};
  if (!shown) PyErr_Clear();
  text.add(shown ? "%U" : "<repr raised Error>", shown.ptr());
}

HUBKERNELS_RARELY void raise_for_arguments(const Overload& first, const Given& given) {
  Text message("%U(): incompatible %s arguments. The following argument types are supported:\n", first.name.ptr(),
               first.as_constructor ? "constructor" : "function");
  {
    error_scope aside;  // A caster may have left an exception, which becomes the cause.
    int number = 0;
    for (const Overload* overload = &first; overload; overload = overload->next) {
      message.add("    %d. ", ++number);
      if (first.as_constructor) add_as_constructor(message, *overload);
      else message.add("%U", overload->signature.ptr());
      message.add("\n");
    }
    message.add("\nInvoked with: ");
    size_t start = first.as_constructor ? 1 : 0;
    for (size_t i = start; i < given.positional + given.named; ++i) {
      if (i == given.positional) message.add(i > start ? "; kwargs: " : "kwargs: ");
      else if (i > start) message.add(", ");
      if (i >= given.positional) message.add("%S=", PyTuple_GetItem(given.names, i - given.positional));
      add_argument(message, given.values[i]);
    }
  }
  raise_type_error(message);
}

}  // namespace detail
HUBKERNELS_PYBIND_END
