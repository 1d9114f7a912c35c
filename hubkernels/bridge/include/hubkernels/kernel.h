// Turns a C++ function into the kind that the C ABI registers, which works on a stack of values.
// A function with a Scalar or a Generator in its signature, or a string as a result, becomes a function of Python.
#pragma once

#include <hubkernels/python/kernels.h>
#include <hubkernels/schema.h>

#include <atomic>
#include <functional>

namespace hubkernels {

// What a kernel that is registered through Python returns to it.
template <typename T>
python::Object as_result(const T& value) {
  if constexpr (std::is_same_v<T, std::vector<at::Tensor>> || std::is_same_v<T, c10::List<at::Tensor>>) {
    // An undefined tensor is None, which torch refuses in a plain list of tensors and takes in one of these.
    static python::Global script_list{"torch._C", "ScriptList"};
    python::Object list = script_list()(python::Object::steal(python::api::new_list(0)));
    for (const at::Tensor& tensor : value) list.attr("append")(tensor);
    return list;
  } else {
    return python::to_python(value);
  }
}

template <typename... T>
python::Object as_result(const std::tuple<T...>& values) {
  auto each = [](const auto&... value) { return std::array<python::Object, sizeof...(T)>{as_result(value)...}; };
  return python::tuple(std::apply(each, values));
}

using BoxedFunction = void (*)(StableIValue* stack, uint64_t arguments, uint64_t results);
using BoxedClosure = std::function<void(StableIValue* stack, uint64_t arguments, uint64_t results)>;

// The C ABI takes a bare function pointer, with no context, but `m.impl("f", &f)` knows `f` only at run
// time. So each kernel gets a slot, and a trampoline that passes that slot's number to `run`.
class [[gnu::visibility("hidden")]] Trampolines {
 public:
  HUBKERNELS_COLD static BoxedFunction reserve(BoxedClosure closure) {
    size_t slot = used_++;
    TORCH_CHECK(slot < kSlots, "One binary can register at most ", kSlots, " kernels on the stable ABI.");
    closures_[slot] = new BoxedClosure(std::move(closure));
    return reinterpret_cast<BoxedFunction>(first() + 16 * slot);
  }

 private:
  static constexpr size_t kSlots = 2048;

  static void run(StableIValue* stack, uint64_t arguments, uint64_t results, size_t slot) {
    python::WithoutGil released(true);
    try {
      (*closures_[slot])(stack, arguments, results);
    } catch (const c10::Error& error) {
      python::ForTorch::rethrow(error.what());
    } catch (const python::ForeignError& error) {
      python::ForTorch::rethrow(error.what());
    }
  }

  // As C++ functions, the trampolines would take two seconds to compile. Each has 16 bytes: a mark that allows an
  // indirect call, the number as the fourth argument, and a jump.
  [[gnu::noinline]] static uintptr_t first() {
    uintptr_t address = 0;
#if defined(__CUDA_ARCH__)
#elif defined(__x86_64__)
    asm("lea 1f(%%rip), %0; jmp 2f; .balign 16; 1: .rept %c1; 3: endbr64; mov $(3b - 1b) >> 4, %%ecx;"
        ".byte 0xe9; .long %P2 - . - 4; .skip 2; .endr; 2:" : "=r"(address) : "i"(kSlots), "X"(&run));
#elif defined(__aarch64__)
    asm("adr %0, 1f; b 2f; 1: .rept %c1; 3: hint 34; mov x3, (3b - 1b) >> 4; b %c2; nop; .endr; 2:"
        : "=r"(address) : "i"(kSlots), "X"(&run));
#else
#error "The bridge registers kernels on x86_64 and aarch64."
#endif
    return address;
  }

  static inline std::atomic<size_t> used_{0};
  static inline BoxedClosure* closures_[kSlots] = {};
};

// Torch leaks a copy of each string that it takes from a kernel through the C ABI.
template <typename T> constexpr bool has_text = false;
template <template <typename...> class Container, typename... T>
constexpr bool has_text<Container<T...>> = ((std::is_same_v<T, char> || has_text<std::decay_t<T>>) || ...);

template <typename T>
struct Results {
  static constexpr size_t kCount = 1;
  static const WriteType* types() { return kTypes<T>; }
  static void push(StableIValue* stack, const T& value) { *stack = box(value); }
};

template <>
struct Results<void> {
  static constexpr size_t kCount = 0;
  static const WriteType* types() { return kTypes<>; }
};

template <typename... T>
struct Results<std::tuple<T...>> {
  static constexpr size_t kCount = sizeof...(T);
  static const WriteType* types() { return kTypes<T...>; }
  static void push(StableIValue* stack, const std::tuple<T...>& values) {
    std::apply([&](const auto&... value) { ((*stack++ = box(value)), ...); }, values);
  }
};

// Cheaper to compile than std::tuple, which counts for kernels of thirty arguments.
template <size_t kPosition, typename T>
struct Argument { T value; };

template <typename Positions, typename... T>
struct Arguments;

template <size_t... kPosition, typename... T>
struct Arguments<std::index_sequence<kPosition...>, T...> : Argument<kPosition, T>... {
  explicit Arguments([[maybe_unused]] StableIValue* stack) : Argument<kPosition, T>{unbox<T>(stack[kPosition])}... {}
  explicit Arguments(const python::Object& list) : Argument<kPosition, T>{list[kPosition].template as<T>()}... {}

  template <typename Function>
  decltype(auto) pass_to(Function& function) { return function(Argument<kPosition, T>::value...); }
};

template <typename Function>
struct Kernel : Kernel<decltype(&Function::operator())> {};

template <typename Result, typename... Parameter>
struct Kernel<Result (*)(Parameter...)> {
  using Returned = Results<std::decay_t<Result>>;
  using Passed = Arguments<std::index_sequence_for<Parameter...>, Stored<Parameter>...>;
  static constexpr bool kIsBoxable = !has_text<std::decay_t<Result>> &&
                                     (is_boxable<std::decay_t<Result>> && ... && is_boxable<Stored<Parameter>>);

  static std::string schema() { return schema_text(kTypes<Parameter...>, Returned::types()); }

  template <typename Function>
  static BoxedClosure boxed(Function function) {
    return [function](StableIValue* stack, uint64_t argument_count, uint64_t result_count) mutable {
      // A schema that Python or another binary declared could not be compared at registration.
      TORCH_CHECK(argument_count == sizeof...(Parameter) && result_count == Returned::kCount,
                  "The operator's schema does not match its C++ kernel, which is ", schema());
      Passed arguments(stack);
      if constexpr (std::is_void_v<Result>) {
        arguments.pass_to(function);
      } else {
        Returned::push(stack, arguments.pass_to(function));
      }
    };
  }

  template <typename Function>
  static auto in_python(Function function) {
    return [function](const python::Object& list) mutable {
      TORCH_CHECK(list.size() == sizeof...(Parameter),
                  "The operator's schema does not match its C++ kernel, which is ", schema());
      Passed arguments(list);
      auto call = [&]() -> Result {
        python::WithoutGil released(true);
        return arguments.pass_to(function);
      };
      if constexpr (std::is_void_v<Result>) return call(), python::Object::none();
      else return as_result(call());
    };
  }
};

template <typename Lambda, typename Result, typename... Parameter>
struct Kernel<Result (Lambda::*)(Parameter...)> : Kernel<Result (*)(Parameter...)> {};
template <typename Lambda, typename Result, typename... Parameter>
struct Kernel<Result (Lambda::*)(Parameter...) const> : Kernel<Result (*)(Parameter...)> {};

}  // namespace hubkernels
