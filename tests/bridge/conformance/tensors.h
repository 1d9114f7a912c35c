// Metadata, data, conversions and factories.
#include <random>

CASE(each_metadata) {
  SHOW(c10::str(x.dim(), x.ndimension(), ' ', x.numel(), x.sizes(), x.strides(), x.storage_offset(), x.defined()))
  SHOW(c10::str(x.itemsize(), x.element_size(), ' ', x.nbytes(), x.scalar_type(), x.dtype(), x.layout(), x.has_storage()))
  SHOW(c10::str(x.device(), +x.get_device(), x.is_cpu(), x.is_cuda(), x.is_meta(), x.is_mps(), x.is_xpu(), x.is_sparse()))
  SHOW(c10::str(x.is_floating_point(), x.is_complex(), at::is_floating_point(x), at::numel(x)))
  for (int64_t dim : {0, -1, 2, -5}) {
    SHOW(c10::str(x.size(dim), ' ', x.stride(dim), ' ', at::size(x, dim), ' ', at::stride(x, dim)))
    SHOW(at::maybe_wrap_dim(dim, x.dim()))
  }
  for (auto format : {at::MemoryFormat::Contiguous, at::MemoryFormat::ChannelsLast, at::MemoryFormat::ChannelsLast3d,
                      at::MemoryFormat::Preserve}) {
    SHOW(c10::str(format, x.is_contiguous(format)))
    SHOW(x.contiguous(format))
  }
  SHOW(x.contiguous())
  SHOW(c10::str(x.is_signed(), x.is_quantized(), x.is_nested(), x.is_view(), x.is_leaf(), x.is_hip(), x.is_privateuseone()))
  SHOW(c10::str(at::is_signed(x), at::is_complex(x), +at::get_device(x), c10::isSignedType(x.scalar_type())))
  SHOW(c10::str(x.is_alias_of(x.detach()), x.is_alias_of(y), x.is_conj(), x.is_inference(), x._version()))
  SHOW(c10::str(x))
  SHOW(c10::str(x.is_same(x), x.is_same(Tensor(x)), x.is_same(x.alias()), x.is_same(y)))
  SHOW(*at::device_of(x))
  SHOW(c10::str(*at::device_of(std::optional<Tensor>(x)), at::device_of(at::TensorList()).has_value()))
}

CASE(once_orders) {
  std::minstd_rand random;
  std::string answers;
  Tensor memory = at::empty({1000});
  for (int round = 0; round < 3000; ++round) {
    std::vector<int64_t> sizes(2 + round % 4), strides(sizes.size()), order(sizes.size());
    for (int64_t& size : sizes) size = random() % 20 ? 1 + random() % 3 : 0;
    std::iota(order.rbegin(), order.rend(), 0);
    if (random() % 2) std::rotate(order.begin(), order.end() - 2, order.end() - 1);
    else std::swap(order[random() % order.size()], order[0]);
    int64_t next = 1;
    for (int64_t d : order) {
      strides[d] = random() % 8 ? next : random() % 4;
      next *= sizes[d] + (random() % 8 == 0);
    }
    Tensor t = memory.as_strided(sizes, strides);
    answers += c10::str(t.is_non_overlapping_and_dense(), int(t.suggest_memory_format()), int(t.suggest_memory_format(true)),
                        t.is_contiguous(at::MemoryFormat::ChannelsLast), t.is_contiguous(at::MemoryFormat::ChannelsLast3d));
  }
  SHOW(answers)
}

CASE(once_gradients) {
  Tensor leaf = x.detach().clone().requires_grad_();
  SHOW(leaf.grad())
  RUN({ py::gil_scoped_release released; (leaf * leaf).sum().backward(); })
  SHOW(leaf.grad().clone())
  RUN({ py::gil_scoped_release released; (leaf * 3).backward(y.detach(), false, false, at::TensorList(leaf)); })
  SHOW(leaf.grad())
  RUN({ py::gil_scoped_release released; leaf.backward(); })
  SHOW(leaf.data())
  SHOW(at::empty({0}, x.options()).set_(x.detach()))
}

CASE(once_undefined) {
  Tensor none;
  SHOW(none)
  SHOW(c10::str(none.defined(), none.dim(), none.numel(), none.sizes(), none.is_cuda(), none.is_cpu(), none.has_storage()))
  SHOW(c10::str(none.scalar_type(), none.dtype(), at::device_of(none).has_value(), none.is_same(Tensor())))
  SHOW(none.device())
  SHOW(none.data_ptr())
  SHOW(none.data_ptr<float>() == nullptr)
  SHOW(x.mul(none))
  SHOW(c10::str(none))
  x.reset();
  SHOW(x.defined())
}

CASE(each_data) {
  SHOW(c10::str(x.data_ptr() == x.mutable_data_ptr(), x.data_ptr() == x.const_data_ptr()))
  SHOW(x.data_ptr<float>() == x.data_ptr())
  SHOW(x.data<int>() == x.data_ptr())
  SHOW(x.mutable_data_ptr<at::Half>() == x.data_ptr())
  SHOW(x.const_data_ptr<int64_t>() == x.data_ptr())
  SHOW(static_cast<const at::TensorBase&>(x).data_ptr<bool>() == x.data_ptr())
  Tensor host = x.cpu();
  SHOW(host.accessor<float, 2>()[1][2])
  SHOW(host.accessor<const float, 2>().stride(1))
  SHOW(host.packed_accessor32<float, 2>()[1][1])
  SHOW(host.packed_accessor64<double, 2>().size(1))
  SHOW(host.generic_packed_accessor<float, 1>().stride(0))
  SHOW(host.packed_accessor<int, 2, at::DefaultPtrTraits, size_t>().size(0))
}

CASE(each_item) {
  SHOW(x.item())
  Tensor first = x.flatten().slice(0, 0, 1);
  SHOW(first.item())
  SHOW(first.item<float>())
  SHOW(first.item<double>())
  SHOW(first.item<int>())
  SHOW(first.item<int64_t>())
  SHOW(first.item<bool>())
  SHOW(+first.item<uint8_t>())
  SHOW(first.item<at::Half>())
  SHOW(first.item<c10::complex<float>>())
}

CASE(each_conversion) {
  SHOW(x.cpu())
  SHOW(x.to(at::kCPU))
  SHOW(x.to("meta"))
  SHOW(x.to(x.device()))
  SHOW(x.to(torch::kFloat64))
  SHOW(x.to(y.dtype()))
  SHOW(x.to(x.device(), y.dtype(), false, true))
  SHOW(x.to(y.options()))
  SHOW(x.toType(at::kBFloat16))
  if (x.is_cuda()) SHOW(x.cpu().cuda())
}

CASE(once_assignment) {
  Tensor copy = x.clone(), other = copy;
  other = y;
  SHOW(other)
  Tensor moved = std::move(other);
  SHOW(c10::str(other.defined(), moved.is_same(y)))
  copy[0] = y[1];
  copy[1][2] = 7;
  Tensor row = y[0];
  copy[2] = row;
  SHOW(copy)
  SHOW(x.detach().set_requires_grad(true))
  SHOW(x.to(at::kInt).set_requires_grad(true))
}

CASE(once_grad_mode) {
  SHOW(at::GradMode::is_enabled())
  SHOW(c10::str(x.requires_grad(), (x * y).requires_grad(), x.detach().requires_grad(), Tensor().requires_grad()))
  {
    torch::NoGradGuard off;
    SHOW(c10::str(x.requires_grad(), (x * y).requires_grad(), x.t().requires_grad()))
    SHOW(x * y)
    torch::AutoGradMode on(true);
    SHOW(x * y)
  }
  at::GradMode::set_enabled(false);
  SHOW(x + y)
  at::GradMode::set_enabled(true);
}

inline std::string described(const at::TensorOptions& o) {
  return c10::str(o.dtype(), o.device(), +o.device_index(), o.layout(), o.requires_grad(), o.pinned_memory(), o.has_dtype(),
                  o.has_device(), o.device_opt().has_value(), o.layout_opt().has_value(),
                  o.pinned_memory_opt().has_value(), o.memory_format_opt().has_value());
}

CASE(once_options) {
  using at::TensorOptions;
  for (const TensorOptions& options : std::initializer_list<TensorOptions>{
           {}, x.options(), at::kHalf, y.dtype(), at::kSparse, at::kCUDA, "cuda:1", {at::kCUDA, 2}, x.device(),
           at::MemoryFormat::ChannelsLast, at::dtype(at::kInt), torch::dtype(x.dtype()), at::dtype<double>(),
           at::device(at::kMeta), at::layout(at::kStrided), at::requires_grad(), TensorOptions().dtype<int8_t>(),
           at::memory_format(at::MemoryFormat::Preserve), x.options().device(at::kCUDA, 3).pinned_memory(true),
           x.options().device_index(1), x.options().device("meta").dtype(y.dtype()).layout(at::kSparse),
           x.options().device(std::optional<at::Device>()).requires_grad(true), x.options().dtype(std::optional<at::ScalarType>())}) {
    SHOW(described(options)) SHOW(c10::str(options))
  }
  SHOW(c10::get_default_dtype())
}

CASE(once_factories) {
  auto here = at::device(x.device());
  for (const at::TensorOptions& options : {here, here.dtype(at::kHalf), here.dtype(at::kByte), here.requires_grad(true)}) {
    for (const at::Scalar& value : std::initializer_list<at::Scalar>{true, 3, -1, 2.5, 300}) {
      SHOW(at::full({2, 3}, value, options))
      SHOW(torch::full({2}, value, options))
      SHOW(at::full_like(x.t(), value, options))
      SHOW(torch::full_like(x, value, options))
      SHOW(at::scalar_tensor(value, options))
      SHOW(torch::scalar_tensor(value, options))
    }
    SHOW(at::linspace(0, 1.5, 7, options))
    SHOW(torch::linspace(2, 9, 4, options))
    SHOW(at::arange(5, options))
    SHOW(at::arange(2, size_t{6}, options))
    SHOW(at::arange(9, 0, -4, options))
    SHOW(at::arange(3, 3, 2, options))
    SHOW(torch::arange(4, options))
    SHOW(torch::arange(1, 4, options))
    SHOW(torch::arange(1, 20, 6, options))
    SHOW(torch::zeros({2}, options))
    SHOW(torch::ones_like(x, options))
  }
  SHOW(at::arange(0, 5, 0))
  SHOW(at::arange(5, 0, 1))
  SHOW(at::zeros({2, -1}))
  SHOW(at::empty({2, -1}, here))
  SHOW(std::vector<Tensor>{at::empty({}, here).zero_(), at::empty({2, 0, 3}, here), at::empty({2, 3}, x.options()).zero_()})
  SHOW(at::empty({1, 2, 3, 4}, here.memory_format(at::MemoryFormat::ChannelsLast)).zero_())
  SHOW(at::empty({1}, at::memory_format(at::MemoryFormat::Contiguous), at::MemoryFormat::Contiguous))
  SHOW(at::full({1}, (int64_t{1} << 62) + 1, here))
}

CASE(once_from_memory) {
  static int values[] = {1, 2, 3, 4, 5, 6};
  SHOW(at::from_blob(values, {2, 3}, at::kInt))
  SHOW(torch::from_blob(values, {3, 2}, {1, 3}, torch::kInt32))
  SHOW(torch::from_blob(values, {2, 0, 3}, torch::kInt32))
  SHOW(at::from_blob(values, {6}, {1}, at::kInt).data_ptr() == values)
  SHOW(torch::from_blob(x.data_ptr(), {2, 2}, x.options()))
  int deleted = 0;
  torch::Deleter count = [&](void* data) { deleted += data == values; };
  Tensor view = torch::from_blob(values, {2, 3}, count, torch::kInt32)[1];
  SHOW(c10::str(deleted, view[0].item()))
  view.reset();
  SHOW(deleted)
  SHOW(at::from_blob(values, {2}, {2}, 1, count, at::kInt).clone())
  SHOW(torch::from_blob(values, {2}, {2}, count, at::kInt).clone())
  SHOW(deleted)
  SHOW(at::tensor(2.5f))
  SHOW(torch::tensor(std::vector<uint8_t>{1, 200}))
  SHOW(torch::tensor({int16_t{1}, int16_t{2}}))
  SHOW(torch::tensor({{1, 2}, {3, 4}, {5, 6}}))
  SHOW(torch::tensor({{at::Half(1.5f)}}, x.device()))
  SHOW(torch::tensor({1, 300}, at::kByte))
  SHOW(torch::tensor({1, 2.5}))
  SHOW(torch::tensor({}))
  SHOW(torch::tensor(std::vector<c10::complex<float>>{{1, 2}}, at::kFloat))
  SHOW(at::tensor({1, 2}))
  SHOW(at::tensor(std::vector<double>{1.5}))
  SHOW(at::tensor(x.sizes(), x.options()))
  SHOW(torch::tensor({1, 2}))
  SHOW(torch::tensor({1.5, 2.1}, torch::requires_grad()))
  SHOW(torch::tensor({true, false}))
  SHOW(torch::tensor(std::vector<int>{4, 5}, at::device(x.device())))
  SHOW(torch::tensor(std::vector<float>{}))
  SHOW(torch::tensor(x.sizes(), torch::kFloat16))
  SHOW(torch::tensor(3))
  SHOW(torch::tensor(0.1, torch::kFloat64))
}

CASE(each_removed_spelling) {
  SHOW(c10::str(x.type(), x.toString(), x.type().toString(), x.type().scalarType(), x.type().device_type(), x.type().is_cuda()))
  const at::DeprecatedTypeProperties& type = x.type();
  SHOW(c10::str(type.is_sparse(), type == y.type(), type != y.type(), described(type.options())))
  SHOW(at::zeros({2}, x.type()))
#ifdef WITH_BRIDGE  // ATen no longer has these, so it runs their successors.
#define NO_NAMES std::nullopt,
#else
#define NO_NAMES
#endif
  SHOW(at::zeros({2}, NO_NAMES at::kLong, std::nullopt, x.device(), std::nullopt))
  SHOW(at::ones({2}, NO_NAMES at::kHalf, std::nullopt, x.device(), std::nullopt))
  SHOW(at::empty({0}, NO_NAMES at::kInt, std::nullopt, x.device(), std::nullopt, std::nullopt))
#ifdef WITH_BRIDGE
  SHOW(AT_DISPATCH_FLOATING_TYPES(x.type(), "old", [&] { return sizeof(scalar_t); }))
  RUN(AT_CHECK(at::IntList(x.sizes()).size() == 2, "rank ", x.dim()))
#else
  SHOW(AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "old", [&] { return sizeof(scalar_t); }))
  RUN(TORCH_CHECK(x.sizes().size() == 2, "rank ", x.dim()))
#endif
}

CASE(each_storage) {
  at::Storage storage = x.storage();
  SHOW(c10::str(storage.nbytes(), storage.resizable(), storage.is_alias_of(x.detach().storage()), storage.is_alias_of(y.storage())))
  const char* first = static_cast<const char*>(x.const_data_ptr());
  SHOW(first ? first - static_cast<const char*>(storage.data()) : 0)
  SHOW(storage.data_ptr().get() == storage.mutable_data())
  SHOW(x.variable_data())
  SHOW(*x.expect_contiguous())
  c10::MaybeOwned<Tensor> dense = c10::MaybeOwned<Tensor>::owned(x.contiguous());
  SHOW(dense->dim())
  SHOW(at::from_blob(nullptr, {2}).data_ptr())
}

CASE(once_inference_mode) {
  {
    c10::InferenceMode on;
    SHOW(c10::str(c10::InferenceMode::is_enabled(), (x * y).is_inference(), (x * y).requires_grad(), at::GradMode::is_enabled()))
    at::InferenceMode off(false);
    SHOW(c10::str(c10::InferenceMode::is_enabled(), (x + 1).is_inference()))
  }
  SHOW(c10::InferenceMode::is_enabled())
  SHOW(x * y)
}
