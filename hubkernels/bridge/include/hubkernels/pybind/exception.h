// A module's own exceptions, and its own ways to turn a C++ exception into Python's.
#pragma once

#include <hubkernels/pybind/function.h>

HUBKERNELS_PYBIND_BEGIN

// It sets Python's exception, or else throws, and then the next translator gets what it has thrown.
using ExceptionTranslator = void (*)(std::exception_ptr);

// The newest goes first, but those of this binary alone go before those for every module.
void register_exception_translator(ExceptionTranslator translate);
void register_local_exception_translator(ExceptionTranslator translate);

namespace detail {

PyObject* new_exception(handle scope, const char* name, handle base);

}  // namespace detail

template <typename Thrown>
class exception : public object {
 public:
  exception() = default;
  exception(handle scope, const char* name, handle base = PyExc_Exception)
      : object(detail::new_exception(scope, name, base), stolen_t()) {}
  void operator()(const char* message) const { set_error(*this, message); }

  static constexpr auto kHint = detail::const_name("Exception");
};

namespace detail {

template <typename Thrown>
exception<Thrown>& translate_to_new(handle scope, const char* name, handle base, void (*enlist)(ExceptionTranslator)) {
  static exception<Thrown>* kind = nullptr;  // It is never destroyed, because Python may have ended by then.
  if (!kind) kind = new exception<Thrown>(scope, name, base);
  enlist([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Thrown& error) {
      set_error(*kind, error.what());
    }
  });
  return *kind;
}

}  // namespace detail

template <typename Thrown>
exception<Thrown>& register_exception(handle scope, const char* name, handle base = PyExc_Exception) {
  return detail::translate_to_new<Thrown>(scope, name, base, register_exception_translator);
}

template <typename Thrown>
exception<Thrown>& register_local_exception(handle scope, const char* name, handle base = PyExc_Exception) {
  return detail::translate_to_new<Thrown>(scope, name, base, register_local_exception_translator);
}

HUBKERNELS_PYBIND_END
