// What has happened to the C++ objects. `take_events` empties it.
std::vector<std::string> events;

struct Tracked {
  explicit Tracked(int id) : id(id) {}
  Tracked(const Tracked& other) : id(other.id) { events.push_back("copy"); }
  Tracked(Tracked&& other) : id(other.id) { events.push_back("move"); }
  Tracked& operator=(const Tracked&) = default;
  ~Tracked() { events.push_back("destroy " + std::to_string(id)); }
  int id;
};

struct Owner {
  Tracked member{1};
  std::unique_ptr<Tracked> unique = std::make_unique<Tracked>(2);
  std::vector<Point> points{{1, 2}};
  static inline int total = 3;
  int scaled(int factor) const { return member.id * factor; }
  void set(int id) noexcept { member.id = id; }
};

struct Animal {
  virtual ~Animal() = default;
  virtual std::string sound() const { return "?"; }
};
struct Tagged {
  virtual ~Tagged() = default;
  int tag = 7;
};
struct Dog : Tagged, Animal {
  std::string sound() const override { return "woof"; }
};
struct Bird : Animal {};
struct Cat : Animal {};  // It is not bound.

struct Node : std::enable_shared_from_this<Node> {
  virtual ~Node() = default;
  Tracked tracked{5};
};
struct Leaf : Node {};
struct InPlace {
  Tracked tracked;
};
struct Pooled {
  void operator()(Pooled* value) const { events.push_back("returned"), delete value; }
};
struct Bag {
  int size;
};

Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y}; }
Point operator*(int factor, Point a) { return {factor * a.x, factor * a.y}; }
Point operator-(Point a) { return -1 * a; }
Point& operator+=(Point& a, Point b) { return a = a + b; }
bool operator==(Point a, Point b) { return a.x == b.x && a.y == b.y; }

void bind_classes(py::module_& m) {
  using Policy = py::return_value_policy;
  m.def("take_events", [] { return std::exchange(events, {}); });
  py::class_<Point>(m, "Point", "A docstring")
      .def(py::init<>())
      .def(py::init<int, int>(), "x"_a, "y"_a = 0)
      .def(py::init([](const std::string& text) { return text.empty() ? nullptr : new Point{int(text.size())}; }))
      .def_readwrite("x", &Point::x, "The first")
      .def_readonly("y", &Point::y)
      .def(py::self + py::self).def(int() * py::self).def(-py::self).def(py::self += py::self).def(py::self == py::self)
      .def_static("origin", [] { return Point(); })
      .def("__repr__", [](const Point& point) { return py::str("Point({}, {})").format(point.x, point.y); })
      .def(py::pickle([](const Point& point) { return py::make_tuple(point.x, point.y); },
                      [](py::tuple state) { return Point{state[0].cast<int>(), state[1].cast<int>()}; }));
  py::class_<Local>(m, "Local", py::module_local(), py::is_final()).def(py::init<int>()).def_readonly("value", &Local::value);

  py::class_<Tracked>(m, "Tracked").def(py::init<int>()).def_readwrite("id", &Tracked::id);
  py::class_<Owner> owner(m, "Owner");
  owner.def(py::init<>())
      .def_readwrite("member", &Owner::member)
      .def_property_readonly("unique", [](const Owner& self) -> auto& { return self.unique; })
      .def_readwrite("points", &Owner::points)
      .def_readwrite_static("total", &Owner::total)
      .def_property_readonly_static("kind", [](py::object kind) { return kind; })
      .def_property("id", [](const Owner& self) { return self.member.id; }, &Owner::set, "The member's")
      .def("scaled", &Owner::scaled, "factor"_a = 2)
      .def("copied", [](Owner& self) -> Tracked& { return self.member; })
      .def("moved", [](Owner& self) -> Tracked& { return self.member; }, Policy::move)
      .def("referred", [](Owner& self) { return &self.member; }, Policy::reference)
      .def("internal", [](Owner& self) { return &self.member; }, Policy::reference_internal)
      .def("give_up", [](Owner& self) { return std::move(self.unique); })
      .def("adopt", [](Owner&, py::object) {}, py::keep_alive<1, 2>());
  m.def("by_value", [](Tracked tracked) { return tracked; });
  m.def("by_pointer", [](int id) { return id ? new Tracked(id) : nullptr; });
  m.def("by_unique", [](int id) { return std::make_unique<Tracked>(id); });
  m.def("in_list", [] { return std::vector<Tracked>(1, Tracked(8)); });
  m.def("tie", [](py::object nurse, py::object) { return nurse; }, py::keep_alive<0, 2>());
  m.def("uncopyable", []() -> Owner& { static Owner* kept = new Owner; return *kept; });
  m.def("take_over", [](py::function make) { return make().cast<Tracked>().id; });
  m.def("take_over_in_steps", [](py::function make) {
    py::object made = make(), moved = std::move(made).cast<py::object>();
    return std::move(moved).cast<Tracked>().id;
  });

  py::class_<Animal>(m, "Animal").def(py::init<>()).def("sound", &Animal::sound);
  py::class_<Tagged>(m, "Tagged").def_readonly("tag", &Tagged::tag);
  py::class_<Dog, Tagged, Animal>(m, "Dog").def(py::init<>());
  m.def("animal", [](bool is_dog) { return is_dog ? (Animal*)new Dog : new Cat; });
  py::class_<Bird, Animal>(m, "Bird");
  m.def("visit", [](py::function visitor) { Bird bird; return visitor(static_cast<Animal&>(bird)); });
  m.def("same_animal", [](Animal* animal) { return animal; });

  py::class_<Node, std::shared_ptr<Node>> node(m, "Node");
  node.def(py::init<>()).def("owners", [](Node& self) { return self.weak_from_this().use_count(); });
  py::class_<Leaf, std::shared_ptr<Leaf>>(node, "Leaf", node).def(py::init([] { return std::make_shared<Leaf>(); }));
  static std::shared_ptr<Node> kept;
  m.def("keep", [](std::shared_ptr<Node> next) { return std::exchange(kept, next); });
  m.def("kept_raw", [] { return kept.get(); }, Policy::reference);
  m.def("shared_point", [](std::shared_ptr<Point>) {});
  m.def("make_shared_point", [] { return std::make_shared<Point>(); });

  py::class_<Pooled, std::shared_ptr<Pooled>>(m, "Pooled_v1.5")
      .def(py::init([] { return std::unique_ptr<Pooled, Pooled>(new Pooled); }));

  py::class_<InPlace> in_place(m, "InPlace");
  in_place.attr("__init__") = py::cpp_function([](InPlace& self, int id) {
    if (id < 0) throw py::value_error("negative");
    new (&self) InPlace{Tracked(id)};
  }, py::name("__init__"), py::is_method(in_place));
  in_place.def(py::init([](double) { return new InPlace{Tracked(0)}; }))
      .def("__init__", [](py::object self, int a, int b) { self.attr("__init__")(a + b); });
  py::class_<Bag>(m, "Bag", py::dynamic_attr())
      .def(py::init<int>())
      .def("__len__", [](const Bag& bag) { return bag.size; })
      .def(py::pickle([](py::object self) { return py::make_tuple(py::len(self), py::getattr(self, "__dict__")); },
                      [](py::tuple state) { return std::make_pair(Bag{state[0].cast<int>()}, state[1].cast<py::dict>()); }));
}

enum class Colour : char { kRed = 1, kBlue = 2 };
enum Flags { kRead = 1, kWrite = 2 };

void bind_enums(py::module_& m) {
  py::enum_<Colour>(m, "Colour", "A docstring", py::arithmetic())
      .value("RED", Colour::kRed, "Warm")
      .value("BLUE", Colour::kBlue);
  py::enum_<Flags>(m, "Flags", py::arithmetic()).value("READ", kRead).value("WRITE", kWrite).export_values();
}
