// The small types: element types, Scalar, Device, and the containers.
#include <ATen/AccumulateType.h>
#include <ATen/DynamicLibrary.h>
#include <ATen/ExpandUtils.h>
#include <ATen/OpMathType.h>
#include <ATen/Parallel.h>

CASE(once_element_types) {
#define CONSTANT(type, name) at::k##name,
  std::vector<torch::Dtype> types = {AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_AND_QINTS(CONSTANT)
      torch::kUInt8, torch::kInt8, torch::kInt16, torch::kInt32, torch::kInt64, torch::kFloat16, torch::kFloat32,
      torch::kFloat64, torch::kU8, torch::kI8, torch::kI16, torch::kI32, torch::kI64, torch::kF16, torch::kF32, torch::kF64};
  for (at::ScalarType t : types) {
    if (t > at::kFloat4_e2m1fn_x2) continue;  // Types that came after torch 2.13 are unknown to the bridge.
    SHOW(c10::str(t, c10::elementSize(t), at::isIntegralType(t, false), at::isIntegralType(t, true), at::isFloatingType(t),
                  at::isFloat8Type(t), at::isReducedFloatingType(t), at::isComplexType(t), c10::toRealValueType(t),
                  at::canCast(t, at::kInt), at::canCast(at::kFloat, t), at::canCast(t, at::kDouble)))
    caffe2::TypeMeta meta = c10::scalarTypeToTypeMeta(t);
    SHOW(c10::str(meta, meta.name(), meta.itemsize(), meta.toScalarType(), c10::typeMetaToScalarType(meta), meta.Match<int>(),
                  meta.isScalarType(at::kHalf), meta == at::kFloat, at::kInt != meta, meta == caffe2::TypeMeta::Make<double>(),
                  meta != caffe2::TypeMeta::fromScalarType(at::kBool)))
  }
  SHOW(c10::str(sizeof(at::acc_type<at::Half, true>), sizeof(at::acc_type<float, false>), sizeof(at::opmath_type<at::BFloat16>)))
}

CASE(once_scalars) {
  for (const at::Scalar& s : std::initializer_list<at::Scalar>{
           {}, false, int8_t{-4}, int16_t{300}, 70000, int64_t{1} << 40, -5LL, uint8_t{200}, uint16_t{7}, 7u, size_t{9}, -0.5f, 1e10,
           1e300, INFINITY, NAN, at::Half(1.5f), at::BFloat16(2.5f), c10::complex<float>(1, 0), c10::complex<double>(0, 2)}) {
    SHOW(c10::str(s, s.type(), s.isBoolean(), s.isIntegral(false), s.isIntegral(true), s.isFloatingPoint(), s.isComplex()))
    SHOW(s.toBool()) SHOW(+s.toByte()) SHOW(+s.toChar()) SHOW(s.toShort()) SHOW(s.toInt()) SHOW(s.toLong()) SHOW(s.toHalf())
    SHOW(s.toBFloat16()) SHOW(s.toFloat()) SHOW(s.toDouble()) SHOW(s.toComplexDouble()) SHOW(s.to<uint32_t>()) SHOW(-s)
    SHOW(s.toUInt64()) SHOW(s.toComplexFloat())
  }
  SHOW(at::Scalar(UINT64_MAX).to<uint64_t>())
  SHOW(at::Scalar(UINT64_MAX).toLong())
}

CASE(once_devices) {
  for (const char* name : {"cpu", "cuda", "cuda:3", "meta", "mps", "xpu:1", "hip", "gpu", ""}) {
    RUN(at::Device d(name); SHOW(c10::str(d, d.str(), d.type(), +d.index(), d.has_index(), d.is_cpu(), d.is_cuda(), d.is_hip(),
                                          d.is_meta(), d.is_mps(), d.is_xpu(), d == at::kCUDA, d != x.device())))
  }
  for (int type = 0; type <= 20; ++type) {
    if (type != 8) SHOW(c10::DeviceTypeName(at::Device::Type(type)) + c10::DeviceTypeName(at::DeviceType(type), true))
  }
  at::Device device(at::kCUDA, c10::DeviceIndex{1});
  device.set_index(2);
  SHOW(device)
  RUN(at::DeviceGuard guard(x.device()); guard.reset_device(y.device()))
  RUN(at::OptionalDeviceGuard none, some(at::device_of(x)), meta(at::Device(at::kMeta)))
}

CASE(once_containers_in_messages) {
  std::optional<int> none, some = 3;
  RUN(TORCH_CHECK(false, x.sizes().vec(), ", ", none, ", ", some, ", ", std::vector<int>(101), ", ", std::vector<int>(100)))
  SHOW(c10::str(std::map<int, std::vector<int>>{{1, {2, 3}}}, std::set<int>{5, 4}, std::pair(1, 'b'), std::optional(x.sizes())))
}

CASE(once_combinations) {
  SHOW(c10::str(c10::promoteTypes(at::kByte, at::kChar), at::promoteTypes(at::kHalf, at::kBFloat16), c10::get_default_dtype_as_scalartype()))
  SHOW(c10::str(at::infer_size({2, 1, 4}, {3, 1}), ';', at::infer_size({}, {0}), ';', at::infer_size({1}, {0, 2})))
  SHOW(c10::str(at::infer_size({2, 3, 4}, {5, 6})))
  SHOW(x.options().requires_grad(true).merge_in(at::dtype(at::kInt).layout(at::kSparse).memory_format(at::MemoryFormat::Preserve)))
  SHOW(c10::str(x.options().dtype_opt(), at::TensorOptions().dtype_opt(), at::layout(at::kSparse).is_sparse(), x.options().is_sparse()))

  std::unordered_map<at::Device, int> counts;
  for (const char* name : {"cuda:1", "cuda", "cpu", "cuda:1"}) SHOW(++counts[at::Device(name)])
  c10::List<int64_t> list;
  list.emplace_back(4);
  list.set(0, 5);
  SHOW(list.get(0))
}

CASE(once_containers) {
  std::vector<int64_t> items = {4, 5, 6};
  at::IntArrayRef view = items, empty;
  SHOW(c10::str(view, view.front(), view.back(), view.at(1), view.slice(1), view.slice(0, 2), view == items, view != x.sizes()))
  SHOW(x.sizes() == torch::IntArrayRef({3, 4}))
  SHOW(c10::ArrayRef(items).vec() == view)
  SHOW(empty.front()) SHOW(empty.back()) SHOW(view.at(3)) SHOW(view.slice(4)) SHOW(view.slice(2, 2))
  SHOW(c10::multiply_integers(view))
  SHOW(c10::Join("-", items))
  for (auto i : c10::irange(1, 3)) SHOW(i)
  SHOW(std::vector<Tensor>{x.sum(1), x.sum(at::IntArrayRef{0, 1}), x.sum(std::vector<int64_t>{0}), x.sum(at::OptionalIntArrayRef(std::nullopt))})
  SHOW(c10::OptionalArrayRef<int64_t>(view).value())

  c10::List<int64_t> list({1, 2}), shared = list;
  list.reserve(3);
  list.push_back(3);
  SHOW(c10::str(shared.size(), shared.empty(), shared.get(2), c10::List<int64_t>::value_type(shared[0]), shared.end() - shared.begin(), shared.vec().size()))
  c10::optional<c10::string_view> text = c10::make_optional("a"), absent = c10::nullopt;
  SHOW(c10::str(*text, absent.has_value(), std::is_same_v<c10::nullopt_t, std::nullopt_t>))
  SHOW(torch::autograd::variable_list{torch::autograd::Variable(x)})
}

CASE(once_parallel) {
  std::vector<int> owner(1000, -1);
  at::parallel_for(0, 1000, 10, [&](int64_t begin, int64_t end) { std::fill(&owner[begin], &owner[end - 1] + 1, at::get_thread_num()); });
  SHOW(torch::tensor(owner))
  SHOW(c10::str(at::get_num_threads(), at::divup(7, 2), at::internal::GRAIN_SIZE))
  RUN(at::parallel_for(0, 100, 1, [](int64_t, int64_t end) { TORCH_CHECK(end < 100, "the last range") }))
  for (int64_t count : {0, 5, 5000}) {
    SHOW(at::parallel_reduce(0, count, 10, int64_t{0}, [](int64_t begin, int64_t end, int64_t sum) { return sum + end - begin; },
                             std::plus<int64_t>()))
  }
}

CASE(once_dynamic_library) {
  at::DynamicLibrary library("libm.so.6");
  SHOW(reinterpret_cast<double (*)(double)>(library.sym("cbrt"))(8))
  SHOW(library.sym("absent"))
  RUN(at::DynamicLibrary("libabsent.so"))
}
