// Torch's C functions as of release 2.10, and their error codes as exceptions.
#pragma once

#include <dlfcn.h>
#include <hubkernels/python/object.h>

// A borrowed header of torch may include this one while the target is undefined.
#pragma push_macro("TORCH_TARGET_VERSION")
#undef TORCH_TARGET_VERSION
#define TORCH_TARGET_VERSION 0x020a000000000000
#include <torch/csrc/inductor/aoti_torch/generated/c_shim_aten.h>
#include <torch/csrc/stable/c/shim.h>
#pragma pop_macro("TORCH_TARGET_VERSION")

namespace hubkernels {

constexpr uint64_t kAbiVersion = 0x020a000000000000;

inline bool torch_is_at_least(uint64_t major, uint64_t minor) {
  return aoti_torch_abi_version() >= (major << 56 | minor << 48);
}

// A C function of a later release, or null. Linking to it would keep the binary from loading on 2.10.
template <typename Function>
Function* newer_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

[[noreturn, gnu::cold, gnu::noinline]] inline void raise_last_error(const char* action) {
  auto* message = newer_function<const char*()>("torch_exception_get_what_without_backtrace");
  TORCH_CHECK(message, action, " failed. Before release 2.13, torch gives no reason to a stable-ABI binary, but may "
              "write it to stderr.");
  TORCH_CHECK(false, message());
}

// If Python code failed within a C function, such as a hook or a mode, its exception is still the current one.
[[gnu::cold, gnu::noinline]] inline void throw_pending() {
  if (!python::knows_this_thread()) return;
  python::Gil gil;
  if (python::api::error_occurred()) python::throw_current();
}

inline bool succeeded(AOTITorchError status) {
  if (status != AOTI_TORCH_SUCCESS) throw_pending();
  return status == AOTI_TORCH_SUCCESS;
}

[[noreturn]] HUBKERNELS_COLD inline void raise_failure(const char* action) {
  throw_pending();
  raise_last_error(action);
}

inline void check(AOTITorchError status, const char* action) {
  if (status != AOTI_TORCH_SUCCESS) raise_failure(action);
}

// Calls a C function whose last parameter receives its result.
template <typename Result, typename Function, typename... Arguments>
Result ask(const char* action, Function function, Arguments... arguments) {
  Result result;
  check(function(arguments..., &result), action);
  return result;
}

}  // namespace hubkernels
