// The Python types behind every bound class: its metaclass, its base, its methods and its static properties.
#pragma once

#include <hubkernels/pybind/runtime/functions.h>
#include <hubkernels/pybind/runtime/instances.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

template <typename Pointer>
PyType_Slot slot(int id, Pointer pointer) { return {id, (void*)pointer}; }

// Before Python 3.11, `name` must last as long as the type. With a size of 0 the base's applies.
HUBKERNELS_RARELY PyObject* new_type(const char* name, int size, unsigned flags, PyType_Slot* slots, handle bases) {
  PyType_Spec spec = {name, size, 0, unsigned(Py_TPFLAGS_DEFAULT) | flags, slots};
  return checked(PyType_FromSpecWithBases(&spec, bases.ptr()));
}

inline void free_object(PyObject* dying) {
  PyTypeObject* type = Py_TYPE(dying);
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(dying);
  Py_DecRef(reinterpret_cast<PyObject*>(type));
}

// A PyMemberDef that tells Python where a field is. Its own header would define macros such as READONLY.
struct Offset {
  Offset(const char* name = nullptr, ssize_t offset = 0) : name(name), offset(offset) {}
  const char* name;
  int type = 19;  // T_PYSSIZET
  ssize_t offset;
  int flags = 1;  // READONLY
  const char* doc = nullptr;
};

// Binds a built-in function to an instance, as Python does with a function of its own.
struct Method {
  PyObject head;
  PyObject* function;

  static inline PyObject *type = nullptr, *bound_method_type = nullptr;
  static PyObject* in(PyObject* self) { return reinterpret_cast<Method*>(self)->function; }

  static PyObject* call(PyObject* self, PyObject* arguments, PyObject* keywords) {
    return Function::call_with_tuple(PyCFunction_GetSelf(in(self)), arguments, keywords);
  }
  static PyObject* bind(PyObject* self, PyObject* instance, PyObject*) {
    if (!instance || instance == Py_None) return handle(self).inc_ref().ptr();
    return PyObject_CallFunctionObjArgs(bound_method_type, in(self), instance, nullptr);
  }
  static PyObject* get(PyObject* self, PyObject* name) {
    if (is_text(name, "__func__")) return handle(in(self)).inc_ref().ptr();
    bool is_ours = is_text(name, "__class__") || is_text(name, "__get__");
    return is_ours ? PyObject_GenericGetAttr(self, name) : PyObject_GetAttr(in(self), name);
  }
  static PyObject* show(PyObject* self) {
    object name = {PyObject_GetAttrString(in(self), "__name__"), object::stolen_t()};
    return name ? PyUnicode_FromFormat("<instancemethod %U at %p>", name.ptr(), self) : nullptr;
  }
  static PyObject* refuse(PyTypeObject*, PyObject*, PyObject*) {
    return PyErr_Format(PyExc_TypeError, "cannot create 'instancemethod' instances");
  }
  static void destroy(PyObject* self) { Py_DecRef(in(self)), free_object(self); }

  [[gnu::cold]] static PyObject* make(Overload& overload, handle function) {
    bool is_constructor = is_text(overload.name, "__init__") || is_text(overload.name, "__setstate__");
    if (is_constructor && (overload.constructs = class_with_type(overload.scope))) {
      overload.as_constructor = dispatch_constructor;
    }
    if (!type) {
      bound_method_type = attribute(owned(PyImport_ImportModule("types")), "MethodType").release().ptr();
      PyType_Slot slots[] = {slot(Py_tp_call, call), slot(Py_tp_descr_get, bind), slot(Py_tp_getattro, get),
                             slot(Py_tp_repr, show), slot(Py_tp_new, refuse), slot(Py_tp_dealloc, destroy), {}};
      type = new_type("pybind11_builtins.instancemethod", sizeof(Method), Py_TPFLAGS_METHOD_DESCRIPTOR, slots, {});
    }
    PyObject* made = checked(PyType_GenericAlloc(as_type(type), 0));
    reinterpret_cast<Method*>(made)->function = function.inc_ref().ptr();
    return made;
  }
};

// A `property` whose functions get the class in place of an instance.
struct StaticProperty {
  static PyObject* get(PyObject* self, PyObject* arguments) {
    PyObject *instance, *owner = Py_None;
    if (!PyArg_UnpackTuple(arguments, "__get__", 1, 2, &instance, &owner)) return nullptr;
    if (owner == Py_None) owner = handle(instance).get_type().ptr();
    return PyObject_CallMethod((PyObject*)&PyProperty_Type, "__get__", "OOO", self, owner, owner);
  }
  static PyObject* set(PyObject* self, PyObject* arguments) {
    PyObject *owner, *value;
    if (!PyArg_UnpackTuple(arguments, "__set__", 2, 2, &owner, &value)) return nullptr;
    if (!PyType_Check(owner)) owner = handle(owner).get_type().ptr();
    return PyObject_CallMethod((PyObject*)&PyProperty_Type, "__set__", "OOO", self, owner, value);
  }

  [[gnu::cold]] static PyObject* make_type() {
    static PyMethodDef methods[] = {{"__get__", get, METH_VARARGS, nullptr}, {"__set__", set, METH_VARARGS, nullptr}};
    PyObject* type = checked(PyObject_CallFunction((PyObject*)&PyType_Type, "s(O){ss}", "pybind11_static_property",
                                                   &PyProperty_Type, "__module__", "pybind11_builtins"));
    for (PyMethodDef& method : methods) setattr(type, method.ml_name, owned(PyDescr_NewMethod(as_type(type), &method)));
    return type;
  }
};

struct Metaclass {
  static inline ternaryfunc plain_call = nullptr;
  static inline setattrofunc plain_set = nullptr;

  // A Python subclass must have called the `__init__` of each bound base.
  static PyObject* call(PyObject* type, PyObject* arguments, PyObject* keywords) {
    return for_python<PyObject*>(nullptr, [&] {
      object made = {plain_call(type, arguments, keywords), object::stolen_t()};
      const Instance* instance = as_instance(made);
      if (!instance || (instance->parts && instance->parts->bound->python_type == type)) return made.release().ptr();
      void* unused;
      for (const Class* bound = registry().classes; bound; bound = bound->next) {
        if (is_of_class(made, bound) && !find_part(instance, *bound->cpp_type, unused)) fail_without_object(bound);
      }
      return made.release().ptr();
    });
  }

  // Assigning to a static property calls its setter, where Python would replace the property.
  static int set(PyObject* type, PyObject* name, PyObject* value) {
    return for_python(-1, [&] {
      auto is_static = [](handle found) { return found && found.get_type().is(registry().static_property_type); };
      object present = value && !is_static(value) ? find_in_bases(type, name) : object();
      if (!is_static(present)) return plain_set(type, name, value);
      return owned(PyObject_CallMethod(present.ptr(), "__set__", "OO", type, value)), 0;
    });
  }

  [[gnu::cold]] static PyObject* make_type() {
    // Python 3.9 tells the slots only of a heap type. This one has inherited those of `type`.
    object bases = owned(PyTuple_Pack(1, &PyType_Type));
    PyType_Slot no_slots[] = {{}}, slots[] = {slot(Py_tp_call, call), slot(Py_tp_setattro, set), {}};
    object plain = owned(new_type("pybind11_builtins.plain_type", 0, 0, no_slots, bases));
    plain_call = reinterpret_cast<ternaryfunc>(PyType_GetSlot(as_type(plain), Py_tp_call));
    plain_set = reinterpret_cast<setattrofunc>(PyType_GetSlot(as_type(plain), Py_tp_setattro));
    return new_type("pybind11_builtins.pybind11_type", 0, Py_TPFLAGS_BASETYPE, slots, bases);
  }

  // A type from a spec cannot name its metaclass before Python 3.12. Ours adds no field to `type`, so it can be set.
  static void give_to(PyObject* type) { type->ob_type = as_type(handle(registry().metaclass).inc_ref()); }
};

struct InstanceSlots {
  static Instance& in(PyObject* self) { return *reinterpret_cast<Instance*>(self); }

  static int refuse(PyObject* self, PyObject*, PyObject*) {
    return for_python(-1, [&] {
      PyErr_Format(PyExc_TypeError, "%U: No constructor defined!", python_name(handle(self).get_type()).ptr());
      return -1;
    });
  }

  static void destroy(PyObject* self) {
    Instance& instance = in(self);
    if (PyType_GetFlags(Py_TYPE(self)) & Py_TPFLAGS_HAVE_GC) PyObject_GC_UnTrack(self);
    while (instance.parts) detach(instance.parts);
    if (instance.weak_references) PyObject_ClearWeakRefs(self);
    clear(self);
    if (instance.patients) PyList_Reverse(instance.patients);  // A list drops its last item first.
    Py_DecRef(instance.patients);
    free_object(self);
  }

  // These serve a class with `dynamic_attr`.
  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(in(self).dict);
    return visit(handle(self).get_type().ptr(), arg);
  }
  static int clear(PyObject* self) { return Py_DecRef(std::exchange(in(self).dict, nullptr)), 0; }
  static PyObject* get_dict(PyObject* self, void*) {
    if (!in(self).dict) in(self).dict = PyDict_New();
    return handle(in(self).dict).inc_ref().ptr();
  }

  [[gnu::cold]] static PyObject* make_base_type() {
    static Offset offsets[] = {{"__weaklistoffset__", offsetof(Instance, weak_references)}, {}};
    PyType_Slot slots[] = {slot(Py_tp_new, PyType_GenericNew), slot(Py_tp_init, refuse), slot(Py_tp_dealloc, destroy),
                           slot(Py_tp_members, offsets), {}};
    return new_type("pybind11_builtins.pybind11_object", sizeof(Instance), Py_TPFLAGS_BASETYPE, slots, handle());
  }

  // A class inherits no constructor, so each has `refuse` of its own.
  [[gnu::cold]] static PyObject* make_type(const Class& bound, const char* full_name, handle bases) {
    static Offset offsets[] = {{"__dictoffset__", offsetof(Instance, dict)}, {}};
    static PyGetSetDef properties[] = {{"__dict__", get_dict, PyObject_GenericSetDict, nullptr, nullptr}, {}};
    PyType_Slot slots[8] = {slot(Py_tp_init, refuse), slot(Py_tp_dealloc, destroy)}, *next = slots + 2;
    if (bound.doc) *next++ = slot(Py_tp_doc, bound.doc);
    if (bound.has_dict) {
      *next++ = slot(Py_tp_members, offsets);
      *next++ = slot(Py_tp_getset, properties);
      *next++ = slot(Py_tp_traverse, traverse);
      *next++ = slot(Py_tp_clear, clear);
    }
    unsigned flags = (bound.is_final ? 0 : Py_TPFLAGS_BASETYPE) | (bound.has_dict ? Py_TPFLAGS_HAVE_GC : 0);
    return new_type(full_name, sizeof(Instance), flags, slots, bases);
  }
};

HUBKERNELS_RARELY void make_shared_types() {
  Registry& shared = registry();
  shared.buckets = new Part*[shared.bucket_count = 64]();
  shared.static_property_type = StaticProperty::make_type();
  shared.metaclass = Metaclass::make_type();
  shared.instance_type = InstanceSlots::make_base_type();
  Metaclass::give_to(shared.instance_type);
}

}  // namespace detail
HUBKERNELS_PYBIND_END
