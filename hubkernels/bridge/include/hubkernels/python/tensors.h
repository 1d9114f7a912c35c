// Turns a tensor's handle into its Python object, and back. The C ABI can do so from torch 2.14.
//
// Releases 2.10 to 2.13 will never change, so the bridge may rely on what they all have: two private functions
// that pass the address of a tensor's implementation, and handles that point to such an address.
#pragma once

#include <hubkernels/abi.h>
#include <hubkernels/python/object.h>

namespace hubkernels::python {

// `_wrap_tensor_impl` refuses a tensor that is sparse or has no memory. An operator of our own returns that one.
[[gnu::cold, gnu::visibility("hidden")]] inline Object wrap_with_operator(AtenTensorHandle handle) {
  static thread_local AtenTensorHandle parcel;
  static bool is_declared = false;
  std::string space = c10::str("hubkernels_", &is_declared);  // Each binary needs its own.
  const char* name = space.c_str();
  if (!std::exchange(is_declared, true)) {
    auto library = ask<TorchLibraryHandle>(name, aoti_torch_library_init_fragment, name, __FILE__, __LINE__);
    check(aoti_torch_library_def(library, "give() -> Tensor"), name);
    auto give = [](StableIValue* stack, uint64_t, uint64_t) { *stack = reinterpret_cast<StableIValue>(parcel); };
    // Each key but the first would wrap or record the result, unless it has a kernel of its own.
    for (const char* key : {"CompositeImplicitAutograd", "Python", "PreDispatch", "Tracer", "Functionalize",
                            "FuncTorchDynamicLayerFrontMode"}) {
      library = ask<TorchLibraryHandle>(name, aoti_torch_library_init_impl, name, key, __FILE__, __LINE__);
      check(torch_library_impl(library, "give", give, kAbiVersion), name);
    }
  }
  AsFromCpp scope;
  Object give = import("torch").attr("ops").attr(name).attr("give");
  parcel = ask<AtenTensorHandle>(name, aoti_torch_new_tensor_handle, handle);
  return give();
}

[[gnu::noinline]] inline Object wrap(AtenTensorHandle handle) {
  static auto* convert = newer_function<AOTITorchError(AtenTensorHandle, void*, void**)>("torch_tensor_to_pyobject");
  if (convert) return Object::steal(static_cast<PyObject*>(ask<void*>("Passing a tensor", convert, handle, nullptr)));

  static Global from_address{"torch._C", "_wrap_tensor_impl"};
  Object address = Object::steal(api::new_capsule(*reinterpret_cast<void**>(handle), nullptr, nullptr));
  if (PyObject* tensor = api::call_with(from_address().get(), address.get(), nullptr)) return Object::steal(tensor);
  api::clear_error();
  return wrap_with_operator(handle);
}

[[gnu::noinline]] inline AtenTensorHandle unwrap(const Object& tensor) {
  static auto* convert = newer_function<AOTITorchError(void*, AtenTensorHandle*)>("torch_tensor_from_pyobject");
  if (convert) return ask<AtenTensorHandle>("Reading a tensor", convert, tensor.get());

  static Global address_of{"torch._C", "_tensor_impl_raw_handle"};
  void* address = api::in_capsule(address_of()(tensor).get(), nullptr);
  auto borrowed = reinterpret_cast<AtenTensorHandle>(&address);
  return ask<AtenTensorHandle>("Reading a tensor", aoti_torch_new_tensor_handle, borrowed);
}

// Torch takes the GIL to drop a tensor that has a Python object. A worker thread might wait for that for ever, so it
// leaves the handle to Python's main thread, unless it is invited.
[[gnu::noinline, gnu::visibility("hidden")]] inline void drop(AtenTensorHandle handle) {
  if (knows_this_thread() || !is_running()) {
    std::optional<Gil> gap;  // Torch lets go of the GIL while it frees the object.
    if (is_running() && may_hold_gil()) gap.emplace();
    aoti_torch_delete_tensor_object(handle);
    return;
  }
  ++Workers::inside;
  if (Workers::invitations > 0) aoti_torch_delete_tensor_object(std::exchange(handle, nullptr));
  --Workers::inside;
  if (!handle) return;

  struct Left {
    AtenTensorHandle handle;
    Left* next;
  };
  static std::atomic<Left*> first{nullptr};
  auto drop_all = [](void*) {
    for (Left* left = first.exchange(nullptr); left; delete std::exchange(left, left->next)) {
      aoti_torch_delete_tensor_object(left->handle);
    }
    return 0;
  };
  Left* left = new Left{handle, first};
  while (!first.compare_exchange_weak(left->next, left)) {}
  api::call_later(drop_all, nullptr);  // If Python's queue is full, an earlier entry in it drops this one too.
}

// Its methods are those of every tensor, whatever a subclass overrides.
inline Object tensor_class() {
  static Global type{"torch._C", "TensorBase"};
  return type();
}

inline bool is_tensor(const Object& object) { return object.is_instance(tensor_class()); }

}  // namespace hubkernels::python
