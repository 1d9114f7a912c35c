// Named arguments, and calls from C++ to Python.
#pragma once

#include <hubkernels/pybind/casters.h>

HUBKERNELS_PYBIND_BEGIN

struct arg {
  constexpr explicit arg(const char* name = nullptr) : name(name) {}
  template <typename T>
  arg_v operator=(T&& value) const;
  arg& noconvert(bool flag = true) { return flag_noconvert = flag, *this; }
  arg& none(bool flag = true) { return flag_none = flag, *this; }

  const char* name;
  bool flag_noconvert = false, flag_none = true;
};

// A name with a value, which is null if it cannot be converted. `descr` shows the value in a signature.
struct arg_v : arg {
  template <typename T>
  arg_v(const arg& named, T&& given, const char* descr = nullptr)
      : arg(named),
        value(detail::make_caster<T>::cast(std::forward<T>(given), return_value_policy::automatic, handle()),
              object::stolen_t()),
        descr(descr),
        cpp_type(&typeid(T)) {
    PyErr_Clear();
  }
  template <typename T>
  arg_v(const char* name, T&& given, const char* descr = nullptr) : arg_v(arg(name), std::forward<T>(given), descr) {}
  arg_v& noconvert(bool flag = true) { return flag_noconvert = flag, *this; }
  arg_v& none(bool flag = true) { return flag_none = flag, *this; }

  object value;
  const char* descr;
  const std::type_info* cpp_type;
};

template <typename T>
arg_v arg::operator=(T&& value) const { return {*this, std::forward<T>(value)}; }

inline namespace literals {
constexpr arg operator""_a(const char* name, size_t) { return arg(name); }
}  // namespace literals

namespace detail {

// Gathers the arguments of one call.
class Arguments {
 public:
  template <return_value_policy kPolicy, typename T>
  void add(T&& argument) {
    if constexpr (kIsKeyword<T> || std::is_same_v<intrinsic_t<T>, Starred>) unpack(argument);
    else append(make_caster<T>::cast(std::forward<T>(argument), kPolicy, handle()), typeid(T));
  }
  PyObject* positional() const { return checked(PyList_AsTuple(positional_.ptr())); }
  object pass_to(handle callee) const;
  void print() const;

 private:
  void append(handle stolen, const std::type_info& type);
  void unpack(const arg_v& keyword);
  void unpack(Starred starred);
  void unpack(TwiceStarred starred);
  void add_keyword(handle name, handle value);

  list positional_;
  object keywords_;
};

template <return_value_policy kPolicy, typename... Argument>
object call(handle callee, Argument&&... arguments) {
  Arguments gathered;
  (gathered.add<kPolicy>(std::forward<Argument>(arguments)), ...);
  return gathered.pass_to(callee);
}

}  // namespace detail

namespace typing {

// A tuple whose signature names the types of its items.
template <typename... Item>
class Tuple : public tuple {
 public:
  using tuple::tuple;
  static constexpr auto kHint = detail::tuple_hint<Item...>();
};

template <typename Item>
class Tuple<Item, ellipsis> : public tuple {
 public:
  using tuple::tuple;
  static constexpr auto kHint =
      detail::const_name("tuple[") + detail::make_caster<Item>::name + detail::const_name(", ...]");
};

}  // namespace typing

template <return_value_policy kPolicy = return_value_policy::automatic_reference, typename... Item>
typing::Tuple<Item...> make_tuple(Item&&... items) {
  static_assert(!((detail::kIsKeyword<Item> || std::is_same_v<detail::intrinsic_t<Item>, detail::Starred>) || ...),
                "the bridge lacks pybind11's make_tuple of a keyword or a starred object");
  detail::Arguments gathered;
  (gathered.add<kPolicy>(std::forward<Item>(items)), ...);
  return {gathered.positional(), object::stolen_t()};
}

template <return_value_policy kPolicy = return_value_policy::automatic_reference, typename... Argument>
void print(Argument&&... arguments) {
  detail::Arguments gathered;
  (gathered.add<kPolicy>(std::forward<Argument>(arguments)), ...);
  gathered.print();
}

HUBKERNELS_PYBIND_END
