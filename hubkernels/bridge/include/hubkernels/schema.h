// The types of an operator's schema, inferred from a C++ function or read from a declaration.
#pragma once

#include <hubkernels/tensor.h>

namespace hubkernels {

// `write` gives the type's name in a schema. `Stored` owns its value during a call, where the type is a view.
// A type that the bridge cannot carry has no specialization and does not compile.
template <typename T>
struct SchemaType;

#define HUBKERNELS_SCHEMA_TYPE(type, stored, text)        \
  template <>                                             \
  struct SchemaType<type> {                               \
    using Stored = stored;                                \
    static void write(std::ostream& out) { out << text; } \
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
  static void write(std::ostream& out) {
    SchemaType<std::remove_const_t<T>>::write(out);
    out << '?';
  }
};

template <typename T>
struct SchemaType<std::vector<T>> {
  using Stored = std::vector<hubkernels::Stored<T>>;
  static void write(std::ostream& out) {
    SchemaType<T>::write(out);
    out << "[]";
  }
};

template <typename T>
struct SchemaType<c10::List<T>> : SchemaType<std::vector<T>> {
  using Stored = c10::List<T>;
};

template <typename T>
struct SchemaType<c10::ArrayRef<T>> : SchemaType<std::vector<T>> {};

template <typename T>
struct SchemaType<c10::OptionalArrayRef<T>> : SchemaType<std::optional<std::vector<T>>> {};

using WriteType = void (*)(std::ostream&);

// It ends with a null.
template <typename... T>
constexpr WriteType kTypes[] = {&SchemaType<std::decay_t<T>>::write..., nullptr};

// Such as "(Tensor _0, int _1)".
HUBKERNELS_COLD inline void write_types(std::ostream& out, const WriteType* types) {
  out << '(';
  for (int i = 0; types[i]; ++i) {
    types[i](out << (i ? ", " : ""));
    out << " _" << i;
  }
  out << ')';
}

HUBKERNELS_COLD inline std::string schema_text(const WriteType* arguments, const WriteType* results) {
  Text text;
  write_types(text.stream, arguments);
  write_types(text.stream << " -> ", results);
  return text.str();
}

inline bool is_in_name(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_'; }

// Reads one type's name, and gives its last letter.
HUBKERNELS_COLD inline const char* copy_name(std::ostream& out, const char* first) {
  const char* last = first;
  while (is_in_name(last[1])) ++last;
  std::string_view name(first, last + 1 - first);
  for (const char* integer : {"SymInt", "ScalarType", "Layout", "MemoryFormat", "DeviceIndex"}) {
    if (name == integer) name = "int";
  }
  out << name;
  return last;
}

// Reads one list, such as "(Tensor(a!)? out, *, SymInt[2] size=[1, 1])", or one bare type, and gives its end.
// It writes what decides how a value lies on the stack: here "(Tensor? _0, int[] _1)".
HUBKERNELS_COLD inline const char* copy_types(std::ostream& out, const char* text) {
  text += std::strspn(text, " \t\n");
  if (*text == '(') ++text;

  out << '(';
  enum { kBeforeType, kInSuffix, kAfterType } state = kBeforeType;
  int depth = 0, count = 0;
  for (char quote = 0; *text; ++text) {
    char c = *text;
    if (quote) {
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == '(' || c == '[') {
      if (depth++ == 0 && state == kInSuffix && c == '[') out << "[]";
    } else if (c == ')' || c == ']') {
      if (depth-- == 0) break;
    } else if (depth > 0) {
      continue;
    } else if (c == ',') {
      state = kBeforeType;
    } else if (c == '?' && state == kInSuffix) {
      out << '?';
    } else if (is_in_name(c) && state == kBeforeType) {
      if (count++) out << " _" << count - 2 << ", ";
      text = copy_name(out, text);
      state = kInSuffix;
    } else if (is_in_name(c)) {
      state = kAfterType;
    }
  }
  if (count) out << " _" << count - 1;
  out << ')';
  return text;
}

// The declaration "f(Tensor! x) -> ()" as it would be inferred: "(Tensor _0) -> ()".
HUBKERNELS_COLD inline std::string as_inferred(const char* declaration) {
  Text text;
  const char* rest = copy_types(text.stream, std::strchr(declaration, '('));
  if (const char* arrow = std::strstr(rest, "->")) rest = arrow + 2;
  copy_types(text.stream << " -> ", rest);
  return text.str();
}

}  // namespace hubkernels
