// The Tensor class: a handle, its metadata and its data. Its operators are generated from torch's schemas.
#pragma once

#include <ATen/core/Reduction.h>
#include <ATen/core/TensorAccessor.h>
#include <hubkernels/call.h>
#include <hubkernels/grad_mode.h>
#include <hubkernels/shortcuts.h>
#include <hubkernels/storage.h>
#include <hubkernels/strides.h>

#include <utility>

namespace at::indexing {
inline namespace bridged {
struct TensorIndex;
}
}  // namespace at::indexing

namespace hubkernels {
[[gnu::noinline]] inline void release(AtenTensorHandle handle, bool is_in_python) noexcept {
  if (is_in_python) python::drop(handle);
  else aoti_torch_delete_tensor_object(handle);
}
}  // namespace hubkernels

// The undefined tensor is None.
template <>
struct hubkernels::python::Convert<at::Tensor> {
  static Object to_python(const at::Tensor& tensor);
  static at::Tensor from_python(const Object& object);
};

namespace at {
inline namespace bridged {

class DeprecatedTypeProperties;
using TensorList = ArrayRef<Tensor>;
using TensorBase = Tensor;

inline int64_t maybe_wrap_dim(int64_t dim, int64_t rank, bool wrap_scalar = true) {
  if (rank == 0) {
    TORCH_CHECK_INDEX(wrap_scalar, "Dimension specified as ", dim, " but tensor has no dimensions");
    rank = 1;
  }
  TORCH_CHECK_INDEX(-rank <= dim && dim < rank, "Dimension out of range (expected to be in range of [",
                    -rank, ", ", rank - 1, "], but got ", dim, ")");
  return dim < 0 ? dim + rank : dim;
}

}  // namespace bridged

class Tensor {
 public:
  Tensor() noexcept {}
  Tensor(const Tensor& other)
      : handle_(other.handle_ ? other.new_handle() : nullptr), is_in_python_(other.is_in_python_) {}
  Tensor(Tensor&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)), is_in_python_(other.is_in_python_) {}
  ~Tensor() {
    if (handle_) hubkernels::release(handle_, is_in_python_);
  }

  // Assigning to a variable rebinds it. Assigning to a temporary, as in `x[0] = y`, writes the elements.
  Tensor& operator=(const Tensor& other) & { return *this = Tensor(other); }
  Tensor& operator=(Tensor&& other) & noexcept {
    Tensor taken(std::move(other));
    std::swap(handle_, taken.handle_);
    std::swap(is_in_python_, taken.is_in_python_);
    return *this;
  }
  Tensor& operator=(const Tensor& other) && { return copy_(other); }
  Tensor& operator=(Tensor&& other) && { return copy_(other); }
  Tensor& operator=(const Scalar& value) && { return fill_(value); }

  // These three are the bridge's own. A null handle stands for the undefined tensor.
  [[gnu::noinline]] static Tensor adopt(AtenTensorHandle handle) {
    Tensor tensor;
    tensor.handle_ = handle;
    if (!tensor.ask<bool>(aoti_torch_is_defined)) tensor.reset();
    return tensor;
  }
  AtenTensorHandle handle() const { return handle_ ? handle_ : undefined_handle(); }
  AtenTensorHandle new_handle() const { return ask<AtenTensorHandle>(aoti_torch_new_tensor_handle); }

  bool defined() const { return handle_ != nullptr; }
  void reset() { *this = Tensor(); }
  // A handle points to the address of a tensor's implementation.
  bool is_same(const Tensor& other) const { return std::memcmp(handle(), other.handle(), sizeof(void*)) == 0; }

  int64_t dim() const { return ask<int64_t>(aoti_torch_get_dim); }
  int64_t ndimension() const { return dim(); }
  int64_t numel() const { return ask<int64_t>(aoti_torch_get_numel); }
  IntArrayRef sizes() const { return IntArrayRef(ask<int64_t*>(aoti_torch_get_sizes), dim()); }
  IntArrayRef strides() const { return IntArrayRef(ask<int64_t*>(aoti_torch_get_strides), dim()); }
  [[gnu::noinline]] int64_t size(int64_t d) const {
    return hubkernels::ask<int64_t>("size", aoti_torch_get_size, handle(), maybe_wrap_dim(d, dim(), false));
  }
  [[gnu::noinline]] int64_t stride(int64_t d) const { return strides()[maybe_wrap_dim(d, dim(), false)]; }
  int64_t storage_offset() const { return ask<int64_t>(aoti_torch_get_storage_offset); }
  bool has_storage() const { return defined() && layout() == kStrided; }

  [[gnu::noinline]] bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const {
    bool is_usual = format == MemoryFormat::Contiguous || format == MemoryFormat::Preserve;
    if (is_usual) return ask<bool>(aoti_torch_is_contiguous);
    return hubkernels::is_dense_in_order(sizes(), strides(), hubkernels::order_of(format), false);
  }
  [[gnu::noinline]] Tensor contiguous(MemoryFormat format = MemoryFormat::Contiguous) const {
    if (format == MemoryFormat::Contiguous && is_contiguous()) return *this;
    return hubkernels::call<Tensor>("dTM\0aten::contiguous\0\0memory_format\0", this, &format);
  }
  HUBKERNELS_LAZY MaybeOwned<Tensor> expect_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const {
    return MaybeOwned<Tensor>::owned(contiguous(format));
  }
  bool is_non_overlapping_and_dense() const {
    return layout() == kStrided && (is_contiguous() || hubkernels::is_dense_in_some_order(sizes(), strides()));
  }
  MemoryFormat suggest_memory_format(bool exact_match = false) const {
    using namespace hubkernels;
    MemoryFormat format = dim() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
    bool fits = layout() == kStrided && is_roughly_in_order(sizes(), strides(), order_of(format)) &&
                (!exact_match || is_dense_in_order(sizes(), strides(), order_of(format), true));
    return fits ? format : MemoryFormat::Contiguous;
  }

  [[gnu::noinline]] ScalarType scalar_type() const {
    return defined() ? static_cast<ScalarType>(ask<int32_t>(aoti_torch_get_dtype)) : ScalarType::Undefined;
  }
  TypeMeta dtype() const { return scalarTypeToTypeMeta(scalar_type()); }
  size_t itemsize() const { return dtype().itemsize(); }
  int64_t element_size() const { return static_cast<int64_t>(itemsize()); }
  size_t nbytes() const { return numel() * itemsize(); }
  bool is_floating_point() const { return isFloatingType(scalar_type()); }
  bool is_complex() const { return isComplexType(scalar_type()); }
  bool is_signed() const { return isSignedType(scalar_type()); }
  bool is_quantized() const { return isQIntType(scalar_type()); }

  [[gnu::noinline]] Device device() const {
    TORCH_CHECK(defined(), "tensor does not have a device");
    return Device(static_cast<DeviceType>(ask<int32_t>(aoti_torch_get_device_type)),
                  static_cast<DeviceIndex>(ask<int32_t>(aoti_torch_get_device_index)));
  }
  DeviceIndex get_device() const { return device().index(); }
  bool is_cpu() const { return defined() && device().is_cpu(); }
  bool is_cuda() const { return defined() && device().is_cuda(); }
  bool is_hip() const { return defined() && device().is_hip(); }
  bool is_privateuseone() const { return defined() && device().is_privateuseone(); }
  bool is_meta() const { return defined() && device().is_meta(); }
  bool is_mps() const { return defined() && device().is_mps(); }
  bool is_xpu() const { return defined() && device().is_xpu(); }

  Layout layout() const { return static_cast<Layout>(ask<int32_t>(aoti_torch_get_layout)); }
  bool is_sparse() const { return layout() == kSparse; }
  bool is_sparse_csr() const { return layout() == kSparseCsr; }
  bool is_mkldnn() const { return layout() == kMkldnn; }
  [[gnu::noinline]] TensorOptions options() const {
    return TensorOptions(scalar_type()).device(device()).layout(layout());
  }
  DeprecatedTypeProperties type() const;
  std::string toString() const;

  void* data_ptr() const { return mutable_data_ptr(); }
  void* mutable_data_ptr() const { return ask<void*>(torch_get_mutable_data_ptr); }
  const void* const_data_ptr() const { return ask<const void*>(torch_get_const_data_ptr); }
  template <typename T>
  T* data_ptr() const { return mutable_data_ptr<T>(); }
  template <typename T>
  T* data() const { return data_ptr<T>(); }
  template <typename T>
  T* mutable_data_ptr() const {
    expect(CppTypeToScalarType<std::remove_const_t<T>>::value);
    return static_cast<T*>(mutable_data_ptr());
  }
  template <typename T>
  const T* const_data_ptr() const {
    expect(CppTypeToScalarType<std::remove_const_t<T>>::value);
    return static_cast<const T*>(const_data_ptr());
  }

  // An accessor points into its tensor, so a temporary gives none.
  template <typename T, size_t N>
  TensorAccessor<T, N> accessor() const& { return {elements<T, N>(), sizes().data(), strides().data()}; }
  template <typename T, size_t N>
  TensorAccessor<T, N> accessor() && = delete;
  template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits, typename Index = int64_t>
  GenericPackedTensorAccessor<T, N, Traits, Index> generic_packed_accessor() const& {
    return {elements<T, N>(), sizes().data(), strides().data()};
  }
  template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits, typename Index = int64_t>
  GenericPackedTensorAccessor<T, N, Traits, Index> packed_accessor() const& {
    return generic_packed_accessor<T, N, Traits, Index>();
  }
  template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits>
  PackedTensorAccessor32<T, N, Traits> packed_accessor32() const& {
    TORCH_CHECK(numel() <= INT32_MAX,
                "numel needs to be smaller than int32_t max; otherwise, please use packed_accessor64");
    return generic_packed_accessor<T, N, Traits, int32_t>();
  }
  template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits>
  PackedTensorAccessor64<T, N, Traits> packed_accessor64() const& {
    return generic_packed_accessor<T, N, Traits, int64_t>();
  }

  [[gnu::noinline]] Scalar item() const {
    double real;
    int64_t integer;
    bool flag;
    ScalarType type = scalar_type();
    if (isFloatingType(type) && hubkernels::succeeded(aoti_torch_item_float64(handle(), &real))) return real;
    if (isIntegralType(type) && hubkernels::succeeded(aoti_torch_item_int64(handle(), &integer))) return integer;
    if (type == kBool && hubkernels::succeeded(aoti_torch_item_bool(handle(), &flag))) return flag;
    return hubkernels::call<Scalar>("yT\0aten::item\0\0", this);
  }
  template <typename T>
  T item() const { return item().to<T>(); }

  Tensor cpu() const { return to(options().device(kCPU)); }
  Tensor cuda() const { return to(options().device(kCUDA)); }
  Tensor meta() const { return to(options().device(kMeta)); }
  Tensor toType(ScalarType type) const { return to(options().dtype(type)); }
  Tensor to(TypeMeta type, bool non_blocking = false, bool copy = false) const {
    return to(type.toScalarType(), non_blocking, copy);
  }
  Tensor to(Device device, TypeMeta type, bool non_blocking = false, bool copy = false) const {
    return to(device, type.toScalarType(), non_blocking, copy);
  }

  // Without these, a dimension would be taken for the flag `unbiased`.
  Tensor std(int dim) const { return std(IntArrayRef{dim}); }
  Tensor var(int dim) const { return var(IntArrayRef{dim}); }

  // Only Python can tell these.
  bool requires_grad() const { return defined() && attribute<bool>("requires_grad"); }
  Tensor grad() const { return attribute<Tensor>("grad"); }
  bool is_nested() const { return defined() && attribute<bool>("is_nested"); }
  bool is_view() const { return attribute<Tensor>("_base").defined(); }
  HUBKERNELS_LAZY Tensor variable_data() const { return attribute<Tensor>("data"); }
  HUBKERNELS_LAZY Storage storage() const {
    using namespace hubkernels::python;
    AsFromCpp scope;
    return Storage(Kept(tensor_class().attr("untyped_storage")(*this)));
  }
  bool is_alias_of(const Tensor& other) const {
    hubkernels::python::AsFromCpp scope;
    return hubkernels::python::import("torch._C").attr("_is_alias_of")(*this, other).as<bool>();
  }

  void backward(const Tensor& gradient = {}, std::optional<bool> retain_graph = std::nullopt, bool create_graph = false,
                std::optional<TensorList> inputs = std::nullopt) const {
    TORCH_CHECK(!inputs || !inputs->empty(), "'inputs' argument to backward cannot be empty");
    _backward(inputs.value_or(TensorList()), gradient, retain_graph, create_graph);
  }
  const Tensor& set_requires_grad(bool on) const {
    hubkernels::check(torch_set_requires_grad(handle(), on), "set_requires_grad");
    return *this;
  }

  Tensor operator[](int64_t index) const { return select(0, index); }
  Tensor operator[](const Scalar& index) const {
    TORCH_CHECK_INDEX(index.isIntegral(), "Can only index tensors with integral scalars");
    return select(0, index.toLong());
  }
  Tensor operator[](const Tensor& index) const {
    TORCH_CHECK_INDEX(index.defined(), "Can only index with tensors that are defined");
    TORCH_CHECK_INDEX(index.dim() == 0, "Can only index with tensors that are scalars (zero-dim)");
    return (*this)[index.item()];
  }

  // Defined in indexing.h.
  Tensor index(ArrayRef<indexing::TensorIndex> indices) const;
  Tensor index(std::initializer_list<indexing::TensorIndex> indices) const;
  Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Tensor& value);
  Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Scalar& value);
  Tensor& index_put_(std::initializer_list<indexing::TensorIndex> indices, const Tensor& value);
  Tensor& index_put_(std::initializer_list<indexing::TensorIndex> indices, const Scalar& value);

  Tensor operator-() const { return neg(); }
  Tensor operator~() const { return bitwise_not(); }
  Tensor& operator+=(const Tensor& other) { return add_(other); }
  Tensor& operator+=(const Scalar& other) { return add_(other); }
  Tensor& operator-=(const Tensor& other) { return sub_(other); }
  Tensor& operator-=(const Scalar& other) { return sub_(other); }
  Tensor& operator*=(const Tensor& other) { return mul_(other); }
  Tensor& operator*=(const Scalar& other) { return mul_(other); }
  Tensor& operator/=(const Tensor& other) { return div_(other); }
  Tensor& operator/=(const Scalar& other) { return div_(other); }
  Tensor& operator&=(const Tensor& other) { return bitwise_and_(other); }
  Tensor& operator|=(const Tensor& other) { return bitwise_or_(other); }
  Tensor& operator^=(const Tensor& other) { return bitwise_xor_(other); }

#include <hubkernels/generated/methods.h>

 private:
  [[gnu::noinline]] static AtenTensorHandle undefined_handle() {
    static auto handle = hubkernels::ask<AtenTensorHandle>("Making a tensor", aoti_torch_new_uninitialized_tensor);
    return handle;
  }

  template <typename Result>
  [[gnu::noinline]] Result ask(AOTITorchError (*function)(AtenTensorHandle, Result*)) const {
    return hubkernels::ask<Result>("Reading a tensor's metadata", function, handle());
  }

  [[gnu::noinline]] void expect(ScalarType type) const {
    TORCH_CHECK(scalar_type() == type || toUnderlying(scalar_type()) == type,
                "expected scalar type ", type, " but found ", scalar_type());
  }

  template <typename T, size_t N>
  T* elements() const {
    TORCH_CHECK(dim() == N, "TensorAccessor expected ", N, " dims but tensor has ", dim());
    if constexpr (std::is_const_v<T>) {
      return const_data_ptr<T>();
    } else {
      return mutable_data_ptr<T>();
    }
  }

  template <typename T>
  T attribute(const char* name) const {
    hubkernels::python::AsFromCpp scope;
    return hubkernels::python::to_python(*this).attr(name).template as<T>();
  }

  friend hubkernels::python::Convert<Tensor>;
  AtenTensorHandle handle_ = nullptr;
  mutable bool is_in_python_ = false;  // The tensor is known to have a Python object.
};

inline namespace bridged {

inline std::optional<Device> device_of(const Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor.device()) : std::nullopt;
}
inline std::optional<Device> device_of(const std::optional<Tensor>& tensor) {
  return tensor ? device_of(*tensor) : std::nullopt;
}
inline std::optional<Device> device_of(TensorList tensors) {
  return tensors.empty() ? std::nullopt : device_of(tensors.front());
}

}  // namespace bridged
}  // namespace at

namespace hubkernels {

inline StableIValue box(const at::Tensor& tensor) { return bits(tensor.new_handle()); }

inline python::Object python::Convert<at::Tensor>::to_python(const at::Tensor& tensor) {
  tensor.is_in_python_ = true;
  return tensor.defined() ? wrap(tensor.handle()) : Object::none();
}

inline at::Tensor python::Convert<at::Tensor>::from_python(const Object& object) {
  at::Tensor tensor = object.is_none() ? at::Tensor() : at::Tensor::adopt(unwrap(object));
  tensor.is_in_python_ = true;
  return tensor;
}

inline StableIValue box_argument(char type, const void* value) {
#define HUBKERNELS_CASE(letter, ...) case letter: return box(*static_cast<const __VA_ARGS__*>(value));
  switch (type) { HUBKERNELS_BOXABLE_TYPES(HUBKERNELS_CASE) }
#undef HUBKERNELS_CASE
  __builtin_unreachable();
}

inline python::Object argument_in_python(char type, const void* value) {
#define HUBKERNELS_CASE(letter, ...) case letter: return python::to_python(*static_cast<const __VA_ARGS__*>(value));
  switch (type) { HUBKERNELS_BOXABLE_TYPES(HUBKERNELS_CASE) HUBKERNELS_OTHER_TYPES(HUBKERNELS_CASE) }
#undef HUBKERNELS_CASE
  __builtin_unreachable();
}

}  // namespace hubkernels
