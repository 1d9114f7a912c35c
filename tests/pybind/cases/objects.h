void bind_objects(py::module_& m) {
  m.def("collections", [](py::list items, py::dict table, py::sequence any) {
    py::list seen;
    for (py::handle item : items) seen.append(item + item);
    for (auto item : table) seen.append(py::make_tuple(item.first, item.second));
    for (auto item : any) seen.insert(0, item);
    items[0] = table["key"];
    auto variable = items[1];
    variable = 99;
    table[py::int_(7)] = items.size();
    py::tuple pair(2);
    pair[0] = table.contains("key");
    pair[1] = items.contains(5);
    return py::dict("seen"_a = seen, "pair"_a = pair, "length"_a = py::len(any), **py::dict("items"_a = items));
  });
  m.def("attributes", [](py::object owner) {
    owner.attr("copy") = owner.attr("value");
    py::setattr(owner, "other", py::float_(0.5));
    py::delattr(owner, "value");
    return py::make_tuple(py::hasattr(owner, "value"), py::getattr(owner, "value", py::str("gone")), py::repr(owner));
  });
  m.def("arithmetic", [](py::object a, py::object b) {
    py::object sum = a;
    sum += b;
    return py::make_tuple(sum, a, a < b, a.equal(b), a.is(b), a * py::int_(2));
  });
  m.def("forward", [](py::function callee, py::tuple rest, py::dict named) { return callee(1, *rest, "k"_a = "v", **named); });
  m.def("forward_any", [](py::function callee, py::object named) { return callee(**named); });
  m.def("moved_from", [](py::object source) { return py::list(std::move(source)), bool(source); });
  m.def("unfilled", [] {
    int count = 0;
    for (py::handle item : py::list(2)) count += !item;
    return count;
  });
  m.def("iterate", [](py::iterable items) {
    std::ostringstream text;
    for (py::handle item : items) text << item << ";";
    return text.str();
  });
  m.def("kinds", [](py::handle x) {
    return py::make_tuple(py::isinstance<py::int_>(x), py::isinstance<Point>(x), py::type::of(x), py::type::of<Point>());
  });
  m.def("window", [](py::slice range) {
    py::ssize_t start, stop, step, count;
    if (!range.compute(10, &start, &stop, &step, &count)) throw py::error_already_set();
    return std::make_tuple(start, stop, step, count);
  });
  m.def("capsule", [] { return py::capsule(new int(4), [](void* value) { events.push_back("freed"), delete (int*)value; }); });
  m.def("imported", [](const char* name) { return py::module_::import(name).attr("__name__").cast<std::string>(); });
  m.def("printed", [](py::object file) { py::print(1, "two", "sep"_a = "-", "file"_a = file); });
  m.def("printed_with", [](py::kwargs options) { py::print(1, 2, **options); });
  m.def("texts", [] { return py::make_tuple(py::bytes("a\0b", 3), py::str(py::bytes("x")), "y"_s, 'c', py::int_(~0ul)); });
}
