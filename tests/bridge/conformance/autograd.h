// Autograd functions. test_autograd.py calls them, as operators and through pybind11.
#include <torch/csrc/autograd/VariableTypeUtils.h>
#include <torch/csrc/autograd/custom_function.h>

using torch::autograd::AutogradContext;
using torch::autograd::Function;
using torch::autograd::tensor_list;
using torch::autograd::Variable;
using torch::autograd::variable_list;

static std::string seen_in_backward;

// factor * a * a * b, with an input of each kind.
struct Cubic : Function<Cubic> {
  static Tensor forward(AutogradContext* ctx, const Tensor& a, double factor, std::optional<Tensor> b, std::vector<Tensor> unseen) {
    TORCH_CHECK_VALUE(factor != 0, "no factor");
    ctx->saved_data["factor"] = factor;
    ctx->save_for_backward({a, b.value_or(Tensor())});
    return b ? a * a * *b * factor : a * a * factor;
  }
  static tensor_list backward(AutogradContext* ctx, tensor_list grads) {
    variable_list saved = ctx->get_saved_variables();
    Tensor a = saved[0], b = saved[1], grad = grads[0] * ctx->saved_data["factor"].toDouble();
    seen_in_backward = c10::str(ctx->needs_input_grad(0), b.defined() && ctx->needs_input_grad(1), at::GradMode::is_enabled());
    if (!b.defined()) return {grad * a * 2, {}, {}, {}};
    return {grad * a * b * 2, {}, grad * a * a, {}};
  }
};

// Doubles a tensor in place, behind autograd's back.
struct Doubled : Function<Doubled> {
  static variable_list forward(AutogradContext* ctx, Variable x) {
    for (int64_t i = 0; i < x.numel(); ++i) x.data_ptr<double>()[i] *= 2;
    ctx->mark_dirty({x});
    return {x};
  }
  static variable_list backward(AutogradContext*, variable_list grads) { return {grads[0] * 2}; }
};

// Returns an input, a result that it saves, one without a gradient, and integers.
struct Several : Function<Several> {
  static variable_list forward(AutogradContext* ctx, at::TensorList inputs, bool materializes) {
    Tensor grown = inputs[1].exp(), signs = inputs[1].sign();
    ctx->save_for_backward({grown});
    ctx->mark_non_differentiable({signs});
    ctx->set_materialize_grads(materializes);
    return {inputs[0], grown, signs, signs.to(at::kLong)};
  }
  static variable_list backward(AutogradContext* ctx, variable_list grads) {
    seen_in_backward = c10::str(grads[0].defined(), grads[1].defined(), grads[2].defined(), grads[3].defined());
    return {grads[0], grads[1].defined() ? grads[1] * ctx->get_saved_variables()[0] : Tensor(), {}};
  }
};

// Its backward goes wrong in the way that the caller chooses.
struct Faulty : Function<Faulty> {
  static Tensor forward(AutogradContext* ctx, Tensor x, int64_t fault) {
    ctx->saved_data["fault"] = fault;
    seen_in_backward = c10::str(ctx->needs_input_grad(0), ctx->get_saved_variables().size());
    return x.clone();
  }
  static variable_list backward(AutogradContext* ctx, variable_list grads) {
    switch (ctx->saved_data["fault"].toInt()) {
      case 0: return {grads[0]};
      case 1: return {grads[0], grads[0]};
      case 2: return {grads[0], {}, grads[0]};
      case 3: TORCH_CHECK_INDEX(false, "in backward");
      case 4: ctx->needs_input_grad(1);
    }
    return {grads[0], {}, {}, {}};
  }
};

// As in torch's tutorial: the operator's kernel for autograd calls the operator again, below autograd.
struct Scaled : Function<Scaled> {
  static Tensor forward(AutogradContext* ctx, const Tensor& x, double factor) {
    static auto op = c10::Dispatcher::singleton().findSchemaOrThrow(C10_STRINGIZE(TORCH_EXTENSION_NAME) "::scaled", "").typed<Tensor(const Tensor&, double)>();
    ctx->saved_data["factor"] = factor;
    at::AutoDispatchBelowADInplaceOrView guard;
    return op.call(x, factor);
  }
  static variable_list backward(AutogradContext* ctx, variable_list grads) { return {Scaled::apply(grads[0], ctx->saved_data["factor"].toDouble()), {}}; }
};

struct Blank : Function<Blank> {
  static variable_list forward(AutogradContext*, Tensor x) { return {x * 2, Tensor()}; }
  static variable_list backward(AutogradContext*, variable_list grads) { return {grads[0] * 2}; }
};

CASE(once_undefined_in_an_autograd_function) {
  SHOW(Cubic::apply(Tensor(), 2.0, std::optional(y), variable_list()))
  SHOW(Blank::apply(x))
  SHOW(Blank::apply(x.detach()))
}

CASE(once_dispatcher) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  c10::OperatorHandle handle = dispatcher.findSchemaOrThrow("aten::add", "Tensor");
  c10::TypedOperatorHandle<Tensor(const Tensor&, const Tensor&, const at::Scalar&)> add = handle.typed<Tensor(const Tensor&, const Tensor&, const at::Scalar&)>();
  SHOW(add.call(x, y, 2))
  SHOW(add.call(x, y.t(), 2))
  RUN(dispatcher.findSchemaOrThrow("aten::absent", "one").typed<void(int64_t)>().call(1))
  SHOW(c10::str(torch::autograd::any_variable_requires_grad({x.detach(), Tensor()}), torch::autograd::any_variable_requires_grad({Tensor(), x})))
  {
    at::AutoDispatchBelowAutograd guard;
    SHOW(x * y)
  }
  {
    at::AutoDispatchBelowADInplaceOrView guard;
    SHOW(x.t())
  }
  SHOW(x.t() * 2)
}

static Tensor cubic(const Tensor& a, double factor, const std::optional<Tensor>& b) { return Cubic::apply(a, factor, b, std::vector{a}); }
static Tensor doubled(Tensor x) { return Doubled::apply(x)[0]; }
static variable_list several(Tensor a, Tensor b, bool materializes) { return Several::apply(at::TensorList({a, b}), materializes); }

#define AUTOGRAD_LIBRARY(name, m) TORCH_LIBRARY_FRAGMENT(name, m)
AUTOGRAD_LIBRARY(TORCH_EXTENSION_NAME, m) {
  m.def("cubic", cubic);
  m.def("doubled", doubled);
  m.def("scaled(Tensor x, *, float factor) -> Tensor");
  m.impl("scaled", c10::DispatchKey::CPU, [](const Tensor& x, double factor) { return x * factor; });
  m.impl("scaled", c10::DispatchKey::Autograd, [](const Tensor& x, double factor) { return Scaled::apply(x, factor); });
  m.def("several", several);
}

static void bind_autograd(py::module_& m) {
  m.def("cubic", cubic).def("doubled", doubled).def("several", several);
  m.def("faulty", [](Tensor x, int64_t fault) { return Faulty::apply(x, fault); });
  m.def("seen_in_backward", [] { return seen_in_backward; });
  m.def("increment_version", [](Tensor x) { torch::autograd::increment_version(x); });
}
