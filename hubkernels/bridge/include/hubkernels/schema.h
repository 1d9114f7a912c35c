// The types of an operator's schema, inferred from a C++ function or read from a declaration.
#pragma once

#include <hubkernels/tensor.h>

namespace hubkernels {

// `name` is the type's name in a schema. `Stored` owns its value during a call, where the type is a view.
// A type that the bridge cannot carry has no specialization and does not compile.
template <typename T>
struct SchemaType;

#define HUBKERNELS_SCHEMA_TYPE(type, stored, text) \
  template <>                                      \
  struct SchemaType<type> {                        \
    using Stored = stored;                         \
    static std::string name() { return text; }     \
  };
HUBKERNELS_SCHEMA_TYPE(at::Tensor, at::Tensor, "Tensor")
HUBKERNELS_SCHEMA_TYPE(at::Scalar, at::Scalar, "Scalar")
HUBKERNELS_SCHEMA_TYPE(at::Generator, at::Generator, "Generator")
HUBKERNELS_SCHEMA_TYPE(int64_t, int64_t, "int")
HUBKERNELS_SCHEMA_TYPE(double, double, "float")
HUBKERNELS_SCHEMA_TYPE(bool, bool, "bool")
HUBKERNELS_SCHEMA_TYPE(std::string, std::string, "str")
HUBKERNELS_SCHEMA_TYPE(std::string_view, std::string, "str")
HUBKERNELS_SCHEMA_TYPE(c10::Device, c10::Device, "Device")
HUBKERNELS_SCHEMA_TYPE(c10::ScalarType, c10::ScalarType, "int")
HUBKERNELS_SCHEMA_TYPE(c10::Layout, c10::Layout, "int")
HUBKERNELS_SCHEMA_TYPE(c10::MemoryFormat, c10::MemoryFormat, "int")
#undef HUBKERNELS_SCHEMA_TYPE

template <typename T>
using Stored = typename SchemaType<std::decay_t<T>>::Stored;

template <typename T>
struct SchemaType<std::optional<T>> {
  using Stored = std::optional<std::conditional_t<std::is_const_v<T>, T, hubkernels::Stored<T>>>;
  static std::string name() { return SchemaType<std::remove_const_t<T>>::name() + "?"; }
};

template <typename T>
struct SchemaType<std::vector<T>> {
  using Stored = std::vector<hubkernels::Stored<T>>;
  static std::string name() { return SchemaType<T>::name() + "[]"; }
};

template <typename T>
struct SchemaType<c10::List<T>> : SchemaType<std::vector<T>> {
  using Stored = c10::List<T>;
};

template <typename T>
struct SchemaType<c10::ArrayRef<T>> : SchemaType<std::vector<T>> {};

template <typename T>
struct SchemaType<c10::OptionalArrayRef<T>> : SchemaType<std::optional<std::vector<T>>> {};

using TypeNames = std::vector<std::string>;

template <typename... T>
TypeNames type_names() {
  TypeNames names;
  for (auto* name : std::initializer_list<std::string (*)()>{&SchemaType<std::decay_t<T>>::name...})
    names.push_back(name());
  return names;
}

// Such as "(Tensor _0, int _1)".
inline std::string numbered(const TypeNames& types) {
  std::string text = "(";
  for (size_t i = 0; i < types.size(); ++i) text += (i ? ", " : "") + types[i] + " _" + std::to_string(i);
  return text + ")";
}

// Takes one list off the front of `text`, such as "(Tensor(a!)? out, *, SymInt[2] size=[1, 1])", or one bare type.
// It keeps what decides how a value lies on the stack: here "Tensor?" and "int[]".
inline TypeNames take_types(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  if (!text.empty() && text.front() == '(') text.remove_prefix(1);

  TypeNames types;
  enum { kBeforeType, kInName, kInSuffix, kAfterType } state = kBeforeType;
  int depth = 0;
  char quote = 0;
  for (; !text.empty(); text.remove_prefix(1)) {
    char c = text.front();
    bool is_letter = std::isalnum(static_cast<unsigned char>(c)) || c == '_';
    if (state == kInName && !is_letter) state = kInSuffix;
    if (quote) {
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == '(' || c == '[') {
      if (depth++ == 0 && state == kInSuffix && c == '[') types.back() += "[]";
    } else if (c == ')' || c == ']') {
      if (depth-- == 0) break;
    } else if (depth > 0) {
      continue;
    } else if (c == ',') {
      state = kBeforeType;
    } else if (c == '?' && state == kInSuffix) {
      types.back() += '?';
    } else if (is_letter && state == kBeforeType) {
      types.emplace_back(1, c);
      state = kInName;
    } else if (is_letter && state == kInName) {
      types.back() += c;
    } else if (is_letter) {
      state = kAfterType;
    }
  }

  for (std::string& type : types) {
    for (std::string_view integer : {"SymInt", "ScalarType", "Layout", "MemoryFormat", "DeviceIndex"}) {
      if (type.compare(0, integer.size(), integer) == 0) type.replace(0, integer.size(), "int");
    }
  }
  return types;
}

inline std::string schema_text(const TypeNames& arguments, const TypeNames& results) {
  return numbered(arguments) + " -> " + numbered(results);
}

// The declaration "f(Tensor! x) -> ()" as it would be inferred: "(Tensor _0) -> ()".
inline std::string as_inferred(std::string_view declaration) {
  declaration.remove_prefix(declaration.find('('));
  TypeNames arguments = take_types(declaration);
  if (size_t arrow = declaration.find("->"); arrow != declaration.npos) declaration.remove_prefix(arrow + 2);
  return schema_text(arguments, take_types(declaration));
}

}  // namespace hubkernels
