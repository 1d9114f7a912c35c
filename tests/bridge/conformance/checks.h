// Checks, dispatch macros and logging.

template <typename Expected, typename Body>
bool raises(Body body) {
  try {
    body();
  } catch (const Expected& error) {
    return error.msg() == "text" && std::string(error.what()).find("text") == 0;
  }
  return false;
}

CASE(once_checks) {
  int three = 3;
  RUN(TORCH_CHECK(three == 3))
  RUN(TORCH_CHECK(three < 2))
  RUN(TORCH_CHECK(three < 2, "only text"))
  RUN(TORCH_CHECK(false, "sizes ", x.sizes(), ' ', 1.5, std::string(" of "), x.dtype(), x.scalar_type(), x.device()))
  RUN(TORCH_CHECK_ARG(false, 2, "is ", three))
  RUN(TORCH_CHECK_WITH(ValueError, false, "typed"))
  RUN(TORCH_INTERNAL_ASSERT(three < 2))
  RUN(TORCH_INTERNAL_ASSERT(three < 2, "with ", three))
  RUN(TORCH_INTERNAL_ASSERT_DEBUG_ONLY(three < 2))
  RUN(AT_ASSERT(three < 2))
  RUN(AT_ASSERTM(three < 2, "text"))
  RUN(AT_ERROR("error ", three))
  SHOW(raises<c10::IndexError>([] { TORCH_CHECK_INDEX(false, "text") }))
  SHOW(raises<c10::TypeError>([] { TORCH_CHECK_TYPE(false, "text") }))
  SHOW(raises<c10::ValueError>([] { TORCH_CHECK_VALUE(false, "text") }))
  SHOW(raises<c10::NotImplementedError>([] { TORCH_CHECK_NOT_IMPLEMENTED(false, "text") }))
  SHOW(raises<c10::Error>([] { C10_THROW_ERROR(ValueError, "text"); }))
  RUN(TORCH_CHECK_EQ(three, 3); TORCH_CHECK_NE(three, 4); TORCH_CHECK_LE(three, 3); TORCH_CHECK_LT(three, 4))
  RUN(TORCH_CHECK_GE(three, 3); TORCH_CHECK_GT(three, 2); CHECK(three == 3) << "unseen")
}

CASE(each_dispatch) {
  SHOW(AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBool, x.scalar_type(), "all", [&] { return sizeof(scalar_t); }))
  SHOW(AT_DISPATCH_INDEX_TYPES(x.scalar_type(), "index", [&] { return sizeof(index_t); }))
  SHOW(AT_DISPATCH_SWITCH(x.scalar_type(), "one", AT_DISPATCH_CASE(at::kBFloat16, [&] { return sizeof(scalar_t); })))
}

CASE(each_argument_check) {
  Tensor none, floats = at::zeros({3, 4});
  at::TensorArg a{x, "x", 1}, b{floats, "floats", 0}, undefined{none, "none", 3};
  at::CheckedFrom caller = "caller";
  SHOW(c10::str(a, b, a.name, a.pos, a.tensor.dim(), (*a).dim(), a->dim()))
  RUN(at::checkDefined(caller, a))
  RUN(at::checkDim(caller, a, 2))
  RUN(at::checkSize(caller, a, {3, 5}))
  RUN(at::checkSize(caller, b, 1, 3))
  RUN(at::checkContiguous(caller, a))
  RUN(at::checkAllContiguous(caller, {undefined, b, a}))
  RUN(at::checkScalarType(caller, a, at::kFloat))
  RUN(at::checkSameSize(caller, a, b))
  RUN(at::checkSameType(caller, a, b))
  RUN(at::checkAllSameType(caller, {undefined, a, a, b}))
  RUN(at::checkSameGPU(caller, a, b))
  RUN(at::checkAllSameGPU(caller, {a, undefined, a}))
}

// These write to stderr or end the process, so tests call them one by one.
static void bind_logging(py::module_& module) {
  module.def("log", [](int level) {
    int before = std::exchange(FLAGS_caffe2_log_level, level);
    LOG(INFO) << "<info " << 1 << ">";
    LOG(WARNING) << "<warning>";
    LOG_IF(ERROR, level == 0) << "<error>";
    VLOG(1) << "<verbose>";
    FLAGS_caffe2_log_level = before;
    TORCH_WARN("<warned ", level, ">");
    TORCH_WARN_ONCE("<once>");
  });
  module.def("compare", [](int value) { TORCH_CHECK_EQ(value, 2) << "more"; });
}

CASE(once_error_classes) {
  RUN(TORCH_CHECK_WITH(OutOfMemoryError, false, "no memory"))
  RUN(TORCH_CHECK_WITH(LinAlgError, false, "singular"))
  RUN(try { x.sum(7); } catch (const c10::IndexError& error) { SHOW(error.what_without_backtrace()) })
}
