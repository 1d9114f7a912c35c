// Values as the dispatcher passes them through the C ABI.
//
// A value on the stack is 64 bits. Tensors, lists, strings and optionals are pointers, and the side that
// reads one frees it. Enumerations travel as their numbers, which torch never changes: saved models hold them.
#pragma once

#include <hubkernels/abi.h>
#include <hubkernels/generator.h>
#include <hubkernels/options.h>

#include <cstring>
#include <tuple>

namespace hubkernels {

// Only Python can carry the other types.
template <typename T> constexpr bool is_boxable = !std::is_same_v<T, c10::Scalar> && !std::is_same_v<T, at::Generator>;
template <template <typename...> class Container, typename... T>
constexpr bool is_boxable<Container<T...>> = (is_boxable<std::decay_t<T>> && ...);
template <size_t kSize> constexpr bool is_boxable<std::array<bool, kSize>> = false;

template <typename T>
StableIValue bits(T value) {
  StableIValue boxed = 0;
  std::memcpy(&boxed, &value, sizeof value);
  return boxed;
}

inline StableIValue box(const at::Tensor& tensor);
inline StableIValue box(std::nullopt_t) { return 0; }
inline StableIValue box(bool value) { return value; }
inline StableIValue box(int64_t value) { return bits(value); }
inline StableIValue box(double value) { return bits(value); }
inline StableIValue box(c10::ScalarType value) { return bits(value); }
inline StableIValue box(c10::Layout value) { return bits(value); }
inline StableIValue box(c10::MemoryFormat value) { return bits(value); }
inline StableIValue box(c10::Device device) { return bits(device.type()) << 32 | bits<int32_t>(device.index()); }
inline StableIValue box(std::string_view text) {
  return bits(ask<StringHandle>("Passing a string", torch_new_string_handle, text.data(), text.size()));
}
inline StableIValue box(const std::string& text) { return box(std::string_view(text)); }
template <typename T> StableIValue box(const std::optional<T>& value);

template <typename Items>
[[gnu::noinline]] StableIValue box_list(const Items& items) {
  auto list = ask<StableListHandle>("Passing a list", torch_new_list_reserve_size, items.size());
  for (const typename Items::value_type& item : items) check(torch_list_push_back(list, box(item)), "Passing a list");
  return bits(list);
}
template <typename T> StableIValue box(c10::ArrayRef<T> items) { return box_list(items); }
template <typename T> StableIValue box(const c10::List<T>& items) { return box_list(items); }
template <typename T> StableIValue box(const std::vector<T>& items) { return box_list(items); }

template <typename T>
StableIValue box(const std::optional<T>& value) {
  return value ? bits(new StableIValue(box(*value))) : 0;
}

template <typename T> constexpr bool is_optional = false;
template <typename T> constexpr bool is_optional<std::optional<T>> = true;
template <typename T> constexpr bool is_list = false;
template <typename T> constexpr bool is_list<std::vector<T>> = true;
template <typename T> constexpr bool is_list<c10::List<T>> = true;

template <typename T>
T unbox(StableIValue boxed) {
  if constexpr (std::is_same_v<T, at::Tensor>) {
    return T::adopt(unbox<AtenTensorHandle>(boxed));
  } else if constexpr (std::is_same_v<T, c10::Device>) {
    return T(static_cast<c10::DeviceType>(boxed >> 32), static_cast<c10::DeviceIndex>(boxed));
  } else if constexpr (std::is_same_v<T, std::string>) {
    auto handle = unbox<StringHandle>(boxed);
    T text(ask<const char*>("Reading a string", torch_string_c_str, handle),
           ask<size_t>("Reading a string", torch_string_length, handle));
    torch_delete_string(handle);
    return text;
  } else if constexpr (is_optional<T>) {
    std::unique_ptr<StableIValue> inner(unbox<StableIValue*>(boxed));
    if (!inner) return std::nullopt;
    return unbox<std::remove_const_t<typename T::value_type>>(*inner);
  } else if constexpr (is_list<T>) {
    auto list = unbox<StableListHandle>(boxed);
    auto size = ask<size_t>("Reading a list", torch_list_size, list);
    T items;
    items.reserve(size);
    for (size_t i = 0; i < size; ++i) {
      items.push_back(unbox<typename T::value_type>(ask<StableIValue>("Reading a list", torch_list_get_item, list, i)));
    }
    torch_delete_list(list);
    return items;
  } else {
    T value;
    std::memcpy(&value, &boxed, sizeof value);
    return value;
  }
}

// Where an operator's schema has dtype, layout, device and pin_memory, ATen's function has TensorOptions.
inline std::optional<c10::ScalarType> dtype_of(const c10::TensorOptions& options) {
  return options.has_dtype() ? std::optional(options.dtype().toScalarType()) : std::nullopt;
}

inline std::optional<c10::MemoryFormat> memory_format_of(const c10::TensorOptions& options,
                                                         std::optional<c10::MemoryFormat> format) {
  TORCH_CHECK(!options.requires_grad(), "Operators taking TensorOptions cannot take a TensorOptions with "
              "options.requires_grad set as true. This isn't implemented yet.");
  TORCH_CHECK(!(options.memory_format_opt() && format), "Cannot set memory_format both in TensorOptions "
              "and explicit argument; please delete the redundant setter.");
  return format ? format : options.memory_format_opt();
}

}  // namespace hubkernels
