// Binding a class, with its methods and properties.
#pragma once

#include <hubkernels/pybind/init.h>

HUBKERNELS_PYBIND_BEGIN

// The annotations of `class_`, apart from a docstring and a base.
struct module_local { bool value; constexpr explicit module_local(bool value = true) : value(value) {} };
struct arithmetic {};
struct dynamic_attr {};
struct is_final {};
struct multiple_inheritance {};

namespace detail {

void add_base(Class& bound, const std::type_info& base, void* (*upcast)(void*));
void annotate(Class& bound, handle base);
inline void annotate(Class& bound, const char* doc) { bound.doc = doc; }
inline void annotate(Class& bound, const doc& annotation) { bound.doc = annotation.value; }
inline void annotate(Class& bound, module_local annotation) { bound.is_local = annotation.value; }
inline void annotate(Class& bound, dynamic_attr) { bound.has_dict = true; }
inline void annotate(Class& bound, is_final) { bound.is_final = true; }
inline void annotate(Class&, arithmetic) {}
inline void annotate(Class&, multiple_inheritance) {}

// Makes the Python type, and returns the lasting copy of `bound`.
const Class* register_class(const Class& bound, handle scope);

void begin_method(Overload& overload, handle owner, const char* name, bool is_static);
void add_method(Draft& overload, const char* name);
void add_property(handle owner, const char* name, handle getter, handle setter, bool is_static);

// `Options` has the bases and the holder, in any order.
template <typename T, typename... Options> struct HolderAmong { using type = std::unique_ptr<T>; };
template <typename T, typename First, typename... Rest>
struct HolderAmong<T, First, Rest...> : HolderAmong<T, Rest...> {};
template <typename T, typename... Rest>
struct HolderAmong<T, std::shared_ptr<T>, Rest...> { using type = std::shared_ptr<T>; };
template <typename T, typename Deleter, typename... Rest>
struct HolderAmong<T, std::unique_ptr<T, Deleter>, Rest...> { using type = std::unique_ptr<T, Deleter>; };

template <typename Base>
std::shared_ptr<void> present_owner(std::enable_shared_from_this<Base>* value) {
  return value->weak_from_this().lock();
}
inline std::shared_ptr<void> present_owner(void*) { return nullptr; }

template <typename T, typename = void>
constexpr bool kHasOwnMemory = false;
template <typename T>
constexpr bool kHasOwnMemory<T, std::void_t<decltype(T::operator new(size_t()))>> = true;

// Memory for an `__init__` that constructs in place, as pybind11 did before `py::init`. It must suit `delete`.
template <typename T>
void* allocate() {
  if constexpr (kHasOwnMemory<T>) return T::operator new(sizeof(T));
  else return std::allocator<T>().allocate(1);
}

template <typename T, typename = void>
constexpr bool kHasUnsizedDelete = false;
template <typename T>
constexpr bool kHasUnsizedDelete<T, std::void_t<decltype(T::operator delete(nullptr))>> = true;

template <typename T>
void deallocate(void* memory) {
  if constexpr (!kHasOwnMemory<T>) std::allocator<T>().deallocate(static_cast<T*>(memory), 1);
  else if constexpr (kHasUnsizedDelete<T>) T::operator delete(memory);
  else T::operator delete(memory, sizeof(T));
}

template <typename T, typename Holder>
Class describe_class() {
  if constexpr (std::is_same_v<Holder, std::shared_ptr<T>>) {
    auto share = [](void* value, bool is_ours) -> std::shared_ptr<void> {
      std::shared_ptr<void> owner = present_owner(static_cast<T*>(value));
      return owner || !is_ours ? owner : Holder(static_cast<T*>(value));
    };
    return {&typeid(T), allocate<T>, deallocate<T>, nullptr, share};
  } else {
    using Deleter = typename Holder::deleter_type;
    static_assert(std::is_empty_v<Deleter>, "the bridge lacks pybind11's holders with a deleter that has state");
    return {&typeid(T), allocate<T>, deallocate<T>, [](void* value) { Deleter()(static_cast<T*>(value)); }, nullptr};
  }
}

template <typename T>
constexpr bool kIsCallAnnotation = std::is_base_of_v<arg, T>;
template <typename... Guard>
constexpr bool kIsCallAnnotation<call_guard<Guard...>> = true;

}  // namespace detail

template <typename T, typename... Options>
class class_ : public object {
  HUBKERNELS_OBJECT(class_, object, "type", PyType_Check(source), nullptr)
  using type = T;
  using holder_type = typename detail::HolderAmong<T, Options...>::type;

  template <typename... Extra>
  class_(handle scope, const char* name, const Extra&... extra) {
    detail::Class bound = detail::describe_class<T, holder_type>();
    bound.name = name;
    (add_option<Options>(bound), ...);
    (detail::annotate(bound, extra), ...);
    m_ptr = detail::register_class(bound, scope)->python_type;
    inc_ref();
    detail::known_class<T> = nullptr;
  }

  template <typename Function, typename... Extra>
  class_& def(const char* name, Function&& function, const Extra&... extra) {
    return define(name, false, std::forward<Function>(function), extra...);
  }
  template <typename Function, typename... Extra>
  class_& def_static(const char* name, Function&& function, const Extra&... extra) {
    return define(name, true, std::forward<Function>(function), extra...);
  }
  template <typename Made, typename... Extra, std::enable_if_t<std::is_base_of_v<detail::Definition, Made>, int> = 0>
  class_& def(Made definition, const Extra&... extra) {
    definition.add_to(*this, extra...);
    return *this;
  }

  template <typename Getter, typename Setter, typename... Extra>
  class_& def_property(const char* name, const Getter& getter, const Setter& setter, const Extra&... extra) {
    return property(name, false, as_function(getter), as_function(setter, is_setter()), !detail::kIsObject<Getter>,
                    is_method(*this), extra...);
  }
  template <typename Getter, typename... Extra>
  class_& def_property_readonly(const char* name, const Getter& getter, const Extra&... extra) {
    return def_property(name, getter, nullptr, extra...);
  }
  template <typename Getter, typename Setter, typename... Extra>
  class_& def_property_static(const char* name, const Getter& getter, const Setter& setter, const Extra&... extra) {
    return property(name, true, as_function(getter), as_function(setter), !detail::kIsObject<Getter>, extra...);
  }
  template <typename Getter, typename... Extra>
  class_& def_property_readonly_static(const char* name, const Getter& getter, const Extra&... extra) {
    return def_property_static(name, getter, nullptr, extra...);
  }

  template <typename Owner, typename Field, typename... Extra>
  class_& def_readwrite(const char* name, Field Owner::*field, const Extra&... extra) {
    object setter = as_function([field](T& self, const Field& value) { self.*field = value; }, is_method(*this));
    return property(name, false, reader(field), setter, true, extra...);
  }
  template <typename Owner, typename Field, typename... Extra>
  class_& def_readonly(const char* name, Field Owner::*field, const Extra&... extra) {
    return property(name, false, reader(field), handle(), true, extra...);
  }
  template <typename Field, typename... Extra>
  class_& def_readwrite_static(const char* name, Field* field, const Extra&... extra) {
    object setter = as_function([field](const object&, const Field& value) { *field = value; }, scope(*this));
    return property(name, true, reader(field), setter, true, extra...);
  }
  template <typename Field, typename... Extra>
  class_& def_readonly_static(const char* name, const Field* field, const Extra&... extra) {
    return property(name, true, reader(field), handle(), true, extra...);
  }

 private:
  template <typename Option>
  static void add_option([[maybe_unused]] detail::Class& bound) {
    if constexpr (std::is_base_of_v<Option, T>) {
      auto upcast = [](void* value) -> void* { return static_cast<Option*>(static_cast<T*>(value)); };
      detail::add_base(bound, typeid(Option), upcast);
    } else {
      static_assert(std::is_same_v<Option, holder_type>, "the bridge lacks pybind11's trampolines and custom holders");
    }
  }

  template <typename Function, typename... Extra>
  class_& define(const char* name, bool is_static, Function&& function, const Extra&... extra) {
    using Guard = typename detail::GuardsAmong<Extra...>::type;
    detail::Draft overload = detail::draft<T, Guard>(std::forward<Function>(function));
    detail::begin_method(*overload, *this, name, is_static);
    (detail::annotate(*overload, extra), ...);
    detail::add_method(overload, name);
    return *this;
  }

  template <typename Function, typename... Extra>
  static object as_function(const Function& function, [[maybe_unused]] const Extra&... extra) {
    if constexpr (std::is_null_pointer_v<Function>) return object();
    else if constexpr (detail::kIsObject<Function>) return function;
    else return detail::make_function<T>(function, extra...);
  }

  template <typename Owner, typename Field>
  object reader(Field Owner::*field) {
    return as_function([field](const T& self) -> const Field& { return self.*field; }, is_method(*this));
  }
  template <typename Field>
  object reader(const Field* field) {
    return as_function([field](const object&) -> const Field& { return *field; }, scope(*this));
  }

  // A getter returns a reference unless it was given as a `cpp_function`, which has a policy of its own.
  template <typename... Extra>
  class_& property(const char* name, bool is_static, handle getter, handle setter, bool refers, const Extra&... extra) {
    static_assert(!(detail::kIsCallAnnotation<Extra> || ...), "A property takes no py::arg and no py::call_guard");
    auto policy = is_static ? return_value_policy::reference : return_value_policy::reference_internal;
    for (handle function : {getter, setter}) {
      detail::Overload* overload = detail::overloads_of(function);
      if (!overload) continue;
      if (refers) overload->policy = policy;
      (detail::annotate(*overload, extra), ...);
    }
    detail::add_property(*this, name, getter, setter, is_static);
    return *this;
  }
};

HUBKERNELS_PYBIND_END
