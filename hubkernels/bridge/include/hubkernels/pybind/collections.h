// Python's tuples, lists, dicts and sets.
#pragma once

#include <hubkernels/pybind/builtins.h>

HUBKERNELS_PYBIND_BEGIN

struct arg_v;

namespace detail {

// The base of the collections that have positions. Iterating gives an `Item`.
template <Access kAccess, typename Item>
class Indexed : public object {
 public:
  using object::object;

  struct Iterator {
    using iterator_category = std::forward_iterator_tag;
    using difference_type = ssize_t;
    using value_type = Item;
    using reference = const Item;
    using pointer = const Item*;
    struct Arrow {
      const Item* operator->() const { return &item; }
      Item item;
    };

    reference operator*() const {
      if constexpr (kAccess == Access::kInSequence) {
        return Accessor(kAccess, owner, index);
      } else {
        PyObject* item = (kAccess == Access::kInList ? PyList_GetItem : PyTuple_GetItem)(owner.ptr(), index);
        if (!item && PyErr_Occurred()) throw_python_error();
        return item;  // It is null if C++ has not filled the place yet.
      }
    }
    Arrow operator->() const { return {**this}; }
    Iterator& operator++() { return ++index, *this; }
    Iterator operator++(int) { return {owner, index++}; }
    bool operator==(const Iterator& other) const { return index == other.index; }
    bool operator!=(const Iterator& other) const { return index != other.index; }

    handle owner;
    size_t index;
  };

  size_t size() const {
    if constexpr (kAccess == Access::kInList) return PyList_Size(m_ptr);
    else if constexpr (kAccess == Access::kInTuple) return PyTuple_Size(m_ptr);
    else return checked(PySequence_Size(m_ptr));
  }
  bool empty() const { return size() == 0; }
  Accessor operator[](size_t index) const { return {kAccess, *this, index}; }
  template <typename Key, enable_if_t<kIsObject<Key>, int> = 0>
  Accessor operator[](const Key& key) const { return object::operator[](key); }
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, size()}; }
};

class DictIterator {
 public:
  using iterator_category = std::forward_iterator_tag;
  using difference_type = ssize_t;
  using value_type = std::pair<handle, handle>;
  using reference = const value_type;
  using pointer = const value_type*;

  DictIterator() = default;
  explicit DictIterator(handle owner) : owner_(owner), position_(0) { ++*this; }

  reference operator*() const { return item_; }
  pointer operator->() const { return &item_; }
  DictIterator& operator++() {
    if (!PyDict_Next(owner_.ptr(), &position_, &item_.first.ptr(), &item_.second.ptr())) position_ = -1;
    return *this;
  }
  DictIterator operator++(int) {
    DictIterator before = *this;
    return ++*this, before;
  }
  bool operator==(const DictIterator& other) const { return position_ == other.position_; }
  bool operator!=(const DictIterator& other) const { return position_ != other.position_; }

 private:
  handle owner_;
  ssize_t position_ = -1;
  value_type item_;
};

inline PyObject* to_dict(PyObject* source) { return PyObject_CallFunctionObjArgs((PyObject*)&PyDict_Type, source, 0L); }

template <typename T>
constexpr bool kIsKeyword = std::is_same_v<intrinsic_t<T>, arg_v> || std::is_same_v<intrinsic_t<T>, TwiceStarred>;

}  // namespace detail

class sequence : public detail::Indexed<detail::Access::kInSequence, detail::Accessor> {
  HUBKERNELS_OBJECT(sequence, Indexed, "collections.abc.Sequence", PySequence_Check(source), nullptr)
  sequence() = default;
};

class tuple : public detail::Indexed<detail::Access::kInTuple, handle> {
  HUBKERNELS_OBJECT(tuple, Indexed, "tuple", PyTuple_Check(source), PySequence_Tuple)
  template <typename Size = int, std::enable_if_t<std::is_integral_v<Size>, int> = 0>
  explicit tuple(Size size = 0) : Indexed(detail::checked(PyTuple_New(size)), stolen_t()) {}
};

class list : public detail::Indexed<detail::Access::kInList, handle> {
  HUBKERNELS_OBJECT(list, Indexed, "list", PyList_Check(source), PySequence_List)
  template <typename Size = int, std::enable_if_t<std::is_integral_v<Size>, int> = 0>
  explicit list(Size size = 0) : Indexed(detail::checked(PyList_New(size)), stolen_t()) {}

  template <typename T>
  void append(T&& item) { detail::checked(PyList_Append(m_ptr, detail::as_object(std::forward<T>(item)).ptr())); }
  template <typename T>
  void insert(ssize_t index, T&& item) {
    detail::checked(PyList_Insert(m_ptr, index, detail::as_object(std::forward<T>(item)).ptr()));
  }
  void clear() { detail::checked(PyList_SetSlice(m_ptr, 0, PY_SSIZE_T_MAX, nullptr)); }
};

class dict : public object {
  HUBKERNELS_OBJECT(dict, object, "dict", PyDict_Check(source), detail::to_dict)
  dict() : object(detail::owned(PyDict_New())) {}
  template <typename... Keyword, std::enable_if_t<(detail::kIsKeyword<Keyword> && ...), int> = 0>
  explicit dict(Keyword&&... keywords)
      : object(handle((PyObject*)&PyDict_Type)(std::forward<Keyword>(keywords)...)) {}

  size_t size() const { return PyDict_Size(m_ptr); }
  bool empty() const { return size() == 0; }
  detail::DictIterator begin() const { return detail::DictIterator(*this); }
  detail::DictIterator end() const { return {}; }
  void clear() { PyDict_Clear(m_ptr); }
  template <typename T>
  bool contains(T&& key) const {
    return detail::checked(PyDict_Contains(m_ptr, detail::as_object(std::forward<T>(key)).ptr()));
  }
};

class anyset : public object {
  HUBKERNELS_OBJECT(anyset, object, "set | frozenset", PyAnySet_Check(source), nullptr)
  size_t size() const { return PySet_Size(m_ptr); }
  bool empty() const { return size() == 0; }
  template <typename T>
  bool contains(T&& item) const {
    return detail::checked(PySet_Contains(m_ptr, detail::as_object(std::forward<T>(item)).ptr()));
  }
};

class set : public anyset {
  HUBKERNELS_OBJECT(set, anyset, "set", PySet_Check(source), PySet_New)
  set() : anyset(detail::checked(PySet_New(nullptr)), stolen_t()) {}
  template <typename T>
  bool add(T&& item) { return PySet_Add(m_ptr, detail::as_object(std::forward<T>(item)).ptr()) == 0; }
  void clear() { PySet_Clear(m_ptr); }
};

class frozenset : public anyset {
  HUBKERNELS_OBJECT(frozenset, anyset, "frozenset", PyFrozenSet_Check(source), PyFrozenSet_New)
};

// As parameters, these two take the arguments that are left over.
class args : public tuple {
  HUBKERNELS_OBJECT(args, tuple, "tuple", PyTuple_Check(source), nullptr)
  args() = default;
};

class kwargs : public dict {
  HUBKERNELS_OBJECT(kwargs, dict, "dict[str, typing.Any]", PyDict_Check(source), nullptr)
  kwargs() = default;
};

HUBKERNELS_PYBIND_END
