// pybind11's conversions of tensors and of torch's other types.
#pragma once

#include <hubkernels/torch.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

namespace py = pybind11;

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

}  // namespace hubkernels::python

namespace pybind11::detail {

#define HUBKERNELS_CASTER(type, text, test)                                           \
  template <>                                                                         \
  struct type_caster<type> : hubkernels::python::Caster<type, type_caster<type>> {    \
    static constexpr auto name = const_name(text);                                    \
    static bool accepts(const hubkernels::python::Object& object) { return test; }    \
  };
HUBKERNELS_CASTER(at::Tensor, "torch.Tensor", is_tensor(object))
HUBKERNELS_CASTER(at::Scalar, "Number", is_number(object))
HUBKERNELS_CASTER(at::Generator, "torch.Generator", is_of_torch(object, "Generator"))
HUBKERNELS_CASTER(at::Device, "torch.device", is_of_torch(object, "device"))
HUBKERNELS_CASTER(at::ScalarType, "torch.dtype", is_of_torch(object, "dtype"))
HUBKERNELS_CASTER(at::Layout, "torch.layout", is_of_torch(object, "layout"))
HUBKERNELS_CASTER(at::MemoryFormat, "torch.memory_format", is_of_torch(object, "memory_format"))
#undef HUBKERNELS_CASTER

template <>
struct type_caster<at::IntArrayRef> {
  PYBIND11_TYPE_CASTER(at::IntArrayRef, const_name("tuple[int, ...]"));

  bool load(handle object, bool convert) {
    if (!(isinstance<tuple>(object) || isinstance<list>(object)) || !items_.load(object, convert)) return false;
    value = static_cast<std::vector<int64_t>&>(items_);
    return true;
  }
  static handle cast(at::IntArrayRef items, return_value_policy, handle) {
    return hubkernels::python::tuple(items).release();
  }

 private:
  make_caster<std::vector<int64_t>> items_;
};

template <typename T>
struct type_caster<c10::complex<T>> {
  PYBIND11_TYPE_CASTER(c10::complex<T>, const_name("complex"));

  bool load(handle object, bool) {
    Py_complex number = PyComplex_AsCComplex(object.ptr());
    if (number.real == -1.0 && PyErr_Occurred()) {
      PyErr_Clear();
      return false;
    }
    value = c10::complex<double>(number.real, number.imag);
    return true;
  }
  static handle cast(const c10::complex<T>& number, return_value_policy, handle) {
    return PyComplex_FromDoubles(number.real(), number.imag());
  }
};

}  // namespace pybind11::detail
