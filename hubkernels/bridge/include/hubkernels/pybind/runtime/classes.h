// Registering a class, and adding its methods and properties.
#pragma once

#include <hubkernels/pybind/class.h>
#include <hubkernels/pybind/runtime/types.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

HUBKERNELS_RARELY void add_base(Class& bound, const Class* base, void* (*upcast)(void*)) {
  const Class::Base** last = &bound.bases;
  while (*last) last = const_cast<const Class::Base**>(&(*last)->next);
  *last = new Class::Base{base, upcast, nullptr};
  bound.has_dict |= base->has_dict;
}

HUBKERNELS_RARELY void add_base(Class& bound, const std::type_info& base_type, void* (*upcast)(void*)) {
  const Class* base = find_class(base_type);
  Text message("generic_type: type \"%s\" ", bound.name);
  if (!base) {
    message.add("referenced unknown base type \"%U\"", cpp_name(base_type).ptr());
  } else if (bool(base->share) != bool(bound.share)) {
    message.add("%s a non-default holder type while its base \"%U\" %s", bound.share ? "has" : "does not have",
                cpp_name(base_type).ptr(), base->share ? "does" : "does not");
  } else {
    return add_base(bound, base, upcast);
  }
  pybind11_fail(message.c_str());
}

// A base that is given as its `class_` has no C++ type here. As in pybind11, it must be at the start of the object.
HUBKERNELS_RARELY void annotate(Class& bound, handle python_base) {
  const Class* base = class_with_type(python_base);
  if (!base) pybind11_fail(Text("The base %R of \"%s\" is not a bound class", python_base.ptr(), bound.name).c_str());
  add_base(bound, base, [](void* value) { return value; });
}

HUBKERNELS_RARELY const Class* register_class(const Class& draft, handle scope) {
  if (scope && has_own_attribute(scope, draft.name)) {
    pybind11_fail(Text("generic_type: cannot initialize type \"%s\": an object with that name is already defined",
                       draft.name).c_str());
  }
  if (find_class(*draft.cpp_type, draft.is_local)) {
    pybind11_fail(Text("generic_type: type \"%s\" is already registered!", draft.name).c_str());
  }
  if (!registry().instance_type) make_shared_types();

  list bases;
  for (const Class::Base* base = draft.bases; base; base = base->next) bases.append(handle(base->bound->python_type));
  if (bases.empty()) bases.append(handle(registry().instance_type));
  object module = module_name(scope);
  Text full_name("%S.%s", module ? module.ptr() : Text("pybind11_builtins").ptr(), draft.name);
  PyObject* type = InstanceSlots::make_type(draft, strdup(full_name.c_str()), tuple(bases));
  Metaclass::give_to(type);
  if (strchr(draft.name, '.')) {  // Python has taken all before the last dot for the module.
    for (const char* name : {"__name__", "__qualname__"}) setattr(type, name, str(draft.name));
    if (module) setattr(type, "__module__", module);
  }
  if (type::check_(scope)) {
    setattr(type, "__qualname__", Text("%S.%s", attribute(scope, "__qualname__").ptr(), draft.name));
  }
  if (scope) setattr(scope, draft.name, type);

  Class* bound = new Class(draft);
  bound->binary = &known_registry;
  bound->python_type = type;
  bound->next = std::exchange(registry().classes, bound);
  return bound;
}

inline void annotate(Overload& overload, const is_method& annotation) {
  overload.scope = annotation.class_;
  overload.as_method = Method::make;
}

HUBKERNELS_RARELY void begin_method(Overload& overload, handle owner, const char* name, bool is_static) {
  annotate(overload, pybind11::name(name));
  overload.scope = owner;
  overload.sibling = attribute_if_any(owner, name);
  if (!is_static) overload.as_method = Method::make;
}

HUBKERNELS_RARELY void add_method(Draft& draft, const char* name) {
  handle owner = (*draft).scope;
  bool is_static = !(*draft).as_method;
  object function = draft.finish();
  if (is_static) function = attribute(owned(PyImport_ImportModule("builtins")), "staticmethod")(function);
  setattr(owner, name, function);
  // As in a `class` statement, a class that compares by value has no hash until it defines one.
  if (!is_static && strcmp(name, "__eq__") == 0 && !has_own_attribute(owner, "__hash__")) {
    setattr(owner, "__hash__", none());
  }
}

HUBKERNELS_RARELY void add_property(handle owner, const char* name, handle getter, handle setter, bool is_static) {
  const Overload* described = overloads_of(getter ? getter : setter);
  object doc = described && described->doc ? described->doc : Text();
  PyObject* kind = is_static ? registry().static_property_type : (PyObject*)&PyProperty_Type;
  PyObject *get = getter ? getter.ptr() : Py_None, *set = setter ? setter.ptr() : Py_None;
  setattr(owner, name, owned(PyObject_CallFunctionObjArgs(kind, get, set, Py_None, doc.ptr(), nullptr)));
}

}  // namespace detail
HUBKERNELS_PYBIND_END
