// Python's built-in types and functions, apart from the collections.
#pragma once

#include <hubkernels/pybind/object.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

// A new reference to `source` if it fits. Otherwise `convert` makes one, or else the error names `wanted`.
PyObject* narrow(handle source, bool fits, PyObject* (*convert)(PyObject*), const char* wanted);

bool is_iterable(PyObject* source);
inline PyObject* to_bool(PyObject* source) { return PyBool_FromLong(checked(PyObject_IsTrue(source))); }

// The UTF-8 of a str, which lives as long as the str does. Its data is null after an exception.
std::string_view utf8(handle text);

PyObject* new_capsule(const void* pointer, const char* name, void (*destroy)(void*));

// The members that every subclass of `object` has. `test` asks about `source`.
#define HUBKERNELS_OBJECT(Name, Parent, hint, test, convert)                                                  \
 public:                                                                                                      \
  Name(handle source, borrowed_t) : Parent(source, borrowed_t()) {}                                           \
  Name(handle source, stolen_t) : Parent(source, stolen_t()) {}                                               \
  Name(const object& source) : Parent(detail::narrow(source, check_(source), convert, #Name), stolen_t()) {}  \
  Name(object&& source)                                                                                       \
      : Parent(check_(source) ? source.release() : handle(detail::narrow(source, false, convert, #Name)),     \
               stolen_t()) {}                                                                                 \
  Name(const detail::Accessor& source) : Name(object(source)) {}                                              \
  static bool check_(handle given) {                                                                          \
    PyObject* source = given.ptr();                                                                           \
    return source && (test);                                                                                  \
  }                                                                                                           \
  static constexpr auto kHint = detail::const_name(hint);

}  // namespace detail

class none : public object {
  HUBKERNELS_OBJECT(none, object, "None", source == Py_None, nullptr)
  none() : object(Py_None, borrowed_t()) {}
};

class ellipsis : public object {
  HUBKERNELS_OBJECT(ellipsis, object, "ellipsis", source == Py_Ellipsis, nullptr)
  ellipsis() : object(Py_Ellipsis, borrowed_t()) {}
};

class bool_ : public object {
  HUBKERNELS_OBJECT(bool_, object, "bool", PyBool_Check(source), detail::to_bool)
  bool_() : bool_(false) {}
  bool_(bool value) : object(PyBool_FromLong(value), stolen_t()) {}
  operator bool() const { return m_ptr && PyLong_AsLong(m_ptr) != 0; }
};

class int_ : public object {
  HUBKERNELS_OBJECT(int_, object, "int", PyLong_Check(source), PyNumber_Long)
  int_() : int_(0) {}
  template <typename T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  int_(T value)
      : object(detail::owned(std::is_signed_v<T> ? PyLong_FromLong(value) : PyLong_FromUnsignedLong(value))) {}
  template <typename T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  operator T() const { return std::is_signed_v<T> ? T(PyLong_AsLong(m_ptr)) : T(PyLong_AsUnsignedLong(m_ptr)); }
};

class float_ : public object {
  HUBKERNELS_OBJECT(float_, object, "float", PyFloat_Check(source), PyNumber_Float)
  float_(double value = 0) : object(detail::owned(PyFloat_FromDouble(value))) {}
  float_(float value) : float_(double(value)) {}
  operator double() const { return PyFloat_AsDouble(m_ptr); }
  operator float() const { return float(PyFloat_AsDouble(m_ptr)); }
};

class bytes;

class str : public object {
  HUBKERNELS_OBJECT(str, object, "str", PyUnicode_Check(source), PyObject_Str)
  str(const char* text = "") : object(detail::owned(PyUnicode_FromString(text))) {}
  str(const char* text, size_t size) : object(detail::owned(PyUnicode_FromStringAndSize(text, size))) {}
  str(const std::string& text) : str(text.data(), text.size()) {}
  template <typename T, std::enable_if_t<std::is_same_v<T, std::string_view>, int> = 0>
  str(T text) : str(text.data(), text.size()) {}
  explicit str(const bytes& encoded);
  explicit str(handle source) : object(detail::owned(PyObject_Str(source.ptr()))) {}

  operator std::string() const;
  template <typename... Argument>
  str format(Argument&&... arguments) const { return attr("format")(std::forward<Argument>(arguments)...); }
};

class bytes : public object {
  HUBKERNELS_OBJECT(bytes, object, "bytes", PyBytes_Check(source), nullptr)
  bytes(const char* data = "") : object(detail::owned(PyBytes_FromString(data))) {}
  bytes(const char* data, size_t size) : object(detail::owned(PyBytes_FromStringAndSize(data, size))) {}
  bytes(const std::string& data) : bytes(data.data(), data.size()) {}
  template <typename T, std::enable_if_t<std::is_same_v<T, std::string_view>, int> = 0>
  bytes(T data) : bytes(data.data(), data.size()) {}
  explicit bytes(const str& text) : object(detail::owned(PyUnicode_AsUTF8String(text.ptr()))) {}

  operator std::string_view() const {
    size_t size = detail::checked(PyBytes_Size(m_ptr));
    return {PyBytes_AsString(m_ptr), size};
  }
  operator std::string() const { return std::string(operator std::string_view()); }
};

inline str::str(const bytes& encoded) : str(encoded.operator std::string_view()) {}

inline namespace literals {
inline str operator""_s(const char* text, size_t size) { return {text, size}; }
}  // namespace literals

class type : public object {
  HUBKERNELS_OBJECT(type, object, "type", PyType_Check(source), nullptr)
  static handle handle_of(handle instance) { return instance.get_type(); }
  static type of(handle instance) { return {instance.get_type(), borrowed_t()}; }
  template <typename T>
  static handle handle_of();
  template <typename T>
  static type of() { return {handle_of<T>(), borrowed_t()}; }
};

class function : public object {
  HUBKERNELS_OBJECT(function, object, "collections.abc.Callable", PyCallable_Check(source), nullptr)
  function() = default;
};

class iterable : public object {
  HUBKERNELS_OBJECT(iterable, object, "collections.abc.Iterable", detail::is_iterable(source), nullptr)
  iterable() = default;
};

// Takes an item from Python's iterator only when C++ looks at it.
class iterator : public object {
  HUBKERNELS_OBJECT(iterator, object, "collections.abc.Iterator", PyIter_Check(source), nullptr)
  using iterator_category = std::input_iterator_tag;
  using difference_type = ssize_t;
  using value_type = handle;
  using reference = const handle;
  using pointer = const handle*;

  iterator() = default;
  static iterator sentinel() { return {}; }

  reference operator*() const { return current(); }
  pointer operator->() const { return &current(); }
  iterator& operator++() { return current(), advance(), *this; }
  iterator operator++(int) {
    current();
    iterator before = *this;
    advance();
    return before;
  }
  bool operator==(const iterator& other) const { return current().ptr() == other.current().ptr(); }
  bool operator!=(const iterator& other) const { return current().ptr() != other.current().ptr(); }

 private:
  const handle& current() const {
    if (m_ptr && !item_) advance();
    return item_;
  }
  void advance() const;

  mutable object item_;
};

class slice : public object {
  HUBKERNELS_OBJECT(slice, object, "slice", PySlice_Check(source), nullptr)
  slice() : slice(none(), none(), none()) {}
  slice(handle start, handle stop, handle step)
      : object(detail::owned(PySlice_New(start.ptr(), stop.ptr(), step.ptr()))) {}
  slice(std::optional<ssize_t> start, std::optional<ssize_t> stop, std::optional<ssize_t> step)
      : slice(bound(start), bound(stop), bound(step)) {}

  template <typename Index>
  bool compute(size_t length, Index* start, Index* stop, Index* step, Index* count) const {
    ssize_t first, last, stride;
    if (PySlice_Unpack(m_ptr, &first, &last, &stride) != 0) return false;
    *count = PySlice_AdjustIndices(length, &first, &last, stride);
    *start = first, *stop = last, *step = stride;
    return true;
  }

 private:
  static object bound(std::optional<ssize_t> index) { return index ? object(int_(*index)) : object(none()); }
};

class capsule : public object {
  HUBKERNELS_OBJECT(capsule, object, "typing_extensions.CapsuleType", PyCapsule_CheckExact(source), nullptr)
  capsule() = default;
  explicit capsule(const void* pointer, const char* name = nullptr, PyCapsule_Destructor destroy = nullptr)
      : object(detail::owned(PyCapsule_New(const_cast<void*>(pointer), name, destroy))) {}
  capsule(const void* pointer, void (*destroy)(void*)) : capsule(pointer, nullptr, destroy) {}
  capsule(const void* pointer, const char* name, void (*destroy)(void*))
      : object(detail::new_capsule(pointer, name, destroy), stolen_t()) {}

  const char* name() const { return PyCapsule_GetName(m_ptr); }
  template <typename T = void>
  T* get_pointer() const {
    void* pointer = PyCapsule_GetPointer(m_ptr, name());
    if (!pointer) detail::throw_python_error();
    return static_cast<T*>(pointer);
  }
  template <typename T>
  operator T*() const { return get_pointer<T>(); }
};

inline size_t len(handle source) { return detail::checked(PyObject_Size(source.ptr())); }
inline ssize_t hash(handle source) { return detail::checked(PyObject_Hash(source.ptr())); }
inline str repr(handle source) { return {detail::checked(PyObject_Repr(source.ptr())), object::stolen_t()}; }
inline iterator iter(handle source) { return source.begin(); }
inline bool isinstance(handle source, handle kind) {
  return detail::checked(PyObject_IsInstance(source.ptr(), kind.ptr()));
}

inline bool hasattr(handle owner, handle name) { return PyObject_HasAttr(owner.ptr(), name.ptr()); }
inline object getattr(handle owner, handle name) { return owner.attr(name); }
object getattr(handle owner, handle name, handle fallback);
inline void setattr(handle owner, handle name, handle value) {
  detail::checked(PyObject_SetAttr(owner.ptr(), name.ptr(), value.ptr()));
}
inline void delattr(handle owner, handle name) { setattr(owner, name, handle()); }

inline bool hasattr(handle owner, const char* name) { return hasattr(owner, str(name)); }
inline object getattr(handle owner, const char* name) { return owner.attr(name); }
inline object getattr(handle owner, const char* name, handle fallback) { return getattr(owner, str(name), fallback); }
inline void setattr(handle owner, const char* name, handle value) { setattr(owner, str(name), value); }
inline void delattr(handle owner, const char* name) { delattr(owner, str(name)); }

HUBKERNELS_PYBIND_END
