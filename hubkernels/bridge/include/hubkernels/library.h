// TORCH_LIBRARY and its relatives: declaring operators and registering their kernels.
#pragma once

#include <hubkernels/aten.h>
#include <hubkernels/kernel.h>

#define HUBKERNELS_DISPATCH_KEYS(_)                                                                      \
  _(CPU) _(CUDA) _(HIP) _(Meta) _(MPS) _(XPU) _(PrivateUse1) _(SparseCPU) _(SparseCUDA) _(BackendSelect) \
  _(Autograd) _(AutogradCPU) _(AutogradCUDA) _(CompositeImplicitAutograd) _(CompositeExplicitAutograd)

namespace c10 {
inline namespace bridged {

// The C ABI takes a key by its name.
enum class DispatchKey {
#define HUBKERNELS_KEY(name) name,
  HUBKERNELS_DISPATCH_KEYS(HUBKERNELS_KEY)
#undef HUBKERNELS_KEY
  CatchAll = CompositeImplicitAutograd
};

inline const char* toString(DispatchKey key) {
#define HUBKERNELS_KEY(name) #name,
  static constexpr const char* names[] = {HUBKERNELS_DISPATCH_KEYS(HUBKERNELS_KEY)};
#undef HUBKERNELS_KEY
  return names[static_cast<size_t>(key)];
}

constexpr DispatchKey kAutograd = DispatchKey::Autograd;

}  // namespace bridged
}  // namespace c10

namespace hubkernels {

inline c10::DispatchKey dispatch_key(c10::DispatchKey key) { return key; }

inline c10::DispatchKey dispatch_key(c10::DeviceType device) {
#define HUBKERNELS_KEY(name) if (device == c10::DeviceType::name) return c10::DispatchKey::name;
  HUBKERNELS_KEY(CPU) HUBKERNELS_KEY(CUDA) HUBKERNELS_KEY(HIP) HUBKERNELS_KEY(Meta)
  HUBKERNELS_KEY(MPS) HUBKERNELS_KEY(XPU) HUBKERNELS_KEY(PrivateUse1)
#undef HUBKERNELS_KEY
  TORCH_CHECK(false, "Device type ", device, " cannot be overloaded at dispatch time");
}

// Torch cannot see a kernel's C++ types through the C ABI, and a kernel that disagreed with its schema would
// read a number as a pointer. So this binary's declarations and kernels, in any order, are compared here.
[[gnu::visibility("hidden")]] HUBKERNELS_COLD inline void check_agreement(const std::string& name,
                                                                          const std::string& schema) {
  struct Seen {
    std::string name, schema;
    Seen* next;
  };
  static Seen* first = nullptr;
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  Seen* seen = first;
  while (seen && seen->name != name) seen = seen->next;
  if (!seen) seen = first = new Seen{name, schema, first};
  const std::string& earlier = seen->schema;
  TORCH_CHECK(earlier == schema, "Inferred operator schema for a C++ kernel function doesn't match the expected "
              "function schema.\n  operator: ", name, "\n  one is: ", earlier, "\n  the other is: ", schema);
}

}  // namespace hubkernels

namespace torch {
using namespace at;

inline namespace bridged {

class CppFunction {
 public:
  template <typename Function>
  HUBKERNELS_COLD explicit CppFunction(Function function, std::optional<DispatchKey> key = std::nullopt)
      : schema_(hubkernels::Kernel<Function>::schema()), key_(key) {
    using Kernel = hubkernels::Kernel<Function>;
    if constexpr (Kernel::kIsBoxable) {
      boxed_ = hubkernels::Trampolines::reserve(Kernel::boxed(function));
    } else {
      register_in_python_ = [function](const std::string& name, const char* key_name) {
        return hubkernels::python::register_kernel(name, key_name, Kernel::in_python(function));
      };
    }
  }

 private:
  friend class Library;
  std::string schema_;
  hubkernels::BoxedFunction boxed_ = nullptr;
  std::function<hubkernels::python::Kept(const std::string&, const char*)> register_in_python_;
  std::optional<DispatchKey> key_;
};

template <typename Key, typename Function>
CppFunction dispatch(Key key, Function function) { return CppFunction(function, hubkernels::dispatch_key(key)); }

inline std::string schema(const char* declaration) { return declaration; }

class Library {
 public:
  enum Kind { DEF, IMPL, FRAGMENT };

  HUBKERNELS_COLD Library(Kind kind, std::string name, std::optional<DispatchKey> key, const char* file, uint32_t line)
      : name_(std::move(name)), key_(key), file_(file), line_(line) {
    if (kind == IMPL) return;
    auto open = kind == DEF ? aoti_torch_library_init_def : aoti_torch_library_init_fragment;
    declarations_ = own(hubkernels::ask<TorchLibraryHandle>("TORCH_LIBRARY", open, name_.c_str(), file, line));
  }
  Library(const Library&) = delete;

  // Kernels go before the declarations that they implement.
  HUBKERNELS_COLD ~Library() {
    while (!handles_.empty()) {
      aoti_torch_delete_library_object(handles_.back());
      handles_.pop_back();
    }
  }

  HUBKERNELS_COLD Library& def(const std::string& declaration) {
    check_declaration(declaration);
    hubkernels::check(aoti_torch_library_def(declarations_, declaration.c_str()), declaration.c_str());
    return *this;
  }

  // Given a name and no schema, it infers the schema from the function.
  template <typename Function>
  Library& def(const std::string& name_or_declaration, Function function) {
    CppFunction kernel(std::move(function));
    if (name_or_declaration.find('(') == std::string::npos) return def_conservatively(name_or_declaration, kernel);
    return def(name_or_declaration).add(name_or_declaration, kernel);
  }
  // Tags came to the C ABI in 2.12.
  template <typename Tag>
  Library& def(const std::string& declaration, std::initializer_list<Tag> tags) = delete;

  template <typename Function>
  Library& impl(const std::string& name, Function function) { return add(name, CppFunction(std::move(function))); }

  template <typename Key, typename Function>
  Library& impl(const std::string& name, Key key, Function function) { return add(name, dispatch(key, function)); }

 private:
  friend class RegisterOperators;

  HUBKERNELS_COLD TorchLibraryHandle own(TorchLibraryHandle handle) { return handles_.emplace_back(handle); }
  HUBKERNELS_COLD void keep(const hubkernels::python::Kept& registration) { in_python_.push_front(registration); }

  HUBKERNELS_COLD std::string qualified(const std::string& declaration) const {
    hubkernels::Text name;
    size_t end = std::strcspn(declaration.c_str(), "(");
    if (declaration.find("::") > end) name.stream << name_ << "::";
    for (size_t i = 0; i < end; ++i) {
      if (!std::isspace(static_cast<unsigned char>(declaration[i]))) name.stream << declaration[i];
    }
    return name.str();
  }

  HUBKERNELS_COLD void check_declaration(const std::string& declaration) const {
    TORCH_CHECK(declarations_, "def(\"", declaration,
                "\"): Cannot define an operator inside of a TORCH_LIBRARY_IMPL block.");
    TORCH_CHECK(declaration.find('(') != std::string::npos, "def(\"", declaration, "\"): This is no schema.");
    hubkernels::check_agreement(qualified(declaration), hubkernels::as_inferred(declaration.c_str()));
  }

  // An inferred schema does not say which arguments the kernel changes.
  HUBKERNELS_COLD Library& def_conservatively(const std::string& text, const CppFunction& function) {
    std::string declaration = text.find('(') == std::string::npos ? c10::str(text, function.schema_) : text;
    check_declaration(declaration);
    keep(hubkernels::python::declare_conservatively(name_, declaration));
    return add(text, function);
  }

  HUBKERNELS_COLD Library& add(const std::string& declaration, const CppFunction& function) {
    std::string name = qualified(declaration);
    TORCH_CHECK(!key_ || !function.key_ || key_ == function.key_, "impl(\"", name, "\", ...): Explicitly provided "
                "dispatch key is inconsistent with the dispatch key of the enclosing TORCH_LIBRARY_IMPL block.");
    hubkernels::check_agreement(name, function.schema_);
    const char* key = toString(function.key_.value_or(key_.value_or(DispatchKey::CatchAll)));
    if (function.register_in_python_) {
      keep(function.register_in_python_(name, key));
      return *this;
    }
    // The C ABI gives each library one key, so each kernel gets a library of its own.
    auto library = own(hubkernels::ask<TorchLibraryHandle>("TORCH_LIBRARY_IMPL", aoti_torch_library_init_impl,
                                                           name_.c_str(), key, file_, line_));
    hubkernels::check(torch_library_impl(library, name.c_str(), function.boxed_, hubkernels::kAbiVersion),
                      name.c_str());
    return *this;
  }

  std::string name_;
  std::optional<DispatchKey> key_;
  const char* file_;
  uint32_t line_;
  TorchLibraryHandle declarations_ = nullptr;
  std::vector<TorchLibraryHandle> handles_;
  std::list<hubkernels::python::Kept> in_python_;
};

// The way of registering that came before TORCH_LIBRARY. The operators last as long as the object.
class RegisterOperators {
 public:
  RegisterOperators() = default;
  template <typename Function>
  RegisterOperators(const std::string& name_or_declaration, Function function) { op(name_or_declaration, function); }

  template <typename Function>
  RegisterOperators&& op(const std::string& name_or_declaration, Function function) {
    std::string space = name_or_declaration.substr(0, name_or_declaration.find("::"));
    libraries_.push_back(std::make_unique<Library>(Library::FRAGMENT, space, std::nullopt, __FILE__, __LINE__));
    libraries_.back()->def_conservatively(name_or_declaration, CppFunction(function));
    return std::move(*this);
  }

 private:
  std::vector<std::unique_ptr<Library>> libraries_;
};

}  // namespace bridged
}  // namespace torch

namespace hubkernels {

// Runs a library's block when the binary is loaded, and keeps its registrations.
struct StaticLibrary : torch::Library {
  StaticLibrary(void (*block)(Library&), Kind kind, const char* name, std::optional<c10::DispatchKey> key,
                const char* file, uint32_t line)
      : Library(kind, name, key, file, line) {
    block(*this);
  }
};

}  // namespace hubkernels

#define HUBKERNELS_LIBRARY(kind, name, key, m, id)                                                           \
  [[gnu::cold]] static void C10_CONCATENATE(hubkernels_block_, id)(::torch::Library&);                       \
  static const ::hubkernels::StaticLibrary C10_CONCATENATE(hubkernels_library_, id)(                         \
      &C10_CONCATENATE(hubkernels_block_, id), ::torch::Library::kind, name, key, __FILE__, __LINE__);       \
  void C10_CONCATENATE(hubkernels_block_, id)(::torch::Library & m)

#define TORCH_LIBRARY(name, m) HUBKERNELS_LIBRARY(DEF, C10_STRINGIZE(name), ::std::nullopt, m, C10_UID)
#define TORCH_LIBRARY_FRAGMENT(name, m) HUBKERNELS_LIBRARY(FRAGMENT, C10_STRINGIZE(name), ::std::nullopt, m, C10_UID)
#define TORCH_LIBRARY_IMPL(name, key, m) \
  HUBKERNELS_LIBRARY(IMPL, C10_STRINGIZE(name), ::c10::DispatchKey::key, m, C10_UID)

#define TORCH_FN(function) (function)
#define TORCH_SELECTIVE_NAME(name) name
#define TORCH_SELECTIVE_SCHEMA(schema) schema
