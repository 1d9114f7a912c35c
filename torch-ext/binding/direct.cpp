// Python's objects as the arguments and results of a direct call.
//
// The C ABI turns a tensor's Python object into a handle and back from torch 2.14. Releases 2.10 to 2.13 will never
// change, so there we rely on what they all have: a handle points to the address that Python knows as `_cdata`.

#include "direct.h"

#include <dlfcn.h>

#include <cstring>

namespace activation::direct {
namespace {

// What the calls need of torch. It is looked up by the first `bind`, and lives as long as the process.
struct Torch {
  PyObject *tensor, *parameter, *has_storage, *is_negated, *is_zeros, *address, *wrap_address;
  PyObject *dispatch_modes, *function_modes, *profiler, *is_profiling;
  AOTITorchError (*from_object)(void*, AtenTensorHandle*);
  AOTITorchError (*to_object)(AtenTensorHandle, void*, void**);
} found;

PyObject* look_up(const char* module, const char* name, const char* member = nullptr) {
  if (PyErr_Occurred()) return nullptr;
  PyObject* object = PyImport_ImportModule(module);
  for (const char* each : {name, member}) {
    if (object && each) object = PyObject_GetAttrString(object, each);
  }
  return object;
}

bool find_torch() {
  if (found.tensor) return true;
  Torch all{.tensor = look_up("torch", "Tensor"),
            .parameter = look_up("torch.nn", "Parameter"),
            .has_storage = look_up("torch._C", "_has_storage"),
            .is_negated = look_up("torch._C", "TensorBase", "is_neg"),
            .is_zeros = look_up("torch._C", "TensorBase", "_is_zerotensor"),
            .dispatch_modes = look_up("torch._C", "_len_torch_dispatch_stack"),
            .function_modes = look_up("torch._C", "_len_torch_function_stack"),
            .profiler = look_up("torch.autograd", "profiler", "__dict__"),
            .is_profiling = PyUnicode_InternFromString("_is_profiler_enabled")};
  all.from_object = reinterpret_cast<decltype(all.from_object)>(dlsym(RTLD_DEFAULT, "torch_tensor_from_pyobject"));
  all.to_object = reinterpret_cast<decltype(all.to_object)>(dlsym(RTLD_DEFAULT, "torch_tensor_to_pyobject"));
  if (!all.from_object || !all.to_object) {
    if (aoti_torch_abi_version() >= 0x020e'0000'0000'0000) return false;
    all.wrap_address = look_up("torch._C", "_wrap_tensor_impl");
    all.address = PyUnicode_InternFromString("_cdata");
  }
  if (!PyErr_Occurred()) found = all;
  PyErr_Clear();
  return found.tensor;
}

// Whether the function gives that answer, and no error.
bool answers(bool expected, PyObject* function, PyObject* argument = nullptr) {
  PyObject* answer = PyObject_CallFunctionObjArgs(function, argument, nullptr);
  const bool matches = answer && PyObject_IsTrue(answer) == expected;
  Py_XDECREF(answer);
  return matches;
}

bool has_type(PyObject* object, const void* type) { return Py_TYPE(object) == type; }

AtenTensorHandle new_handle(PyObject* tensor) {
  AtenTensorHandle handle = nullptr;
  if (!found.address) {
    found.from_object(tensor, &handle);
  } else if (PyObject* number = PyObject_GetAttr(tensor, found.address)) {
    void* address = PyLong_AsVoidPtr(number);
    Py_DECREF(number);
    aoti_torch_new_tensor_handle(reinterpret_cast<AtenTensorHandle>(&address), &handle);
  }
  return handle;
}

bool has_kernel(const Tensor& tensor) {
#ifdef CUDA_KERNEL
  if (tensor.is_cuda()) return true;
#endif
  return tensor.is_cpu();
}

}  // namespace

bool is_anything_listening() {
  return !answers(false, found.dispatch_modes) || !answers(false, found.function_modes) ||
         PyDict_GetItem(found.profiler, found.is_profiling) == Py_True;
}

// Sparse and batched tensors have no storage, and lazy ones have one that does not hold their values.
bool read(PyObject* object, std::optional<Tensor>& value) {
  const bool has_values = has_type(object, found.parameter) ||
                          (has_type(object, found.tensor) && answers(true, found.has_storage, object) &&
                           answers(false, found.is_zeros, object));
  const bool is_plain = has_values && answers(false, found.is_negated, object);
  const AtenTensorHandle handle = is_plain ? new_handle(object) : nullptr;
  return handle && has_kernel(value.emplace(handle)) && value->const_data_ptr();
}

bool read(PyObject* object, std::optional<std::optional<Tensor>>& value) {
  value.emplace();
  return object == Py_None || read(object, *value);
}

bool read(PyObject* object, std::optional<std::string>& value) {
  const char* text = nullptr;
  if (PyArg_Parse(object, "s", &text)) value = text;
  return text;
}

bool read(PyObject* object, std::optional<int64_t>& value) {
  if (PyLong_CheckExact(object)) value = PyLong_AsLongLong(object);
  return value && !PyErr_Occurred();
}

bool read(PyObject* object, std::optional<double>& value) {
  if (PyFloat_CheckExact(object)) value = PyFloat_AsDouble(object);
  return value.has_value();
}

bool read(PyObject* object, std::optional<bool>& value) {
  value = object == Py_True;
  return PyBool_Check(object);
}

PyObject* to_python(const Tensor& tensor) {
  void* object = nullptr;
  if (!found.address) {
    found.to_object(tensor.get(), nullptr, &object);
  } else if (PyObject* address = PyCapsule_New(*reinterpret_cast<void**>(tensor.get()), nullptr, nullptr)) {
    object = PyObject_CallFunctionObjArgs(found.wrap_address, address, nullptr);
    Py_DECREF(address);
  }
  return static_cast<PyObject*>(object);
}

PyObject* bind(PyObject*, PyObject* arguments) {
  const char* name = nullptr;
  PyObject* dispatched = nullptr;
  if (!PyArg_ParseTuple(arguments, "sO", &name, &dispatched)) return nullptr;
  for (const std::span<PyMethodDef> functions : {activation_functions(), norm_functions()}) {
    for (PyMethodDef& each : functions) {
      if (std::strcmp(each.ml_name, name) == 0 && find_torch()) return PyCFunction_NewEx(&each, dispatched, nullptr);
    }
  }
  Py_INCREF(dispatched);
  return dispatched;
}

}  // namespace activation::direct
