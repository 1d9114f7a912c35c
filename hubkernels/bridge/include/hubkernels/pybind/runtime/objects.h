// The longer functions of object.h, builtins.h and call.h.
#pragma once

#include <hubkernels/pybind/runtime/text.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

HUBKERNELS_OFTEN const object& Accessor::read() const {
  if (value_) return value_;
  PyObject* owner = owner_.ptr();
  switch (access_) {
    case Access::kAttribute: return value_ = owned(PyObject_GetAttr(owner, key_.ptr()));
    case Access::kItem: return value_ = owned(PyObject_GetItem(owner, key_.ptr()));
    case Access::kInList: return value_ = borrowed(checked(PyList_GetItem(owner, index_)));
    case Access::kInTuple: return value_ = borrowed(checked(PyTuple_GetItem(owner, index_)));
    default: return value_ = owned(PySequence_GetItem(owner, index_));
  }
}

// A value that could not be converted is null. Python would take that as the order to delete.
HUBKERNELS_OFTEN void Accessor::write(handle value) const {
  if (!value && PyErr_Occurred()) throw_python_error();
  PyObject* owner = owner_.ptr();
  switch (access_) {
    case Access::kAttribute: checked(PyObject_SetAttr(owner, key_.ptr(), value.ptr())); break;
    case Access::kItem: checked(PyObject_SetItem(owner, key_.ptr(), value.ptr())); break;
    case Access::kInList: checked(PyList_SetItem(owner, index_, value.inc_ref().ptr())); break;
    case Access::kInTuple: checked(PyTuple_SetItem(owner, index_, value.inc_ref().ptr())); break;
    default: checked(PySequence_SetItem(owner, index_, value.ptr()));
  }
}

HUBKERNELS_OFTEN PyObject* narrow(handle source, bool fits, PyObject* (*convert)(PyObject*), const char* wanted) {
  if (fits || (!source && !convert)) return source.inc_ref().ptr();
  if (convert) return checked(convert(source.ptr()));
  Text message("Object of type '%U' is not an instance of '%s'", python_name(source.get_type()).ptr(), wanted);
  throw type_error(message.c_str());
}

HUBKERNELS_OFTEN bool is_iterable(PyObject* source) {
  object items = {PyObject_GetIter(source), object::stolen_t()};
  if (!items) PyErr_Clear();
  return bool(items);
}

// PyArg_Parse as it is with PY_SSIZE_T_CLEAN, which the source may not have defined before it included Python.h.
int parse(PyObject* source, const char* format, ...) __asm__("_PyArg_Parse_SizeT")
    __attribute__((visibility("default")));

// Python 3.9's limited API has no other way to the UTF-8 that a str keeps.
HUBKERNELS_OFTEN std::string_view utf8(handle text) {
  const char* data;
  ssize_t size;
  return parse(text.ptr(), "s#", &data, &size) ? std::string_view(data, size) : std::string_view();
}

HUBKERNELS_OFTEN PyObject* new_capsule(const void* pointer, const char* name, void (*destroy)(void*)) {
  object made = owned(PyCapsule_New(const_cast<void*>(pointer), name, [](PyObject* dying) {
    error_scope aside;
    auto destroy = reinterpret_cast<void (*)(void*)>(PyCapsule_GetContext(dying));
    if (destroy) destroy(PyCapsule_GetPointer(dying, PyCapsule_GetName(dying)));
  }));
  PyCapsule_SetContext(made.ptr(), reinterpret_cast<void*>(destroy));
  return made.release().ptr();
}

[[noreturn]] HUBKERNELS_RARELY void fail_to_pass(const Text& name, const std::type_info& type) {
  Text message("Unable to convert call argument '%U' ", name.ptr());
  if (kIsDetailed) message.add("of type '%U' to Python object", cpp_name(type).ptr());
  else message.add("to Python object (%s details)", kHowToGetDetails);
  throw cast_error(message.c_str());
}

HUBKERNELS_OFTEN void Arguments::append(handle stolen, const std::type_info& type) {
  if (!stolen) {
    error_scope aside;
    fail_to_pass(Text("%zd", positional_.size()), type);
  }
  checked(PyList_Append(positional_.ptr(), object(stolen, object::stolen_t()).ptr()));
}

HUBKERNELS_OFTEN void Arguments::unpack(Starred starred) {
  if (!starred.items) return;
  for (handle item : starred.items) checked(PyList_Append(positional_.ptr(), item.ptr()));
}

HUBKERNELS_OFTEN void Arguments::unpack(TwiceStarred starred) {
  if (!dict::check_(starred.mapping)) return;  // As in pybind11, None or another mapping gives no keywords.
  for (auto item : reinterpret_borrow<dict>(starred.mapping)) add_keyword(str(item.first), item.second);
}

HUBKERNELS_OFTEN void Arguments::unpack(const arg_v& keyword) {
  if (!keyword.name) {
    Text message = kIsDetailed ? Text("Got kwargs of type '%U' without a name; ", cpp_name(*keyword.cpp_type).ptr())
                               : Text("Got kwargs without a name; ");
    message.add("only named arguments may be passed via py::arg() to a python function call. ");
    if (!kIsDetailed) message.add("(%s details)", kHowToGetDetails);
    throw type_error(message.c_str());
  }
  Text name("%s", keyword.name);
  if (!keyword.value) fail_to_pass(name, *keyword.cpp_type);
  add_keyword(name, keyword.value);
}

HUBKERNELS_OFTEN void Arguments::add_keyword(handle name, handle value) {
  if (!keywords_) keywords_ = dict();
  if (checked(PyDict_Contains(keywords_.ptr(), name.ptr()))) {
    Text message = kIsDetailed ? Text("Got multiple values for keyword argument '%S'", name.ptr())
                               : Text("Got multiple values for keyword argument (%s details)", kHowToGetDetails);
    throw type_error(message.c_str());
  }
  checked(PyDict_SetItem(keywords_.ptr(), name.ptr(), value.ptr()));
}

HUBKERNELS_OFTEN object Arguments::pass_to(handle callee) const {
  return owned(PyObject_Call(callee.ptr(), owned(positional()).ptr(), keywords_.ptr()));
}

// It does not call Python's `print`, which a program may have replaced.
HUBKERNELS_RARELY void Arguments::print() const {
  auto option = [&](const char* name, handle usual) {
    handle given = keywords_ ? PyDict_GetItemString(keywords_.ptr(), name) : nullptr;
    return borrowed(given ? given : usual);
  };
  list words;
  for (handle item : positional_) checked(PyList_Append(words.ptr(), str(item).ptr()));
  object line = owned(PyUnicode_Join(str(option("sep", str(" "))).ptr(), words.ptr()));
  object file = option("file", PySys_GetObject("stdout"));
  if (!file) return;  // Python is ending.
  owned(PyObject_CallMethod(file.ptr(), "write", "(O)", line.ptr()));
  owned(PyObject_CallMethod(file.ptr(), "write", "(O)", str(option("end", str("\n"))).ptr()));
  if (option("flush", Py_False).cast<bool>()) owned(PyObject_CallMethod(file.ptr(), "flush", nullptr));
}

}  // namespace detail

HUBKERNELS_OFTEN str::operator std::string() const {
  std::string_view text = detail::utf8(*this);
  if (!text.data()) detail::throw_python_error();
  return {text.data(), text.size()};
}

HUBKERNELS_OFTEN void iterator::advance() const {
  item_ = {PyIter_Next(m_ptr), stolen_t()};
  if (!item_ && PyErr_Occurred()) detail::throw_python_error();
}

HUBKERNELS_OFTEN object getattr(handle owner, handle name, handle fallback) {
  if (PyObject* found = PyObject_GetAttr(owner.ptr(), name.ptr())) return {found, object::stolen_t()};
  PyErr_Clear();
  return detail::borrowed(fallback);
}

HUBKERNELS_PYBIND_END
