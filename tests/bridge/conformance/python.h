// What pybind11 converts.

struct Holder {
  Tensor tensor;
  std::vector<Tensor> history;
  Tensor swap(const Tensor& next) { return history.emplace_back(std::exchange(tensor, next)); }
};

struct Shared {
  Tensor tensor;
};

struct Row {};

static void bind_conversions(py::module_& m) {
  m.def("same", [](Tensor x) { return x; }, py::arg("x"));
  m.def("undefined", [] { return Tensor(); });
  m.def("optional", [](std::optional<Tensor> x) { return x; }, py::arg("x") = py::none());
  m.def("nested", [](std::map<std::string, std::vector<Tensor>> groups, std::tuple<Tensor, int> pair) {
    return std::make_pair(groups, std::get<0>(pair) * std::get<1>(pair));
  });
  m.def("overloaded", [](const Tensor& x) { return x.numel(); });
  m.def("overloaded", [](int64_t count) { return -count; });
  m.def("without_gil", [](Tensor x) { return x.exp(); }, py::call_guard<py::gil_scoped_release>());
  m.def("requires_grad", [](Tensor x) { return x.requires_grad(); }, py::call_guard<py::gil_scoped_release>());
  m.def("sizes", [](at::IntArrayRef sizes) { return sizes; });
  m.def("device", [](at::Device device) { return device; });
  m.def("dtype", [](at::ScalarType type) { return std::make_pair(type, std::string(c10::toString(type))); });
  m.def("values", [](at::MemoryFormat format, at::Layout layout, c10::complex<double> z) {
    return std::make_tuple(format, layout, z, at::Scalar(2), at::Scalar(2.5), at::Scalar(true), at::Scalar(z));
  });
  m.def("generator", [](at::Generator generator) { return at::rand({2}, generator); });
  m.def("double_in_place", [](Tensor x) { x.mul_(2).add_(x.index({0}).clone()); });
  m.def("sine_twice", [](Tensor x) { return x.sin().sin() * 2; });
  // Both modules register this class, as two packages would that were built from one source.
  py::class_<Shared>(m, "Shared").def(py::init<Tensor>()).def_readonly("tensor", &Shared::tensor);
  m.def("open", [](const Shared& shared) { return shared.tensor; });
  py::class_<Row>(m, "Row", py::module_local()).def(py::init<>()).def("__getitem__", [](const Row&, int i) {
    TORCH_CHECK_INDEX(i < 3, "past the end");
    return i;
  });
  py::class_<Holder>(m, "Holder", py::module_local())
      .def(py::init<>())
      .def_readwrite("tensor", &Holder::tensor)
      .def_readonly("history", &Holder::history)
      .def("swap", &Holder::swap);
}
