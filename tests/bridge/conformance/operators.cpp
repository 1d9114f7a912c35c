// A call of every generated operator, which bridge_calls.py writes into calls.inc. Only the bridge compiles this.
#include <torch/extension.h>

using namespace at;
using hubkernels::python::Object;
using hubkernels::python::to_python;

template <typename T>
struct Owner {
  explicit Owner(const Object& value) : stored(value.as<hubkernels::Stored<T>>()) {}
  hubkernels::Stored<T> stored;
  T value = stored;
};

template <size_t kSize>
struct Owner<std::array<bool, kSize>> {
  explicit Owner(const Object& items) {
    for (size_t i = 0; i < kSize; ++i) value[i] = items[i].as<bool>();
  }
  std::array<bool, kSize> value;
};

template <>
struct Owner<TensorOptions> {
  explicit Owner(const Object& options) {
    Object get = options.attr("get");
    value = dtype(get("dtype").as<ScalarType>()).layout(get("layout").as<Layout>()).device(get("device").as<Device>());
    value = value.pinned_memory(get("pin_memory").as<bool>());
  }
  TensorOptions value;
};

struct Arguments {
  Object list;
  std::vector<std::shared_ptr<void>> owners;

  template <typename T>
  T& at(size_t position) {
    auto* owner = new Owner<T>(list[position]);
    owners.emplace_back(static_cast<void*>(owner), +[](void* done) { delete static_cast<Owner<T>*>(done); });
    return owner->value;
  }
};

#include "calls.inc"

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("call", [](size_t number, py::list list) {
    Arguments arguments{Object::borrow(list.ptr()), {}};
    return py::reinterpret_steal<py::object>(calls[number](arguments).release());
  });
}
