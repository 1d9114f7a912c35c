// The activation ops. Each activation is an op `name(out, input)`, as in kernels-community/activation.
// `activate` and `gated_activation` take the name as an argument and return a new tensor; Python gives them
// their gradients.

#include <algorithm>
#include <array>
#include <functional>
#include <string_view>
#include <tuple>
#include <utility>

#include "activation_rows.h"
#include "direct.h"

namespace activation {
namespace {

// What the last dimension of x holds.
enum class Halves { None, GateThenUp, UpThenGate };

struct Activation {
  const char* name;
  Function function;
  Halves halves;
};

constexpr std::array<Activation, 13> kActivations{{
    {"silu_and_mul", Function::Silu, Halves::GateThenUp},
    {"mul_and_silu", Function::Silu, Halves::UpThenGate},
    {"gelu_and_mul", Function::Gelu, Halves::GateThenUp},
    {"mul_and_gelu", Function::Gelu, Halves::UpThenGate},
    {"gelu_tanh_and_mul", Function::GeluTanh, Halves::GateThenUp},
    {"silu", Function::Silu, Halves::None},
    {"gelu", Function::Gelu, Halves::None},
    {"gelu_tanh", Function::GeluTanh, Halves::None},
    {"gelu_new", Function::GeluNew, Halves::None},
    {"gelu_fast", Function::GeluFast, Halves::None},
    {"gelu_quick", Function::GeluQuick, Halves::None},
    {"fatrelu_and_mul", Function::Fatrelu, Halves::GateThenUp},
    {"fatrelu", Function::Fatrelu, Halves::None},
}};
constexpr size_t kWithoutThreshold = 11;  // The first ones.

const Activation& named(std::string_view name) {
  for (const Activation& activation : kActivations) {
    if (name == activation.name) return activation;
  }
  refuse("activation '", name, "' is unknown");
}

void check_like(const Tensor& tensor, const char* name, Sizes sizes, const Tensor& model, const char* model_name) {
  check_same_device(tensor, name, model, model_name);
  check_same_dtype(tensor, name, model, model_name);
  check_shape(tensor, name, sizes);
}

std::vector<int64_t> result_sizes(const Activation& activation, const Tensor& x) {
  std::vector<int64_t> sizes = x.sizes().vec();
  if (activation.halves == Halves::None) return sizes;
  if (last_size(sizes) % 2 != 0) {
    refuse("x must have an even last dimension, which holds gate and up, but its shape is ", shape_text(sizes));
  }
  sizes.back() /= 2;
  return sizes;
}

Problem describe(const Activation& activation, double threshold, DType dtype, Sizes result) {
  Problem problem{activation.function, static_cast<float>(threshold), dtype, 1, last_size(result)};
  for (size_t dim = 0; dim + 1 < result.size(); ++dim) problem.rows *= result[dim];
  return problem;
}

// The gate and the up in x, or in its gradient.
std::pair<Matrix, Matrix> split(const Activation& activation, const Problem& problem, Matrix whole) {
  if (activation.halves == Halves::None || !whole.data) return {whole, {}};
  const Matrix second{static_cast<char*>(whole.data) + problem.columns * element_size(problem.dtype), whole.stride};
  return activation.halves == Halves::GateThenUp ? std::pair{whole, second} : std::pair{second, whole};
}

void run(Pass pass, Problem problem, [[maybe_unused]] const Tensor& model) {
  if (problem.rows == 0 || problem.columns == 0) return;
  bool dense = true;
  problem.for_each_matrix([&](Matrix matrix) { dense &= matrix.stride == problem.columns; });
  if (dense || problem.rows == 1) {  // One long row has fewer ragged ends.
    problem.columns *= std::exchange(problem.rows, 1);
    problem.for_each_matrix([](Matrix& matrix) { matrix.stride = 0; });
  }
#ifdef CUDA_KERNEL
  if (model.is_cuda()) return cuda::activate(pass, problem, CudaScope(model));
#endif
  cpu::activate(pass, problem);
}

Tensor forward_to_new(Problem problem, const Tensor& model, Sizes sizes) {
  Tensor out = allocate_dense(model, sizes);
  problem.out = dense_output(out);
  run(Pass::Forward, problem, model);
  return out;
}

void activate_into(const Activation& activation, Tensor& out, const Tensor& x, double threshold) {
  const std::vector<int64_t> sizes = result_sizes(activation, x);
  Problem problem = describe(activation, threshold, dtype_of(x, "x"), sizes);
  check_like(out, "out", sizes, x, "x");
  if (out.numel() == 0) return;
  // Before x is read: asking for it makes a lazy clone take memory of its own.
  void* const destination = out.mutable_data_ptr();
  const Input input(x);
  std::tie(problem.gate, problem.up) = split(activation, problem, input);

  if (const std::optional<int64_t> stride = row_stride(out)) {
    problem.out = {destination, *stride};
    if (problem.rows > 1 && *stride < problem.columns) refuse("out must not have rows that share memory");
    if (can_overwrite(problem, problem.out, problem.gate) && can_overwrite(problem, problem.out, problem.up)) {
      return run(Pass::Forward, problem, x);
    }
  }
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] > 1 && out.stride(dim) == 0) refuse("out must not have elements that share memory");
  }
  torch::stable::copy_(out, forward_to_new(problem, x, sizes));
}

template <size_t Index>
void into(Tensor& out, const Tensor& x) {
  activate_into(kActivations[Index], out, x, 0.0);
}

void fatrelu_and_mul(Tensor& out, const Tensor& x, double threshold) {
  activate_into(named("fatrelu_and_mul"), out, x, threshold);
}

Tensor activate(const Tensor& x, const std::string& name, double threshold) {
  const Activation& activation = named(name);
  const std::vector<int64_t> sizes = result_sizes(activation, x);
  Problem problem = describe(activation, threshold, dtype_of(x, "x"), sizes);
  const Input input(x);
  std::tie(problem.gate, problem.up) = split(activation, problem, input);
  return forward_to_new(problem, x, sizes);
}

Tensor activate_backward(const Tensor& grad, const Tensor& x, const std::string& name, double threshold) {
  const Activation& activation = named(name);
  const std::vector<int64_t> sizes = result_sizes(activation, x);
  Problem problem = describe(activation, threshold, dtype_of(x, "x"), sizes);
  check_like(grad, "grad", sizes, x, "x");
  const Input input(x), grad_out(grad);
  Tensor grad_x = allocate_dense(x, x.sizes());
  problem.out = grad_out;
  std::tie(problem.gate, problem.up) = split(activation, problem, input);
  std::tie(problem.grad_gate, problem.grad_up) = split(activation, problem, dense_output(grad_x));
  run(Pass::Backward, problem, x);
  return grad_x;
}

Problem describe_gated(const Tensor& gate, const Tensor& up, const std::string& name, double threshold) {
  const Activation& activation = named(name);
  if (activation.halves != Halves::None) refuse("activation '", name, "' takes gate and up in one tensor");
  const Problem problem = describe(activation, threshold, dtype_of(gate, "gate"), gate.sizes());
  check_like(up, "up", gate.sizes(), gate, "gate");
  return problem;
}

Tensor gated_activation(const Tensor& gate, const Tensor& up, const std::string& name, double threshold) {
  Problem problem = describe_gated(gate, up, name, threshold);
  const Input gate_input(gate), up_input(up);
  problem.gate = gate_input;
  problem.up = up_input;
  return forward_to_new(problem, gate, gate.sizes());
}

std::tuple<Tensor, Tensor> gated_activation_backward(const Tensor& grad, const Tensor& gate, const Tensor& up,
                                                     const std::string& name, double threshold) {
  Problem problem = describe_gated(gate, up, name, threshold);
  check_like(grad, "grad", gate.sizes(), gate, "gate");
  const Input gate_input(gate), up_input(up), grad_out(grad);
  Tensor grad_gate = allocate_dense(gate, gate.sizes()), grad_up = allocate_dense(gate, gate.sizes());
  problem.gate = gate_input;
  problem.up = up_input;
  problem.out = grad_out;
  problem.grad_gate = dense_output(grad_gate);
  problem.grad_up = dense_output(grad_up);
  run(Pass::Backward, problem, gate);
  return {grad_gate, grad_up};
}

// Whether torch's product of the two neither broadcasts nor promotes, and is contiguous as ours is.
bool can_replace_product(const Tensor& gate, const Tensor& up) {
  const auto is_row_major = [](const Tensor& tensor) {
    const Sizes strides = tensor.strides();
    return tensor.is_contiguous() || std::is_sorted(strides.begin(), strides.end(), std::greater{});
  };
  return has_kernel_type(gate) && gate.scalar_type() == up.scalar_type() && gate.dim() > 0 &&
         gate.sizes().equals(up.sizes()) && is_row_major(gate) && is_row_major(up);
}

template <typename Library>
void implement(Library& library) {
  [&]<size_t... Index>(std::index_sequence<Index...>) {
    (library.impl(kActivations[Index].name, TORCH_BOX(&into<Index>)), ...);
  }(std::make_index_sequence<kWithoutThreshold>{});
  library.impl("fatrelu_and_mul", TORCH_BOX(&fatrelu_and_mul));
  library.impl("activate", TORCH_BOX(&activate));
  library.impl("activate_no_grad", TORCH_BOX(&activate));
  library.impl("activate_backward", TORCH_BOX(&activate_backward));
  library.impl("gated_activation", TORCH_BOX(&gated_activation));
  library.impl("gated_activation_no_grad", TORCH_BOX(&gated_activation));
  library.impl("gated_activation_backward", TORCH_BOX(&gated_activation_backward));
}

}  // namespace

std::span<PyMethodDef> direct::activation_functions() {
  static PyMethodDef functions[] = {function<activate>("activate"), function<activate_backward>("activate_backward"),
                                    function<gated_activation>("gated_activation"),
                                    function<gated_activation_backward>("gated_activation_backward"),
                                    function<can_replace_product>("can_replace_product")};
  return functions;
}

DEFINE_OPS(library) {
  for (size_t index = 0; index < kWithoutThreshold; ++index) {
    library.def((std::string(kActivations[index].name) + "(Tensor(a!) out, Tensor input) -> ()").c_str());
  }
  library.def("fatrelu_and_mul(Tensor(a!) out, Tensor input, float threshold) -> ()");
  // A name that ends in _no_grad is another name of the same op, with the same gradient.
  library.def("activate(Tensor x, str activation, float threshold) -> Tensor");
  library.def("activate_no_grad(Tensor x, str activation, float threshold) -> Tensor");
  library.def("activate_backward(Tensor grad, Tensor x, str activation, float threshold) -> Tensor");
  library.def("gated_activation(Tensor gate, Tensor up, str activation, float threshold) -> Tensor");
  library.def("gated_activation_no_grad(Tensor gate, Tensor up, str activation, float threshold) -> Tensor");
  library.def(
      "gated_activation_backward(Tensor grad, Tensor gate, Tensor up, str activation, float threshold)"
      " -> (Tensor, Tensor)");
}

IMPLEMENT_OPS(CPU, library) { implement(library); }

#ifdef CUDA_KERNEL
IMPLEMENT_OPS(CUDA, library) { implement(library); }
#endif

}  // namespace activation
