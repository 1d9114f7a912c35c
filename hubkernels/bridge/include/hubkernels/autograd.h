// Autograd functions that are written in C++.
//
// As in ATen, `forward` runs first and its results are then tied into the graph. A torch.autograd.Function
// does the tying: its own forward only hands over those results, and its backward calls the one in C++.
#pragma once

#include <cxxabi.h>
#include <hubkernels/aten.h>
#include <hubkernels/dispatcher.h>
#include <hubkernels/ivalue.h>
#include <hubkernels/torch_factories.h>

namespace hubkernels {
HUBKERNELS_LAZY class AutogradCall;
}

namespace torch::autograd {

using Variable = at::Tensor;
using variable_list = std::vector<Variable>;
using tensor_list = std::vector<at::Tensor>;

inline namespace bridged {

HUBKERNELS_LAZY void increment_version(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.defined(), "cannot call bump_version() on undefined tensor");
  hubkernels::python::AsFromCpp python;
  hubkernels::python::Object torch = hubkernels::python::import("torch");
  TORCH_CHECK(!torch.attr("is_inference")(tensor).as<bool>() || torch.attr("is_inference_mode_enabled")().as<bool>(),
              "Inplace update to inference tensor outside InferenceMode is not allowed.You can make a clone to get a "
              "normal tensor before doing inplace update.See https://github.com/pytorch/rfcs/pull/17 for more details.");
  torch.attr("autograd").attr("graph").attr("increment_version")(tensor);
}

HUBKERNELS_LAZY bool any_variable_requires_grad(const variable_list& tensors) {
  return std::any_of(tensors.begin(), tensors.end(), [](const Variable& each) { return each.requires_grad(); });
}

struct AutogradContext {
  AutogradContext() = default;
  AutogradContext(const AutogradContext&) = delete;

  std::map<std::string, at::IValue> saved_data;

  HUBKERNELS_LAZY void save_for_backward(variable_list tensors) { to_save_ = std::move(tensors); }
  HUBKERNELS_LAZY void mark_dirty(const variable_list& inputs) { dirty_ = inputs; }
  HUBKERNELS_LAZY void mark_non_differentiable(const variable_list& outputs) { non_differentiable_ = outputs; }
  void set_materialize_grads(bool on) { materializes_ = on; }

  // This can run a checkpoint's Python code again, so `__torch_function__` stays on.
  HUBKERNELS_LAZY variable_list get_saved_variables() const {
    if (!node_) return {};
    hubkernels::python::Gil gil;
    return hubkernels::python::Object::borrow(node_).attr("saved_tensors").as<variable_list>();
  }

  // The position counts only the inputs that are tensors.
  HUBKERNELS_LAZY bool needs_input_grad(size_t position) const {
    using namespace hubkernels::python;
    if (!node_) {
      TORCH_CHECK(records_ && position < inputs_.size(), "Index out of range");
      return inputs_[position].requires_grad();
    }
    Gil gil;
    Object edges = Object::borrow(node_).attr("next_functions");
    TORCH_CHECK(position < edges.size(), "Index out of range");
    Object next = edges[position][0];
    try {
      return !next.is_none() && import("torch._C").attr("_will_engine_execute_node")(next).as<bool>();
    } catch (const c10::Error&) {
      return true;  // Torch refuses the question for a leaf whose gradient `torch.autograd.grad` returns.
    }
  }

 private:
  variable_list inputs_, to_save_, dirty_, non_differentiable_;  // All are emptied once `forward` has run.
  bool materializes_ = true;
  bool records_ = false;
  hubkernels::python::PyObject* node_ = nullptr;  // Python's context, which owns this one.
  template <int> friend class hubkernels::AutogradCall;
};

}  // namespace bridged
}  // namespace torch::autograd

namespace hubkernels {

// One call of an autograd function, from its forward to its backward.
template <int>
class AutogradCall {
  using Object = python::Object;
  using Tensors = torch::autograd::variable_list;
  using Backward = Tensors (*)(torch::autograd::AutogradContext*, Tensors);

 public:
  torch::autograd::AutogradContext context;

  AutogradCall(const char* mangled_name, Backward backward) : mangled_name_(mangled_name), backward_(backward) {}

  // ATen has these overloads. So a std::vector of tensors is no input of the graph, and a TensorList is several.
  void add_input(const at::Tensor& tensor) {
    // ATen fails in these words. Python would give such an input no edge, and so count the later ones wrongly.
    TORCH_CHECK(tensor.defined(), "tensor does not have a device");
    is_tensor_.push_back(true);
    context.inputs_.push_back(tensor);
    context.records_ = context.records_ || (at::GradMode::is_enabled() && tensor.requires_grad());
  }
  void add_input(const std::optional<at::Tensor>& tensor) {
    tensor && tensor->defined() ? add_input(*tensor) : is_tensor_.push_back(false);
  }
  void add_input(const at::TensorList& tensors) {
    for (const at::Tensor& tensor : tensors) add_input(tensor);
  }
  template <typename Other>
  void add_input(const Other&) { is_tensor_.push_back(false); }

  // Ties `outputs` into the graph. `function` keeps the Python class from one call to the next.
  static Tensors finish(std::shared_ptr<AutogradCall> call, Tensors outputs, python::PyObject*& function) {
    for (const at::Tensor& output : outputs) {
      TORCH_CHECK(output.defined(), "cannot call get_autograd_meta() on undefined tensor");
    }
    python::Gil gil;
    if (!function) function = python_class(call->name()).release();
    Untraced untraced(outputs, call->context);
    call->outputs_ = std::move(outputs);
    Object arguments = python::to_python(std::exchange(call->context.inputs_, {}));
    arguments.attr("append")(python::capsule(call));
    Object as_tuple = python::import("builtins").attr("tuple")(arguments);
    return Object::borrow(function).attr("apply").call(as_tuple).template as<Tensors>();
  }

 private:
  // ATen's tracer sees only the operators within `forward`. Python's function would record itself as well.
  class Untraced {
   public:
    Untraced(Tensors& outputs, const torch::autograd::AutogradContext& context) {
      if (state_.is_none()) return;
      // An input that is returned unchanged becomes a view, and the trace has to know of that view.
      at::NoGradGuard no_grad;
      for (at::Tensor& output : outputs) {
        auto is_it = [&](const at::Tensor& other) { return output.is_same(other); };
        bool is_input = std::any_of(context.inputs_.begin(), context.inputs_.end(), is_it);
        if (is_input && std::none_of(context.dirty_.begin(), context.dirty_.end(), is_it)) output = output.view_as(output);
      }
      set_state(Object::none());
    }
    ~Untraced() {
      if (!state_.is_none()) set_state(state_);
    }

   private:
    static void set_state(const Object& state) { python::import("torch._C").attr("_set_tracing_state")(state); }
    static Object get_state() {
      static python::Global get{"torch._C", "_get_tracing_state"};
      return get()();
    }

    Object state_ = get_state();
  };

  static Object python_class(const std::string& name) {
    using Shared = std::shared_ptr<AutogradCall>;
    Object members = Object::steal(python::api::new_dict());
    members.attr("__setitem__")("forward", python::function([](const Object& arguments, const Object&) {
      Object node = arguments[0], capsule = arguments[arguments.size() - 1];
      node.set_attr("call", capsule);
      return python::in_capsule<Shared>(capsule)->hand_over(node);
    }));
    members.attr("__setitem__")("backward", python::function([](const Object& arguments, const Object&) {
      Tensors gradients;
      for (size_t i = 1; i < arguments.size(); ++i) gradients.push_back(arguments[i].as<at::Tensor>());
      return python::tuple(python::in_capsule<Shared>(arguments[0].attr("call"))->run_backward(gradients));
    }));
    Object base = python::import("torch.autograd").attr("Function");
    return Object::steal(python::api::type_of(base.get()))(name, python::tuple(std::array{base}), members);
  }

  Object hand_over(const Object& node) {
    context.node_ = node.get();
    node.attr("save_for_backward").call(python::tuple(std::exchange(context.to_save_, {})));
    node.attr("mark_dirty").call(python::tuple(std::exchange(context.dirty_, {})));
    node.attr("mark_non_differentiable").call(python::tuple(std::exchange(context.non_differentiable_, {})));
    node.attr("set_materialize_grads")(context.materializes_);
    return python::tuple(std::exchange(outputs_, {}));
  }

  // Gives a gradient for each tensor among the inputs, and an undefined one for the capsule.
  Tensors run_backward(const Tensors& of_outputs) {
    python::WithoutGil released(true);
    std::lock_guard lock(mutex_);
    Tensors all = backward_(&context, of_outputs), of_tensors;
    size_t wanted = is_tensor_.size(), used = all.size();
    while (used > wanted && !all[used - 1].defined()) --used;
    TORCH_CHECK(used == wanted, "function ", node_name(), " returned an incorrect number of gradients (expected ",
                wanted, ", got ", all.size(), ")");
    for (size_t i = 0; i < wanted; ++i) {
      TORCH_CHECK(is_tensor_[i] || !all[i].defined(), "function ", node_name(), " returned a gradient different ",
                  "that is defined at position ", i + 1, ", std the corresponding forward input was not a Variable");
      if (is_tensor_[i]) of_tensors.push_back(all[i]);
    }
    of_tensors.emplace_back();
    return of_tensors;
  }

  std::string name() const {
    char* plain = abi::__cxa_demangle(mangled_name_, nullptr, nullptr, nullptr);
    std::string name = plain ? plain : mangled_name_;
    std::free(plain);
    return name;
  }
  std::string node_name() const { return "torch::autograd::CppNode<" + name() + ">"; }

  const char* mangled_name_;
  Backward backward_;
  std::vector<bool> is_tensor_;  // For each input.
  Tensors outputs_;
  std::mutex mutex_;
};

}  // namespace hubkernels

namespace torch::autograd {
inline namespace bridged {

template <typename T>
struct Function {
  template <typename Same = T, typename... Argument>
  static auto apply(Argument&&... arguments) -> decltype(Same::forward(nullptr, std::declval<Argument>()...)) {
    using Result = decltype(Same::forward(nullptr, std::declval<Argument>()...));
    static_assert(std::is_same_v<Result, Variable> || std::is_same_v<Result, variable_list>);

    auto backward = [](AutogradContext* context, variable_list gradients) -> variable_list {
      return T::backward(context, gradients);
    };
    auto call = std::make_shared<hubkernels::AutogradCall<>>(typeid(T).name(), backward);
    (call->add_input(arguments), ...);
    variable_list outputs;
    {
      at::NoGradGuard no_grad;
      outputs = variable_list{T::forward(&call->context, std::forward<Argument>(arguments)...)};
    }
    static hubkernels::python::PyObject* function = nullptr;  // The GIL guards it.
    outputs = hubkernels::AutogradCall<>::finish(std::move(call), std::move(outputs), function);
    if constexpr (std::is_same_v<Result, Variable>) {
      return outputs[0];
    } else {
      return outputs;
    }
  }
};

}  // namespace bridged
}  // namespace torch::autograd
