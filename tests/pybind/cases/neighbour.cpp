// A second module of the package. It has no stl.h, and is compiled with NDEBUG, which shortens pybind11's errors.
#define NDEBUG
#include <pybind11/pybind11.h>

#include "shared.h"

struct Unbound {};
struct Point3 : Point {};

PYBIND11_MODULE(neighbour, m) {
  m.def("mirror", [](const Point& point) { return Point{point.y, point.x}; });
  py::class_<Point3, Point>(m, "Point3").def(py::init<>());
  py::class_<Local>(m, "Local", py::module_local()).def(py::init<int>());
  m.def("local", [](const Local& local) { return Local{local.value + 1}; });
  m.def("mishap", [] { throw Mishap("next door"); });
  m.def("underflow", [] { throw std::underflow_error("too small"); });
  m.def("without_stl", [](std::vector<int> items) { return items; });
  m.def("push", +[](std::vector<int>& items) { items.push_back(2); });
  m.def("as_int", [](py::object source) { return source.cast<int>(); });
  m.def("pass_unbound", [](py::function callee) { callee(Unbound()); });
  m.def("bind_again", [](py::module_ scope) { py::class_<Point>(scope, "Again"); });
  m.def("claim_errors", [](py::module_ scope) { py::register_exception<std::runtime_error>(scope, "Error"); });
  m.def("bad_default", [](py::module_ scope) { scope.def("f", [](Unbound) {}, "x"_a = Unbound()); });
}
