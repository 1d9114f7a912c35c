// The conversions that need no header of their own: numbers, strings, tuples and Python's objects.
//
// A caster's `load` takes a Python object. Without `convert` it takes only an exact match, so that the best of several
// overloads wins. Its `cast` returns a new reference, or null after an exception.
#pragma once

#include <hubkernels/pybind/instances.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

// Converts what a pointer points to, and deletes that if Python has been given the ownership.
template <typename Caster, typename T>
handle cast_pointee(T* source, return_value_policy policy, handle parent) {
  if (!source) return none().release();
  if (policy != return_value_policy::take_ownership) return Caster::cast(*source, policy, parent);
  handle result = Caster::cast(std::move(*source), policy, parent);
  delete source;
  return result;
}

#define PYBIND11_TYPE_CASTER(Type, hint)                                                                           \
 protected:                                                                                                        \
  Type value;                                                                                                      \
                                                                                                                   \
 public:                                                                                                           \
  static constexpr auto name = hint;                                                                               \
  template <typename Pointee_, std::enable_if_t<std::is_same_v<std::remove_cv_t<Pointee_>, Type>, int> = 0>        \
  static ::pybind11::handle cast(Pointee_* source, ::pybind11::return_value_policy policy,                         \
                                 ::pybind11::handle parent) {                                                      \
    if (!source) return ::pybind11::none().release();                                                              \
    if (policy != ::pybind11::return_value_policy::take_ownership) return cast(*source, policy, parent);           \
    ::pybind11::handle result = cast(std::move(*source), policy, parent);                                          \
    delete source;                                                                                                 \
    return result;                                                                                                 \
  }                                                                                                                \
  operator Type*() { return &value; }                                                                              \
  operator Type&() { return value; }                                                                               \
  operator Type&&() && { return std::move(value); }                                                                \
  template <typename Wanted_>                                                                                      \
  using cast_op_type = ::pybind11::detail::movable_cast_op_type<Wanted_>

// What a caster has loaded, as the type `T`.
template <typename T>
typename make_caster<T>::template cast_op_type<T> cast_op(make_caster<T>& caster) {
  using Result = typename make_caster<T>::template cast_op_type<T>;
  return caster.operator Result();
}

template <typename T>
typename make_caster<T>::template cast_op_type<T&&> cast_op(make_caster<T>&& caster) {
  using Result = typename make_caster<T>::template cast_op_type<T&&>;
  return std::move(caster).operator Result();
}

// An instance that is returned by value is a temporary, so no policy may refer to it.
template <typename T>
constexpr return_value_policy policy_for(return_value_policy asked) {
  return kIsInstance<T> && !std::is_lvalue_reference_v<T> && !std::is_pointer_v<T> ? return_value_policy::move : asked;
}

bool load_number(handle source, bool convert, long& value);
bool load_number(handle source, bool convert, unsigned long& value);
bool load_number(handle source, bool convert, double& value);
bool load_bool(handle source, bool convert, bool& value);
bool load_text(handle source, std::string_view& value);
bool load_address(handle source, void*& value);
char only_character(const char* text, size_t size);

template <typename T>
constexpr bool kIsCharacter = std::is_same_v<T, char> || std::is_same_v<T, wchar_t> || std::is_same_v<T, char16_t> ||
#ifdef __cpp_char8_t
                              std::is_same_v<T, char8_t> ||
#endif
                              std::is_same_v<T, char32_t>;

template <typename T>
class type_caster<T, enable_if_t<std::is_arithmetic_v<T> && !kIsCharacter<T>>> {
  static constexpr bool kIsWhole = std::is_integral_v<T>;
  using Wide = conditional_t<kIsWhole, conditional_t<std::is_signed_v<T>, long, unsigned long>, double>;
  static_assert(!kIsWhole || sizeof(T) <= sizeof(long), "the bridge lacks pybind11's integers of 128 bits");

  PYBIND11_TYPE_CASTER(T, (kIsWhole ? io_name("typing.SupportsInt | typing.SupportsIndex", "int")
                                    : io_name("typing.SupportsFloat | typing.SupportsIndex", "float")));

  bool load(handle source, bool convert) {
    Wide wide;
    if (!load_number(source, convert, wide)) return false;
    value = static_cast<T>(wide);
    return !kIsWhole || static_cast<Wide>(value) == wide;
  }
  static handle cast(T source, return_value_policy, handle) {
    if constexpr (!kIsWhole) return PyFloat_FromDouble(source);
    else if constexpr (std::is_signed_v<T>) return PyLong_FromLong(source);
    else return PyLong_FromUnsignedLong(source);
  }
};

template <>
class type_caster<bool> {
  PYBIND11_TYPE_CASTER(bool, const_name("bool"));
  bool load(handle source, bool convert) { return load_bool(source, convert, value); }
  static handle cast(bool source, return_value_policy, handle) { return PyBool_FromLong(source); }
};

template <typename T>
struct void_caster {
  PYBIND11_TYPE_CASTER(T, const_name("None"));
  bool load(handle source, bool) { return source.is_none(); }
  static handle cast(T, return_value_policy, handle) { return none().release(); }
};

template <>
class type_caster<std::nullptr_t> : public void_caster<std::nullptr_t> {};

// This is for `void*`.
template <>
class type_caster<void> {
 public:
  static constexpr auto name = capsule::kHint;
  bool load(handle source, bool) { return load_address(source, value_); }
  static handle cast(const void* source, return_value_policy, handle) {
    return source ? capsule(source).release() : none().release();
  }

  template <typename>
  using cast_op_type = void*&;
  operator void*&() { return value_; }

 private:
  void* value_ = nullptr;
};

template <typename String>
struct StringCaster {
  PYBIND11_TYPE_CASTER(String, const_name("str"));

  bool load(handle source, bool) {
    std::string_view text;
    if (!load_text(source, text)) return false;
    value = String(text.data(), text.size());
    return true;
  }
  static handle cast(const String& source, return_value_policy, handle) {
    return checked(PyUnicode_DecodeUTF8(source.data(), source.size(), nullptr));
  }
};

template <typename String>
using NarrowStringCaster =
    conditional_t<std::is_same_v<typename String::value_type, char>, StringCaster<String>, no_caster_for<String>>;

template <typename Char, typename Traits, typename Allocator>
class type_caster<std::basic_string<Char, Traits, Allocator>>
    : public NarrowStringCaster<std::basic_string<Char, Traits, Allocator>> {};

template <typename Char, typename Traits>
class type_caster<std::basic_string_view<Char, Traits>>
    : public NarrowStringCaster<std::basic_string_view<Char, Traits>> {};

// One character, or a C string, for which None is the null pointer.
template <>
class type_caster<char> {
 public:
  static constexpr auto name = const_name("str");

  bool load(handle source, bool convert) {
    is_none_ = source.is_none();
    if (is_none_) return convert;
    std::string_view text;
    if (!load_text(source, text)) return false;
    text_.assign(text.data(), text.size());
    return true;
  }
  static handle cast(const char* source, return_value_policy, handle) {
    return source ? str(source).release() : none().release();
  }
  static handle cast(char source, return_value_policy, handle) {
    return checked(PyUnicode_DecodeLatin1(&source, 1, nullptr));
  }

  template <typename Wanted>
  using cast_op_type = detail::cast_op_type<Wanted>;
  operator char*() { return is_none_ ? nullptr : text_.data(); }
  operator char&() { return character_ = only_character(*this, text_.size()); }

 private:
  std::string text_;
  bool is_none_ = false;
  char character_ = 0;
};

// Wide characters, and a bare PyObject*, whose ownership pybind11 treats in a way of its own.
template <typename T>
class type_caster<T, enable_if_t<kIsCharacter<T> || std::is_same_v<T, PyObject>>> : no_caster_for<T> {};

template <typename T>
class type_caster<T, enable_if_t<std::is_base_of_v<handle, T>>> {
  static T nothing() {
    if constexpr (std::is_same_v<T, handle>) return handle();
    else return reinterpret_steal<T>(handle());
  }

  PYBIND11_TYPE_CASTER(T, T::kHint);
  type_caster() : value(nothing()) {}

  bool load(handle source, bool) {
    if constexpr (std::is_same_v<T, handle>) value = source;
    else if (T::check_(source)) value = reinterpret_borrow<T>(source);
    else if constexpr (std::is_same_v<T, float_>) {
      if (int_::check_(source)) value = float_(borrowed(source));
    }
    return value.ptr();
  }
  static handle cast(const handle& source, return_value_policy, handle) { return source.inc_ref(); }
};

template <>
class type_caster<Accessor> : public type_caster<object> {};

template <typename T>
class type_caster<std::reference_wrapper<T>> {
 public:
  static constexpr auto name = make_caster<T>::name;

  bool load(handle source, bool convert) { return inner_.load(source, convert); }
  static handle cast(std::reference_wrapper<T> source, return_value_policy policy, handle parent) {
    bool would_own = policy == return_value_policy::automatic || policy == return_value_policy::take_ownership;
    return make_caster<T>::cast(&source.get(), would_own ? return_value_policy::automatic_reference : policy, parent);
  }

  template <typename>
  using cast_op_type = std::reference_wrapper<T>;
  explicit operator std::reference_wrapper<T>() { return cast_op<T&>(inner_); }

 private:
  make_caster<T> inner_;
};

// One caster among several. A class that derives from these costs the compiler much less than a std::tuple.
template <size_t kPosition, typename Caster>
struct Slot {
  Caster caster;
};

// Takes the references, and returns null if one of them is.
PyObject* new_tuple(object* items, size_t count);

template <typename... Item>
constexpr auto tuple_hint() {
  if constexpr (sizeof...(Item) == 0) return const_name("tuple[()]");
  else return const_name("tuple[") + concat(make_caster<Item>::name...) + const_name("]");
}

template <typename Tuple, typename Positions, typename... Item>
class TupleCaster;

template <typename Tuple, size_t... kPosition, typename... Item>
class TupleCaster<Tuple, std::index_sequence<kPosition...>, Item...> {
 public:
  static constexpr auto name = tuple_hint<Item...>();

  bool load(handle source, [[maybe_unused]] bool convert) {
    if (!sequence::check_(source)) return false;
    auto items = reinterpret_borrow<sequence>(source);
    return items.size() == sizeof...(Item) && (at<kPosition, Item>().load(items[kPosition], convert) && ...);
  }
  template <typename Source>
  static handle cast(Source&& source, [[maybe_unused]] return_value_policy policy, [[maybe_unused]] handle parent) {
    if constexpr (std::is_pointer_v<remove_reference_t<Source>>) {
      return cast_pointee<TupleCaster>(source, policy, parent);
    } else {
      object items[] = {reinterpret_steal<object>(make_caster<Item>::cast(
                            std::get<kPosition>(std::forward<Source>(source)), policy, parent))...,
                        object()};
      return new_tuple(items, sizeof...(Item));
    }
  }

  template <typename>
  using cast_op_type = Tuple;
  explicit operator Tuple() & { return Tuple(cast_op<Item>(at<kPosition, Item>())...); }
  explicit operator Tuple() && { return Tuple(cast_op<Item>(std::move(at<kPosition, Item>()))...); }

 private:
  template <size_t kAt, typename T>
  make_caster<T>& at() { return static_cast<Slot<kAt, make_caster<T>>&>(slots_).caster; }

  struct Slots : Slot<kPosition, make_caster<Item>>... {} slots_ = Slots();
};

template <typename First, typename Second>
class type_caster<std::pair<First, Second>>
    : public TupleCaster<std::pair<First, Second>, std::index_sequence<0, 1>, First, Second> {};

template <typename... Item>
class type_caster<std::tuple<Item...>>
    : public TupleCaster<std::tuple<Item...>, std::index_sequence_for<Item...>, Item...> {};

[[noreturn]] void fail_to_cast(handle source, const std::type_info& wanted);
[[noreturn]] void fail_to_move(handle source, const std::type_info& wanted);

template <typename T>
void load_or_throw(make_caster<T>& caster, handle source) {
  if (!caster.load(source, true)) fail_to_cast(source, typeid(intrinsic_t<T>));
}

}  // namespace detail

template <typename T>
T cast(const handle& source) {
  if constexpr (std::is_void_v<T>) {
    return;
  } else if constexpr (detail::kIsObject<T>) {
    return T(detail::borrowed(source));
  } else {
    static_assert(!(std::is_reference_v<T> || std::is_pointer_v<T>) || detail::kIsInstance<T> ||
                      std::is_void_v<detail::intrinsic_t<T>>,
                  "The reference would outlive the converted value");
    detail::make_caster<T> caster;
    detail::load_or_throw<T>(caster, source);
    return detail::cast_op<T>(std::move(caster));
  }
}

// An instance that nothing else refers to gives up its value.
template <typename T>
T cast(object&& source) {
  if constexpr (detail::kIsObject<T>) {
    return T(std::move(source));
  } else if constexpr (std::is_class_v<T> && !std::is_const_v<T>) {
    if constexpr (detail::kIsInstance<T> && std::is_move_constructible_v<T>) {
      if (source.ref_count() == 1) return std::move(cast<T&>(static_cast<const handle&>(source)));
      if constexpr (std::is_copy_constructible_v<T>) return cast<T>(static_cast<const handle&>(source));
      else detail::fail_to_move(source, typeid(T));
    } else {
      return cast<T>(static_cast<const handle&>(source));
    }
  } else {
    return cast<T>(static_cast<const handle&>(source));
  }
}

template <typename T>
T object::cast() && { return pybind11::cast<T>(std::move(*this)); }

template <typename T, std::enable_if_t<!detail::kIsObject<T>, int> = 0>
object cast(T&& value, return_value_policy policy = return_value_policy::automatic_reference, handle parent = {}) {
  if (policy <= return_value_policy::automatic_reference) {
    if (std::is_pointer_v<std::remove_reference_t<T>>) {
      bool is_given = policy == return_value_policy::automatic;
      policy = is_given ? return_value_policy::take_ownership : return_value_policy::reference;
    } else {
      policy = std::is_lvalue_reference_v<T> ? return_value_policy::copy : return_value_policy::move;
    }
  }
  return reinterpret_steal<object>(detail::make_caster<T>::cast(std::forward<T>(value), policy, parent));
}

template <typename T>
object detail::as_object(T&& value) {
  if constexpr (kIsObject<T> || std::is_same_v<std::decay_t<T>, PyObject*>) return borrowed(value);
  else return pybind11::cast(std::forward<T>(value));
}

HUBKERNELS_PYBIND_END
