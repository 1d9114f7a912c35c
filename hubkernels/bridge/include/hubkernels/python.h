// pybind11's conversions of tensors and of torch's other types.
#pragma once

#include <hubkernels/torch.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#undef HUBKERNELS_NEEDS_TORCH
#define HUBKERNELS_NEEDS_TORCH true

namespace py = pybind11;

struct cudaDeviceProp;

namespace hubkernels::python {

// A type that convert.h converts. `Derived::accepts` says which objects are of it.
template <typename T, typename Derived>
struct Caster {
  bool load(py::handle source, bool) {
    Object object = Object::borrow(source.ptr());
    if (!Derived::accepts(object)) return false;
    value = object.as<T>();
    return true;
  }
  static py::handle cast(const T& source, py::return_value_policy, py::handle) { return to_python(source).release(); }
  static py::handle cast(const T* source, py::return_value_policy policy, py::handle parent) {
    py::handle object = source ? cast(*source, policy, parent) : py::none().release();
    if (policy == py::return_value_policy::take_ownership) delete source;
    return object;
  }

  operator T*() { return &*value; }
  operator T&() { return *value; }
  operator T&&() && { return std::move(*value); }
  template <typename Wanted>
  using cast_op_type = py::detail::movable_cast_op_type<Wanted>;

  std::optional<T> value;
};

inline bool is_of_torch(const Object& object, const char* type) {
  return object.is_instance(import("torch").attr(type));
}

inline bool is_number(const Object& object) {
  Object builtins = import("builtins");
  return object.is_instance(builtins.attr("int")) || object.is_instance(builtins.attr("float")) ||
         object.is_instance(builtins.attr("complex"));
}

// An enumeration without a fixed type cannot be declared ahead, so this one is known by its name.
template <typename T>
constexpr bool is_cuda_error() {
  if constexpr (std::is_enum_v<T>) return std::string_view(__PRETTY_FUNCTION__).find("= cudaError]") != size_t(-1);
  else return false;
}

// Torch binds these with its own pybind11, or converts them. A bridged module shares no class with torch.
template <typename T>
constexpr bool kIsBoundByTorch =
    std::is_same_v<T, c10::DeviceType> || std::is_same_v<T, c10::DispatchKey> || std::is_same_v<T, c10::Storage> ||
    std::is_same_v<T, at::TensorGeometry> || std::is_same_v<T, cudaDeviceProp> || is_cuda_error<T>();

template <typename T>
struct bound_by_torch;

}  // namespace hubkernels::python

namespace pybind11::detail {

// They must not compile, or they would pass for classes that nobody has bound. A source's own caster still wins.
template <typename T>
struct type_caster_enum_type_enabled<T, enable_if_t<hubkernels::python::kIsBoundByTorch<T>>> : std::false_type {};
template <typename T>
struct type_caster<T, enable_if_t<hubkernels::python::kIsBoundByTorch<T>>>
    : type_caster_base<T>, hubkernels::python::bound_by_torch<T> {};

#define HUBKERNELS_CASTER(type, text, test)                                           \
  template <>                                                                         \
  struct type_caster<type> : hubkernels::python::Caster<type, type_caster<type>> {    \
    static constexpr auto name = const_name(text);                                    \
    static bool accepts(const hubkernels::python::Object& object) { return test; }    \
  };
HUBKERNELS_CASTER(at::Tensor, "torch.Tensor", is_tensor(object))
HUBKERNELS_CASTER(at::Scalar, "Union[Number, torch.SymInt, torch.SymFloat, torch.SymBool]", is_number(object))
HUBKERNELS_CASTER(at::Generator, "torch.Generator", is_of_torch(object, "Generator"))
HUBKERNELS_CASTER(at::Device, "torch.device", is_of_torch(object, "device"))
HUBKERNELS_CASTER(at::ScalarType, "torch.dtype", is_of_torch(object, "dtype"))
HUBKERNELS_CASTER(at::Layout, "torch.layout", is_of_torch(object, "layout"))
HUBKERNELS_CASTER(at::MemoryFormat, "torch.memory_format", is_of_torch(object, "memory_format"))
#undef HUBKERNELS_CASTER

template <>
struct type_caster<at::IntArrayRef> {
  PYBIND11_TYPE_CASTER(at::IntArrayRef, const_name("Tuple[int, ...]"));

  // As in torch, an item is an int or a tensor, and no other number.
  bool load(handle object, bool) {
    if (!isinstance<tuple>(object) && !isinstance<list>(object)) return false;
    items_.clear();
    for (handle item : object) {
      make_caster<at::Tensor> tensor;
      int overflow = 0;
      if (PyLong_Check(item.ptr())) items_.push_back(PyLong_AsLongLongAndOverflow(item.ptr(), &overflow));
      else if (tensor.load(item, false)) items_.push_back(tensor.value->item<int64_t>());
      else return false;
      TORCH_CHECK_VALUE(!overflow, "Overflow when unpacking long long");
    }
    value = items_;
    return true;
  }
  static handle cast(at::IntArrayRef items, return_value_policy, handle) {
    return hubkernels::python::tuple(items).release();
  }

 private:
  std::vector<int64_t> items_;
};

template <typename T>
struct type_caster<c10::complex<T>> {
  PYBIND11_TYPE_CASTER(c10::complex<T>, const_name("complex"));

  bool load(handle object, bool) {
    double parts[2];
    if (!hubkernels::python::read_complex(object.ptr(), parts)) return false;
    value = c10::complex<double>(parts[0], parts[1]);
    return true;
  }
  static handle cast(const c10::complex<T>& number, return_value_policy, handle) {
    return PyComplex_FromDoubles(number.real(), number.imag());
  }
};

}  // namespace pybind11::detail
