// Exceptions on their way from Python to C++, and back.
#pragma once

#include <hubkernels/pybind/runtime/text.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

HUBKERNELS_RARELY void throw_python_error() { throw error_already_set(); }

// The frame that raised, and those that called it.
HUBKERNELS_RARELY void add_frames(Text& text, object trace) {
  while (!attribute(trace, "tb_next").is_none()) trace = attribute(trace, "tb_next");
  text.add("\n\nAt:\n");
  for (object frame = attribute(trace, "tb_frame"); !frame.is_none(); frame = attribute(frame, "f_back")) {
    object code = attribute(frame, "f_code");
    text.add("  %S", attribute(code, "co_filename").ptr());
    text.add("(%S): ", attribute(frame, "f_lineno").ptr());
    text.add("%S\n", attribute(code, "co_name").ptr());
  }
}

constexpr const char* kUnavailable = "<MESSAGE UNAVAILABLE DUE TO ANOTHER EXCEPTION>";

// The result is bytes.
HUBKERNELS_RARELY object describe_exception(handle value, const object& trace) {
  Text text("%U: ", python_name(value.get_type()).ptr()), message, failure;
  try {
    message.add("%U", owned(PyObject_Str(value.ptr())).ptr());
  } catch (const error_already_set& error) {
    message.add(kUnavailable);
    failure.add("%s\nMESSAGE UNAVAILABLE DUE TO EXCEPTION: %s", trace ? "" : "\n", error.what());
  }
  if (object notes = attribute_if_any(value, "__notes__")) {
    message.add("\n__notes__ (len=%zd):\n", len(notes));
    message.add("%U", owned(PyUnicode_Join(Text("\n").ptr(), notes.ptr())).ptr());
  }
  text.add(len(message) ? "%U" : "<EMPTY MESSAGE>", message.ptr());
  if (trace) add_frames(text, trace);
  text.add("%U", failure.ptr());
  return owned(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "backslashreplace"));
}

// If Python has an exception already, that becomes the cause.
HUBKERNELS_RARELY void raise(PyObject* kind, const char* message) {
  if (PyErr_Occurred()) raise_from(kind, message);
  else PyErr_SetString(kind, message);
}

inline PyObject* python_kind_of(const std::exception* error) {
  if (dynamic_cast<const std::bad_alloc*>(error)) return PyExc_MemoryError;
  if (dynamic_cast<const std::out_of_range*>(error)) return PyExc_IndexError;
  if (dynamic_cast<const std::overflow_error*>(error)) return PyExc_OverflowError;
  bool is_of_value = dynamic_cast<const std::domain_error*>(error) || dynamic_cast<const std::length_error*>(error) ||
                     dynamic_cast<const std::invalid_argument*>(error) || dynamic_cast<const std::range_error*>(error);
  return is_of_value ? PyExc_ValueError : PyExc_RuntimeError;
}

// The last translator, which takes everything. A nested exception becomes the cause.
HUBKERNELS_RARELY void translate_standard(std::exception_ptr thrown) {
  bool is_nested = false;
  try {
    std::rethrow_exception(thrown);
  } catch (const std::nested_exception& outer) {
    is_nested = true;
    if (outer.nested_ptr() && outer.nested_ptr() != thrown) translate_standard(outer.nested_ptr());
  } catch (...) {
  }
  try {
    std::rethrow_exception(thrown);
  } catch (error_already_set& error) {
    error.restore();
  } catch (const builtin_exception& error) {
    error.set_error();
  } catch (const std::exception& error) {
    raise(python_kind_of(&error), error.what());
  } catch (...) {
    raise(PyExc_RuntimeError, is_nested ? "Caught an unknown nested exception!" : "Caught an unknown exception!");
  }
}

inline const Translator* local_translators = nullptr;

// Says whether a translator has taken the exception. Each gets what the one before it has thrown.
HUBKERNELS_RARELY bool offer(const Translator* translator, std::exception_ptr& thrown) {
  for (; translator; translator = translator->next) {
    try {
      return translator->translate(thrown), true;
    } catch (...) {
      thrown = std::current_exception();
    }
  }
  return false;
}

// Call this in a `catch` block. It makes the exception Python's current one.
HUBKERNELS_RARELY void translate_current() {
  static constexpr Translator kStandard = {translate_standard, nullptr};
  static constexpr Translator kTorch = {hubkernels::python::translate, &kStandard};
  std::exception_ptr for_local = std::current_exception(), for_others = for_local;
  if (!offer(local_translators, for_local) && !offer(registry().translators, for_others)) offer(&kTorch, for_others);
}

// Runs C++ for a caller in Python, to which no exception may be thrown.
template <typename Result, typename Body>
Result for_python(Result failure, Body body) {
  try {
    return body();
  } catch (error_already_set& error) {
    error.restore();
  } catch (abi::__forced_unwind&) {
    throw;  // Python is ending this thread.
  } catch (...) {
    translate_current();
  }
  return failure;
}

[[noreturn]] HUBKERNELS_RARELY void fail_for_taken(const char* name) {
  pybind11_fail(Text("Error during initialization: multiple incompatible definitions with name \"%s\"", name).c_str());
}

HUBKERNELS_RARELY PyObject* new_exception(handle scope, const char* name, handle base) {
  if (has_own_attribute(scope, name)) fail_for_taken(name);
  Text full_name("%S.%s", attribute(scope, "__name__").ptr(), name);
  object kind = owned(PyErr_NewException(full_name.c_str(), base.ptr(), nullptr));
  setattr(scope, name, kind);
  return kind.release().ptr();
}

}  // namespace detail

HUBKERNELS_RARELY error_already_set::error_already_set() {
  PyErr_Fetch(&type_.ptr(), &value_.ptr(), &trace_.ptr());
  if (!type_) pybind11_fail("Internal error: pybind11::error_already_set called while Python error indicator not set.");
  PyErr_NormalizeException(&type_.ptr(), &value_.ptr(), &trace_.ptr());
}

HUBKERNELS_RARELY error_already_set::error_already_set(const error_already_set& other) : std::exception() {
  gil_scoped_acquire gil;
  type_ = other.type_, value_ = other.value_, trace_ = other.trace_;
}

HUBKERNELS_RARELY error_already_set::~error_already_set() {
  gil_scoped_acquire gil;
  error_scope aside;
  for (object* member : {&type_, &value_, &trace_, &message_}) member->release().dec_ref();
}

HUBKERNELS_RARELY const char* error_already_set::what() const noexcept {
  gil_scoped_acquire gil;
  error_scope aside;
  try {
    if (!message_) message_ = detail::describe_exception(value_, trace_);
    return PyBytes_AsString(message_.ptr());
  } catch (const error_already_set&) {
    return detail::kUnavailable;
  }
}

HUBKERNELS_RARELY void error_already_set::restore() {
  PyErr_Restore(type_.inc_ref().ptr(), value_.inc_ref().ptr(), trace_.inc_ref().ptr());
}

HUBKERNELS_RARELY void raise_from(PyObject* kind, const char* message) {
  error_already_set cause;
  if (cause.trace()) PyException_SetTraceback(cause.value().ptr(), cause.trace().ptr());
  PyErr_SetString(kind, message);
  error_already_set effect;
  PyException_SetCause(effect.value().ptr(), cause.value().inc_ref().ptr());
  PyException_SetContext(effect.value().ptr(), cause.value().inc_ref().ptr());
  effect.restore();
}

inline void register_exception_translator(ExceptionTranslator translate) {
  detail::registry().translators = new detail::Translator{translate, detail::registry().translators};
}

inline void register_local_exception_translator(ExceptionTranslator translate) {
  detail::local_translators = new detail::Translator{translate, detail::local_translators};
}

HUBKERNELS_PYBIND_END
