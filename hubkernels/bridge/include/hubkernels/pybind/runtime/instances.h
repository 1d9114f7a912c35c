// The instances of bound classes: what they hold, who owns that, and how a C++ object finds its instance again.
#pragma once

#include <hubkernels/pybind/runtime/dispatch.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

// One C++ object. An instance has several only if its Python class derives from several bound classes.
struct Part {
  enum State : uint8_t { kBorrowed, kOwned, kUnconstructed };

  PyObject* instance;
  const Class* bound;
  void* value;
  State state;
  std::shared_ptr<const void> owner;
  Part *next, *next_in_bucket;
};

// Every bound class has this layout, so that a class may have several bases.
struct Instance {
  PyObject head;
  PyObject* dict;
  PyObject* weak_references;
  PyObject* patients;  // A list of what the instance keeps alive.
  Part* parts;
  const Class* constructing;  // While an `__init__` or a `__setstate__` of this class runs.
};

inline Instance* as_instance(handle source) {
  PyTypeObject* base = as_type(registry().instance_type);
  return source && base && PyObject_TypeCheck(source.ptr(), base) ? reinterpret_cast<Instance*>(source.ptr()) : nullptr;
}

inline Part*& bucket_of(const void* address) {
  size_t mixed = reinterpret_cast<size_t>(address) * 0x9E3779B97F4A7C15 >> 32;
  return registry().buckets[mixed & (registry().bucket_count - 1)];
}

HUBKERNELS_RARELY void double_buckets() {
  Part** old = std::exchange(registry().buckets, new Part*[2 * registry().bucket_count]());
  size_t old_count = std::exchange(registry().bucket_count, 2 * registry().bucket_count);
  for (size_t i = 0; i < old_count; ++i) {
    while (Part* part = old[i]) {
      old[i] = std::exchange(part->next_in_bucket, nullptr);
      Part** last = &bucket_of(part->value);  // Of two parts at one address, the newer must stay first.
      while (*last) last = &(*last)->next_in_bucket;
      *last = part;
    }
  }
  delete[] old;
}

HUBKERNELS_OFTEN Part* attach(handle instance, const Class* bound, const void* value, Part::State state) {
  if (++registry().part_count > registry().bucket_count) double_buckets();
  Part** last = &reinterpret_cast<Instance*>(instance.ptr())->parts;
  while (*last) last = &(*last)->next;
  Part*& bucket = bucket_of(value);
  return *last = bucket = new Part{instance.ptr(), bound, const_cast<void*>(value), state, nullptr, nullptr, bucket};
}

// A shared holder owns the object from now on. Even a borrowed one gets a holder if it has `shared_from_this`.
inline void hold(Part* part) {
  if (part->bound->share && !part->owner) part->owner = part->bound->share(part->value, part->state == Part::kOwned);
}

HUBKERNELS_OFTEN void detach(Part* part) {
  error_scope aside;
  Part** link = &reinterpret_cast<Instance*>(part->instance)->parts;
  while (*link != part) link = &(*link)->next;
  *link = part->next;
  for (link = &bucket_of(part->value); *link != part;) link = &(*link)->next_in_bucket;
  *link = part->next_in_bucket;
  --registry().part_count;

  if (part->state == Part::kUnconstructed) part->bound->deallocate(part->value);
  else if (part->state == Part::kOwned && !part->owner) part->bound->destroy(part->value);
  delete part;
}

// The object as one of its class's bases, or null.
inline void* upcast(const Class* bound, void* value, const std::type_info& wanted) {
  if (*bound->cpp_type == wanted) return value;
  for (const Class::Base* base = bound->bases; base; base = base->next) {
    if (void* found = upcast(base->bound, base->upcast(value), wanted)) return found;
  }
  return nullptr;
}

inline Part* find_part(const Instance* instance, const std::type_info& wanted, void*& value) {
  Part* part = instance ? instance->parts : nullptr;
  while (part && !(value = upcast(part->bound, part->value, wanted))) part = part->next;
  return part;
}

// It is thrown as Python's exception, which no translator gets to see.
[[noreturn]] HUBKERNELS_RARELY void fail_without_object(const Class* bound) {
  Text message("%U.__init__() must be called when overriding __init__", python_name(bound->python_type).ptr());
  set_error(PyExc_TypeError, message);
  throw_python_error();
}

inline bool is_of_class(handle source, const Class* bound) {
  return PyObject_TypeCheck(source.ptr(), as_type(bound->python_type));
}

// What is left if `source` has no such object. Only None fits then, as the null pointer. But an `__init__` that is not
// from `py::init` gets memory to construct its object in.
inline bool load_nothing(handle source, bool convert, const Class* bound, void*& value) {
  if (!source || !bound) return false;
  value = nullptr;
  if (!is_of_class(source, bound)) return convert && source.is_none();
  const Class* constructing = as_instance(source)->constructing;
  if (!constructing || !PyType_IsSubtype(as_type(constructing->python_type), as_type(bound->python_type))) {
    fail_without_object(bound);
  }
  Part* part = attach(source, constructing, constructing->allocate(), Part::kUnconstructed);
  value = upcast(constructing, part->value, *bound->cpp_type);
  return true;
}

HUBKERNELS_OFTEN bool load_instance(handle source, bool convert, const std::type_info& type, const Class* bound,
                                    void*& value) {
  return find_part(as_instance(source), type, value) || load_nothing(source, convert, bound, value);
}

HUBKERNELS_OFTEN bool load_shared(handle source, bool convert, const std::type_info& type, const Class* bound,
                                  void*& value, std::shared_ptr<void>& owner, const std::type_info& holder_type) {
  if (bound && !bound->share) throw cast_error("Unable to load a custom holder type from a default-holder instance");
  const Part* part = find_part(as_instance(source), type, value);
  if (!part) return load_nothing(source, convert, bound, value);
  if (part->owner) return owner = {part->owner, value}, true;
  Text message("Unable to cast from non-held to held instance (T& to Holder<T>) ");
  if (kIsDetailed) message.add("of type '%U''", cpp_name(holder_type).ptr());
  else message.add("(%s type information)", kHowToGetDetails);
  throw cast_error(message.c_str());
}

HUBKERNELS_OFTEN bool load_address(handle source, void*& value) {
  const Instance* instance = as_instance(source);
  if (source.is_none()) value = nullptr;
  else if (capsule::check_(source)) value = reinterpret_borrow<capsule>(source).get_pointer();
  else if (instance && instance->parts && !instance->parts->next) value = instance->parts->value;
  else return false;
  return true;
}

// The most derived class that is bound, and the object's address as one of that class.
struct Identity {
  explicit Identity(const Outgoing& source) : bound(source.bound), value(source.value) {
    if (!source.dynamic_type || *source.dynamic_type == source.type) return;
    if (const Class* derived = find_class(*source.dynamic_type)) bound = derived, value = source.whole;
  }

  // None, or the instance that the object already has, or else null.
  PyObject* present_instance() const {
    if (!value) return none().release().ptr();
    const Part* part = bucket_of(value);
    while (part && (part->value != value || *part->bound->cpp_type != *bound->cpp_type)) part = part->next_in_bucket;
    return part ? handle(part->instance).inc_ref().ptr() : nullptr;
  }

  const Class* bound;
  const void* value;
};

inline object new_instance(const Class* bound) {
  return owned(PyType_GenericAlloc(as_type(bound->python_type), 0));
}

HUBKERNELS_RARELY PyObject* raise_unregistered(const Outgoing& source) {
  object name = cpp_name(source.dynamic_type ? *source.dynamic_type : source.type);
  return PyErr_Format(PyExc_TypeError, "Unregistered type : %U", name.ptr());
}

[[noreturn]] HUBKERNELS_RARELY void fail_to_duplicate(const Class* bound, bool moves) {
  Text message("return_value_policy = %s, but type ", moves ? "move" : "copy");
  if (kIsDetailed) message.add("%U ", cpp_name(*bound->cpp_type).ptr());
  message.add(moves ? "is neither movable nor copyable!" : "is non-copyable!");
  if (!kIsDetailed) message.add(" (%s details)", kHowToGetDetails);
  throw cast_error(message.c_str());
}

HUBKERNELS_OFTEN PyObject* wrap_instance(const Outgoing& source, return_value_policy policy, handle parent) {
  Identity identity(source);
  if (!identity.bound) return raise_unregistered(source);
  if (PyObject* present = identity.present_instance()) return present;

  bool moves = policy == return_value_policy::move, duplicates = moves || policy == return_value_policy::copy;
  if (duplicates) {
    // Only the declared type's constructors are at hand. As in pybind11, the duplicate keeps the derived Python type.
    auto duplicate = moves && source.move ? source.move : source.copy;
    if (!duplicate) fail_to_duplicate(identity.bound, moves);
    if (identity.value != source.value) identity.bound = source.bound;  // Its address would be wrong for that type.
    if (!identity.bound) return raise_unregistered({source.type, nullptr, nullptr});
    identity.value = duplicate(source.value);
  }
  bool is_owned = duplicates || policy == return_value_policy::automatic ||
                  policy == return_value_policy::take_ownership;
  object instance = new_instance(identity.bound);
  hold(attach(instance, identity.bound, identity.value, is_owned ? Part::kOwned : Part::kBorrowed));
  if (policy == return_value_policy::reference_internal) keep_alive_impl(instance, parent);
  return instance.release().ptr();
}

HUBKERNELS_OFTEN PyObject* wrap_shared(const Outgoing& source, const std::shared_ptr<const void>& owner,
                                       handle parent) {
  Identity identity(source);
  if (!identity.bound || !identity.bound->share) {
    if (parent) return wrap_instance(source, return_value_policy::reference_internal, parent);
    throw cast_error("Unable to convert std::shared_ptr<T> to Python when the bound type does not use std::shared_ptr "
                     "or py::smart_holder as its holder type");
  }
  if (PyObject* present = identity.present_instance()) return present;
  object instance = new_instance(identity.bound);
  attach(instance, identity.bound, identity.value, Part::kBorrowed)->owner = owner;
  return instance.release().ptr();
}

inline Part* part_of_class(handle instance, const Class* bound) {
  Part* part = reinterpret_cast<Instance*>(instance.ptr())->parts;
  while (part && *part->bound->cpp_type != *bound->cpp_type) part = part->next;
  return part;
}

// An instance that only referred to the object owns it from now on.
HUBKERNELS_OFTEN PyObject* wrap_unique(const Outgoing& source) {
  PyObject* instance = wrap_instance(source, return_value_policy::take_ownership, handle());
  Part* part = instance && source.value ? part_of_class(instance, Identity(source).bound) : nullptr;
  if (part && part->state == Part::kBorrowed) part->state = Part::kOwned, hold(part);
  return instance;
}

HUBKERNELS_OFTEN void drop_unconstructed(handle instance) {
  Part* part = as_instance(instance)->parts;
  while (part && part->state != Part::kUnconstructed) part = part->next;
  if (part) detach(part);
}

HUBKERNELS_OFTEN void construct(handle instance, const Class* bound, const void* value,
                                std::shared_ptr<const void> owner) {
  if (!value) throw type_error("pybind11::init(): factory function returned nullptr");
  Part* part = attach(instance, bound, value, Part::kOwned);
  part->owner = std::move(owner);
  hold(part);
}

// A second call of a constructor does nothing.
HUBKERNELS_OFTEN PyObject* dispatch_constructor(const Overload& first, const Given& given) {
  const Class* bound = first.constructs;
  handle self = given.first();
  if (!self || !is_of_class(self, bound)) {
    return PyErr_Format(PyExc_TypeError, "__init__(self, ...) called with invalid or missing `self` argument");
  }
  Part* part = part_of_class(self, bound);
  if (part && part->state != Part::kUnconstructed) return none().release().ptr();

  const Class* outer = std::exchange(as_instance(self)->constructing, bound);
  PyObject* result = for_python<PyObject*>(nullptr, [&] { return dispatch(first, given); });
  as_instance(self)->constructing = outer;

  part = part_of_class(self, bound);
  if (!part || part->state != Part::kUnconstructed) return result;
  if (result) part->state = Part::kOwned, hold(part);
  else if (!outer) detach(part);
  return result;
}

HUBKERNELS_OFTEN void keep_alive_impl(handle nurse, handle patient) {
  if (!nurse || !patient) pybind11_fail("Could not activate keep_alive!");
  if (nurse.is_none() || patient.is_none()) return;
  if (Instance* instance = as_instance(nurse)) {
    if (!instance->patients) instance->patients = checked(PyList_New(0));
    checked(PyList_Append(instance->patients, patient.ptr()));
    return;
  }
  // A weak reference to the nurse owns its callback, which owns the patient. The callback drops that reference.
  auto drop = [](PyObject*, PyObject* reference) { return Py_DecRef(reference), none().release().ptr(); };
  static PyMethodDef callback = {"keep_alive", drop, METH_O, nullptr};
  checked(PyWeakref_NewRef(nurse.ptr(), owned(PyCFunction_NewEx(&callback, patient.ptr(), nullptr)).ptr()));
}

HUBKERNELS_RARELY handle python_type_of(const std::type_info& type) {
  if (const Class* bound = find_class(type)) return bound->python_type;
  Text message("pybind11::detail::get_type_info: unable to find type info for \"%U\"", cpp_name(type).ptr());
  pybind11_fail(message.c_str());
}

}  // namespace detail
HUBKERNELS_PYBIND_END
