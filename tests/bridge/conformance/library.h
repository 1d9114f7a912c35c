// Operators, registered in every form. Python calls them as torch.ops.<module>.<name>.

static Tensor twice(const Tensor& x) { return x * 2; }
static Tensor thrice(const Tensor& x) { return x * 3; }
static void write_to(Tensor& out, const Tensor& x) { out.copy_(x); }
static Tensor& write_and_return(Tensor& out) { return out.zero_(); }

static std::string numbers_and_text(int64_t count, double scale, bool flag, const std::string& text, c10::string_view view) {
  return c10::str(count, ' ', scale, ' ', flag, ' ', text, ' ', view);
}

static std::tuple<Tensor, int64_t, double, bool> optionals(const std::optional<Tensor>& x, std::optional<int64_t> count,
                                                           std::optional<double> scale, at::OptionalIntArrayRef dims,
                                                           std::optional<std::string> text) {
  return {x.value_or(Tensor()), count.value_or(-1) + (dims ? dims->size() : 100), scale.value_or(0.5), text == "a"};
}

static std::vector<Tensor> lists(at::TensorList xs, const std::vector<Tensor>& ys, at::IntArrayRef dims, std::vector<double> scales,
                                 const c10::List<std::optional<Tensor>>& maybe, c10::List<bool> flags) {
  return {xs[0], ys.back() * scales[1], xs[1].sum(dims), maybe.get(1).value_or(xs[0]) + flags.get(0) + maybe.get(0).has_value()};
}

static Tensor enumerations(at::ScalarType type, at::Device device, std::optional<at::ScalarType> other, at::MemoryFormat format) {
  return at::empty({1, 2, 2, 2}, at::dtype(other.value_or(type)).device(device), format).zero_();
}

#ifdef WITH_BRIDGE
#define LIBRARY TORCH_LIBRARY
#else  // Torch 2.10 does not yet expand the name.
#define LIBRARY(name, m) TORCH_LIBRARY(name, m)
#endif

LIBRARY(TORCH_EXTENSION_NAME, m) {
  m.def("inferred", &twice);
  m.def("inferred.other", TORCH_FN(thrice));
  m.def("declared(Tensor x) -> Tensor", twice);
  m.def("numbers_and_text", numbers_and_text).def("optionals", optionals).def("lists", lists);
  m.def("nothing", [] {});
  m.def("maybe", [](bool some, const Tensor& x) { return some ? std::optional<Tensor>(x) : std::nullopt; });
  m.def("sizes", [](const Tensor& x) { return x.sizes().vec(); });
  m.def("refuse", [](const Tensor& x) { TORCH_CHECK(x.dim() == 7, "rank ", x.dim()) });
  m.def("out_of_range", [](const Tensor& x) { TORCH_CHECK_INDEX(false, "no such row") });
  m.def("singular", [](const Tensor& x) { return at::linalg_inv(x.mm(x.t()) * 0); });
  m.def("fill", [](Tensor x) { x.fill_(7); });
  m.def("with_scalar", [](const Tensor& x, const at::Scalar& n) { return std::tuple(x * n, -n); });
  m.def("with_gaps", [](const Tensor& x, const at::Scalar& n) { return std::tuple(std::vector{x * n, Tensor(), x}, Tensor()); });
  m.def("with_defaults(Tensor(a!) x, Scalar[] ns, Scalar? n=2, *, Generator? g=None, ScalarType t=float) -> str",
        [](Tensor& x, at::ArrayRef<at::Scalar> ns, const std::optional<at::Scalar>& n, std::optional<at::Generator> g, at::ScalarType t) {
          TORCH_CHECK_VALUE(n, "no number");
          if (g) x.uniform_(0, 1, g);
          return c10::str(ns.size(), *n, n->type(), t);
        });
  m.def("run", [](const std::string& name, const Tensor& x, const Tensor& y) {
    py::gil_scoped_acquire gil;
    Shown shown;
    cases.at(name)(shown, x, y);
    std::vector<Tensor> tensors;
    for (py::handle pair : shown.values) {
      py::object value = pair.cast<py::tuple>()[1];
      if (py::hasattr(value, "grad_fn")) tensors.push_back(value.cast<Tensor>());
    }
    return tensors;
  });
  m.def("keyed(Tensor x) -> Tensor", torch::dispatch(at::kCPU, &twice));
  m.def("write(Tensor! out, Tensor x) -> ()");
  m.impl("write", torch::kCPU, &write_to);
  m.def(torch::schema("write_and_return(Tensor(a!) out) -> Tensor(a!)"));
  m.impl("write_and_return", c10::DispatchKey::CompositeExplicitAutograd, &write_and_return);
  m.def("enumerations(ScalarType type, Device device, *, ScalarType? other=None, MemoryFormat format=contiguous_format) -> Tensor");
  m.impl("enumerations", &enumerations);
  m.def("defaults(Tensor x, SymInt count=2, int[2] dims=[0, 1], str text='a, (b') -> (Tensor sum, str text)",
        [](const Tensor& x, int64_t count, at::IntArrayRef dims, std::string text) { return std::tuple(x.sum(dims) * count, text); });
  m.def(TORCH_SELECTIVE_SCHEMA(C10_STRINGIZE(TORCH_EXTENSION_NAME) "::by_device(Tensor x) -> Tensor"));
}

TORCH_LIBRARY_FRAGMENT(TORCH_EXTENSION_NAME, m) {
  using Key = c10::DispatchKey;
  m.def("by_key(Tensor x) -> str");
  for (Key key : {Key::CPU, Key::CUDA, Key::HIP, Key::Meta, Key::MPS, Key::XPU, Key::PrivateUse1, Key::SparseCPU, Key::SparseCUDA}) {
    m.impl("by_key", key, [key](const Tensor&) { return std::string(c10::toString(key)); });
  }
  m.def("by_alias(Tensor x) -> Tensor");
  for (Key key : {c10::kAutograd, Key::AutogradCPU, Key::AutogradCUDA, Key::BackendSelect, Key::CompositeImplicitAutograd}) {
    m.impl("by_alias", key, &twice);
  }
  m.def("catch_all(Tensor x) -> Tensor");
}

TORCH_LIBRARY_IMPL(TORCH_EXTENSION_NAME, CPU, m) {
  m.impl(TORCH_SELECTIVE_NAME(C10_STRINGIZE(TORCH_EXTENSION_NAME) "::by_device"), twice);
}
TORCH_LIBRARY_IMPL(TORCH_EXTENSION_NAME, Meta, m) { m.impl("by_device", TORCH_FN(thrice)); }
TORCH_LIBRARY_IMPL(TORCH_EXTENSION_NAME, CatchAll, m) { m.impl("catch_all", torch::CppFunction(&thrice)); }

static auto old_style = torch::RegisterOperators(C10_STRINGIZE(TORCH_EXTENSION_NAME) "::old", &twice)
                            .op(C10_STRINGIZE(TORCH_EXTENSION_NAME) "::older(Tensor x) -> Tensor", &thrice)
                            .op(C10_STRINGIZE(TORCH_EXTENSION_NAME) "::old_fill(Tensor x) -> ()", [](Tensor x) { x.fill_(7); });

// Declares an operator for as long as the call lasts, and gives it a kernel that takes (Tensor, int).
static void bind_library(py::module_& module) {
  module.def("register_kernel", [](const std::string& space, const std::string& schema, bool kernel_first) {
    torch::Library declarations(torch::Library::FRAGMENT, space, std::nullopt, __FILE__, __LINE__);
    torch::Library kernels(torch::Library::Kind::IMPL, space, c10::DispatchKey::CPU, __FILE__, __LINE__);
    if (!kernel_first) declarations.def(schema.c_str());
    kernels.impl("f", [](const Tensor& x, int64_t) { return x; });
    if (kernel_first) declarations.def(schema.c_str());
  });
}
