// Written by hubkernels: the macros that a kernel's binding expects from its builder.
#ifndef HUBKERNELS_REGISTRATION_H
#define HUBKERNELS_REGISTRATION_H

#include <Python.h>

// Each of these adds a level of expansion, so that TORCH_EXTENSION_NAME can be an argument.
#define HUBKERNELS_PASTE(left, right) left##right
#define HUBKERNELS_QUOTE(text) #text
#define CONCAT(left, right) HUBKERNELS_PASTE(left, right)
#define STRINGIFY(text) HUBKERNELS_QUOTE(text)
#define TORCH_LIBRARY_EXPAND(...) TORCH_LIBRARY(__VA_ARGS__)
#define TORCH_LIBRARY_IMPL_EXPAND(...) TORCH_LIBRARY_IMPL(__VA_ARGS__)
#define STABLE_TORCH_LIBRARY_EXPAND(...) STABLE_TORCH_LIBRARY(__VA_ARGS__)
#define STABLE_TORCH_LIBRARY_IMPL_EXPAND(...) STABLE_TORCH_LIBRARY_IMPL(__VA_ARGS__)

// An empty Python module. Importing it loads the library, which registers the operators.
#define REGISTER_EXTENSION(name)                                                        \
  PyMODINIT_FUNC CONCAT(PyInit_, name)() {                                              \
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, STRINGIFY(name), nullptr};  \
    return PyModule_Create(&definition);                                                \
  }

#endif
