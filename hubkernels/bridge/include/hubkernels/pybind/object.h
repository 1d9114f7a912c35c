// References to Python's objects, and all that can be done with an object of any type.
#pragma once

#include <hubkernels/pybind/hints.h>

HUBKERNELS_PYBIND_BEGIN

class handle;
class object;
class iterator;

template <typename T>
T cast(const handle& source);

namespace detail {

class Accessor;
class Starred;
struct ObjectTag {};

template <typename T>
constexpr bool kIsObject = std::is_base_of_v<ObjectTag, std::remove_reference_t<T>>;

enum class Access : uint8_t { kAttribute, kItem, kInList, kInTuple, kInSequence };

template <return_value_policy kPolicy, typename... Argument>
object call(handle callee, Argument&&... arguments);

// What a handle and an accessor have in common. The last four parameters name classes that are not yet complete.
template <typename Derived, typename Handle = handle, typename Object = object, typename Place = Accessor,
          typename Iterator = iterator, typename Unpacked = Starred>
class ObjectApi : public ObjectTag {
 public:
  Place attr(const char* name) const { return {Access::kAttribute, self(), name}; }
  Place attr(Handle name) const { return {Access::kAttribute, self(), name}; }
  Place operator[](const char* key) const { return {Access::kItem, self(), key}; }
  Place operator[](Handle key) const { return {Access::kItem, self(), key}; }
  Place doc() const { return attr("__doc__"); }

  Iterator begin() const { return {checked(PyObject_GetIter(self())), typename Object::stolen_t()}; }
  Iterator end() const { return {}; }
  Unpacked operator*() const { return Unpacked(self()); }

  template <return_value_policy kPolicy = return_value_policy::automatic_reference, typename... Argument>
  Object operator()(Argument&&... arguments) const {
    return detail::call<kPolicy>(Handle(self()), std::forward<Argument>(arguments)...);
  }
  template <typename T>
  bool contains(T&& item) const { return attr("__contains__")(std::forward<T>(item)).template cast<bool>(); }

  bool is(Handle other) const { return self() == other.ptr(); }
  bool is_none() const { return self() == Py_None; }
  ssize_t ref_count() const { return Py_REFCNT(self()); }
  Handle get_type() const { return reinterpret_cast<PyObject*>(Py_TYPE(self())); }

  bool equal(Handle other) const { return compare(other, Py_EQ); }
  bool not_equal(Handle other) const { return compare(other, Py_NE); }
  bool operator<(Handle other) const { return compare(other, Py_LT); }
  bool operator<=(Handle other) const { return compare(other, Py_LE); }
  bool operator>(Handle other) const { return compare(other, Py_GT); }
  bool operator>=(Handle other) const { return compare(other, Py_GE); }

  Object operator-() const { return result_of(PyNumber_Negative(self())); }
  Object operator~() const { return result_of(PyNumber_Invert(self())); }
  Object operator+(Handle other) const { return result_of(PyNumber_Add(self(), other.ptr())); }
  Object operator-(Handle other) const { return result_of(PyNumber_Subtract(self(), other.ptr())); }
  Object operator*(Handle other) const { return result_of(PyNumber_Multiply(self(), other.ptr())); }
  Object operator/(Handle other) const { return result_of(PyNumber_TrueDivide(self(), other.ptr())); }
  Object operator|(Handle other) const { return result_of(PyNumber_Or(self(), other.ptr())); }
  Object operator&(Handle other) const { return result_of(PyNumber_And(self(), other.ptr())); }
  Object operator^(Handle other) const { return result_of(PyNumber_Xor(self(), other.ptr())); }
  Object operator<<(Handle other) const { return result_of(PyNumber_Lshift(self(), other.ptr())); }
  Object operator>>(Handle other) const { return result_of(PyNumber_Rshift(self(), other.ptr())); }

 private:
  PyObject* self() const { return static_cast<const Derived*>(this)->ptr(); }
  bool compare(Handle other, int how) const { return checked(PyObject_RichCompareBool(self(), other.ptr(), how)); }
  static Object result_of(PyObject* result) { return {checked(result), typename Object::stolen_t()}; }
};

}  // namespace detail

// A reference that is not counted.
class handle : public detail::ObjectApi<handle> {
 public:
  handle() = default;
  // As a template, it refuses a literal 0.
  template <typename T, std::enable_if_t<std::is_same_v<T, PyObject*> || std::is_null_pointer_v<T>, int> = 0>
  handle(T pointer) : m_ptr(pointer) {}

  PyObject* ptr() const { return m_ptr; }
  PyObject*& ptr() { return m_ptr; }
  const handle& inc_ref() const& {
    Py_XINCREF(m_ptr);
    return *this;
  }
  const handle& dec_ref() const& {
    Py_XDECREF(m_ptr);
    return *this;
  }
  explicit operator bool() const { return m_ptr; }
  bool operator==(const handle& other) const { return m_ptr == other.m_ptr; }
  bool operator!=(const handle& other) const { return m_ptr != other.m_ptr; }

  template <typename T>
  T cast() const { return pybind11::cast<T>(*this); }

  static constexpr auto kHint = detail::const_name("object");

 protected:
  PyObject* m_ptr = nullptr;
};

// A counted reference.
class object : public handle {
 public:
  struct borrowed_t {};
  struct stolen_t {};

  object() = default;
  object(handle source, borrowed_t) : handle(source) { inc_ref(); }
  object(handle source, stolen_t) : handle(source) {}
  object(const object& other) : handle(other) { inc_ref(); }
  object(object&& other) noexcept : handle(other.release()) {}
  ~object() { dec_ref(); }
  object& operator=(const object& other) { return *this = object(other); }
  object& operator=(object&& other) noexcept {
    handle(std::exchange(m_ptr, other.release().ptr())).dec_ref();
    return *this;
  }

  handle release() { return std::exchange(m_ptr, nullptr); }
  static bool check_(handle source) { return bool(source); }

  template <typename T>
  T cast() const& { return pybind11::cast<T>(*this); }
  template <typename T>
  T cast() &&;

  object operator+=(const object& other) { return update(PyNumber_InPlaceAdd, other); }
  object operator-=(const object& other) { return update(PyNumber_InPlaceSubtract, other); }
  object operator*=(const object& other) { return update(PyNumber_InPlaceMultiply, other); }
  object operator/=(const object& other) { return update(PyNumber_InPlaceTrueDivide, other); }
  object operator|=(const object& other) { return update(PyNumber_InPlaceOr, other); }
  object operator&=(const object& other) { return update(PyNumber_InPlaceAnd, other); }
  object operator^=(const object& other) { return update(PyNumber_InPlaceXor, other); }
  object operator<<=(const object& other) { return update(PyNumber_InPlaceLshift, other); }
  object operator>>=(const object& other) { return update(PyNumber_InPlaceRshift, other); }

 private:
  object update(PyObject* (*operation)(PyObject*, PyObject*), handle other) {
    return *this = object(detail::checked(operation(m_ptr, other.ptr())), stolen_t());
  }
};

template <typename T>
T reinterpret_borrow(handle source) { return {source, object::borrowed_t()}; }

template <typename T>
T reinterpret_steal(handle source) { return {source, object::stolen_t()}; }

namespace detail {

// Takes what a function of Python returned, which is null after an exception.
inline object owned(PyObject* result) { return {checked(result), object::stolen_t()}; }
inline object borrowed(handle source) { return {source, object::borrowed_t()}; }

// An object as it is, or else a C++ value as `py::cast` converts it.
template <typename T>
object as_object(T&& value);

// An attribute or an item. It is read when it is first needed.
class Accessor : public ObjectApi<Accessor> {
 public:
  Accessor(Access access, handle owner, const char* key) : Accessor(access, owner, owned(PyUnicode_FromString(key))) {}
  Accessor(Access access, handle owner, handle key) : access_(access), owner_(owner), key_(borrowed(key)) {}
  Accessor(Access access, handle owner, size_t index) : access_(access), owner_(owner), index_(index) {}
  Accessor(const Accessor&) = default;

  // As in pybind11, `list[0] = x` changes the list, and `auto item = list[0]; item = x;` only the variable.
  template <typename T>
  void operator=(T&& value) && { write(as_object(std::forward<T>(value))); }
  template <typename T>
  void operator=(T&& value) & { value_ = as_object(std::forward<T>(value)); }
  void operator=(const Accessor& other) && { write(other.read()); }
  void operator=(const Accessor& other) & { value_ = other.read(); }

  operator object() const { return read(); }
  PyObject* ptr() const { return read().ptr(); }
  template <typename T>
  T cast() const { return read().cast<T>(); }

  static constexpr auto kHint = const_name("object");

 private:
  const object& read() const;
  void write(handle value) const;

  Access access_;
  handle owner_;
  object key_;
  size_t index_ = 0;
  mutable object value_;
};

// `*arguments` and `**keywords` in a call.
struct TwiceStarred {
  handle mapping;
};
class Starred {
 public:
  explicit Starred(handle items) : items(items) {}
  TwiceStarred operator*() const { return {items}; }
  handle items;
};

}  // namespace detail

// Python's current exception, taken over by C++. Any thread may copy it, destroy it or ask `what`.
class error_already_set : public std::exception {
 public:
  error_already_set();
  error_already_set(const error_already_set& other);
  ~error_already_set() override;

  const char* what() const noexcept override;
  void restore();
  void discard_as_unraisable(object context) { restore(), PyErr_WriteUnraisable(context.ptr()); }
  void discard_as_unraisable(const char* context) {
    discard_as_unraisable(detail::owned(PyUnicode_FromString(context)));
  }
  bool matches(handle kind) const { return PyErr_GivenExceptionMatches(type_.ptr(), kind.ptr()); }

  const object& type() const { return type_; }
  const object& value() const { return value_; }
  const object& trace() const { return trace_; }

 private:
  object type_, value_, trace_;
  mutable object message_;
};

inline void set_error(handle kind, const char* message) { PyErr_SetString(kind.ptr(), message); }
inline void set_error(handle kind, handle value) { PyErr_SetObject(kind.ptr(), value.ptr()); }

// As Python's `raise kind(message) from cause`. Without a cause, that is the current exception.
void raise_from(PyObject* kind, const char* message);
inline void raise_from(error_already_set& cause, PyObject* kind, const char* message) {
  cause.restore();
  raise_from(kind, message);
}

HUBKERNELS_PYBIND_END
