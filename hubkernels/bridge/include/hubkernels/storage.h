// The memory behind a tensor. Each is a torch.UntypedStorage, so every call here takes the GIL.
#pragma once

#include <hubkernels/python/convert.h>

namespace c10 {
inline namespace bridged {

class Storage {
  // ATen's DataPtr also owns the memory.
  struct Address {
    void* pointer;
    void* get() const { return pointer; }
  };

 public:
  HUBKERNELS_LAZY size_t nbytes() const { return call<size_t>("nbytes"); }
  HUBKERNELS_LAZY void* mutable_data() const { return reinterpret_cast<void*>(call<uintptr_t>("data_ptr")); }
  HUBKERNELS_LAZY const void* data() const { return mutable_data(); }
  HUBKERNELS_LAZY Address data_ptr() const { return {mutable_data()}; }
  HUBKERNELS_LAZY bool resizable() const { return call<bool>("resizable"); }
  // A storage has one Python object for as long as it lives.
  bool is_alias_of(const Storage& other) const { return object_.get() == other.object_.get(); }

 private:
  friend class at::Tensor;
  explicit Storage(const hubkernels::python::Kept& object) : object_(object) {}

  template <typename Result>
  Result call(const char* method) const {
    hubkernels::python::Gil gil;
    return object_.object().attr(method)().as<Result>();
  }

  hubkernels::python::Kept object_;
};

}  // namespace bridged
}  // namespace c10
