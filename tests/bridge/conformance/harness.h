// Every file in this folder compiles both against ATen and against the bridge.
// A case gets two tensors, `x` and `y`, and shows values. Python compares what the two builds showed.
#pragma once

// Some libraries declare the class themselves, before or after they include torch.
namespace at {
class Tensor;
}

#ifdef WITH_BRIDGE
#include <torch/extension.h>
#else  // Most of ATen's torch/extension.h is modules and optimizers, which are slow to compile.
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/library.h>
#include <torch/nn/functional/padding.h>
#include <torch/types.h>
#include <torch/utils.h>
namespace c10 {
using string_view = std::string_view;  // The bridge keeps this name, which torch 2.16 no longer has.
}
#endif

using at::Tensor;

inline py::object plain(const Tensor& tensor) { return py::cast(tensor); }
inline py::object plain(const std::vector<Tensor>& tensors) { return py::cast(tensors); }
inline py::object plain(const at::Scalar& value) { return py::str(c10::str(value.type(), ' ', value)); }
template <typename... T>
py::object plain(const std::tuple<T...>& values) { return py::cast(values); }
template <typename T>
py::object plain(const T& value) {
  std::ostringstream text;
  text << std::setprecision(17) << value;
  return py::str(text.str());
}

// Call this in a `catch` block. It gives the exception that Python would get.
inline py::object current_error() {
#ifdef WITH_BRIDGE
  auto error = py::reinterpret_steal<py::object>(hubkernels::python::caught().release());
#else
  torch::translate_exception_to_python(std::current_exception());
  py::object error = py::error_already_set().value();
#endif
  // Checkpointing ends its second run with an exception of its own.
  if (std::string(py::str(py::type::of(error))).find("StopRecomputation") != std::string::npos) {
#ifndef WITH_BRIDGE
    PyErr_SetObject(py::type::of(error).ptr(), error.ptr());  // ATen's C++ exception only says that one is set.
#endif
    throw;
  }
  return error.attr("with_traceback")(py::none());
}

struct Shown {
  py::list values;
  void add(const char* source, const py::object& value) { values.append(py::make_tuple(source, value)); }
  void failed(const char* source) { add(source, current_error()); }
};

#define SHOW(...) try { shown.add(#__VA_ARGS__, plain(__VA_ARGS__)); } catch (...) { shown.failed(#__VA_ARGS__); }
#define RUN(...) try { __VA_ARGS__; shown.add(#__VA_ARGS__, py::none()); } catch (...) { shown.failed(#__VA_ARGS__); }

using Case = void (*)(Shown& shown, Tensor x, Tensor y);

static std::map<std::string, Case> cases;

// The prefix of a case's name says which inputs it gets: see INPUTS in test_conformance.py.
#define CASE(name)                                              \
  static void name(Shown&, Tensor, Tensor);                     \
  static const bool name##_is_listed = (cases[#name] = name);   \
  static void name(Shown& shown, Tensor x, Tensor y)

static void bind_cases(py::module_& module) {
  py::list names;
  for (const auto& entry : cases) names.append(entry.first);
  module.attr("cases") = names;
  module.def("run", [](const std::string& name, Tensor x, Tensor y) {
    Shown shown;
    cases.at(name)(shown, x, y);
    return shown.values;
  });
}
