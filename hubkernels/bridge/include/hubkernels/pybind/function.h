// A C++ function as a Python function. The one template that each signature needs loads the arguments and calls.
#pragma once

#include <hubkernels/pybind/call.h>

HUBKERNELS_PYBIND_BEGIN

// The annotations of `def`, apart from `arg`, a docstring and a policy.
struct name { const char* value; name(const char* value) : value(value) {} };
struct doc { const char* value; doc(const char* value) : value(value) {} };
struct scope { handle value; scope(handle value) : value(value) {} };
struct sibling { handle value; sibling(handle value) : value(value) {} };
struct is_method { handle class_; is_method(handle class_) : class_(class_) {} };
struct is_operator {};
struct is_setter {};
struct kw_only {};
struct pos_only {};
struct prepend {};
template <size_t kNurse, size_t kPatient> struct keep_alive {};
template <typename... Guard> struct call_guard {};

namespace detail {

enum class Role : uint8_t { kPlain, kArgs, kKwargs };

// A parameter's or a result's type, as far as Python needs to know it.
struct TypeHint {
  const Word* words;
  size_t size;
  Role role;
};

template <typename T>
inline constexpr TypeHint kTypeHint = {
    make_caster<T>::name.words, sizeof(make_caster<T>::name.words) / sizeof(Word),
    std::is_same_v<T, args> ? Role::kArgs : std::is_same_v<T, kwargs> ? Role::kKwargs : Role::kPlain};

struct Parameter {
  const TypeHint* type = nullptr;
  object name, fallback, shown_fallback;
  bool converts = true, takes_none = true;
};

struct Overload;

// The arguments of a call from Python. `values` has the positional ones, and then one for each item of `names`.
struct Given {
  PyObject* const* values;
  size_t positional;
  PyObject* names;  // A tuple, or null.
  size_t named;

  PyObject* first() const { return positional ? values[0] : nullptr; }
};

// One attempt to call an overload, with an argument for each parameter.
struct Call {
  const Overload& overload;
  PyObject** arguments;
  bool may_convert;
  handle parent;

  bool converts(size_t position) const;
  void begin() const;  // The arguments have been loaded, and the function is about to run.
};

// What `invoke` returns if the arguments do not fit.
inline PyObject* no_match() { return reinterpret_cast<PyObject*>(1); }

// A Python function is a list of these.
struct Overload {
  struct Tie {
    size_t nurse, patient;
    Tie* next;
  };

  ~Overload();

  PyObject* (*invoke)(const Call&) = nullptr;
  void* callable = nullptr;
  void (*destroy)(void*) = nullptr;

  Parameter* parameters = nullptr;
  const TypeHint* result = nullptr;
  size_t count = 0;
  const std::type_info* pointer_type = nullptr;  // If the callable is a plain function.
  size_t annotated = 0;  // How many parameters `arg` has got through.
  size_t positional = 0, positional_only = 0;
  bool has_args = false, has_kwargs = false;

  object name{}, doc{}, signature{};
  handle scope{};
  object sibling{};  // What the scope has under this name so far.
  return_value_policy policy = return_value_policy::automatic;
  bool is_operator = false, is_setter = false, goes_first = false, makes_its_object = false;
  const Class* constructs = nullptr;
  Tie* ties = nullptr;
  Overload* next = nullptr;

  // These are pointers so that a module without classes compiles none of their code. Each is null if not needed.
  PyObject* (*as_method)(Overload& overload, handle function) = nullptr;
  void (*keep_alive)(handle nurse, handle patient) = nullptr;
  PyObject* (*as_constructor)(const Overload& first, const Given& given) = nullptr;
};

inline bool Call::converts(size_t position) const { return may_convert && overload.parameters[position].converts; }

// Owns an overload while it is being annotated.
class Draft {
 public:
  // `types` has the result's and then each parameter's.
  Draft(PyObject* (*invoke)(const Call&), void* callable, void (*destroy)(void*), const TypeHint* const* types,
        size_t count, const std::type_info* pointer_type);
  Draft(const Draft&) = delete;
  ~Draft();
  Overload& operator*() const { return *overload_; }

  // Makes the Python function, or adds to the sibling.
  object finish();

 private:
  Overload* overload_;
};

// The first overload of a bound function or method, or null for any other object.
Overload* overloads_of(handle function);

struct MakesItsObject {};

void annotate(Overload& overload, const char* doc);
void annotate(Overload& overload, const name& annotation);
void annotate(Overload& overload, const is_method& annotation);
void annotate(Overload& overload, const arg& annotation);
void annotate(Overload& overload, const arg_v& annotation);
void annotate(Overload& overload, kw_only);
void annotate(Overload& overload, pos_only);
inline void annotate(Overload& overload, const doc& annotation) { annotate(overload, annotation.value); }
inline void annotate(Overload& overload, const scope& annotation) { overload.scope = annotation.value; }
inline void annotate(Overload& overload, const sibling& annotation) { overload.sibling = borrowed(annotation.value); }
inline void annotate(Overload& overload, return_value_policy policy) { overload.policy = policy; }
inline void annotate(Overload& overload, is_operator) { overload.is_operator = true; }
inline void annotate(Overload& overload, is_setter) { overload.is_setter = true; }
inline void annotate(Overload& overload, prepend) { overload.goes_first = true; }
inline void annotate(Overload& overload, MakesItsObject) { overload.makes_its_object = true; }

template <typename... Guard>
void annotate(Overload&, call_guard<Guard...>) {}

template <size_t kNurse, size_t kPatient>
void annotate(Overload& overload, keep_alive<kNurse, kPatient>) {
  Overload::Tie** last = &overload.ties;
  while (*last) last = &(*last)->next;
  *last = new Overload::Tie{kNurse, kPatient, nullptr};
  overload.keep_alive = keep_alive_impl;
}

// Makes the guards from left to right.
template <typename... Guard> struct Guards {};
template <typename First, typename... Rest>
struct Guards<First, Rest...> {
  First first{};
  Guards<Rest...> rest{};
};

template <typename... Extra> struct GuardsAmong { using type = Guards<>; };
template <typename First, typename... Rest> struct GuardsAmong<First, Rest...> : GuardsAmong<Rest...> {};
template <typename... Guard, typename... Rest>
struct GuardsAmong<call_guard<Guard...>, Rest...> { using type = Guards<Guard...>; };

struct NoResult {};
template <>
class type_caster<NoResult> : public void_caster<NoResult> {};

template <typename Result>
using ResultOrNone = conditional_t<std::is_void_v<Result>, NoResult, Result>;

template <typename Callable, typename Guard, typename Positions, typename Result, typename... Argument>
struct Invoker;

template <typename Callable, typename Guard, size_t... kPosition, typename Result, typename... Argument>
struct Invoker<Callable, Guard, std::index_sequence<kPosition...>, Result, Argument...>
    : Slot<kPosition, make_caster<Argument>>... {
  static constexpr const TypeHint* kTypes[] = {&kTypeHint<intrinsic_t<ResultOrNone<Result>>>,
                                               &kTypeHint<intrinsic_t<Argument>>...};

  static PyObject* invoke(const Call& call) {
    auto slots = Invoker();  // As in pybind11, what a source's own caster leaves unset is zero.
    if (!(static_cast<Slot<kPosition, make_caster<Argument>>&>(slots).caster.load(
              handle(call.arguments[kPosition]), call.converts(kPosition)) && ...)) {
      return no_match();
    }
    call.begin();
    if constexpr (!std::is_void_v<Result>) {
      if (!call.overload.is_setter) {
        return make_caster<Result>::cast(slots.run(call), policy_for<Result>(call.overload.policy), call.parent).ptr();
      }
    }
    static_cast<void>(slots.run(call));
    return none().release().ptr();
  }

  // The guards must have ended before the result is converted.
  remove_cv_t<Result> run(const Call& call) {
    [[maybe_unused]] Guard guard{};
    return (*static_cast<Callable*>(call.overload.callable))(
        cast_op<Argument>(std::move(static_cast<Slot<kPosition, make_caster<Argument>>&>(*this).caster))...);
  }
};

template <typename Callable>
void delete_callable(void* callable) { delete static_cast<Callable*>(callable); }

template <typename Guard, typename Callable, typename Result, typename... Argument>
Draft draft_with_signature(Callable* callable, Result (*)(Argument...)) {
  using Call = Invoker<Callable, Guard, std::index_sequence_for<Argument...>, Result, Argument...>;
  const std::type_info* pointer_type = nullptr;
  if constexpr (std::is_pointer_v<Callable>) pointer_type = &typeid(Callable);
  return {Call::invoke, callable, delete_callable<Callable>, Call::kTypes, sizeof...(Argument), pointer_type};
}

template <typename Result, typename... Argument>
auto without_noexcept(Result (*)(Argument...)) -> Result (*)(Argument...);

// A member function's signature, without its object and with it. These are declared only for their types.
#define HUBKERNELS_SIGNATURES(constness, reference)                                                                \
  template <typename Result, typename Owner, typename... Argument>                                                 \
  auto without_object(Result (Owner::*)(Argument...) constness reference) -> Result (*)(Argument...);              \
  template <typename Self, typename Result, typename Owner, typename... Argument>                                  \
  auto with_object(Result (Owner::*)(Argument...) constness reference)                                             \
      -> Result (*)(constness conditional_t<std::is_void_v<Self>, Owner, Self>&, Argument...);
HUBKERNELS_SIGNATURES(, )
HUBKERNELS_SIGNATURES(, &)
HUBKERNELS_SIGNATURES(const, )
HUBKERNELS_SIGNATURES(const, &)
#undef HUBKERNELS_SIGNATURES

template <typename Pointer>
struct MemberCall {
  template <typename Self, typename... Argument>
  decltype(auto) operator()(Self& self, Argument&&... arguments) const {
    return (self.*pointer)(std::forward<Argument>(arguments)...);
  }
  Pointer pointer;
};

// A null pointer to a function with the signature of a function pointer or a lambda.
template <typename Callable>
constexpr auto signature_of() {
  if constexpr (std::is_pointer_v<Callable>) return Callable();
  else return decltype(without_object(&Callable::operator()))();
}

// A member function takes an instance of `Self`, which may derive from its own class. With void it takes its own.
template <typename Self, typename Guard, typename Function>
Draft draft(Function&& function) {
  using Callable = std::decay_t<Function>;
  if constexpr (std::is_member_function_pointer_v<Callable>) {
    return draft_with_signature<Guard>(new MemberCall<Callable>{function}, decltype(with_object<Self>(function))());
  } else if constexpr (std::is_pointer_v<Callable>) {
    using Plain = decltype(without_noexcept(Callable()));
    return draft_with_signature<Guard>(new Plain(function), Plain());
  } else {
    return draft_with_signature<Guard>(new Callable(std::forward<Function>(function)), signature_of<Callable>());
  }
}

template <typename Self, typename Function, typename... Extra>
object make_function(Function&& function, const Extra&... extra) {
  Draft overload = draft<Self, typename GuardsAmong<Extra...>::type>(std::forward<Function>(function));
  (annotate(*overload, extra), ...);
  return overload.finish();
}

template <typename... Argument>
struct OverloadCast {
  template <typename Result>
  constexpr auto operator()(Result (*function)(Argument...)) const { return function; }
  template <typename Result, typename Owner>
  constexpr auto operator()(Result (Owner::*method)(Argument...), std::false_type = {}) const { return method; }
  template <typename Result, typename Owner>
  constexpr auto operator()(Result (Owner::*method)(Argument...) const, std::true_type) const { return method; }
};

}  // namespace detail

template <typename... Argument>
inline constexpr detail::OverloadCast<Argument...> overload_cast = {};
inline constexpr std::true_type const_ = {};

class cpp_function : public function {
 public:
  cpp_function() = default;
  cpp_function(std::nullptr_t) {}
  template <typename Function, typename... Extra, std::enable_if_t<!detail::kIsObject<Function>, int> = 0>
  cpp_function(Function&& callable, const Extra&... extra)
      : function(detail::make_function<void>(std::forward<Function>(callable), extra...).release(), stolen_t()) {}
  object name() const { return attr("__name__"); }
};

HUBKERNELS_PYBIND_END
