// <pybind11/stl.h>: the standard containers, optionals and variants. Each is copied when it crosses.
#pragma once

#include <hubkernels/pybind/all.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

// Each gives what may fill a container of that kind, or no object if `source` may not.
object items_for_sequence(handle source, bool convert);
object items_for_set(handle source, bool convert);
object items_for_map(handle source, bool convert);

// The items of a temporary container are moved.
template <typename Container, typename Item>
decltype(auto) forward_like(Item&& item) {
  if constexpr (std::is_lvalue_reference_v<Container>) return static_cast<Item&>(item);
  else return std::move(item);
}

template <typename Declared, typename Container, typename Item>
object cast_item(Item&& item, return_value_policy policy, handle parent) {
  if (!std::is_lvalue_reference_v<Container>) policy = policy_for<Declared>(policy);
  return reinterpret_steal<object>(make_caster<Declared>::cast(forward_like<Container>(item), policy, parent));
}

template <typename Item, typename Container>
handle cast_to_list(Container&& source, return_value_policy policy, handle parent) {
  list result(source.size());
  ssize_t position = 0;
  for (auto&& item : source) {
    object converted = cast_item<Item, Container>(item, policy, parent);
    if (!converted) return handle();
    PyList_SetItem(result.ptr(), position++, converted.release().ptr());
  }
  return result.release();
}

template <typename Item>
constexpr auto sequence_hint() {
  return io_name("collections.abc.Sequence[", "list[") + make_caster<Item>::name + const_name("]");
}

template <typename Container, typename = void>
constexpr bool kCanReserve = false;
template <typename Container>
constexpr bool kCanReserve<Container, decltype(std::declval<Container&>().reserve(0))> = true;

template <typename Container, typename Item>
struct list_caster {
  PYBIND11_TYPE_CASTER(Container, sequence_hint<Item>());

  bool load(handle source, bool convert) {
    object items = items_for_sequence(source, convert);
    if (!items) return false;
    value.clear();
    if constexpr (kCanReserve<Container>) value.reserve(len(items));
    for (handle item : items) {
      make_caster<Item> caster;
      if (!caster.load(item, convert)) return false;
      value.push_back(cast_op<Item&&>(std::move(caster)));
    }
    return true;
  }
  template <typename Source>
  static handle cast(Source&& source, return_value_policy policy, handle parent) {
    return cast_to_list<Item>(std::forward<Source>(source), policy, parent);
  }
};

template <typename Container, typename Item>
struct set_caster {
  PYBIND11_TYPE_CASTER(Container, io_name("collections.abc.Set[", "set[") + make_caster<Item>::name + const_name("]"));

  bool load(handle source, bool convert) {
    object items = items_for_set(source, convert);
    if (!items) return false;
    value.clear();
    if constexpr (kCanReserve<Container>) {
      if (anyset::check_(items)) value.reserve(len(items));  // It decides the order of an unordered set.
    }
    for (handle item : items) {
      make_caster<Item> caster;
      if (!caster.load(item, convert)) return false;
      value.insert(cast_op<Item&&>(std::move(caster)));
    }
    return true;
  }
  template <typename Source>
  static handle cast(Source&& source, return_value_policy policy, handle parent) {
    set result;
    for (auto&& item : source) {
      object converted = cast_item<Item, Source>(item, policy, parent);
      if (!converted || !result.add(converted)) return handle();
    }
    return result.release();
  }
};

template <typename Container, typename Key, typename Value>
struct map_caster {
  PYBIND11_TYPE_CASTER(Container, io_name("collections.abc.Mapping[", "dict[") +
                                      concat(make_caster<Key>::name, make_caster<Value>::name) + const_name("]"));

  bool load(handle source, bool convert) {
    object items = items_for_map(source, convert);
    if (!items) return false;
    value.clear();
    if constexpr (kCanReserve<Container>) value.reserve(PyDict_Size(items.ptr()));
    for (auto item : reinterpret_borrow<dict>(items)) {
      make_caster<Key> key;
      make_caster<Value> mapped;
      if (!key.load(item.first, convert) || !mapped.load(item.second, convert)) return false;
      value.emplace(cast_op<Key&&>(std::move(key)), cast_op<Value&&>(std::move(mapped)));
    }
    return true;
  }
  template <typename Source>
  static handle cast(Source&& source, return_value_policy policy, handle parent) {
    dict result;
    for (auto&& item : source) {
      object key = cast_item<Key, Source>(item.first, policy, parent);
      object mapped = cast_item<Value, Source>(item.second, policy, parent);
      if (!key || !mapped) return handle();
      checked(PyDict_SetItem(result.ptr(), key.ptr(), mapped.ptr()));
    }
    return result.release();
  }
};

template <typename Optional, typename Value = typename Optional::value_type>
struct optional_caster {
  PYBIND11_TYPE_CASTER(Optional, make_caster<Value>::name | none::kHint);

  bool load(handle source, bool convert) {
    if (!source || source.is_none()) return bool(source);
    make_caster<Value> caster;
    if (!caster.load(source, convert)) return false;
    value.emplace(cast_op<Value&&>(std::move(caster)));
    return true;
  }
  template <typename Source>
  static handle cast(Source&& source, return_value_policy policy, handle parent) {
    return source ? cast_item<Value, Source>(*source, policy, parent).release() : none().release();
  }
};

template <typename Item, typename... Rest>
struct type_caster<std::vector<Item, Rest...>> : list_caster<std::vector<Item, Rest...>, Item> {};
template <typename Item, typename... Rest>
struct type_caster<std::deque<Item, Rest...>> : list_caster<std::deque<Item, Rest...>, Item> {};
template <typename Item, typename... Rest>
struct type_caster<std::list<Item, Rest...>> : list_caster<std::list<Item, Rest...>, Item> {};
template <typename Item, typename... Rest>
struct type_caster<std::set<Item, Rest...>> : set_caster<std::set<Item, Rest...>, Item> {};
template <typename Item, typename... Rest>
struct type_caster<std::unordered_set<Item, Rest...>> : set_caster<std::unordered_set<Item, Rest...>, Item> {};
template <typename Key, typename Value, typename... Rest>
struct type_caster<std::map<Key, Value, Rest...>> : map_caster<std::map<Key, Value, Rest...>, Key, Value> {};
template <typename Key, typename Value, typename... Rest>
struct type_caster<std::unordered_map<Key, Value, Rest...>>
    : map_caster<std::unordered_map<Key, Value, Rest...>, Key, Value> {};
template <typename Value>
struct type_caster<std::optional<Value>> : optional_caster<std::optional<Value>> {};
template <>
struct type_caster<std::monostate> : void_caster<std::monostate> {};

// <iterator> declares this class. <valarray> is left out, as it is slow to compile and seldom used.
template <typename Item>
struct type_caster<std::valarray<Item>> : no_caster_for<std::valarray<Item>> {};

template <>
struct type_caster<std::nullopt_t> {
  static constexpr auto name = none::kHint;
  static handle cast(std::nullopt_t, return_value_policy, handle) { return none().release(); }
};

// The items need no default constructor.
template <typename Item, size_t kSize>
struct type_caster<std::array<Item, kSize>> {
  using Array = std::array<Item, kSize>;
  static constexpr auto name = const_name("typing.Annotated[") + sequence_hint<Item>() + const_name(", \"FixedSize(") +
                               const_name<kSize>() + const_name(")\"]");

  bool load(handle source, bool convert) {
    object items = items_for_sequence(source, convert);
    if (!items || len(items) != kSize) return false;
    std::vector<Item> loaded;
    loaded.reserve(kSize);
    for (size_t i = 0; i < kSize; ++i) {
      object item = reinterpret_borrow<sequence>(items)[i];
      make_caster<Item> caster;
      if (!caster.load(item, convert)) return false;
      loaded.emplace_back(cast_op<Item&&>(std::move(caster)));
    }
    fill(loaded, std::make_index_sequence<kSize>());
    return true;
  }
  template <typename Source>
  static handle cast(Source&& source, return_value_policy policy, handle parent) {
    constexpr bool kIsPointer = std::is_pointer_v<remove_reference_t<Source>>;
    if constexpr (kIsPointer) return cast_pointee<type_caster>(source, policy, parent);
    else return cast_to_list<Item>(std::forward<Source>(source), policy, parent);
  }

  template <typename Wanted>
  using cast_op_type = movable_cast_op_type<Wanted>;
  operator Array*() { return &*value_; }
  operator Array&() { return *value_; }
  operator Array&&() && { return std::move(*value_); }

 private:
  template <size_t... kPosition>
  void fill([[maybe_unused]] std::vector<Item>& items, std::index_sequence<kPosition...>) {
    value_.emplace(Array{{std::move(items[kPosition])...}});
  }

  std::optional<Array> value_;
};

template <typename... Choice>
struct type_caster<std::variant<Choice...>> {
  using Variant = std::variant<Choice...>;
  PYBIND11_TYPE_CASTER(Variant, (... | make_caster<Choice>::name));

  // A choice that fits exactly wins over an earlier one that needs a conversion.
  bool load(handle source, bool convert) {
    return (load_as<Choice>(source, false) || ...) || (convert && (load_as<Choice>(source, true) || ...));
  }
  template <typename Source>
  static handle cast(Source&& source, return_value_policy policy, handle parent) {
    auto convert = [&](auto&& chosen) {
      return make_caster<decltype(chosen)>::cast(std::forward<decltype(chosen)>(chosen), policy, parent);
    };
    return std::visit(convert, std::forward<Source>(source));
  }

 private:
  template <typename T>
  bool load_as(handle source, bool convert) {
    make_caster<T> caster;
    if (!caster.load(source, convert)) return false;
    value = cast_op<T>(std::move(caster));
    return true;
  }
};

}  // namespace detail

inline std::ostream& operator<<(std::ostream& stream, const handle& source) {
  return stream << std::string(str(source));
}

HUBKERNELS_PYBIND_END

#ifndef __CUDA_ARCH__
#include <hubkernels/pybind/runtime/containers.h>
#endif
