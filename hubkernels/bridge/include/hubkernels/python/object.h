// Python's objects and exceptions, for files with or without Python.h and pybind11.
#pragma once

#include <hubkernels/python/gil.h>

#include <memory>
#include <string_view>
#include <utility>

namespace hubkernels::python {

// Throws Python's current exception as a C++ exception.
[[noreturn, gnu::cold]] inline void throw_current();

// Each type that can cross has a specialization, with `static Object to_python(const T&)` and
// `static T from_python(const Object&)`. Most are in convert.h.
template <typename T, typename = void>
struct Convert;

// An owned reference, or none. The thread must hold the GIL for all that is done to one, its destruction too.
class Object {
 public:
  Object() {}
  Object(const Object& other) : pointer_(other.pointer_) { api::retain(pointer_); }
  Object(Object&& other) noexcept : pointer_(other.release()) {}
  Object& operator=(Object other) {
    std::swap(pointer_, other.pointer_);
    return *this;
  }
  ~Object() { api::release(pointer_); }

  // Takes what a function of Python returned, which is null after an exception.
  [[gnu::noinline]] static Object steal(PyObject* pointer) {
    if (!pointer) throw_current();
    Object object;
    object.pointer_ = pointer;
    return object;
  }
  [[gnu::noinline]] static Object borrow(PyObject* pointer) {
    api::retain(pointer);
    return steal(pointer);
  }
  static Object none() { return steal(api::build("")); }

  explicit operator bool() const { return pointer_; }
  PyObject* get() const { return pointer_; }
  PyObject* release() { return std::exchange(pointer_, nullptr); }

  bool is_none() const { return pointer_ == none().get(); }
  bool is_instance(const Object& type) const { return checked(api::is_instance(pointer_, type.get())); }
  Object attr(const char* name) const { return steal(api::get_attr(pointer_, name)); }
  void set_attr(const char* name, const Object& value) const { checked(api::set_attr(pointer_, name, value.get())); }
  size_t size() const { return checked(api::size(pointer_)); }
  Object operator[](size_t position) const { return steal(api::get_item(pointer_, position)); }

  template <typename T>
  T as() const { return Convert<T>::from_python(*this); }

  // Converts each argument.
  template <typename... Argument>
  Object operator()(const Argument&... arguments) const {
    return steal(api::call_with(pointer_, Convert<Argument>::to_python(arguments).get()..., nullptr));
  }
  Object call(const Object& tuple, const Object& keywords = {}) const {
    return steal(api::call(pointer_, tuple.get(), keywords.get()));
  }

  // What Python's `str` gives.
  HUBKERNELS_COLD std::string str() const {
    Object bytes = steal(api::encode(steal(api::str(pointer_)).get(), "utf-8", "backslashreplace"));
    char* data;
    ssize_t length;
    checked(api::as_bytes(bytes.get(), &data, &length));
    return std::string(data, length);
  }

  // For the functions of Python that return -1 after an exception.
  template <typename Number>
  static Number checked(Number result) {
    if (result == Number(-1) && api::error_occurred()) throw_current();
    return result;
  }

 private:
  PyObject* pointer_ = nullptr;
};

template <>
struct Convert<Object> {
  static Object to_python(const Object& object) { return object; }
  static Object from_python(const Object& object) { return object; }
};

template <typename T>
Object to_python(const T& value) { return Convert<T>::to_python(value); }

inline Object import(const char* module) { return Object::steal(api::import(module)); }
HUBKERNELS_COLD inline Object imported(const char* module, const char* name) { return import(module).attr(name); }

// An attribute of a module that is looked up once: `static Global zeros{"torch", "zeros"};` and then `zeros()(3)`.
// A static Object could deadlock on its guard, as an import releases the GIL, and would outlive Python.
struct Global {
  const char* module;
  const char* name;
  PyObject* found = nullptr;

  [[gnu::noinline]] Object operator()() {
    if (!found) found = imported(module, name).release();
    return Object::borrow(found);
  }
};

// A reference that any thread may copy and drop without the GIL. Only making one and `object()` need the GIL.
class Kept {
 public:
  Kept() = default;
  [[gnu::noinline]] explicit Kept(Object object) : pointer_(object.release(), drop) {}
  Kept(const Kept&) = default;
  Kept& operator=(const Kept&) = default;
  [[gnu::noinline]] ~Kept() {}
  explicit operator bool() const { return bool(pointer_); }
  Object object() const { return Object::borrow(pointer_.get()); }
  PyObject* get() const { return pointer_.get(); }

 private:
  static void drop(PyObject* pointer) {
    if (knows_this_thread()) {
      Gil gil;
      api::release(pointer);
    } else if (is_running()) {
      api::call_later([](void* later) { return api::release(static_cast<PyObject*>(later)), 0; }, pointer);
    }
  }

  std::shared_ptr<PyObject> pointer_;
};

// An exception of Python on its way through C++. It derives from the class that ATen would have thrown.
struct Raised {
  Kept exception;
};

template <typename Base>
struct RaisedAs : Base, Raised {
  RaisedAs(const Object& value) : Base(value.str()), Raised{Kept(value)} {}
};

// The base for exceptions that torch itself never raises, such as KeyboardInterrupt. As with ATen, a handler
// of c10::Error does not catch them.
struct ForeignError : std::exception {
  HUBKERNELS_COLD explicit ForeignError(std::string text) : message(std::move(text)) {}
  const char* what() const noexcept override { return message.c_str(); }
  std::string message;
};

// The subclasses of c10::Error, each with the module and the name of its class in Python.
#define HUBKERNELS_ERRORS(_)                                                                \
  _(IndexError, "builtins", "IndexError") _(ValueError, "builtins", "ValueError")           \
  _(TypeError, "builtins", "TypeError") _(OutOfMemoryError, "torch", "OutOfMemoryError")    \
  _(NotImplementedError, "builtins", "NotImplementedError") _(LinAlgError, "torch._C", "_LinAlgError")

inline void throw_current() {
  PyObject *type, *pointer, *traceback;
  api::fetch_error(&type, &pointer, &traceback);
  TORCH_CHECK(type, "The bridge used a Python object that it does not have.");
  api::normalize_error(&type, &pointer, &traceback);
  if (traceback) api::set_traceback(pointer, traceback);
  api::release(type);
  api::release(traceback);

  Object value = Object::steal(pointer);
#define HUBKERNELS_THROW(error, module, name) \
  if (value.is_instance(imported(module, name))) throw RaisedAs<c10::error>(value);
  HUBKERNELS_ERRORS(HUBKERNELS_THROW)
  HUBKERNELS_THROW(Error, "builtins", "RuntimeError")
#undef HUBKERNELS_THROW
  throw RaisedAs<ForeignError>(value);
}

// In a message for Python, torch turns "CUDAFloatType" into "torch.cuda.FloatTensor".
HUBKERNELS_COLD inline Object with_type_names(Object message) {
  const char* prefixes[][2] = {
      {"SparseCUDA", "cuda.sparse."}, {"SparseCPU", "sparse."}, {"CUDA", "cuda."}, {"CPU", ""}};
  for (auto [ours, pythons] : prefixes) {
    Object pattern = Object::steal(api::format("%s(Byte|Char|Double|Float|Int|Long|Short|Half)Type", ours));
    message = imported("re", "sub")(pattern, Object::steal(api::format("torch.%s\\1Tensor", pythons)), message);
  }
  return message;
}

// Call this in a `catch` block. It gives the Python exception that torch would make of the C++ one.
[[gnu::cold, gnu::noinline]] inline Object caught() {
  auto make = [](const char* module, const char* name, std::string_view text) {
    api::clear_error();  // The C++ exception takes the place of one that the code has set itself.
    Object message = Object::steal(api::new_text(text.data(), text.size(), "backslashreplace"));
    return imported(module, name)(with_type_names(message));
  };
  try {
    throw;
  } catch (const Raised& raised) {
    return raised.exception.object();
  } catch (const c10::AcceleratorError& thrown) {
    Object exception = make("torch", "AcceleratorError", thrown.what());
    exception.set_attr("error_code", Object::steal(api::new_int(thrown.get_error_code())));
    return exception;
#define HUBKERNELS_CATCH(error, module, name) \
  } catch (const c10::error& thrown) {        \
    return make(module, name, thrown.what());
    HUBKERNELS_ERRORS(HUBKERNELS_CATCH)
#undef HUBKERNELS_CATCH
  } catch (const std::exception& thrown) {
    return make("builtins", "RuntimeError", thrown.what());
  }
}

// Makes `exception` Python's current one.
inline void set_current(Object exception) {
  PyObject *type = api::type_of(exception.get()), *traceback = api::get_traceback(exception.get());
  api::restore_error(type, exception.release(), traceback);
}

// A Python object that owns a C++ value. `in_capsule<T>` finds the value again.
template <typename T>
T& in_capsule(const Object& capsule) { return *static_cast<T*>(api::in_capsule(capsule.get(), nullptr)); }

template <typename T>
Object capsule(T value) {
  auto destroy = [](PyObject* dying) { delete static_cast<T*>(api::in_capsule(dying, nullptr)); };
  return Object::steal(api::new_capsule(new T(std::move(value)), nullptr, destroy));
}

// A Python function that calls `body(arguments, keywords)` with the GIL. `keywords` is a dict, or holds no reference.
template <typename Body>
Object function(Body body) {
  auto run = [](PyObject* self, PyObject* arguments, PyObject* keywords) -> PyObject* {
    try {
      Body& stored = in_capsule<Body>(Object::borrow(self));
      return stored(Object::borrow(arguments), keywords ? Object::borrow(keywords) : Object()).release();
    } catch (const std::exception&) {
      set_current(caught());
      return nullptr;
    }
  };
  static api::MethodDef definition{"bridged", run, api::kWithKeywords, nullptr};
  return Object::steal(api::new_function(&definition, capsule(std::move(body)).get(), nullptr));
}

// As Python's `with` statement, for a manager that never swallows an exception.
class With {
 public:
  [[gnu::noinline]] explicit With(Object manager) : manager_(std::move(manager)) {
    static PyObject* enter = api::build("s", "__enter__");
    Object::steal(api::call_method(manager_.get(), enter, nullptr));
  }
  With(const With&) = delete;
  [[gnu::noinline]] ~With() {
    static PyObject *exit = api::build("s", "__exit__"), *none = api::build("");
    api::release(api::call_method(manager_.get(), exit, none, none, none, nullptr));
  }

 private:
  Object manager_;
};

// The GIL, and no `__torch_function__` of a subclass or a mode, which never sees a call from C++.
class AsFromCpp {
  static Object no_torch_function() {
    static Global manager{"torch._C", "DisableTorchFunction"};
    return manager()();
  }

  Gil gil_;
  With plain_{no_torch_function()};
};

}  // namespace hubkernels::python
