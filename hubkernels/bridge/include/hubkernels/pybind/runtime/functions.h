// Making the Python function for an overload and its annotations.
#pragma once

#include <hubkernels/pybind/runtime/dispatch.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

// A built-in function keeps its data in `__self__`. Ours is the state of a small module, because Python then shows
// and pickles the function as any other of an extension.
struct Function {
  PyMethodDef definition;
  Overload* overloads;
  PyObject* docstring;

  static Function* in(PyObject* holder) { return static_cast<Function*>(PyModule_GetState(holder)); }

  static PyObject* call(PyObject* holder, PyObject* const* values, ssize_t positional, PyObject* names) {
    const Overload& first = *in(holder)->overloads;
    Given given = {values, size_t(positional), names, names ? size_t(PyTuple_Size(names)) : 0};
    return for_python<PyObject*>(nullptr, [&] {
      return first.as_constructor ? first.as_constructor(first, given) : dispatch(first, given);
    });
  }

  static PyObject* call_with_tuple(PyObject* holder, PyObject* arguments, PyObject* keywords) {
    ssize_t positional = PyTuple_Size(arguments), named = keywords ? PyDict_Size(keywords) : 0;
    PyObject *few[16], *names = named ? PySequence_Tuple(keywords) : nullptr;
    PyObject** values = positional + named <= 16 ? few : PyMem_New(PyObject*, positional + named);
    PyObject* result = nullptr;
    if (values && (names || !named)) {
      for (ssize_t i = 0; i < positional; ++i) values[i] = PyTuple_GetItem(arguments, i);
      for (ssize_t i = 0, position = 0; i < named; ++i) {
        PyDict_Next(keywords, &position, nullptr, values + positional + i);
      }
      result = call(holder, values, positional, names);
    }
    if (values != few) PyMem_Free(values);
    Py_XDECREF(names);
    return values ? result : PyErr_NoMemory();
  }

  // METH_FASTCALL spares the tuple and the dict. It is part of the limited API from Python 3.10.
  [[gnu::cold]] void define(const char* name) {
    constexpr int kFastCall = 0x80;
    bool is_fast = strncmp(Py_GetVersion(), "3.9.", 4) != 0;
    void* entry = is_fast ? reinterpret_cast<void*>(call) : reinterpret_cast<void*>(call_with_tuple);
    int flags = (is_fast ? kFastCall : METH_VARARGS) | METH_KEYWORDS;
    definition = {name, reinterpret_cast<PyCFunction>(entry), flags, nullptr};
  }

  [[gnu::cold]] static void destroy(void* holder) {
    Function* function = in(static_cast<PyObject*>(holder));
    delete function->overloads;
    Py_DecRef(function->docstring);
  }

  [[gnu::cold]] static object new_holder() {
    static PyModuleDef holder = {PyModuleDef_HEAD_INIT, HUBKERNELS_PYBIND_KEY, nullptr, sizeof(Function), nullptr,
                                 nullptr, nullptr, nullptr, destroy};
    return owned(PyModule_Create(&holder));
  }

  // Null for a function that the stand-ins have not made.
  [[gnu::cold]] static Function* of(PyObject* function) {
    PyObject* holder = function && PyCFunction_Check(function) ? PyCFunction_GetSelf(function) : nullptr;
    PyModuleDef* kind = holder && PyModule_Check(holder) ? PyModule_GetDef(holder) : nullptr;
    return kind && strcmp(kind->m_name, HUBKERNELS_PYBIND_KEY) == 0 ? in(holder) : nullptr;
  }
};

HUBKERNELS_RARELY object without_method(handle source) {
  bool is_method = source && is_text(attribute(source.get_type(), "__name__"), "instancemethod");
  return is_method ? attribute(source, "__func__") : borrowed(source);
}

HUBKERNELS_RARELY Overload* overloads_of(handle function) {
  Function* found = Function::of(without_method(function).ptr());
  return found ? found->overloads : nullptr;
}

HUBKERNELS_RARELY Overload::~Overload() {
  destroy(callable);
  delete[] parameters;
  while (ties) delete std::exchange(ties, ties->next);
  delete next;
}

HUBKERNELS_RARELY Draft::Draft(PyObject* (*invoke)(const Call&), void* callable, void (*destroy)(void*),
                               const TypeHint* const* types, size_t count, const std::type_info* pointer_type)
    : overload_(new Overload{invoke, callable, destroy, new Parameter[count], types[0], count, pointer_type}) {
  Overload& overload = *overload_;
  for (size_t i = 0; i < count; ++i) {
    const TypeHint* type = overload.parameters[i].type = types[i + 1];
    overload.has_args |= type->role == Role::kArgs;
    overload.has_kwargs |= type->role == Role::kKwargs;
    overload.positional += !overload.has_args && !overload.has_kwargs;
  }
}

HUBKERNELS_RARELY Draft::~Draft() { delete overload_; }

// The function that `overload` joins. One of another scope, such as a base class, is hidden instead.
inline object function_to_join(const Overload& overload) {
  object sibling = without_method(overload.sibling);
  if (!sibling || sibling.is_none()) return object();
  if (!PyCFunction_Check(sibling.ptr()) && utf8(overload.name).data()[0] != '_') {
    pybind11_fail(Text("Cannot overload existing non-function object \"%U\" with a function of the same name",
                       overload.name.ptr()).c_str());
  }
  const Function* function = Function::of(sibling.ptr());
  if (!function || !function->overloads->scope.is(overload.scope)) return object();
  if (bool(function->overloads->as_method) == bool(overload.as_method)) return sibling;

  Text message("overloading a method with both static and instance methods is not supported; ");
  if (!kIsDetailed) message.add("%s more details", kHowToGetDetails);
  else message.add("error while attempting to bind %s method %S.%U%U", overload.as_method ? "instance" : "static",
                   attribute(overload.scope, "__name__").ptr(), overload.name.ptr(), overload.signature.ptr());
  pybind11_fail(message.c_str());
}

// pybind11 puts the flag of `*args` last. So each parameter after it converts only if the next one may, and the last
// never does. The signature does not show this.
inline void shift_conversions(Overload& overload) {
  for (size_t i = overload.positional + 1; overload.has_args && i < overload.count; ++i) {
    const Parameter* next = i + 1 < overload.count ? &overload.parameters[i + 1] : nullptr;
    overload.parameters[i].converts = next && next->type->role == Role::kPlain && next->converts;
  }
}

HUBKERNELS_RARELY object Draft::finish() {
  Overload& overload = *overload_;
  if (!overload.name) overload.name = Text();
  overload.signature = write_signature(overload);
  shift_conversions(overload);

  object result = function_to_join(overload);
  overload.sibling = object();
  if (!result) {
    object holder = Function::new_holder();
    Function& made = *Function::in(holder.ptr());
    made.define(utf8(overload.name).data());
    result = owned(PyCFunction_NewEx(&made.definition, holder.ptr(), module_name(overload.scope).ptr()));
  }
  Function& function = *Function::of(result.ptr());
  Overload** place = &function.overloads;
  while (*place && !overload.goes_first) place = &(*place)->next;
  overload.next = std::exchange(*place, std::exchange(overload_, nullptr));

  Text docstring = write_docstring(*function.overloads);
  function.definition.ml_doc = docstring.c_str();
  Py_DecRef(std::exchange(function.docstring, docstring.release().ptr()));
  return overload.as_method ? owned(overload.as_method(overload, result)) : result;
}

HUBKERNELS_RARELY void annotate(Overload& overload, const char* doc) {
  overload.doc = doc ? Text("%s", doc) : object();
}

HUBKERNELS_RARELY void annotate(Overload& overload, const name& annotation) {
  overload.name = owned(PyUnicode_FromString(annotation.value));
}

// A method's `self` has no `arg` of its own. It gets its name with the first annotation of the parameters.
HUBKERNELS_RARELY void name_self(Overload& overload) {
  if (!overload.as_method || overload.annotated || !overload.count) return;
  overload.parameters[overload.annotated++].name = Text("self");
  overload.parameters[0].takes_none = false;
}

HUBKERNELS_RARELY void annotate(Overload& overload, const arg& annotation) {
  name_self(overload);
  size_t& next = overload.annotated;
  while (next < overload.count && overload.parameters[next].type->role != Role::kPlain) ++next;
  if (next == overload.count) {
    pybind11_fail("The number of argument annotations does not match the number of function arguments");
  }
  if (next >= overload.positional && (!annotation.name || !*annotation.name)) {
    pybind11_fail("arg(): cannot specify an unnamed argument after a kw_only() annotation or args() argument");
  }
  Parameter& parameter = overload.parameters[next++];
  if (annotation.name) parameter.name = owned(PyUnicode_InternFromString(annotation.name));
  parameter.converts = !annotation.flag_noconvert;
  parameter.takes_none = annotation.flag_none;
}

[[noreturn]] HUBKERNELS_RARELY void fail_for_default(const Overload& overload, const arg_v& annotation) {
  Text message("arg(): could not convert default argument ");
  if (kIsDetailed) {
    message.add(annotation.name ? "'%s: " : "'", annotation.name);
    message.add("%U' ", cpp_name(*annotation.cpp_type).ptr());
    PyObject *scope = overload.scope.ptr(), *name = overload.name.ptr();
    if (overload.as_method) message.add(name ? "in method '%S.%U' " : "in method of '%S' ", scope, name);
    else if (name) message.add("in function '%U' ", name);
  }
  message.add("into a Python object (type not registered yet?)");
  if (!kIsDetailed) message.add(". %s more information.", kHowToGetDetails);
  pybind11_fail(message.c_str());
}

HUBKERNELS_RARELY void annotate(Overload& overload, const arg_v& annotation) {
  if (!annotation.value) fail_for_default(overload, annotation);
  annotate(overload, static_cast<const arg&>(annotation));
  Parameter& parameter = overload.parameters[overload.annotated - 1];
  parameter.fallback = annotation.value;
  parameter.shown_fallback = annotation.descr ? Text("%s", annotation.descr) : Text("%R", annotation.value.ptr());
}

HUBKERNELS_RARELY void annotate(Overload& overload, kw_only) {
  name_self(overload);
  if (overload.has_args && overload.annotated != overload.positional) {
    pybind11_fail("Mismatched args() and kw_only(): they must occur at the same relative argument location (or omit "
                  "kw_only() entirely)");
  }
  overload.positional = overload.annotated;
}

HUBKERNELS_RARELY void annotate(Overload& overload, pos_only) {
  name_self(overload);
  if (overload.annotated > overload.positional) pybind11_fail("pos_only(): cannot follow a py::args() argument");
  overload.positional_only = overload.annotated;
}

}  // namespace detail
HUBKERNELS_PYBIND_END
