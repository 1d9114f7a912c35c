// Calls of ATen's operators. Each goes to the very overload that ATen's own function would call.
#pragma once

#include <hubkernels/generator.h>
#include <hubkernels/python/convert.h>
#include <hubkernels/stack.h>

#include <cstdarg>

namespace hubkernels {

// A generated function describes its call in one string, and then passes a pointer to each argument:
//
//     call<Tensor>("yTTS\0aten::add\0Tensor\0alpha\0", &self, &other, &alpha)
//
// Templates would be safer, but with thousands of such functions they cost nvcc ten seconds for each file.
// The string is a row of words:
// - the route, followed by a letter for the type of each argument;
// - the operator's name, and then its overload;
// - a keyword for each of the last arguments, after a "?" if its default is None, and then an empty word.
inline const char* next_word(const char* word) { return word + std::strlen(word) + 1; }

// The C ABI needs no GIL, but it loses the type of an exception, and before torch 2.13 its message too. So an
// operator goes that way only if, after a failure, it can be called again through Python for the exception.
enum Route : char {
  kDirect = 'd',  // A factory, a view or a copy.
  kPure = 'p',    // Any other operator that changes no argument.
  kWrites = 'w',  // It changes an argument.
  kPython = 'y',  // The C ABI cannot carry its arguments or its results.
};

inline bool uses_c_abi(char route) {
  // The C ABI takes arguments by position alone, so the schemas of a later release might be misread.
  static const bool has_known_schemas = !torch_is_at_least(2, 15);
  if (route == kDirect) return true;
  if (route == kPython || !has_known_schemas) return false;
  return route == kPure || !python::knows_this_thread();  // A worker thread may not get the GIL.
}

// operators.py has the same letters. They are read after Tensor is complete, at the end of tensor.h.
#define HUBKERNELS_BOXABLE_TYPES(_)                                                                             \
  _('T', at::Tensor) _('t', std::optional<at::Tensor>) _('U', c10::ArrayRef<at::Tensor>)                        \
  _('u', c10::List<std::optional<at::Tensor>>) _('I', int64_t) _('i', std::optional<int64_t>)                   \
  _('J', c10::IntArrayRef) _('j', c10::OptionalIntArrayRef) _('F', double) _('f', std::optional<double>)        \
  _('e', std::optional<c10::ArrayRef<double>>) _('B', bool) _('b', std::optional<bool>)                         \
  _('Y', c10::ScalarType) _('y', std::optional<c10::ScalarType>) _('L', c10::Layout)                            \
  _('l', std::optional<c10::Layout>) _('D', c10::Device) _('d', std::optional<c10::Device>)                     \
  _('M', c10::MemoryFormat) _('m', std::optional<c10::MemoryFormat>)
#define HUBKERNELS_OTHER_TYPES(_)                                                                               \
  _('S', c10::Scalar) _('s', std::optional<c10::Scalar>) _('R', c10::ArrayRef<c10::Scalar>)                     \
  _('X', std::string_view) _('x', std::optional<std::string_view>) _('g', std::optional<at::Generator>)         \
  _('2', std::array<bool, 2>) _('3', std::array<bool, 3>) _('4', std::array<bool, 4>)

inline StableIValue box_argument(char type, const void* value);
[[gnu::cold]] inline python::Object argument_in_python(char type, const void* value);

// The function behind torch.ops.aten.NAME.OVERLOAD.
inline python::Object find_in_python(const char* name) {
  using namespace python;
  static PyObject* found = api::new_dict();
  Object key = to_python(reinterpret_cast<intptr_t>(name));
  if (PyObject* known = api::get_in_dict(found, key.get())) return Object::borrow(known);

  const char* overload = next_word(name);
  Object overloads = imported("torch", "ops").attr("aten").attr(name + std::strlen("aten::"));
  Object function = overloads.attr(*overload ? overload : "default").attr("op");
  Object::checked(api::set_item(found, key.get(), function.get()));
  return function;
}

struct Call {
  [[gnu::noinline]] Call(const char* description, va_list pointers)
      : route(*description), types(description + 1), name(next_word(types)) {
    for (size_t i = 0; types[i]; ++i) arguments[i] = va_arg(pointers, const void*);
  }

  // On success, `stack` has the results.
  [[gnu::noinline]] bool try_c_abi() {
    if (!uses_c_abi(route)) return false;
    for (size_t i = 0; types[i]; ++i) stack[i] = box_argument(types[i], arguments[i]);
    if (succeeded(torch_call_dispatcher(name, next_word(name), stack, kAbiVersion))) return true;
    if (!python::knows_this_thread()) raise_last_error(name);
    return false;
  }

  [[gnu::cold, gnu::noinline]] python::Object in_python() const {
    using namespace python;
    const char* keyword = next_word(next_word(name));
    size_t positions = std::strlen(types);
    for (const char* word = keyword; *word; word = next_word(word)) --positions;

    Object tuple = Object::steal(api::new_tuple(positions)), keywords = Object::steal(api::new_dict());
    for (size_t i = 0; i < positions; ++i) {
      api::set_in_tuple(tuple.get(), i, argument_in_python(types[i], arguments[i]).release());
    }
    for (size_t i = positions; types[i]; ++i, keyword = next_word(keyword)) {
      Object value = argument_in_python(types[i], arguments[i]);
      bool is_optional = *keyword == '?';
      if (is_optional && value.is_none()) continue;
      Object::checked(api::set_in_dict(keywords.get(), keyword + is_optional, value.get()));
    }
    return find_in_python(name).call(tuple, keywords);
  }

  char route;
  const char *types, *name;
  const void* arguments[32];
  // The spare slots are zero, so an argument that a later torch appends reads as None, false or 0.
  StableIValue stack[32] = {};
};

template <typename Result>
struct Unbox {
  static Result from(const StableIValue* stack) { return unbox<Result>(*stack); }
};

template <typename... Result>
struct Unbox<std::tuple<Result...>> {
  static std::tuple<Result...> from(const StableIValue* stack) {
    return from(stack, std::index_sequence_for<Result...>());
  }
  template <size_t... kSlot>
  static std::tuple<Result...> from(const StableIValue* stack, std::index_sequence<kSlot...>) {
    return {unbox<Result>(stack[kSlot])...};
  }
};

template <typename Result>
Result call(const char* description, ...) {
  va_list pointers;
  va_start(pointers, description);
  Call call(description, pointers);
  va_end(pointers);
  if constexpr (is_boxable<Result>) {
    if (call.try_c_abi()) return Unbox<Result>::from(call.stack);
  }
  python::AsFromCpp scope;
  return call.in_python().as<Result>();
}

// For an operator that returns nothing but `written` of its own arguments.
inline void run(int written, const char* description, ...) {
  va_list pointers;
  va_start(pointers, description);
  Call call(description, pointers);
  va_end(pointers);
  if (call.try_c_abi()) {
    for (int i = 0; i < written; ++i) aoti_torch_delete_tensor_object(unbox<AtenTensorHandle>(call.stack[i]));
    return;
  }
  python::AsFromCpp scope;
  call.in_python();
}

}  // namespace hubkernels
