// Global switches, generators, small vectors, IValue and what is told from a tensor's geometry.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorGeometry.h>
#include <ATen/native/CanUse32BitIndexMath.h>
#include <torch/cuda.h>

static std::string switches() {
  const at::Context& c = at::globalContext();
  return c10::str(c.deterministicAlgorithms(), c.deterministicAlgorithmsWarnOnly(), c.deterministicFillUninitializedMemory(),
                  c.userEnabledCuDNN(), c.benchmarkCuDNN(), c.deterministicCuDNN(), c.allowTF32CuDNN(), c.userEnabledMkldnn(),
                  c.allowTF32CuBLAS(), c.allowFP16AccumulationCuBLAS());
}

static void bind_context(py::module_& m) {
  m.def("switches", switches);
  m.def("set_switch", [](int which, bool on) {
    at::Context& c = at::globalContext();
    if (which == 0) c.setDeterministicAlgorithms(on, false);
    if (which == 1) c.setDeterministicAlgorithms(on, on);
    if (which == 2) c.setUserEnabledCuDNN(on);
    if (which == 3) c.setBenchmarkCuDNN(on);
    if (which == 4) c.setDeterministicCuDNN(on);
    if (which == 5) c.setAllowTF32CuDNN(on);
    if (which == 6) c.setUserEnabledMkldnn(on);
    if (which == 7) c.setAllowTF32CuBLAS(on);
    if (which == 8) c.setAllowFP16AccumulationCuBLAS(on);
  });
  m.def("alert", [] { at::globalContext().alertNotDeterministic("mine"); }, py::call_guard<py::gil_scoped_release>());
}

CASE(once_context) {
  for (const char* precision : {"medium", "high", "highest"}) {
    at::globalContext().setFloat32MatmulPrecision(precision);
    at::Float32MatmulPrecision found = at::globalContext().float32MatmulPrecision();
    SHOW(static_cast<int>(found))
  }
  SHOW(c10::str(at::hasCUDA(), at::Context::hasCUDA(), torch::cuda::is_available(), at::in_parallel_region()))
  RUN(at::set_num_threads(at::get_num_threads()); at::set_num_threads(0))
  RUN(int before = FLAGS_caffe2_log_level; c10::ShowLogInfoToStderr(); TORCH_CHECK(std::exchange(FLAGS_caffe2_log_level, before) == 0))
  struct Mine : torch::CustomClassHolder { int number = 3; };
  SHOW(Mine(Mine()).number)
}

CASE(once_generators) {
  at::Generator none, own = at::detail::createCPUGenerator(7), standard = at::detail::getDefaultCPUGenerator();
  SHOW(c10::str(none.defined(), own.defined(), own == standard, own != none, own.device(), own.current_seed()))
  SHOW(c10::str(at::detail::createCPUGenerator().current_seed(), standard == at::globalContext().defaultGenerator(at::kCPU)))
  {
    std::lock_guard<std::mutex> lock(own.mutex());
    own.set_current_seed(UINT64_MAX);
  }
  at::Generator copy = own.clone();
  Tensor state = own.get_state();
  SHOW(state)
  uint64_t fresh = own.seed();
  SHOW(c10::str(fresh == own.current_seed(), copy.current_seed(), copy == own))
  own.set_state(state);
  SHOW(own.get<at::CPUGeneratorImpl>()->current_seed())
  RUN(own.get_offset())

  at::manual_seed(3);
  SHOW(at::get_generator_or_default<at::CPUGeneratorImpl>(none, standard)->current_seed())
  SHOW(at::get_generator_or_default<at::CPUGeneratorImpl>(own, standard)->current_seed())
  SHOW(at::rand({2}))
  RUN(at::check_generator<at::CPUGeneratorImpl>(std::nullopt))
  RUN(at::check_generator<at::CPUGeneratorImpl>(none))
  SHOW(c10::str(at::CPUGeneratorImpl::device_type(), std::is_base_of_v<at::GeneratorImpl, at::CPUGeneratorImpl>))
}

CASE(once_small_vectors) {
  at::DimVector sizes(x.sizes().slice(1)), two{2, 3}, filled(2, 3), empty;
  at::DimVector copy(sizes);
  sizes.append({1, 2});
  sizes.append(2, 1);
  sizes.append(two);
  sizes.append(x.sizes().begin(), x.sizes().end());
  SHOW(sizes.pop_back_val())
  empty = x.sizes();
  c10::SmallVectorImpl<int64_t>& any = sizes;
  SHOW(c10::str(sizes, copy, two, filled, empty, any.size(), empty == x.sizes(), two != filled, c10::kDimVectorStaticSize))
  SHOW(at::zeros(two))
  SHOW(x.sum(at::DimVector{0}))
  SHOW(at::cat(c10::SmallVector<Tensor, 2>{x, y}))
}

CASE(once_ivalue) {
  using at::IValue;
  for (IValue v : {IValue(), IValue(std::nullopt), IValue(true), IValue(1), IValue(1.5f), IValue("a"), IValue(x), IValue(at::Scalar(2)),
                   IValue(std::optional<double>(2)), IValue(std::optional<Tensor>()), IValue(at::kHalf), IValue(x.sizes())}) {
    SHOW(c10::str(v.isNone(), v.isBool(), v.isInt(), v.isDouble(), v.isString(), v.isTensor()))
    SHOW([&] { try { return v.toInt(); } catch (const c10::Error&) { return int64_t{-99}; } }())
    SHOW([&] { try { return v.toDouble(); } catch (const c10::Error&) { return -99.0; } }())
  }
  SHOW(c10::str(IValue(true).toBool(), IValue("a").toStringRef(), IValue(std::string("b")).toStringView(), IValue(x.device()).toDevice()))
  SHOW(c10::str(IValue(at::kHalf).toScalarType(), IValue(at::kSparse).toLayout(), IValue(at::MemoryFormat::ChannelsLast).toMemoryFormat()))
  for (at::Scalar number : {at::Scalar(true), at::Scalar(2), at::Scalar(2.5), at::Scalar(c10::complex<double>(1, 2))}) SHOW(IValue(number).toScalar())
  SHOW(IValue(x).toTensor())
  SHOW(IValue(std::vector{x, y}).toTensorVector())
  SHOW(IValue(at::TensorList({x, y})).toTensorList().get(1))
  SHOW(c10::str(IValue(x.sizes()).toIntList().get(1), IValue(x.sizes().vec()).toIntVector()[0], IValue(x.sizes()).toDimVector()))
  SHOW(c10::str(IValue(std::vector{0.5}).toDoubleList().get(0), IValue(std::vector{0.5}).toDoubleVector()[0], IValue(std::vector{true}).toBoolList().get(0)))
  SHOW(c10::str(IValue(3).to<int>(), IValue(0.1).to<float>(), IValue(x.sizes()).to<std::vector<int64_t>>()[1], IValue().toOptional<Tensor>().has_value()))
}

CASE(each_geometry) {
  at::TensorGeometry g(x), none;
  SHOW(c10::str(g.dim(), g.sizes(), g.strides(), g.storage_offset(), g.numel(), g.is_contiguous(), none.dim()))
  if (x.dim()) SHOW(c10::str(g.size(-1), g.stride(0)))
  SHOW(g.size(7))
  SHOW(at::native::canUse32BitIndexMath(x))
  for (int64_t limit : {0, 1, 12, 13, 24, 25}) SHOW(at::native::canUse32BitIndexMath(x, limit))
}

CASE(each_further_argument_check) {
  Tensor none, floats = at::zeros({3, 4});
  at::TensorArg a{x, "x", 1}, b{floats, "floats", 0}, undefined{none, "none", 3};
  RUN(at::checkDim("caller", x, "x", 2, 2))
  RUN(at::checkDimRange("caller", a, 1, 4))
  RUN(at::checkNumel("caller", a, 12))
  RUN(at::checkScalarTypes("caller", a, {at::kFloat, at::kLong}))
  RUN(at::checkDeviceType("caller", {none, x}, at::kCUDA))
  RUN(at::checkLayout("caller", x, at::kSparse))
  RUN(at::checkLayout("caller", {x, none}, at::kStrided))
  RUN(at::checkSameDim("caller", a, b))
  RUN(at::checkSameNumel("caller", a, b))
  RUN(at::checkAllSameNumel("caller", {undefined, a, b}))
  RUN(at::checkAllSameSize("caller", {a, undefined, b}))
  RUN(at::checkAllDefined("caller", {a, b}))
  // ATen fails while it writes this message, and so gives another.
  SHOW([&] { try { at::checkAllDefined("caller", {a, undefined}); } catch (const c10::Error&) { return true; } return false; }())
  RUN(at::check_dim_size(x, 2, 1, 4))
  SHOW(c10::str(at::maybe_data_ptr(none), at::maybe_data_ptr(a) == x.data_ptr()))
}
