// torch's types. tests/bridge compares these conversions with ATen's.
#include <torch/extension.h>

struct Holder {
  at::Tensor tensor;
};

template <typename T>
T same(T value) { return value; }

PYBIND11_MODULE(tensors, parent) {
  py::module_ m = parent.def_submodule("same");
#define SAME(...) m.def(#__VA_ARGS__, same<__VA_ARGS__>);
  SAME(at::Tensor) SAME(std::optional<at::Tensor>) SAME(std::vector<at::Tensor>) SAME(at::IntArrayRef) SAME(at::Device)
  SAME(at::ScalarType) SAME(at::Scalar) SAME(c10::complex<float>) SAME(int) SAME(double) SAME(bool) SAME(std::vector<int>)

  py::class_<Holder>(parent, "Holder").def(py::init<at::Tensor>()).def_readwrite("tensor", &Holder::tensor);
  parent.def("doubled", [](at::Tensor x) { return x + x; }, py::call_guard<py::gil_scoped_release>());
  parent.def("size", [](const at::Tensor& x, int dimension) { return x.size(dimension); }, py::arg("x"), py::arg("dimension"));
  parent.def("check", [](bool condition) {
    if (!condition) PyErr_SetString(PyExc_KeyError, "replaced");
    TORCH_CHECK(condition, "not so")
  });
  parent.def("default", [](at::Tensor x) { return x; }, py::arg("x") = at::ones({2, 2}));
}
