// pybind11's macros, its policies and its plain exceptions.
//
// Names in lower case are pybind11's own, and a source may use them. The others belong to the stand-ins.
#pragma once

#include <Python.h>
#include <cxxabi.h>
#include <hubkernels/python/module.h>
#include <pythread.h>

#include <forward_list>
#include <typeinfo>

// A source that asks must take the branch that it takes with the pybind11 of torch 2.13, even if that leads to a gap.
#define PYBIND11_VERSION_MAJOR 3
#define PYBIND11_VERSION_MINOR 0
#define PYBIND11_VERSION_MICRO 4
#define PYBIND11_VERSION_PATCH 4
#define PYBIND11_VERSION_HEX 0x030004F0
#define PYBIND11_CPP14
#define PYBIND11_CPP17
#if __cplusplus >= 202002L
#define PYBIND11_CPP20
#endif
#define PYBIND11_HAS_INTERNALS_WITH_SMART_HOLDER_SUPPORT 1
#define PYBIND11_HAS_NATIVE_ENUM 1
#define PYBIND11_HAS_OPTIONAL 1
#define PYBIND11_HAS_STRING_VIEW 1
#define PYBIND11_HAS_VARIANT 1
#if !defined(NDEBUG) && !defined(PYBIND11_DETAILED_ERROR_MESSAGES)
#define PYBIND11_DETAILED_ERROR_MESSAGES
#endif

#define PYBIND11_EXPORT __attribute__((visibility("default")))
#define PYBIND11_NAMESPACE pybind11 __attribute__((visibility("hidden")))
#define PYBIND11_NAMESPACE_BEGIN(name) namespace name {
#define PYBIND11_NAMESPACE_END(name) }
#define PYBIND11_STRINGIFY(text) #text
#define PYBIND11_TOSTRING(text) PYBIND11_STRINGIFY(text)
#define PYBIND11_CONCAT(first, second) first##second
#define PYBIND11_TYPE(...) __VA_ARGS__

// The inline namespace keeps our symbols apart from those of real pybind11.
#define HUBKERNELS_PYBIND_BEGIN namespace PYBIND11_NAMESPACE { inline namespace bridged {
#define HUBKERNELS_PYBIND_END }}

// For the functions of runtime/. The compiler spends little time on those that are rarely called.
#define HUBKERNELS_OFTEN [[gnu::noinline]] inline
#define HUBKERNELS_RARELY [[gnu::cold, gnu::noinline]] inline

HUBKERNELS_PYBIND_BEGIN

using ssize_t = Py_ssize_t;
using size_t = std::size_t;

enum class return_value_policy : uint8_t {
  automatic, automatic_reference, take_ownership, copy, move, reference, reference_internal
};

class builtin_exception : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  virtual void set_error() const = 0;
};

#define HUBKERNELS_EXCEPTION(Name, PythonName)                                        \
  class Name : public builtin_exception {                                             \
   public:                                                                            \
    using builtin_exception::builtin_exception;                                       \
    Name() : Name("") {}                                                              \
    void set_error() const override { PyErr_SetString(PyExc_##PythonName, what()); }  \
  };
HUBKERNELS_EXCEPTION(attribute_error, AttributeError)
HUBKERNELS_EXCEPTION(buffer_error, BufferError)
HUBKERNELS_EXCEPTION(cast_error, RuntimeError)
HUBKERNELS_EXCEPTION(import_error, ImportError)
HUBKERNELS_EXCEPTION(index_error, IndexError)
HUBKERNELS_EXCEPTION(key_error, KeyError)
HUBKERNELS_EXCEPTION(reference_cast_error, RuntimeError)
HUBKERNELS_EXCEPTION(stop_iteration, StopIteration)
HUBKERNELS_EXCEPTION(type_error, TypeError)
HUBKERNELS_EXCEPTION(value_error, ValueError)
#undef HUBKERNELS_EXCEPTION

[[noreturn]] inline void pybind11_fail(const char* reason) { throw std::runtime_error(reason); }
[[noreturn]] inline void pybind11_fail(const std::string& reason) { throw std::runtime_error(reason); }

// Puts Python's current exception aside for a scope.
struct error_scope {
  error_scope() { PyErr_Fetch(&type, &value, &trace); }
  error_scope(const error_scope&) = delete;
  ~error_scope() { PyErr_Restore(type, value, trace); }
  PyObject *type, *value, *trace;
};

class gil_scoped_acquire {
 public:
  gil_scoped_acquire() : state_(PyGILState_Ensure()) {}
  gil_scoped_acquire(const gil_scoped_acquire&) = delete;
  ~gil_scoped_acquire() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

class gil_scoped_release {
 public:
  gil_scoped_release() : thread_(PyEval_SaveThread()) {}
  gil_scoped_release(const gil_scoped_release&) = delete;
  ~gil_scoped_release() { PyEval_RestoreThread(thread_); }

 private:
  PyThreadState* thread_;
};

namespace detail {

using std::conditional_t;
using std::enable_if_t;
using std::remove_cv_t;
using std::remove_reference_t;

template <typename T> struct Bare { using type = T; };
template <typename T> struct Bare<const T> : Bare<T> {};
template <typename T> struct Bare<T*> : Bare<T> {};
template <typename T> struct Bare<T&> : Bare<T> {};
template <typename T> struct Bare<T&&> : Bare<T> {};
template <typename T, size_t kSize> struct Bare<T[kSize]> : Bare<T> {};
template <typename T, size_t kSize> struct Bare<const T[kSize]> : Bare<T> {};

// A type without const, pointers, references and extents.
template <typename T>
using intrinsic_t = typename Bare<T>::type;

template <typename...>
constexpr bool kNever = false;

#ifdef PYBIND11_DETAILED_ERROR_MESSAGES
constexpr bool kIsDetailed = true;
#else
constexpr bool kIsDetailed = false;
#endif

// Throws Python's current exception as `error_already_set`.
[[noreturn]] void throw_python_error();

// For the functions of Python that return null or -1 after an exception.
inline PyObject* checked(PyObject* result) {
  if (!result) throw_python_error();
  return result;
}
inline ssize_t checked(ssize_t result) {
  if (result == -1) throw_python_error();
  return result;
}

}  // namespace detail
HUBKERNELS_PYBIND_END
