// Torch's global switches. Only Python can read them, so every call here takes the GIL.
#pragma once

#include <hubkernels/generator.h>

namespace at {
inline namespace bridged {

enum class Float32MatmulPrecision { HIGHEST, HIGH, MEDIUM };

class Context {
  using Gil = hubkernels::python::Gil;

 public:
  bool deterministicAlgorithms() const { return call<bool>("torch", "are_deterministic_algorithms_enabled"); }
  bool deterministicAlgorithmsWarnOnly() const {
    return call<bool>("torch", "is_deterministic_algorithms_warn_only_enabled");
  }
  bool deterministicFillUninitializedMemory() const {
    return read("torch.utils", "deterministic", "fill_uninitialized_memory");
  }
  void setDeterministicAlgorithms(bool on, bool warn_only) {
    call<bool>("torch", "set_deterministic_debug_mode", on ? 2 - warn_only : 0);
  }

  [[gnu::noinline]] static void alertNotDeterministic(const std::string_view& caller) {
    if (!Context().deterministicAlgorithms()) return;
    const char* lacks = " does not have a deterministic implementation, but you set ";
    const char* report = "file an issue at https://github.com/pytorch/pytorch/issues to help us prioritize adding "
                         "deterministic support for this operation.";
    TORCH_CHECK(Context().deterministicAlgorithmsWarnOnly(), caller, lacks,
                "'torch.use_deterministic_algorithms(True)'. You can turn off determinism just for this operation, "
                "or you can use the 'warn_only=True' option, if that's acceptable for your application. You can also ",
                report);
    TORCH_WARN(caller, lacks, "'torch.use_deterministic_algorithms(True, warn_only=True)'. You can ", report);
  }

#define HUBKERNELS_SWITCH(getter, setter, ...)          \
  bool getter() const { return read(__VA_ARGS__); }     \
  void setter(bool on) { write(__VA_ARGS__, on); }
  HUBKERNELS_SWITCH(userEnabledCuDNN, setUserEnabledCuDNN, "torch.backends", "cudnn", "enabled")
  HUBKERNELS_SWITCH(benchmarkCuDNN, setBenchmarkCuDNN, "torch.backends", "cudnn", "benchmark")
  HUBKERNELS_SWITCH(deterministicCuDNN, setDeterministicCuDNN, "torch.backends", "cudnn", "deterministic")
  HUBKERNELS_SWITCH(allowTF32CuDNN, setAllowTF32CuDNN, "torch.backends", "cudnn", "allow_tf32")
  HUBKERNELS_SWITCH(userEnabledMkldnn, setUserEnabledMkldnn, "torch.backends", "mkldnn", "enabled")
  HUBKERNELS_SWITCH(allowTF32CuBLAS, setAllowTF32CuBLAS, "torch.backends.cuda", "matmul", "allow_tf32")
  HUBKERNELS_SWITCH(allowFP16AccumulationCuBLAS, setAllowFP16AccumulationCuBLAS, "torch.backends.cuda", "matmul",
                    "allow_fp16_accumulation")
#undef HUBKERNELS_SWITCH

  Float32MatmulPrecision float32MatmulPrecision() const {
    std::string name = call<std::string>("torch", "get_float32_matmul_precision");
    if (name == "highest") return Float32MatmulPrecision::HIGHEST;
    return name == "high" ? Float32MatmulPrecision::HIGH : Float32MatmulPrecision::MEDIUM;
  }
  void setFloat32MatmulPrecision(const std::string& name) { call<bool>("torch", "set_float32_matmul_precision", name); }

  static bool hasCUDA() { return call<bool>("torch.cuda", "is_available"); }
  void lazyInitCUDA() { call<bool>("torch.cuda", "init"); }
  void lazyInitDevice(DeviceType type) {
    if (type != kCPU) call<bool>(("torch." + c10::DeviceTypeName(type, true)).c_str(), "init");
  }

  // Each thread has its own handles, as for the CPU's generator.
  HUBKERNELS_LAZY const Generator& defaultGenerator(Device device) {
    if (device.is_cpu()) return detail::getDefaultCPUGenerator();
    static thread_local Generator generators[INT8_MAX + 1];
    TORCH_CHECK(device.is_cuda(), "On the stable ABI, only the CPU and CUDA have a default generator.");
    Gil gil;
    hubkernels::python::Object cuda = hubkernels::python::import("torch.cuda");
    int index = device.has_index() ? device.index() : cuda.attr("current_device")().as<int>();
    if (!generators[index].defined()) {
      lazyInitCUDA();
      generators[index] = cuda.attr("default_generators")[index].as<Generator>();
    }
    return generators[index];
  }

 private:
  template <typename Result, typename... Argument>
  static Result call(const char* module, const char* function, const Argument&... arguments) {
    Gil gil;
    return hubkernels::python::import(module).attr(function)(arguments...).template as<Result>();
  }
  static bool read(const char* module, const char* owner, const char* name) {
    Gil gil;
    return hubkernels::python::import(module).attr(owner).attr(name).as<bool>();
  }
  static void write(const char* module, const char* owner, const char* name, bool on) {
    Gil gil;
    hubkernels::python::import(module).attr(owner).set_attr(name, hubkernels::python::to_python(on));
  }
};

inline Context& globalContext() {
  static Context context;
  return context;
}

inline bool hasCUDA() { return Context::hasCUDA(); }

inline void manual_seed(uint64_t seed) {
  hubkernels::python::Gil gil;
  hubkernels::python::import("torch").attr("manual_seed")(seed);
}

}  // namespace bridged
}  // namespace at
