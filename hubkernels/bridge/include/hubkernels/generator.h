// Generators of random numbers. Each is a torch.Generator, so every call here takes the GIL.
#pragma once

#include <hubkernels/python/convert.h>

#include <mutex>

namespace at {

struct PhiloxCudaState;

inline namespace bridged {

struct Generator;

class GeneratorImpl {
 public:
  uint64_t current_seed() const { return call<uint64_t>("initial_seed"); }
  void set_current_seed(uint64_t seed) { call<bool>("manual_seed", seed); }
  uint64_t seed() { return call<uint64_t>("seed"); }
  uint64_t get_offset() const { return call<uint64_t>("get_offset"); }
  Device device() const {
    hubkernels::python::Gil gil;
    return object_.object().attr("device").as<Device>();
  }

  // Each call takes torch's own lock, so this one is only here for the code that expects to hold it. It would not keep
  // an operator from coming between reading and setting the offset, so the bridge cannot set one.
  std::mutex mutex_;

 protected:
  template <typename Result, typename... Argument>
  Result call(const char* method, const Argument&... arguments) const {
    hubkernels::python::Gil gil;
    return object_.object().attr(method)(arguments...).template as<Result>();
  }

  hubkernels::python::Kept object_;
  friend Generator;
  friend hubkernels::python::Convert<Generator>;
};

struct CPUGeneratorImpl : GeneratorImpl {
  static DeviceType device_type() { return kCPU; }
};

struct CUDAGeneratorImpl : GeneratorImpl {
  static DeviceType device_type() { return kCUDA; }
  uint64_t philox_offset_per_thread() const { return get_offset(); }

  // Defined in cuda/philox.h.
  HUBKERNELS_LAZY std::pair<uint64_t, uint64_t> philox_engine_inputs(uint64_t increment);
  HUBKERNELS_LAZY PhiloxCudaState philox_cuda_state(uint64_t increment);
};

struct Generator {
  Generator() = default;

  bool defined() const { return bool(impl_); }
  bool operator==(const Generator& other) const { return identity() == other.identity(); }
  bool operator!=(const Generator& other) const { return !(*this == other); }

  Device device() const { return impl_->device(); }
  uint64_t current_seed() const { return impl_->current_seed(); }
  void set_current_seed(uint64_t seed) { impl_->set_current_seed(seed); }
  uint64_t seed() { return impl_->seed(); }
  uint64_t get_offset() const { return impl_->get_offset(); }
  HUBKERNELS_LAZY Generator clone() const { return impl_->call<Generator>("clone_state"); }
  std::mutex& mutex() { return impl_->mutex_; }
  template <typename Impl>
  Impl* get() const { return static_cast<Impl*>(impl_.get()); }

  // Templates, since Tensor is not yet complete here.
  template <typename State = Tensor>
  State get_state() const { return impl_->call<State>("get_state"); }
  template <typename State = Tensor>
  void set_state(const std::enable_if_t<true, State>& state) { impl_->call<bool>("set_state", state); }

 private:
  const void* identity() const { return impl_ ? impl_->object_.get() : nullptr; }

  std::shared_ptr<GeneratorImpl> impl_;
  friend hubkernels::python::Convert<Generator>;
};

template <typename Impl>
Impl* check_generator(std::optional<Generator> generator) {
  TORCH_CHECK(generator, "Expected Generator but received nullopt");
  TORCH_CHECK(generator->defined(), "Generator with undefined implementation is not allowed");
  DeviceType found = generator->device().type();
  TORCH_CHECK(Impl::device_type() == found, "Expected a '", Impl::device_type(),
              "' device type for generator but found '", found, "'");
  return generator->get<Impl>();
}

template <typename Impl>
Impl* get_generator_or_default(const std::optional<Generator>& generator, const Generator& otherwise) {
  return check_generator<Impl>(generator && generator->defined() ? *generator : otherwise);
}

}  // namespace bridged
}  // namespace at

namespace hubkernels::python {

template <>
struct Convert<at::Generator> {
  static Object to_python(const at::Generator& generator) {
    return generator.defined() ? generator.impl_->object_.object() : Object::none();
  }
  HUBKERNELS_LAZY static at::Generator from_python(const Object& object) {
    at::Generator generator;
    if (object.is_none()) return generator;
    // A shared pointer made from `new` costs the compiler much less than one from make_shared.
    if (object.attr("device").as<c10::Device>().is_cuda()) {
      generator.impl_.reset(new at::CUDAGeneratorImpl);
    } else {
      generator.impl_.reset(new at::CPUGeneratorImpl);
    }
    generator.impl_->object_ = Kept(object);
    return generator;
  }
};

}  // namespace hubkernels::python

namespace at::detail {
inline namespace bridged {

// Each thread has its own handle. Otherwise one could wait for the GIL with the mutex, and another the other way.
HUBKERNELS_LAZY const Generator& getDefaultCPUGenerator() {
  static thread_local Generator generator;
  if (!generator.defined()) {
    hubkernels::python::Gil gil;
    generator = hubkernels::python::import("torch").attr("default_generator").as<Generator>();
  }
  return generator;
}

HUBKERNELS_LAZY Generator createCPUGenerator(uint64_t seed = 67280421310721) {
  hubkernels::python::Gil gil;
  return hubkernels::python::import("torch").attr("Generator")().attr("manual_seed")(seed).as<Generator>();
}

}  // namespace bridged
}  // namespace at::detail
