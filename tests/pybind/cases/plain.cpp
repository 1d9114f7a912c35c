// All that needs no torch. scenarios.py says what is done with it.
#include <pybind11/complex.h>
#include <pybind11/functional.h>
#include <pybind11/operators.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "shared.h"

#include "classes.h"
#include "conversions.h"
#include "errors.h"
#include "functions.h"
#include "objects.h"

PYBIND11_MODULE(plain, m) {
  m.doc() = "The module's docstring";
  m.attr("version") = PYBIND11_VERSION_HEX;
  bind_classes(m);
  bind_enums(m);
  bind_conversions(m);
  bind_errors(m);
  bind_functions(m);
  bind_objects(m);
}
