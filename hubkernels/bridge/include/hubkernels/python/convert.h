// How C++ values become Python's, and back. tensor.h adds Tensor.
#pragma once

#include <hubkernels/options.h>
#include <hubkernels/python/tensors.h>
#include <hubkernels/scalar.h>

#include <array>
#include <tuple>

namespace hubkernels::python {

template <typename T>
struct Convert<T, std::enable_if_t<std::is_arithmetic_v<T>>> {
  static Object to_python(T value) {
    if constexpr (std::is_same_v<T, bool>) return Object::steal(api::new_bool(value));
    else if constexpr (std::is_floating_point_v<T>) return Object::steal(api::new_float(value));
    else if constexpr (std::is_signed_v<T>) return Object::steal(api::new_int(value));
    else return Object::steal(api::new_unsigned(value));
  }
  static T from_python(const Object& object) {
    if constexpr (std::is_same_v<T, bool>) return Object::checked(api::is_true(object.get()));
    else if constexpr (std::is_floating_point_v<T>) return Object::checked(api::as_float(object.get()));
    else if constexpr (std::is_signed_v<T>) return Object::checked(api::as_int(object.get()));
    else return Object::checked(api::as_unsigned(object.get()));
  }
};

// Also for string literals.
template <typename T>
struct Convert<T, std::enable_if_t<std::is_convertible_v<const T&, std::string_view>>> {
  static Object to_python(std::string_view text) {
    return Object::steal(api::new_text(text.data(), text.size(), nullptr));
  }
  static std::string from_python(const Object& object) { return object.str(); }
};

template <typename T>
struct Convert<std::optional<T>> {
  static Object to_python(const std::optional<T>& value) {
    return value ? Convert<std::remove_const_t<T>>::to_python(*value) : Object::none();
  }
  static std::optional<T> from_python(const Object& object) {
    return object.is_none() ? std::nullopt : std::optional<T>(object.as<std::remove_const_t<T>>());
  }
};

template <typename Items>
struct ConvertList {
  using Item = typename Items::value_type;

  static Object to_python(const Items& items) {
    Object list = Object::steal(api::new_list(0));
    for (const Item& item : items) Object::checked(api::append(list.get(), Convert<Item>::to_python(item).get()));
    return list;
  }
  static Items from_python(const Object& sequence) {
    Items items;
    for (size_t i = 0, size = sequence.size(); i < size; ++i) items.push_back(sequence[i].as<Item>());
    return items;
  }
};
template <typename T> struct Convert<std::vector<T>> : ConvertList<std::vector<T>> {};
template <typename T> struct Convert<c10::List<T>> : ConvertList<c10::List<T>> {};
template <typename T>
struct Convert<c10::ArrayRef<T>> {
  static Object to_python(c10::ArrayRef<T> items) { return ConvertList<c10::ArrayRef<T>>::to_python(items); }
};

template <typename T>
struct Convert<c10::OptionalArrayRef<T>> : Convert<std::optional<c10::ArrayRef<T>>> {};

template <typename T, size_t kSize>
struct Convert<std::array<T, kSize>> : Convert<c10::ArrayRef<T>> {};

// A tuple of whatever a range holds.
template <typename Items>
Object tuple(const Items& items) {
  Object result = Object::steal(api::new_tuple(items.size()));
  size_t position = 0;
  for (const auto& item : items) api::set_in_tuple(result.get(), position++, python::to_python(item).release());
  return result;
}

template <typename... T>
struct Convert<std::tuple<T...>> {
  static Object to_python(const std::tuple<T...>& values) {
    auto each = [](const auto&... value) { return std::array<Object, sizeof...(T)>{python::to_python(value)...}; };
    return python::tuple(std::apply(each, values));
  }
  static std::tuple<T...> from_python(const Object& tuple) {
    return from_python(tuple, std::index_sequence_for<T...>());
  }
  template <size_t... kPosition>
  static std::tuple<T...> from_python(const Object& tuple, std::index_sequence<kPosition...>) {
    return {tuple[kPosition].template as<T>()...};
  }
};

template <>
struct Convert<c10::Scalar> {
  static Object to_python(const c10::Scalar& value) {
    ScalarParts parts(value);
    if (value.isFloatingPoint()) return python::to_python(parts.real);
    if (value.isComplex()) return Object::steal(api::new_complex(parts.real, parts.imaginary));
    if (value.isBoolean()) return python::to_python(parts.integer != 0);
    return value.type() == c10::kLong ? python::to_python(parts.integer) : python::to_python<uint64_t>(parts.integer);
  }
  static c10::Scalar from_python(const Object& number) {
    auto is = [&](const char* builtin, const char* symbolic) {
      return number.is_instance(import("builtins").attr(builtin)) || number.is_instance(import("torch").attr(symbolic));
    };
    if (is("float", "SymFloat")) return number.as<double>();
    if (is("bool", "SymBool")) return number.as<bool>();
    if (is("int", "SymInt")) {
      Object whole = import("builtins").attr("int")(number);
      return whole.as<double>() > 0 ? c10::Scalar(whole.as<uint64_t>()) : c10::Scalar(whole.as<int64_t>());
    }
    return c10::complex<double>(number.attr("real").as<double>(), number.attr("imag").as<double>());
  }
};

template <>
struct Convert<c10::Device> {
  [[gnu::noinline]] static Object to_python(c10::Device device) {
    static Global type{"torch", "device"};
    return type()(device.str());
  }
  static c10::Device from_python(const Object& device) { return c10::Device(device.str()); }
};

// An enumeration whose values are attributes of `torch`. `Names::kAll` lists them in the order of their numbers.
template <typename Enumeration, typename Names>
struct ConvertByName {
  static Object to_python(Enumeration value) {
    size_t number = static_cast<size_t>(value);
    TORCH_CHECK(number < std::size(Names::kAll), "Python has no name for ", value);
    static PyObject* known[std::size(Names::kAll)];
    if (!known[number]) known[number] = imported("torch", Names::kAll[number]).release();
    return Object::borrow(known[number]);
  }
  // An operator gives a Python kernel the number in some places, and the object in others.
  static Enumeration from_python(const Object& object) {
    if (object.is_instance(import("builtins").attr("int"))) return static_cast<Enumeration>(object.as<int>());
    std::string name = object.str();
    for (size_t number = 0; number < std::size(Names::kAll); ++number) {
      if (name == std::string("torch.") + Names::kAll[number]) return static_cast<Enumeration>(number);
    }
    TORCH_CHECK_TYPE(false, "The stable ABI of torch 2.10 does not know ", name);
  }
};

template <>
struct Convert<c10::ScalarType> : ConvertByName<c10::ScalarType, Convert<c10::ScalarType>> {
  static constexpr const char* kAll[] = {
      "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "complex32", "complex64",
      "complex128", "bool", "qint8", "quint8", "qint32", "bfloat16", "quint4x2", "quint2x4", "bits1x8", "bits2x4",
      "bits4x2", "bits8", "bits16", "float8_e5m2", "float8_e4m3fn", "float8_e5m2fnuz", "float8_e4m3fnuz", "uint16",
      "uint32", "uint64", "uint1", "uint2", "uint3", "uint4", "uint5", "uint6", "uint7", "int1", "int2", "int3",
      "int4", "int5", "int6", "int7", "float8_e8m0fnu", "float4_e2m1fn_x2"};
};

template <>
struct Convert<c10::Layout> : ConvertByName<c10::Layout, Convert<c10::Layout>> {
  static constexpr const char* kAll[] = {"strided",    "sparse_coo", "sparse_csr", "_mkldnn",
                                         "sparse_csc", "sparse_bsr", "sparse_bsc", "jagged"};
};

template <>
struct Convert<c10::MemoryFormat> : ConvertByName<c10::MemoryFormat, Convert<c10::MemoryFormat>> {
  static constexpr const char* kAll[] = {"contiguous_format", "preserve_format", "channels_last", "channels_last_3d"};
};

}  // namespace hubkernels::python
