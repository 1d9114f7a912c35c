// How the instances of bound classes cross between C++ and Python, alone or in a smart pointer.
#pragma once

#include <hubkernels/pybind/collections.h>

HUBKERNELS_PYBIND_BEGIN

struct nodelete {
  template <typename T>
  void operator()(T*) const {}
};

namespace detail {

// What is known of a bound class. It is never freed.
struct Class {
  struct Base {
    const Class* bound;
    void* (*upcast)(void*);
    const Base* next;
  };

  const std::type_info* cpp_type;
  void* (*allocate)();
  void (*deallocate)(void*);
  void (*destroy)(void*);                              // For a class that is held by unique_ptr.
  std::shared_ptr<void> (*share)(void*, bool is_ours);  // For one that is held by shared_ptr.

  const char* name = nullptr;
  const char* doc = nullptr;
  const Base* bases = nullptr;
  bool is_local = false, is_final = false, has_dict = false;
  const void* binary = nullptr;  // Stands for the binary that has bound it.
  PyObject* python_type = nullptr;
  const Class* next = nullptr;
};

// The class that this binary means by a C++ type, or null.
const Class* find_class(const std::type_info& type);

template <typename T>
inline const Class* known_class = nullptr;

template <typename T>
const Class* class_of() { return known_class<T> ? known_class<T> : known_class<T> = find_class(typeid(T)); }

// A C++ object on its way to Python.
struct Outgoing {
  const std::type_info& type;
  const Class* bound;
  const void* value;
  const std::type_info* dynamic_type = nullptr;
  const void* whole = nullptr;  // The object of the dynamic type.
  void* (*copy)(const void*) = nullptr;
  void* (*move)(const void*) = nullptr;
};

template <typename T>
Outgoing outgoing(const T* value) {
  if constexpr (std::is_polymorphic_v<T>) {
    if (value) return {typeid(T), class_of<T>(), value, &typeid(*value), dynamic_cast<const void*>(value)};
  }
  return {typeid(T), class_of<T>(), value};
}

// These return null after an exception.
PyObject* wrap_instance(const Outgoing& source, return_value_policy policy, handle parent);
PyObject* wrap_unique(const Outgoing& source);
PyObject* wrap_shared(const Outgoing& source, const std::shared_ptr<const void>& owner, handle parent);

bool load_instance(handle source, bool convert, const std::type_info& type, const Class* bound, void*& value);
bool load_shared(handle source, bool convert, const std::type_info& type, const Class* bound, void*& value,
                 std::shared_ptr<void>& owner, const std::type_info& holder_type);

// Gives a new instance its C++ object, and with that the ownership.
void construct(handle instance, const Class* bound, const void* value, std::shared_ptr<const void> owner = nullptr);

// Frees the memory that an earlier overload has asked for, to construct the object in place.
void drop_unconstructed(handle instance);

void keep_alive_impl(handle nurse, handle patient);
handle python_type_of(const std::type_info& type);

template <typename T>
using cast_op_type = conditional_t<std::is_pointer_v<remove_reference_t<T>>, intrinsic_t<T>*, intrinsic_t<T>&>;

template <typename T>
using movable_cast_op_type =
    conditional_t<std::is_rvalue_reference_v<T> && !std::is_pointer_v<remove_reference_t<T>>, intrinsic_t<T>&&,
                  cast_op_type<T>>;

struct InstanceCaster {};

template <typename T>
class type_caster_base : public InstanceCaster {
 public:
  static constexpr auto name = const_name<T>();

  bool load(handle source, bool convert) { return load_instance(source, convert, typeid(T), class_of<T>(), value); }

  static handle cast(const T* source, return_value_policy policy, handle parent) {
    Outgoing parcel = outgoing(source);
    if constexpr (std::is_copy_constructible_v<T>) {
      parcel.copy = [](const void* from) -> void* { return new T(*static_cast<const T*>(from)); };
    }
    if constexpr (std::is_move_constructible_v<T>) {
      parcel.move = [](const void* from) -> void* { return new T(std::move(*(T*)from)); };
    }
    return wrap_instance(parcel, policy, parent);
  }
  static handle cast(const T& source, return_value_policy policy, handle parent) {
    bool is_automatic = policy <= return_value_policy::automatic_reference;
    return cast(std::addressof(source), is_automatic ? return_value_policy::copy : policy, parent);
  }
  static handle cast(T&& source, return_value_policy, handle parent) {
    return cast(std::addressof(source), return_value_policy::move, parent);
  }

  template <typename Wanted>
  using cast_op_type = detail::cast_op_type<Wanted>;
  operator T*() { return static_cast<T*>(value); }
  operator T&() {
    if (!value) throw reference_cast_error();
    return *static_cast<T*>(value);
  }

 protected:
  void* value = nullptr;
};

// A type with no other caster is taken for a bound class. So each type that pybind11 converts needs a specialization,
// if only one that refuses.
template <typename T, typename = void>
class type_caster : public type_caster_base<T> {};

template <typename T>
using make_caster = type_caster<intrinsic_t<T>>;

template <typename T>
struct no_caster_for;

template <typename T>
constexpr bool kIsInstance = std::is_base_of_v<InstanceCaster, make_caster<T>>;

#define PYBIND11_MAKE_OPAQUE(...)                                           \
  namespace pybind11::detail {                                              \
  template <>                                                               \
  class type_caster<__VA_ARGS__> : public type_caster_base<__VA_ARGS__> {}; \
  }

template <typename T, typename = void>
struct type_caster_enum_type_enabled : std::true_type {};

template <typename T>
class type_caster<T, enable_if_t<std::is_enum_v<T> && type_caster_enum_type_enabled<T>::value>>
    : public type_caster_base<T> {
 public:
  static handle cast(const T& source, return_value_policy, handle parent) {
    return type_caster_base<T>::cast(source, return_value_policy::copy, parent);
  }
  static handle cast(const T* source, return_value_policy policy, handle parent) {
    return cast(*source, policy, parent);
  }
};

template <typename T>
class type_caster<std::shared_ptr<T>> {
  using Plain = std::remove_const_t<T>;
  static_assert(kIsInstance<T>, "the bridge lacks pybind11's holders of a type that is no bound class");

 public:
  static constexpr auto name = const_name<Plain>();

  bool load(handle source, bool convert) {
    void* value = nullptr;
    std::shared_ptr<void> owner;
    if (!load_shared(source, convert, typeid(T), class_of<Plain>(), value, owner, typeid(holder_))) return false;
    holder_ = {owner, static_cast<T*>(value)};
    return true;
  }
  static handle cast(const std::shared_ptr<T>& source, return_value_policy, handle parent) {
    return wrap_shared(outgoing<Plain>(source.get()), source, parent);
  }

  template <typename Wanted>
  using cast_op_type = detail::cast_op_type<Wanted>;
  operator std::shared_ptr<T>*() { return &holder_; }
  operator std::shared_ptr<T>&() { return holder_; }

 private:
  std::shared_ptr<T> holder_;
};

template <typename T, typename Deleter>
class type_caster<std::unique_ptr<T, Deleter>> {
  using Plain = std::remove_const_t<T>;
  static_assert(kIsInstance<T>, "the bridge lacks pybind11's holders of a type that is no bound class");
  static_assert(std::is_empty_v<Deleter>, "the bridge lacks pybind11's holders with a deleter that has state");

 public:
  static constexpr auto name = const_name<Plain>();

  bool load(handle, bool) {
    static_assert(kNever<T>, "the bridge lacks pybind11's smart_holder for a unique_ptr argument");
    return false;
  }
  template <typename>
  using cast_op_type = std::unique_ptr<T, Deleter>;
  operator std::unique_ptr<T, Deleter>() { return nullptr; }

  static handle cast(std::unique_ptr<T, Deleter>&& source, return_value_policy, handle) {
    handle instance = wrap_unique(outgoing<Plain>(source.get()));
    if (instance) source.release();
    return instance;
  }
  static handle cast(const std::unique_ptr<T, Deleter>& source, return_value_policy policy, handle parent) {
    if (!source) return none().release();
    if (policy != return_value_policy::automatic && policy != return_value_policy::reference_internal) {
      throw cast_error("Invalid return_value_policy for const unique_ptr&");
    }
    return wrap_instance(outgoing<Plain>(source.get()), return_value_policy::reference_internal, parent);
  }
};

}  // namespace detail

template <typename T>
handle type::handle_of() {
  static_assert(detail::kIsInstance<T>, "py::type::of<T> needs a bound class");
  return detail::python_type_of(typeid(T));
}

template <typename T>
bool isinstance(handle source) {
  if constexpr (std::is_base_of_v<object, T>) {
    return T::check_(source);
  } else {
    const detail::Class* bound = detail::class_of<detail::intrinsic_t<T>>();
    return bound && isinstance(source, bound->python_type);
  }
}

HUBKERNELS_PYBIND_END
