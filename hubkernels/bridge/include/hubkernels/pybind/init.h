// The constructors of a bound class, and its pickling.
#pragma once

#include <hubkernels/pybind/function.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

// The base of what `class_::def` takes in place of a name and a function. Each has `add_to(bound, extra...)`.
struct Definition {};

// The first parameter of a constructor: an instance that has no C++ object yet.
template <typename T, typename Holder>
struct Unbuilt {
  void take(const T* value) const { construct(instance, class_of<T>(), value); }
  void take(T&& value) const { take(new T(std::move(value))); }
  void take(Holder holder) const {
    if constexpr (std::is_copy_constructible_v<Holder>) construct(instance, class_of<T>(), holder.get(), holder);
    else take(holder.release());
  }
  // From `__setstate__`, with the instance's attributes.
  template <typename Value, typename Attributes>
  void take(std::pair<Value, Attributes>&& state) const {
    take(std::move(state.first));
    handle attributes = state.second;
    if (dict::check_(attributes) && len(attributes) == 0) return;
    object present = getattr(instance, "__dict__", none());
    if (present.is_none()) setattr(instance, "__dict__", attributes);
    else checked(PyDict_Update(present.ptr(), attributes.ptr()));
  }

  handle instance;
};

template <typename Bound>
using UnbuiltOf = Unbuilt<typename Bound::type, typename Bound::holder_type>;

template <typename T, typename Holder>
class type_caster<Unbuilt<T, Holder>> {
  using Self = Unbuilt<T, Holder>;
  PYBIND11_TYPE_CASTER(Self, const_name<T>());

  bool load(handle source, bool) {
    drop_unconstructed(source);
    value.instance = source;
    return true;
  }
};

// Under a `call_guard` the C++ constructor may run without the GIL, but the instance needs it.
template <typename Self, typename Made>
void hand_over(Self self, Made&& made) {
  gil_scoped_acquire gil;
  self.take(std::forward<Made>(made));
}

template <typename... Argument>
struct Constructor : Definition {
  template <typename Bound, typename... Extra>
  void add_to(Bound& bound, const Extra&... extra) const {
    using T = typename Bound::type;
    auto make = [](UnbuiltOf<Bound> self, Argument... arguments) {
      if constexpr (std::is_constructible_v<T, Argument...>) {
        hand_over(self, new T(std::forward<Argument>(arguments)...));
      } else {
        hand_over(self, new T{std::forward<Argument>(arguments)...});
      }
    };
    bound.def("__init__", make, MakesItsObject(), extra...);
  }
};

// Defines a method that makes the instance's object with `factory`.
template <typename Bound, typename Callable, typename Result, typename... Argument, typename... Extra>
void define_factory(Bound& bound, const char* name, Callable factory, Result (*)(Argument...), const Extra&... extra) {
  auto make = [factory = std::move(factory)](UnbuiltOf<Bound> self, Argument... arguments) {
    hand_over(self, factory(std::forward<Argument>(arguments)...));
  };
  bound.def(name, std::move(make), MakesItsObject(), extra...);
}

template <typename Callable>
struct Factory : Definition {
  template <typename Bound, typename... Extra>
  void add_to(Bound& bound, const Extra&... extra) {
    define_factory(bound, "__init__", std::move(factory), signature_of<Callable>(), extra...);
  }
  Callable factory;
};

template <typename Save, typename Restore>
struct Pickling : Definition {
  template <typename Bound, typename... Extra>
  void add_to(Bound& bound, const Extra&... extra) {
    bound.def("__getstate__", std::move(save), pos_only());
    define_factory(bound, "__setstate__", std::move(restore), signature_of<Restore>(), extra...);
  }
  Save save;
  Restore restore;
};

}  // namespace detail

template <typename... Argument>
detail::Constructor<Argument...> init() { return {}; }

template <typename Callable>
detail::Factory<Callable> init(Callable factory) { return {{}, std::move(factory)}; }

template <typename Save, typename Restore>
detail::Pickling<Save, Restore> pickle(Save save, Restore restore) { return {{}, std::move(save), std::move(restore)}; }

HUBKERNELS_PYBIND_END
