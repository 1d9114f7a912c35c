// scenarios.py passes each of its values to each function of the submodule `same`.
struct Metres {
  double value;
};
struct Grid {
  long x, y, z;
};
using Opaque = std::vector<short>;
PYBIND11_MAKE_OPAQUE(Opaque)

namespace pybind11 {
namespace detail {
template <>
struct type_caster<Metres> {
  PYBIND11_TYPE_CASTER(Metres, const_name("Metres[") + make_caster<double>::name + const_name("]"));
  bool load(handle source, bool convert) {
    make_caster<double> number;
    if (!number.load(source, convert)) return false;
    value.value = cast_op<double>(number);
    return true;
  }
  static handle cast(Metres source, return_value_policy, handle) { return py::str("{} m").format(source.value).release(); }
};
// It leaves a part of its value unset, and an exception if it refuses an int.
template <>
struct type_caster<Grid> {
  PYBIND11_TYPE_CASTER(Grid, const_name("Grid"));
  bool load(handle source, bool) {
    if (PyLong_CheckExact(source.ptr())) value.x = PyLong_AsLong(source.ptr());
    return !PyErr_Occurred();
  }
  static handle cast(Grid source, return_value_policy, handle) { return py::make_tuple(source.x, source.y, source.z).release(); }
};
}  // namespace detail
}  // namespace pybind11

template <typename T>
T same(T value) { return value; }

void bind_conversions(py::module_& parent) {
  py::class_<Opaque>(parent, "Opaque").def(py::init<>());
  py::module_ m = parent.def_submodule("same", "Each returns its argument");
#define SAME(...) m.def(#__VA_ARGS__, same<__VA_ARGS__>);
#define EXACT(...) SAME(__VA_ARGS__) m.def("exact " #__VA_ARGS__, same<__VA_ARGS__>, "x"_a.noconvert());
  EXACT(bool) EXACT(int) EXACT(uint8_t) EXACT(uint64_t) SAME(int64_t) EXACT(float) SAME(double)
  SAME(char) EXACT(const char*) SAME(std::string) SAME(std::string_view) EXACT(std::complex<double>)
  SAME(std::nullptr_t) SAME(Metres) SAME(Opaque) SAME(Point) EXACT(Point*) SAME(Colour)
  EXACT(std::vector<int>) SAME(std::vector<bool>) SAME(std::list<std::string>) SAME(std::array<int, 2>)
  EXACT(std::set<int>) EXACT(std::map<std::string, double>) SAME(std::pair<int, std::string>) SAME(std::tuple<>)
  SAME(std::optional<double>) SAME(std::variant<std::monostate, double, int, std::string>)
  SAME(Grid) SAME(std::vector<std::tuple<Grid>>)
  SAME(py::handle) SAME(py::object) SAME(py::none) SAME(py::bool_) SAME(py::int_) SAME(py::float_) SAME(py::str)
  SAME(py::bytes) SAME(py::tuple) SAME(py::list) SAME(py::dict) SAME(py::set) SAME(py::sequence) SAME(py::iterable)
  SAME(py::function) SAME(py::slice) SAME(py::type) SAME(py::typing::Tuple<float, py::ellipsis>)
#define CONVERT(Type) m.def("to " #Type, [](py::object source) { return Type(source); });
  CONVERT(py::bool_) CONVERT(py::int_) CONVERT(py::float_) CONVERT(py::str) CONVERT(py::bytes) CONVERT(py::list)
  CONVERT(py::dict) CONVERT(py::tuple)
  m.def("cast", [](py::handle source) { return source.cast<int>(); });
  m.def("cast to Grid", [](py::handle source) { source.cast<Grid>(); });
  m.def("address", [](void* pointer) { return pointer != nullptr; });
  m.def("overloaded", [](double) { return "double"; });
  m.def("overloaded", [](int) { return "int"; }, "Its own docstring");
  m.def("overloaded", [](bool) { return "bool"; });
  m.def("overloaded", [](const Point*) { return "point"; });
  m.def("overloaded", [](std::string) { return "string"; }, py::prepend());
}
