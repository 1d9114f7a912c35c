int twice(int x) noexcept { return 2 * x; }
double twice(double x) { return 2 * x; }

struct Announcer {
  Announcer() { events.push_back("begin"); }
  ~Announcer() { events.push_back("end"); }
};

void bind_functions(py::module_& m) {
  auto three = [](int a, int b, int c) { return 100 * a + 10 * b + c; };
  m.def("unnamed", three, "A docstring");
  m.def("named", three, py::arg("a"), "b"_a = 2, py::arg_v("c", 3, "three"));
  m.def("marked", three, "a"_a, py::pos_only(), "b"_a = 2, py::kw_only(), "c"_a = 3);
  m.def("rest", [](int a, py::args rest, int b, py::kwargs named) { return py::make_tuple(a, rest, b, named); },
        "a"_a, "b"_a = 5);
  m.def("after_rest", [](py::args, double b, double c, py::kwargs) { return b + c; }, "b"_a, "c"_a);
  m.def("only_named", [](int a, const py::kwargs& named) { return py::make_tuple(a, named); }, "a"_a = 1, py::pos_only());
  m.def("defaults", [](py::object, std::string, Point, std::optional<int>, Colour) {}, "a"_a = py::none(),
        "b"_a = "two  words", "c"_a = Point{1, 2}, "d"_a = std::nullopt, "e"_a = Colour::kRed);
  m.def("not_none", [](Point* point) { return point->x; }, "point"_a.none(false));
  m.def("twice", py::overload_cast<int>(twice)).def("twice", py::overload_cast<double>(twice));
  m.def("by_keyword", [](double) { return "double"; }, py::kw_only(), "x"_a);
  m.def("by_keyword", [](std::string) { return "string"; }, "y"_a);
  m.def("counter", [count = 0]() mutable { return ++count; });
  m.def("guarded", [] { events.push_back("run"); }, py::call_guard<Announcer, py::gil_scoped_release>());
  m.def("in_thread", [](std::function<int(int)> callback) {
    py::gil_scoped_release released;
    int result = 0;
    std::thread([&result, callback] { result = callback(20); }).join();
    return result;
  });
  m.def("apply", [](const std::function<int(int)>& callback) { return callback ? callback(1) : -1; });
  m.def("is_direct", [](std::function<double(double)> callback) { return bool(callback.target<double (*)(double)>()); });
  m.def("filled", [](std::function<void(std::vector<int>&)> fill) {
    std::vector<int> items;
    return fill(items), items;
  });
  m.def("push", +[](std::vector<int>& items) noexcept { items.push_back(1); });
  m.def("name_twice", three, "a"_a, "b"_a = 2, "b"_a = 3);
  m.def("adder", [](int base) { return std::function<int(int)>([base](int x) { return base + x; }); });
  m.def("overload_attribute", [](py::module_ scope) { scope.def("version", [] {}); });
  m.def_submodule("outer").def_submodule("inner").def("f", [] { return 1; });
}
