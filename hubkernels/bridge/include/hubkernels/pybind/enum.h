// Binding an enumeration. It is a class whose instances have a number, and not one of Python's `enum` module.
#pragma once

#include <hubkernels/pybind/class.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

// The methods that are alike for all enumerations. As a template, it costs nothing in a file that binds none.
// The class's attribute `__entries` maps each name to its value and its docstring.
template <typename Object = object>
struct EnumMethods {
  static dict entries(handle kind) { return Object(kind.attr("__entries")); }
  static Object value_in(handle entry) { return reinterpret_borrow<tuple>(entry)[0]; }
  static int_ number(const Object& member) { return member; }

  static str name_of(handle member) {
    for (auto [name, entry] : entries(member.get_type())) {
      if (value_in(entry).equal(member)) return str(name);
    }
    return "???";
  }

  static std::string documentation(handle kind) {
    auto own = static_cast<const char*>(PyType_GetSlot(reinterpret_cast<PyTypeObject*>(kind.ptr()), Py_tp_doc));
    std::string text = (own ? std::string(own) + "\n\n" : "") + "Members:";
    for (auto [name, entry] : entries(kind)) {
      text += "\n\n  " + std::string(str(name));
      Object doc = reinterpret_borrow<tuple>(entry)[1];
      if (!doc.is_none()) text += " : " + std::string(str(doc));
    }
    return text;
  }

  static dict members(handle kind) {
    dict values;
    for (auto [name, entry] : entries(kind)) values[name] = value_in(entry);
    return values;
  }

  template <typename Function, typename... Extra>
  static Object method(handle kind, const char* name, Function function, const Extra&... extra) {
    return make_function<void>(function, pybind11::name(name), is_method(kind), extra..., pos_only());
  }

  template <typename Function, typename... Extra>
  static void define(handle kind, const char* name, Function function, const Extra&... extra) {
    setattr(kind, name, method(kind, name, function, extra...));
  }

  static void add_to(handle kind, bool is_scoped, bool is_arithmetic) {
    setattr(kind, "__entries", dict());
    define(kind, "__repr__", +[](const Object& member) {
      return str("<{}.{}: {}>").format(member.get_type().attr("__name__"), name_of(member), number(member));
    });
    define(kind, "__str__", +[](handle member) {
      return str("{}.{}").format(member.get_type().attr("__name__"), name_of(member));
    });
    setattr(kind, "name", handle((PyObject*)&PyProperty_Type)(method(kind, "name", name_of)));
    add_property(kind, "__doc__", make_function<void>(documentation, name("__doc__")), handle(), true);
    add_property(kind, "__members__", make_function<void>(members, name("__members__")), handle(), true);
    add_comparisons(kind, is_scoped, is_arithmetic);
    if (is_arithmetic && !is_scoped) add_bit_operations(kind);
    define(kind, "__getstate__", number);
    define(kind, "__hash__", number);
  }

  // A member of an `enum class` compares only with its own kind, and one of a plain enum with any number.
  static bool compare(const Object& left, const Object& right, int how, bool is_scoped) {
    bool is_equality = how == Py_EQ || how == Py_NE;
    if (is_scoped ? !left.get_type().is(right.get_type()) : is_equality && right.is_none()) {
      if (!is_equality) throw type_error("Expected an enumeration of matching type!");
      return how == Py_NE;
    }
    if (!is_equality) return checked(PyObject_RichCompareBool(number(left).ptr(), number(right).ptr(), how));
    return number(left).equal(is_scoped ? Object(number(right)) : right) == (how == Py_EQ);
  }

  static void add_comparisons(handle kind, bool is_scoped, bool is_arithmetic) {
    const char* names[] = {"__lt__", "__le__", "__eq__", "__ne__", "__gt__", "__ge__"};  // From Py_LT to Py_GE.
    for (int how = Py_LT; how <= Py_GE; ++how) {
      if (!is_arithmetic && how != Py_EQ && how != Py_NE) continue;
      auto function = [=](const Object& left, const Object& right) { return compare(left, right, how, is_scoped); };
      define(kind, names[how], function, arg("other"));
    }
  }

  static void add_bit_operations(handle kind) {
    struct { const char* name; PyObject* (*apply)(PyObject*, PyObject*); } operations[] = {
        {"__and__", PyNumber_And}, {"__rand__", PyNumber_And}, {"__or__", PyNumber_Or},
        {"__ror__", PyNumber_Or},  {"__xor__", PyNumber_Xor},  {"__rxor__", PyNumber_Xor}};
    for (auto operation : operations) {
      auto function = [apply = operation.apply](const Object& left, const Object& right) {
        return owned(apply(number(left).ptr(), number(right).ptr()));
      };
      define(kind, operation.name, function, arg("other"));
    }
    define(kind, "__invert__", +[](const Object& member) { return ~number(member); });
  }

  static void add_member(handle kind, const char* name, const Object& value, const char* doc) {
    if (entries(kind).contains(name)) {
      throw value_error(std::string(str(kind.attr("__name__"))) + ": element \"" + name + "\" already exists!");
    }
    entries(kind)[name] = pybind11::make_tuple(value, doc);
    setattr(kind, name, value);
  }
};

// Python must see a number even where the underlying type is bool or a character.
template <typename T, bool = std::is_same_v<T, bool> || kIsCharacter<T>>
struct AsNumber { using type = T; };
template <typename T>
struct AsNumber<T, true> {
  using Sized = conditional_t<sizeof(T) == 1, int8_t, conditional_t<sizeof(T) == 2, int16_t, int32_t>>;
  using type = conditional_t<std::is_signed_v<T>, Sized, std::make_unsigned_t<Sized>>;
};

}  // namespace detail

template <typename T>
class enum_ : public class_<T> {
  using Methods = detail::EnumMethods<std::conditional_t<std::is_enum_v<T>, object, void>>;

 public:
  using Underlying = std::underlying_type_t<T>;
  using Scalar = typename detail::AsNumber<Underlying>::type;

  template <typename... Extra>
  enum_(handle scope, const char* name, const Extra&... extra) : class_<T>(scope, name, extra...), scope_(scope) {
    Methods::add_to(*this, !std::is_convertible_v<T, Underlying>, (std::is_same_v<Extra, arithmetic> || ...));
    auto make = [](detail::UnbuiltOf<class_<T>> self, Scalar number) { self.take(static_cast<T>(number)); };
    auto number = [](T value) { return static_cast<Scalar>(value); };
    this->def("__init__", make, detail::MakesItsObject(), arg("value"));
    this->def_property_readonly("value", number);
    this->def("__int__", number, pos_only());
    this->def("__index__", number, pos_only());
    this->def("__setstate__", make, detail::MakesItsObject(), arg("state"), pos_only());
  }

  enum_& value(const char* name, T value, const char* doc = nullptr) {
    Methods::add_member(*this, name, pybind11::cast(value), doc);
    return *this;
  }
  enum_& export_values() {
    for (auto [name, member] : Methods::members(*this)) setattr(scope_, name, member);
    return *this;
  }

 private:
  handle scope_;
};

HUBKERNELS_PYBIND_END
