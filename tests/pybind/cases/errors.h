struct Stranger {};
struct Redirected {};

void throw_kind(const std::string& kind) {
#define THROW(Type) if (kind == #Type) throw Type("the message");
  THROW(std::runtime_error) THROW(std::domain_error) THROW(std::invalid_argument) THROW(std::length_error)
  THROW(std::out_of_range) THROW(std::range_error) THROW(std::overflow_error) THROW(std::underflow_error)
  THROW(py::stop_iteration) THROW(py::index_error) THROW(py::key_error) THROW(py::value_error) THROW(py::type_error)
  THROW(py::buffer_error) THROW(py::import_error) THROW(py::attribute_error) THROW(py::cast_error) THROW(Mishap)
  if (kind == "std::bad_alloc") throw std::bad_alloc();
  if (kind == "Redirected") throw Redirected();
  throw Stranger();
}

void bind_errors(py::module_& m) {
  py::register_exception<Mishap>(m, "Mishap", PyExc_LookupError);
  auto redirect = [](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Redirected&) {
      throw Mishap("redirected");
    }
  };
  py::register_exception_translator(redirect);
  py::register_local_exception<std::underflow_error>(m, "Underflow");
  m.def("throw_kind", throw_kind);
  m.def("throw_nested", [](const std::string& kind) {
    try {
      throw_kind(kind);
    } catch (...) {
      std::throw_with_nested(std::length_error("outer"));
    }
  });
  m.def("unbound_result", [] { return std::vector<Stranger>(1); });
  m.def("invalid_text", [] { return std::string("\xff"); });
  m.def("catch_error", [](py::function callee) {
    try {
      callee();
    } catch (py::error_already_set& error) {
      if (!error.matches(PyExc_KeyError)) return std::string(error.what());
      py::raise_from(error, PyExc_OSError, "wrapped");
      throw py::error_already_set();
    }
    return std::string();
  });
}
