// A call from Python: which overload it reaches, and with which arguments.
#pragma once

#include <hubkernels/pybind/runtime/errors.h>
#include <hubkernels/pybind/runtime/signatures.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

// The values for `*args` and `**kwargs`.
struct LeftOver {
  object positional, keywords;
};

// Keywords tend to come in the parameters' order, and Python interns those that a program spells out.
HUBKERNELS_OFTEN PyObject* value_named(const Given& given, PyObject* name, size_t likely) {
  PyObject* const* values = given.values + given.positional;
  if (likely < given.named && PyTuple_GetItem(given.names, likely) == name) return values[likely];
  for (size_t i = 0; i < given.named; ++i) {
    if (PyTuple_GetItem(given.names, i) == name) return values[i];
  }
  for (size_t i = 0; i < given.named; ++i) {
    if (PyUnicode_Compare(PyTuple_GetItem(given.names, i), name) == 0) return values[i];
  }
  return nullptr;
}

HUBKERNELS_RARELY PyObject* unused_positional(const Given& given, size_t used) {
  PyObject* unused = checked(PyTuple_New(given.positional - used));
  for (size_t i = used; i < given.positional; ++i) {
    PyTuple_SetItem(unused, i - used, handle(given.values[i]).inc_ref().ptr());
  }
  return unused;
}

HUBKERNELS_RARELY PyObject* unused_keywords(const Overload& overload, const Given& given) {
  object unused = owned(PyDict_New());
  for (size_t i = 0; i < given.named; ++i) {
    checked(PyDict_SetItem(unused.ptr(), PyTuple_GetItem(given.names, i), given.values[given.positional + i]));
  }
  for (size_t i = overload.positional_only; i < overload.count; ++i) {
    PyObject* name = overload.parameters[i].name.ptr();
    if (name && PyDict_GetItem(unused.ptr(), name)) PyDict_DelItem(unused.ptr(), name);
  }
  return unused.release().ptr();
}

// Finds a value for each parameter, and says whether that has used each argument.
inline bool match(const Overload& overload, const Given& given, PyObject** values, LeftOver& rest) {
  size_t by_position = given.positional < overload.positional ? given.positional : overload.positional, by_name = 0;
  if (given.positional > by_position && !overload.has_args) return false;
  for (size_t i = 0; i < overload.count; ++i) {
    const Parameter& parameter = overload.parameters[i];
    PyObject* named = given.named && parameter.name ? value_named(given, parameter.name.ptr(), by_name) : nullptr;
    if (i < by_position) {
      if (named) return false;
      values[i] = given.values[i];
    } else if (parameter.type->role == Role::kArgs) {
      values[i] = rest.positional.ptr() = unused_positional(given, by_position);
    } else if (parameter.type->role == Role::kKwargs) {
      values[i] = rest.keywords.ptr() = unused_keywords(overload, given);
    } else if (named && i >= overload.positional_only) {
      values[i] = named;
      ++by_name;
    } else {
      values[i] = parameter.fallback.ptr();
    }
    if (!values[i] || (values[i] == Py_None && !parameter.takes_none)) return false;
  }
  return overload.has_kwargs || by_name >= given.named;
}

// In `keep_alive`, 0 stands for the result and 1 for the first argument. Ties with the result wait until there is one.
HUBKERNELS_RARELY void apply_ties(const Call& call, handle result) {
  auto at = [&](size_t number) -> handle {
    return number == 0 ? result : number <= call.overload.count ? call.arguments[number - 1] : nullptr;
  };
  for (const Overload::Tie* tie = call.overload.ties; tie; tie = tie->next) {
    bool needs_result = tie->nurse == 0 || tie->patient == 0;
    if (needs_result == bool(result)) call.overload.keep_alive(at(tie->nurse), at(tie->patient));
  }
}

HUBKERNELS_OFTEN void Call::begin() const {
  hubkernels::python::Gaps::wait_until_closed();
  if (overload.ties) apply_ties(*this, handle());
}

HUBKERNELS_OFTEN PyObject* attempt(const Overload& overload, const Given& given, bool may_convert) {
  auto values = static_cast<PyObject**>(__builtin_alloca(overload.count * sizeof(PyObject*)));
  LeftOver rest;
  if (!match(overload, given, values, rest)) return no_match();
  Call call = {overload, values, may_convert, given.first()};
  PyObject* result;
  try {
    result = overload.invoke(call);
  } catch (const reference_cast_error&) {
    return no_match();  // None was given for a reference.
  }
  if (result == no_match()) return result;
  if (!result) return raise_for_result(overload), nullptr;
  if (!overload.ties) return result;
  object kept = {result, object::stolen_t()};
  apply_ties(call, kept);
  return kept.release().ptr();
}

// As in pybind11, an overload gets a second attempt only for the sake of its positional parameters.
inline bool gains_by_converting(const Overload& overload) {
  for (size_t i = overload.as_method ? 1 : 0; i < overload.positional; ++i) {
    if (overload.parameters[i].converts) return true;
  }
  return false;
}

// The first overload that fits exactly wins, and then the first that fits with conversions.
HUBKERNELS_OFTEN PyObject* dispatch(const Overload& first, const Given& given) {
  PyObject* result = attempt(first, given, !first.next);
  for (const Overload* overload = first.next; overload && result == no_match(); overload = overload->next) {
    result = attempt(*overload, given, false);
  }
  for (const Overload* overload = &first; first.next && overload && result == no_match(); overload = overload->next) {
    if (gains_by_converting(*overload)) result = attempt(*overload, given, true);
  }
  if (result != no_match()) return result;
  if (first.is_operator) return handle(Py_NotImplemented).inc_ref().ptr();
  return raise_for_arguments(first, given), nullptr;
}

}  // namespace detail
HUBKERNELS_PYBIND_END
