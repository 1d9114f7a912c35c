// The Python module, whose one function gives the direct form of an op, and torch's thread pool as the CPU kernels see
// it.

#include "registration.h"

#include "common.h"
#include "cpu/parallel.h"
#include "direct.h"

namespace activation::cpu {

int thread_count() { return static_cast<int>(torch::stable::get_num_threads()); }

void parallel_for(int64_t count, int64_t grain, void (*body)(int64_t, int64_t, void*), void* context) {
  TORCH_ERROR_CODE_CHECK(torch_parallel_for(0, count, grain, body, context));
}

}  // namespace activation::cpu

PyMODINIT_FUNC CONCAT(PyInit_, TORCH_EXTENSION_NAME)() {
  static PyMethodDef functions[] = {{"direct", activation::direct::bind, METH_VARARGS, nullptr}, {}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, STRINGIFY(TORCH_EXTENSION_NAME), nullptr, 0, functions};
  return PyModule_Create(&definition);
}
