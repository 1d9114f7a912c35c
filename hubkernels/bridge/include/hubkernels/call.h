// Calls of ATen's operators. Each goes to the very overload that ATen's own function would call.
#pragma once

#include <hubkernels/generator.h>
#include <hubkernels/python/convert.h>
#include <hubkernels/stack.h>

namespace hubkernels::calls {

// The C ABI needs no GIL, but it loses the type of an exception, and before torch 2.13 its message too. So an
// operator goes that way only if, after a failure, it can be called again through Python for the exception.
enum class Route {
  direct,  // A factory, a view or a copy.
  pure,    // Any other that changes no argument.
  writes,  // It changes an argument.
  python,  // The C ABI cannot carry its arguments.
};

inline bool uses_c_abi(Route route) {
  // The C ABI takes arguments by position alone, so the schemas of a later release might be misread.
  static const bool has_known_schemas = !torch_is_at_least(2, 15);
  if (route == Route::direct) return true;
  if (route == Route::python || !has_known_schemas) return false;
  return route == Route::pure || !python::knows_this_thread();  // A worker thread may not get the GIL.
}

// Any argument, and how to pass it either way. Thousands of functions make these, so they must be cheap to compile.
struct Argument {
  template <typename T>
  Argument(const T& value) : value(&value), box(boxed<T>), to_python(converted<T>) {}

  const void* value;
  StableIValue (*box)(const void*);
  python::Object (*to_python)(const void*);

 private:
  template <typename T>
  static StableIValue boxed([[maybe_unused]] const void* value) {
    if constexpr (is_boxable<T>) return hubkernels::box(*static_cast<const T*>(value));
    else return 0;
  }
  template <typename T>
  static python::Object converted(const void* value) { return python::to_python(*static_cast<const T*>(value)); }
};

using Arguments = std::initializer_list<Argument>;

// A spelling is a row of C strings: the name, the overload, and a keyword for each of the last arguments.
// It ends with an empty keyword. A keyword starts with "?" if its default is None.
inline const char* next_word(const char* word) { return word + std::strlen(word) + 1; }

// It holds the arguments, and then the results. The spare slots are zero, so an argument that a later torch
// appends reads as None, false or 0.
struct Stack {
  StableIValue slots[32] = {};
};

[[gnu::noinline]] inline bool try_c_abi(Route route, const char* spelling, Arguments arguments, Stack& stack) {
  if (!uses_c_abi(route)) return false;
  StableIValue* slot = stack.slots;
  for (const Argument& argument : arguments) *slot++ = argument.box(argument.value);
  AOTITorchError status = torch_call_dispatcher(spelling, next_word(spelling), stack.slots, kAbiVersion);
  if (succeeded(status)) return true;
  if (!python::knows_this_thread()) raise_last_error(spelling);
  return false;
}

// The function behind torch.ops.aten.NAME.OVERLOAD.
inline python::Object find_in_python(const char* spelling) {
  using namespace python;
  static PyObject* found = api::new_dict();
  Object key = to_python(reinterpret_cast<intptr_t>(spelling));
  if (PyObject* known = api::get_in_dict(found, key.get())) return Object::borrow(known);

  const char *name = spelling + std::strlen("aten::"), *overload = next_word(spelling);
  Object function = import("torch").attr("ops").attr("aten").attr(name).attr(*overload ? overload : "default").attr("op");
  Object::checked(api::set_item(found, key.get(), function.get()));
  return function;
}

[[gnu::cold, gnu::noinline]] inline python::Object call_in_python(const char* spelling, Arguments arguments) {
  using namespace python;
  const char* keyword = next_word(next_word(spelling));
  size_t positions = arguments.size();
  for (const char* word = keyword; *word; word = next_word(word)) --positions;

  Object tuple = Object::steal(api::new_tuple(positions)), keywords = Object::steal(api::new_dict());
  size_t position = 0;
  for (const Argument& argument : arguments) {
    Object value = argument.to_python(argument.value);
    if (position < positions) {
      api::set_in_tuple(tuple.get(), position++, value.release());
      continue;
    }
    bool is_optional = *keyword == '?';
    if (!is_optional || !value.is_none()) Object::checked(api::set_in_dict(keywords.get(), keyword + is_optional, value.get()));
    keyword = next_word(keyword);
  }
  return find_in_python(spelling).call(tuple, keywords);
}

template <typename Result>
struct Unbox {
  static Result from(const Stack& stack) { return unbox<Result>(stack.slots[0]); }
};

template <typename... Result>
struct Unbox<std::tuple<Result...>> {
  static std::tuple<Result...> from(const Stack& stack) { return from(stack, std::index_sequence_for<Result...>()); }
  template <size_t... kSlot>
  static std::tuple<Result...> from(const Stack& stack, std::index_sequence<kSlot...>) {
    return {unbox<Result>(stack.slots[kSlot])...};
  }
};

template <typename Result>
[[gnu::noinline]] Result call(Route route, const char* spelling, Arguments arguments) {
  if constexpr (is_boxable<Result>) {
    Stack stack;
    if (try_c_abi(route, spelling, arguments, stack)) return Unbox<Result>::from(stack);
  }
  python::AsFromCpp scope;
  return call_in_python(spelling, arguments).as<Result>();
}

// For an operator that returns nothing but `written` of its own arguments.
[[gnu::noinline]] inline void run(Route route, const char* spelling, Arguments arguments, int written) {
  Stack stack;
  if (try_c_abi(route, spelling, arguments, stack)) {
    for (int i = 0; i < written; ++i) aoti_torch_delete_tensor_object(unbox<AtenTensorHandle>(stack.slots[i]));
    return;
  }
  python::AsFromCpp scope;
  call_in_python(spelling, arguments);
}

}  // namespace hubkernels::calls
