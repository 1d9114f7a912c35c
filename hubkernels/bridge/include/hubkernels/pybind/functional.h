// <pybind11/functional.h>: std::function as a Python callable.
#pragma once

#include <hubkernels/pybind/all.h>

HUBKERNELS_PYBIND_BEGIN
namespace detail {

// A Python function that any thread may call, copy and destroy.
template <typename Result, typename... Argument>
class Callback {
 public:
  explicit Callback(handle callee) : callee_(callee.inc_ref()) {}
  Callback(const Callback& other) : callee_(other.callee_) {
    gil_scoped_acquire gil;
    callee_.inc_ref();
  }
  ~Callback() {
    gil_scoped_acquire gil;
    callee_.dec_ref();
  }
  Result operator()(Argument... arguments) const {
    gil_scoped_acquire gil;
    return callee_(std::forward<Argument>(arguments)...).template cast<Result>();
  }

 private:
  const handle callee_;
};

template <typename Result, typename... Argument>
struct type_caster<std::function<Result(Argument...)>> {
  using Function = std::function<Result(Argument...)>;
  using Pointer = Result (*)(Argument...);
  PYBIND11_TYPE_CASTER(Function, const_name("collections.abc.Callable[[") +
                                     on_side(Side::kArgument, concat(make_caster<Argument>::name...)) +
                                     const_name("], ") +
                                     on_side(Side::kResult, make_caster<ResultOrNone<Result>>::name) + const_name("]"));

  bool load(handle source, bool convert) {
    if (source.is_none()) return convert;
    if (!function::check_(source)) return false;
    // A bound C++ function is called directly. It then needs no GIL, and its references are not copied.
    for (const Overload* overload = overloads_of(source); overload; overload = overload->next) {
      if (!overload->pointer_type || *overload->pointer_type != typeid(Pointer)) continue;
      value = *static_cast<Pointer*>(overload->callable);
      return true;
    }
    value = Callback<Result, Argument...>(source);
    return true;
  }
  template <typename Source>
  static handle cast(Source&& source, return_value_policy policy, handle) {
    if (!source) return none().release();
    if (const Pointer* plain = source.template target<Pointer>()) return cpp_function(*plain, policy).release();
    return cpp_function(std::forward<Source>(source), policy).release();
  }
};

}  // namespace detail
HUBKERNELS_PYBIND_END
