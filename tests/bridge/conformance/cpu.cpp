// One file for all the cases, because ATen's headers take most of the time of a compilation.
#include "harness.h"

#include "arithmetic.h"
#include "autograd.h"
#include "checks.h"
#include "context.h"
#include "indexing.h"
#include "library.h"
#include "python.h"
#include "tensors.h"
#include "values.h"

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  bind_autograd(module);
  bind_cases(module);
  bind_context(module);
  bind_conversions(module);
  bind_library(module);
  bind_logging(module);
}
