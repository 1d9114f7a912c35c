// What a kernel needs of Python: its exceptions with their types, and registrations that the C ABI cannot make.
#pragma once

#include <cxxabi.h>
#include <hubkernels/python/convert.h>

namespace hubkernels::python {

// Torch would make a RuntimeError of any exception of ours. But it lets pybind11's `builtin_exception` raise
// whatever it likes, and C++ knows a class by its name alone. This class has that one's layout, and is thrown under
// its name. Deriving from it would need pybind11, which a file that is built for every Python cannot include.
struct ForTorch : std::runtime_error {
  using std::runtime_error::runtime_error;

  virtual void set_error() const {
    try {
      std::rethrow_exception(original);
    } catch (const std::exception&) {
      set_current(caught());
    }
  }

  // Call this in a `catch` block.
  [[noreturn, gnu::cold]] static void rethrow(const char* message) {
    static abi::__si_class_type_info type("N8pybind1117builtin_exceptionE",
                                          static_cast<const abi::__class_type_info*>(&typeid(std::runtime_error)));
    auto* thrown = new (abi::__cxa_allocate_exception(sizeof(ForTorch))) ForTorch(message);
    abi::__cxa_throw(thrown, &type, [](void* done) { static_cast<ForTorch*>(done)->~ForTorch(); });
  }

  std::exception_ptr original = std::current_exception();
};

// A registration lasts as long as its torch.library.Library.
inline Object new_library(const std::string& space) {
  return import("torch.library").attr("Library")(space, "FRAGMENT");
}

// TorchScript assumes that such an operator may change any argument, and never drops a call of it.
[[gnu::cold]] inline Kept declare_conservatively(const std::string& space, const std::string& declaration) {
  Gil gil;
  Object library = new_library(space);
  library.attr("define")(to_python(declaration).attr("strip")().attr("removeprefix")(space + "::"), "CONSERVATIVE");
  return Kept(library);
}

// Torch leaves the arguments that have their defaults out of a call of Python, and passes some by keyword.
inline Object all_arguments(const Object& parameters, const Object& positional, const Object& keywords) {
  Object all = import("builtins").attr("list")(positional);
  for (size_t position = all.size(); position < parameters.size(); ++position) {
    Object parameter = parameters[position], value = parameter.attr("default_value");
    all.attr("append")(keywords ? keywords.attr("get")(parameter.attr("name"), value) : value);
  }
  return all;
}

// `kernel` takes a list of all the arguments. `name` is "space::name" or "space::name.overload".
template <typename Kernel>
Kept register_kernel(const std::string& name, const char* key, Kernel kernel) {
  Gil gil;
  auto run = [name, kernel, parameters = Kept()](const Object& positional, const Object& keywords) mutable {
    if (!parameters) {  // The operator may be declared after its kernel.
      Object parts = to_python(name).attr("partition")(".");
      parameters = Kept(import("torch._C").attr("_get_schema")(parts[0], parts[2]).attr("arguments"));
    }
    try {
      return kernel(all_arguments(parameters.object(), positional, keywords));
    } catch (const std::out_of_range& error) {  // As pybind11 translates these for any other kernel.
      throw c10::IndexError(error.what());
    } catch (const std::invalid_argument& error) {
      throw c10::ValueError(error.what());
    }
  };
  Object library = new_library(name.substr(0, name.find("::")));
  library.attr("impl")(name, function(run), key);
  return Kept(library);
}

}  // namespace hubkernels::python
