// Lets Python call an op's function without torch's dispatcher, which costs a small call as much as its launch.
//
// A direct call runs only if the dispatcher would do nothing but reach that very function: the tensors are plain, and
// no mode or profiler is listening. Any other call, and any that fails, is made again through the dispatcher. So only
// ops that change none of their arguments may be direct, and autograd is the caller's concern.
#pragma once

#include <Python.h>

#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "common.h"

namespace activation::direct {

bool is_anything_listening();

// Each gives false for an object that is not plainly of its type.
bool read(PyObject* object, std::optional<Tensor>& value);
bool read(PyObject* object, std::optional<std::optional<Tensor>>& value);
bool read(PyObject* object, std::optional<std::string>& value);
bool read(PyObject* object, std::optional<int64_t>& value);
bool read(PyObject* object, std::optional<double>& value);
bool read(PyObject* object, std::optional<bool>& value);

// A new reference, or null with Python's error set.
PyObject* to_python(const Tensor& tensor);
inline PyObject* to_python(const std::optional<Tensor>& tensor) { return tensor ? to_python(*tensor) : nullptr; }
inline PyObject* to_python(bool answer) { return PyBool_FromLong(answer); }

template <typename... Tensors>
PyObject* to_python(const std::tuple<Tensors...>& tensors) {
  static constexpr char kFormat[] = {(static_cast<void>(sizeof(Tensors)), 'N')..., '\0'};
  return std::apply([](const auto&... each) { return Py_BuildValue(kFormat, to_python(each)...); }, tensors);
}

// Other threads run while a kernel does, or while its launch waits for room in the queue.
class WithoutGil {
 public:
  ~WithoutGil() { PyEval_RestoreThread(state_); }

 private:
  PyThreadState* const state_ = PyEval_SaveThread();
};

// Null if the call is one for the dispatcher. A test of tensors computes nothing, so it concerns no listener.
template <typename Result, typename... Parameters>
PyObject* try_call(Result (*function)(Parameters...), PyObject* arguments) {
  constexpr bool kIsTest = std::is_same_v<Result, bool>;
  if (PyTuple_Size(arguments) != sizeof...(Parameters) || (!kIsTest && is_anything_listening())) return nullptr;
  std::tuple<std::optional<std::decay_t<Parameters>>...> values;
  int place = 0;
  const auto read_all = [&](auto&... each) { return (read(PyTuple_GetItem(arguments, place++), each) && ...); };
  const auto run = [&](const auto&... each) {
    std::optional<WithoutGil> released;
    if (!kIsTest) released.emplace();
    return function(*each...);
  };
  return std::apply(read_all, values) ? to_python(std::apply(run, values)) : nullptr;
}

template <auto kFunction>
PyObject* call(PyObject* dispatched, PyObject* arguments) {
  try {
    if (PyObject* result = try_call(kFunction, arguments)) return result;
  } catch (const std::exception&) {
    // The second attempt raises it as torch does.
  }
  PyErr_Clear();
  return PyObject_CallObject(dispatched, arguments);
}

template <auto kFunction>
constexpr PyMethodDef function(const char* name) {
  return {name, call<kFunction>, METH_VARARGS, nullptr};
}

std::span<PyMethodDef> activation_functions();
std::span<PyMethodDef> norm_functions();

// Python's `direct(name, dispatched)`: the direct form of the function with that name, or `dispatched` if it has none.
PyObject* bind(PyObject* module, PyObject* arguments);

}  // namespace activation::direct
