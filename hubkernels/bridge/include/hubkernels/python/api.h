// The functions of Python's limited API that the bridge calls. All are in Python 3.9.
//
// They have names of our own, so a source may include Python.h before this, after this or not at all.
// They are weak, so a library that never needs Python still links with `-z defs`, and loads without Python.
#pragma once

#include <sys/types.h>

struct _object;

namespace hubkernels::python {

using PyObject = ::_object;

namespace api {

struct MethodDef {
  const char* name;
  PyObject* (*function)(PyObject* self, PyObject* arguments, PyObject* keywords);
  int flags;
  const char* doc;
};
constexpr int kWithKeywords = 3;  // METH_VARARGS | METH_KEYWORDS

#define HUBKERNELS_PYTHON(symbol) __asm__(#symbol) __attribute__((weak, visibility("default")))
int is_initialized() HUBKERNELS_PYTHON(Py_IsInitialized);
void* state_of_this_thread() HUBKERNELS_PYTHON(PyGILState_GetThisThreadState);
int ensure_gil() HUBKERNELS_PYTHON(PyGILState_Ensure);
void release_gil(int state) HUBKERNELS_PYTHON(PyGILState_Release);
void* save_thread() HUBKERNELS_PYTHON(PyEval_SaveThread);
void restore_thread(void* state) HUBKERNELS_PYTHON(PyEval_RestoreThread);
int call_later(int (*function)(void*), void* argument) HUBKERNELS_PYTHON(Py_AddPendingCall);

void retain(PyObject*) HUBKERNELS_PYTHON(Py_IncRef);
void release(PyObject*) HUBKERNELS_PYTHON(Py_DecRef);
PyObject* build(const char* format, ...) HUBKERNELS_PYTHON(Py_BuildValue);
PyObject* import(const char* name) HUBKERNELS_PYTHON(PyImport_ImportModule);
PyObject* get_attr(PyObject*, const char* name) HUBKERNELS_PYTHON(PyObject_GetAttrString);
int set_attr(PyObject*, const char* name, PyObject* value) HUBKERNELS_PYTHON(PyObject_SetAttrString);
PyObject* call(PyObject*, PyObject* arguments, PyObject* keywords) HUBKERNELS_PYTHON(PyObject_Call);
PyObject* call_with(PyObject*, ...) HUBKERNELS_PYTHON(PyObject_CallFunctionObjArgs);
PyObject* call_method(PyObject*, PyObject* name, ...) HUBKERNELS_PYTHON(PyObject_CallMethodObjArgs);
PyObject* str(PyObject*) HUBKERNELS_PYTHON(PyObject_Str);
int is_instance(PyObject*, PyObject* type) HUBKERNELS_PYTHON(PyObject_IsInstance);
int is_true(PyObject*) HUBKERNELS_PYTHON(PyObject_IsTrue);
ssize_t size(PyObject*) HUBKERNELS_PYTHON(PyObject_Size);
PyObject* get_item(PyObject*, ssize_t position) HUBKERNELS_PYTHON(PySequence_GetItem);

PyObject* new_tuple(ssize_t size) HUBKERNELS_PYTHON(PyTuple_New);
int set_in_tuple(PyObject*, ssize_t position, PyObject* stolen) HUBKERNELS_PYTHON(PyTuple_SetItem);
PyObject* new_list(ssize_t size) HUBKERNELS_PYTHON(PyList_New);
int append(PyObject*, PyObject* item) HUBKERNELS_PYTHON(PyList_Append);
PyObject* new_dict() HUBKERNELS_PYTHON(PyDict_New);
PyObject* get_in_dict(PyObject*, PyObject* key) HUBKERNELS_PYTHON(PyDict_GetItem);
int set_item(PyObject*, PyObject* key, PyObject* value) HUBKERNELS_PYTHON(PyObject_SetItem);
int set_in_dict(PyObject*, const char* key, PyObject* value) HUBKERNELS_PYTHON(PyDict_SetItemString);
PyObject* new_bool(long) HUBKERNELS_PYTHON(PyBool_FromLong);
PyObject* new_int(long long) HUBKERNELS_PYTHON(PyLong_FromLongLong);
PyObject* new_unsigned(unsigned long long) HUBKERNELS_PYTHON(PyLong_FromUnsignedLongLong);
PyObject* new_float(double) HUBKERNELS_PYTHON(PyFloat_FromDouble);
PyObject* new_complex(double real, double imaginary) HUBKERNELS_PYTHON(PyComplex_FromDoubles);
PyObject* new_text(const char* utf8, ssize_t size, const char* errors) HUBKERNELS_PYTHON(PyUnicode_DecodeUTF8);
PyObject* format(const char* format, ...) HUBKERNELS_PYTHON(PyUnicode_FromFormat);
PyObject* new_capsule(void*, const char* name, void (*destroy)(PyObject*)) HUBKERNELS_PYTHON(PyCapsule_New);
PyObject* new_function(MethodDef*, PyObject* self, PyObject* module) HUBKERNELS_PYTHON(PyCFunction_NewEx);
long long as_int(PyObject*) HUBKERNELS_PYTHON(PyLong_AsLongLong);
unsigned long long as_unsigned(PyObject*) HUBKERNELS_PYTHON(PyLong_AsUnsignedLongLong);
double as_float(PyObject*) HUBKERNELS_PYTHON(PyFloat_AsDouble);
PyObject* encode(PyObject*, const char* encoding, const char* errors) HUBKERNELS_PYTHON(PyUnicode_AsEncodedString);
int as_bytes(PyObject*, char** data, ssize_t* size) HUBKERNELS_PYTHON(PyBytes_AsStringAndSize);
void* in_capsule(PyObject*, const char* name) HUBKERNELS_PYTHON(PyCapsule_GetPointer);

PyObject* error_occurred() HUBKERNELS_PYTHON(PyErr_Occurred);
void clear_error() HUBKERNELS_PYTHON(PyErr_Clear);
void fetch_error(PyObject** type, PyObject** value, PyObject** traceback) HUBKERNELS_PYTHON(PyErr_Fetch);
void normalize_error(PyObject** type, PyObject** value, PyObject** trace) HUBKERNELS_PYTHON(PyErr_NormalizeException);
void restore_error(PyObject* type, PyObject* value, PyObject* traceback) HUBKERNELS_PYTHON(PyErr_Restore);
int set_traceback(PyObject* exception, PyObject* traceback) HUBKERNELS_PYTHON(PyException_SetTraceback);
PyObject* get_traceback(PyObject* exception) HUBKERNELS_PYTHON(PyException_GetTraceback);
PyObject* type_of(PyObject*) HUBKERNELS_PYTHON(PyObject_Type);
#undef HUBKERNELS_PYTHON

}  // namespace api
}  // namespace hubkernels::python
