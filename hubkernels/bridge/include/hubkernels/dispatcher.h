// Calls of any operator by its name, and the guards that change where the dispatcher sends a call.
#pragma once

#include <hubkernels/tensor.h>

namespace hubkernels::python {

// As `With`, but the GIL is held only while the scope begins and ends.
class Scope {
 protected:
  template <typename MakeManager>
  explicit Scope(MakeManager make) {
    Gil gil;
    with_.emplace(make(import("torch").attr("_C")));
  }
  ~Scope() {
    Gil gil;
    with_.reset();
  }

 private:
  std::optional<With> with_;
};

}  // namespace hubkernels::python

namespace c10 {
inline namespace bridged {

struct InferenceMode : hubkernels::python::Scope {
  HUBKERNELS_LAZY InferenceMode(bool enabled = true)
      : Scope([=](auto module) { return module.attr("_InferenceMode")(enabled); }) {}
  HUBKERNELS_LAZY static bool is_enabled() {
    hubkernels::python::Gil gil;
    return hubkernels::python::imported("torch", "is_inference_mode_enabled")().as<bool>();
  }
};

struct AutoDispatchBelowAutograd : hubkernels::python::Scope {
  HUBKERNELS_LAZY AutoDispatchBelowAutograd()
      : Scope([](auto module) { return module.attr("_AutoDispatchBelowAutograd")(); }) {}
};

struct AutoDispatchBelowADInplaceOrView : hubkernels::python::Scope {
  HUBKERNELS_LAZY AutoDispatchBelowADInplaceOrView()
      : Scope([](auto module) {
          auto key = module.attr("DispatchKey").attr("ADInplaceOrView");
          return module.attr("_ExcludeDispatchKeyGuard")(module.attr("DispatchKeySet")(key));
        }) {}

 private:
  AutoDispatchBelowAutograd below_autograd_;
};

template <typename Signature>
class TypedOperatorHandle;

// A handle is usually a function's static, whose guard must not wait for the GIL. So the first call finds the operator.
class OperatorHandle {
 public:
  template <typename Signature>
  TypedOperatorHandle<Signature> typed() const { return TypedOperatorHandle<Signature>(*this); }

 private:
  friend class Dispatcher;
  template <typename> friend class TypedOperatorHandle;
  OperatorHandle(const char* name, const char* overload) : name_(name), overload_(overload) {}

  HUBKERNELS_LAZY
  hubkernels::python::Object call_with(std::initializer_list<hubkernels::python::Object> arguments) const {
    using namespace hubkernels::python;
    if (!function_) find();
    TORCH_CHECK(arguments.size() == keywords_.size(), name_, " takes ", keywords_.size(), " arguments, and the ",
                "signature given to typed() has ", arguments.size());
    Object by_name = Object::steal(api::new_dict());
    const std::string* keyword = keywords_.data();
    for (const Object& argument : arguments) by_name.attr("__setitem__")(*keyword++, argument);
    return function_.object().call(Object::steal(api::new_tuple(0)), by_name);
  }

  HUBKERNELS_LAZY void find() const {
    using namespace hubkernels::python;
    import("torch").attr("_C").attr("_dispatch_find_schema_or_throw")(name_, overload_);
    size_t colons = name_.find("::");
    Object packet = import("torch").attr("ops").attr(name_.substr(0, colons).c_str()).attr(name_.c_str() + colons + 2);
    Object found = packet.attr(overload_.empty() ? "default" : overload_.c_str());
    Object parameters = found.attr("_schema").attr("arguments");
    std::vector<std::string> keywords;
    for (size_t i = 0; i < parameters.size(); ++i) keywords.push_back(parameters[i].attr("name").str());
    Kept function(found.attr("op"));
    if (function_) return;  // Python may have let another thread get here first.
    keywords_ = keywords;
    function_ = function;
  }

  std::string name_, overload_;
  mutable std::vector<std::string> keywords_;  // The GIL guards these two.
  mutable hubkernels::python::Kept function_;
};

template <typename Result, typename... Parameter>
class TypedOperatorHandle<Result(Parameter...)> : public OperatorHandle {
 public:
  Result call(Parameter... arguments) const {
    hubkernels::python::AsFromCpp scope;
    hubkernels::python::Object result = call_with({hubkernels::python::to_python(arguments)...});
    if constexpr (!std::is_void_v<Result>) return result.as<Result>();
  }

 private:
  friend OperatorHandle;
  explicit TypedOperatorHandle(const OperatorHandle& handle) : OperatorHandle(handle) {}
};

class Dispatcher {
 public:
  static Dispatcher& singleton() {
    static Dispatcher dispatcher;
    return dispatcher;
  }
  OperatorHandle findSchemaOrThrow(const char* name, const char* overload) { return {name, overload}; }
};

}  // namespace bridged
}  // namespace c10
