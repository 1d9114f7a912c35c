// The instance norm and group norm ops: checks, layouts and allocation. norm.h has the formulas.

#include "norm.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "common.h"
#include "direct.h"

#ifdef CUDA_KERNEL
#include "cuda/norm/run.h"
#endif

namespace activation {
namespace {

using norm::Parameter, norm::Problem;
using OptionalTensor = std::optional<Tensor>;

constexpr int64_t kInstanceRows = 4, kGroupRows = 5;  // Of the statistics.

Tensor allocate_contiguous(const Tensor& model, Sizes sizes, ScalarType type) {
  std::array<int64_t, 3> strides{1, 1, 1};
  for (int dim = sizes.size() - 1; dim > 0; --dim) strides[dim - 1] = strides[dim] * std::max<int64_t>(sizes[dim], 1);
  return allocate(model, sizes, Sizes(strides.data(), sizes.size()), type);
}

// The memory order of a call. _norm_plain.py has the same rule.
class Layout {
 public:
  explicit Layout(const Tensor& input) : sizes_(input.sizes()), strides_(sizes_.size()) {
    if (sizes_.size() < 2) refuse("input must have shape (N, C, ...), not ", shape_text(sizes_));
    for (size_t dim = 2; dim < sizes_.size(); ++dim) size *= sizes_[dim];
    channels_last = (sizes_.size() == 4 || sizes_.size() == 5) && sizes_[1] > 1 && size > 1 && input.stride(1) == 1;

    int64_t stride = 1;
    const auto place = [&](size_t dim) {
      strides_[dim] = std::exchange(stride, stride * std::max<int64_t>(sizes_[dim], 1));
    };
    if (channels_last) place(1);
    for (size_t dim = sizes_.size() - 1; dim > 1; --dim) place(dim);
    if (!channels_last) place(1);
    place(0);
  }

  Tensor allocate_like(const Tensor& tensor) const { return allocate(tensor, sizes_, strides_, tensor.scalar_type()); }

  // The tensor itself if the kernels can read it as it is, else a copy.
  Tensor conform(const Tensor& tensor) const {
    bool fits = tensor.is_cpu() || reinterpret_cast<uintptr_t>(tensor.data_ptr()) % 16 == 0;
    const Sizes strides = tensor.strides();
    for (size_t dim = 0; dim < sizes_.size(); ++dim) fits &= sizes_[dim] == 1 || strides[dim] == strides_[dim];
    if (fits) return tensor;
    Tensor copy = allocate_like(tensor);
    return torch::stable::copy_(copy, tensor);
  }

  int64_t size = 1;
  bool channels_last;

 private:
  Sizes sizes_;
  std::vector<int64_t> strides_;
};

// What both passes share: the problem, and the tensors that it points into.
class Call {
 public:
  Call(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias, double eps, int64_t activation,
       double negative_slope)
      : layout(input),
        output(layout.allocate_like(input)),
        input_(layout.conform(input)),
        has_weight_(weight),
        has_bias_(bias) {
    problem.dtype = dtype_of(input, "input");
    problem.samples = input.size(0);
    problem.channels = input.size(1);
    problem.size = layout.size;
    if (problem.planes() >> 31 || problem.channels >> 30) {
      refuse("input must have N * C < 2^31 and C < 2^30, but its shape is ", shape_text(input.sizes()));
    }
    if (activation < 0 || activation > 3)
      refuse("activation must be 0 (none), 1 (relu), 2 (leaky_relu) or 3 (silu), not ", activation);
    problem.channels_last = layout.channels_last;
    problem.group_planes = 1;
    problem.input = input_.data_ptr();
    problem.output = output.data_ptr();
    problem.weight = parameter(weight, "weight");
    problem.bias = parameter(bias, "bias");
    problem.inverse_size = 1.0 / std::max<int64_t>(layout.size, 1);
    problem.eps = eps;
    problem.activation = static_cast<norm::Activation>(activation);
    problem.negative_slope = negative_slope;
  }

  bool empty() const { return problem.planes() * problem.size == 0; }

  void use_groups(int64_t groups, const OptionalTensor& addend) {
    if (groups < 1 || problem.channels % groups != 0) {
      refuse("num_groups must be positive and divide the ", problem.channels, " channels of input, but it is ", groups);
    }
    problem.addend = parameter(addend, "addend");
    if (problem.channels <= groups) return;
    problem.group_planes = problem.channels / groups;
    problem.inverse_size = 1.0 / std::max<int64_t>(problem.size * problem.group_planes, 1);
    // With one element a plane the layouts are the same, and this one has long rows.
    if (problem.size == 1) problem.channels_last = true;
  }

  // The rows of norm.h, as (rows, N, C), or fixed means and variances of shape (2, C).
  void use_statistics(const Tensor& statistics, int64_t rows, bool fixed) {
    check_same_device(statistics, "statistics", input_, "input");
    if (statistics.scalar_type() != ScalarType::Float)
      refuse("statistics must be float32, not ", dtype_text(statistics));
    if (fixed) {
      check_shape(statistics, "statistics", {rows, problem.channels});
    } else {
      check_shape(statistics, "statistics", {rows, problem.samples, problem.channels});
    }
    problem.fixed_statistics = fixed;
    problem.mean = static_cast<float*>(dense_data(statistics));
    problem.variance = problem.mean + (fixed ? problem.channels : problem.planes());
    if (fixed) return;
    if (rows == kGroupRows) problem.drift = problem.used_bias() + problem.planes();
    if (!problem.backward()) return;
    if (has_weight_) problem.weight = {problem.used_weight(), DType::Float32, true};
    if (has_bias_) problem.bias = {problem.used_bias(), DType::Float32, true};
  }

  Tensor new_statistics(int64_t rows) {
    Tensor statistics = allocate_contiguous(input_, {rows, problem.samples, problem.channels}, ScalarType::Float);
    if (empty()) torch::stable::zero_(statistics);
    use_statistics(statistics, rows, false);
    return statistics;
  }

  // Makes this the backward pass.
  void use_grad(const Tensor& grad) {
    check_same_device(grad, "grad", input_, "input");
    check_same_dtype(grad, "grad", input_, "input");
    check_shape(grad, "grad", input_.sizes());
    problem.grad_output = kept_.emplace_back(layout.conform(grad)).data_ptr();
  }

  // The tensor that will hold a parameter's gradient. The pass writes one for each plane, to `written`. Where the
  // samples share the parameter, those are added up afterwards.
  Tensor new_gradient(const OptionalTensor& tensor, bool wanted, Parameter& written) {
    if (!tensor || !wanted) return allocate_contiguous(input_, {0}, input_.scalar_type());
    Tensor result = allocate_contiguous(input_, tensor->sizes(), tensor->scalar_type());
    if (empty()) return torch::stable::zero_(result);
    written = {result.data_ptr(), dtype_of(result, "a gradient"), true};
    if (result.dim() == 1 && problem.samples > 1) {
      if (!unsummed_) unsummed_ = allocate_contiguous(input_, {sums_.kParts, problem.planes()}, ScalarType::Float);
      float* const each = static_cast<float*>(unsummed_->data_ptr()) + summed_ * problem.planes();
      sums_.sources[summed_] = each;
      sums_.targets[summed_++] = std::exchange(written, {each, DType::Float32, true});
    }
    return result;
  }

  void run() {
    if (empty()) return;
    sums_.samples = problem.samples;
    sums_.channels = problem.channels;
#ifdef CUDA_KERNEL
    if (input_.is_cuda()) {
      const CudaScope device(input_);
      OptionalTensor workspace;
      norm::run_on_gpu(problem, device, [&](int64_t bytes) {
        return workspace.emplace(allocate_contiguous(input_, {bytes}, ScalarType::Byte)).data_ptr();
      });
      if (summed_) norm::run_on_gpu(sums_, device);
      return;
    }
#endif
    norm::run_on_cpu(problem);
    if (summed_) norm::run_on_cpu(sums_);
  }

  const Layout layout;
  const Tensor output;
  Problem problem{};

 private:
  void* dense_data(const Tensor& tensor) {
    return (tensor.is_contiguous() ? tensor : kept_.emplace_back(torch::stable::contiguous(tensor))).data_ptr();
  }

  Parameter parameter(const OptionalTensor& tensor, const char* name) {
    if (!tensor) return {};
    check_same_device(*tensor, name, input_, "input");
    const bool per_plane = tensor->sizes().equals({problem.samples, problem.channels});
    if (!per_plane && !tensor->sizes().equals({problem.channels})) {
      refuse(name, " must have shape [", problem.channels, "] or ", shape_text({problem.samples, problem.channels}),
             ", not ", shape_text(tensor->sizes()));
    }
    return {dense_data(*tensor), dtype_of(*tensor, name), per_plane};
  }

  const Tensor input_;
  const bool has_weight_, has_bias_;
  std::vector<Tensor> kept_;
  OptionalTensor unsummed_;
  norm::SampleSums sums_{};
  int summed_ = 0;
};

Tensor instance_norm_no_grad(Tensor input, OptionalTensor weight, OptionalTensor bias, OptionalTensor fixed, double eps,
                             int64_t activation, double negative_slope) {
  Call call(input, weight, bias, eps, activation, negative_slope);
  if (fixed) call.use_statistics(*fixed, 2, true);
  call.run();
  return call.output;
}

std::tuple<Tensor, Tensor> instance_norm(Tensor input, OptionalTensor weight, OptionalTensor bias, OptionalTensor fixed,
                                         double eps, int64_t activation, double negative_slope) {
  Call call(input, weight, bias, eps, activation, negative_slope);
  if (fixed) call.use_statistics(*fixed, 2, true);
  Tensor statistics = fixed ? allocate_contiguous(input, {kInstanceRows, 0, input.size(1)}, ScalarType::Float)
                            : call.new_statistics(kInstanceRows);
  call.run();
  return {call.output, statistics};
}

std::tuple<Tensor, Tensor, Tensor> instance_norm_backward(Tensor grad, Tensor input, OptionalTensor weight,
                                                          OptionalTensor bias, Tensor statistics, double eps,
                                                          int64_t activation, double negative_slope,
                                                          bool affine_grads) {
  Call call(input, weight, bias, eps, activation, negative_slope);
  Problem& problem = call.problem;
  call.use_grad(grad);
  const bool fixed = statistics.dim() == 2;
  call.use_statistics(statistics, fixed ? 2 : kInstanceRows, fixed);
  Tensor grad_weight = call.new_gradient(weight, affine_grads, problem.grad_weight);
  Tensor grad_bias = call.new_gradient(bias, affine_grads, problem.grad_bias);
  call.run();
  return {call.output, grad_weight, grad_bias};
}

Tensor group_norm_no_grad(Tensor input, OptionalTensor weight, OptionalTensor bias, OptionalTensor addend,
                          int64_t groups, double eps, int64_t activation, double negative_slope) {
  Call call(input, weight, bias, eps, activation, negative_slope);
  call.use_groups(groups, addend);
  call.run();
  return call.output;
}

std::tuple<Tensor, Tensor> group_norm(Tensor input, OptionalTensor weight, OptionalTensor bias, OptionalTensor addend,
                                      int64_t groups, double eps, int64_t activation, double negative_slope) {
  Call call(input, weight, bias, eps, activation, negative_slope);
  call.use_groups(groups, addend);
  Tensor statistics = call.new_statistics(kGroupRows);
  call.run();
  return {call.output, statistics};
}

std::tuple<Tensor, Tensor, Tensor, Tensor> group_norm_backward(Tensor grad, Tensor input, OptionalTensor weight,
                                                               OptionalTensor bias, OptionalTensor addend,
                                                               Tensor statistics, int64_t groups, double eps,
                                                               int64_t activation, double negative_slope,
                                                               bool affine_grads, bool addend_grad) {
  Call call(input, weight, bias, eps, activation, negative_slope);
  Problem& problem = call.problem;
  call.use_groups(groups, addend);
  call.use_grad(grad);
  call.use_statistics(statistics, kGroupRows, false);
  Tensor grad_weight = call.new_gradient(weight, affine_grads, problem.grad_weight);
  Tensor grad_bias = call.new_gradient(bias, affine_grads, problem.grad_bias);
  Tensor grad_addend = call.new_gradient(addend, addend_grad, problem.grad_addend);
  call.run();
  return {call.output, grad_weight, grad_bias, grad_addend};
}

// Whether both torch's norm and ours take these tensors. torch has its own errors and types for the others.
bool can_replace_norm(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias, bool is_group_norm,
                      bool is_gpu_autocast) {
  if (!has_kernel_type(input) || input.dim() < 3) return false;
  if (input.size(0) * input.size(1) >= std::min<int64_t>(input.numel(), 1 << 30)) return false;
  const bool is_gpu_group_norm = is_group_norm && input.is_cuda();
  const auto fits = [&](const OptionalTensor& parameter) {
    if (!parameter) return true;
    if (parameter->dim() != 1 || !has_kernel_type(*parameter)) return false;
    if (parameter->scalar_type() == input.scalar_type()) return true;
    return is_gpu_group_norm ? is_gpu_autocast : parameter->scalar_type() == ScalarType::Float;
  };
  return fits(weight) && fits(bias) && (!weight || !bias || weight->scalar_type() == bias->scalar_type());
}

// The test and the norm in one call, for contiguous input outside autocast.
OptionalTensor replace_group_norm(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias,
                                  const OptionalTensor& addend, int64_t groups, double eps, int64_t activation,
                                  double negative_slope) {
  if (!input.is_contiguous() || !can_replace_norm(input, weight, bias, true, false)) return std::nullopt;
  return group_norm_no_grad(input, weight, bias, addend, groups, eps, activation, negative_slope);
}

#ifdef CUDA_KERNEL
std::string describe_norm_plan(Tensor input, int64_t groups, bool backward, int64_t activation, OptionalTensor weight) {
  Call call(input, weight, std::nullopt, 0.0, activation, 0.0);
  if (call.empty()) refuse("an empty input has no plan");
  call.use_groups(groups, std::nullopt);
  if (backward) call.use_grad(input);
  call.new_gradient(weight, backward, call.problem.grad_weight);  // Only its presence counts.
  return norm::describe_plan(call.problem, CudaScope(input));
}
#endif

template <typename Library>
void implement(Library& library) {
  library.impl("instance_norm", TORCH_BOX(&instance_norm));
  library.impl("instance_norm_no_grad", TORCH_BOX(&instance_norm_no_grad));
  library.impl("instance_norm_backward", TORCH_BOX(&instance_norm_backward));
  library.impl("group_norm", TORCH_BOX(&group_norm));
  library.impl("group_norm_no_grad", TORCH_BOX(&group_norm_no_grad));
  library.impl("group_norm_backward", TORCH_BOX(&group_norm_backward));
}

}  // namespace

std::span<PyMethodDef> direct::norm_functions() {
  static PyMethodDef functions[] = {function<instance_norm>("instance_norm"),
                                    function<instance_norm_no_grad>("instance_norm_no_grad"),
                                    function<instance_norm_backward>("instance_norm_backward"),
                                    function<group_norm>("group_norm"),
                                    function<group_norm_no_grad>("group_norm_no_grad"),
                                    function<group_norm_backward>("group_norm_backward"),
                                    function<can_replace_norm>("can_replace_norm"),
                                    function<replace_group_norm>("replace_group_norm")};
  return functions;
}

DEFINE_OPS(library) {
  library.def(
      "instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? fixed_statistics, float eps, int activation,"
      " float negative_slope) -> (Tensor, Tensor)");
  library.def(
      "instance_norm_no_grad(Tensor input, Tensor? weight, Tensor? bias, Tensor? fixed_statistics, float eps,"
      " int activation, float negative_slope) -> Tensor");
  library.def(
      "instance_norm_backward(Tensor grad, Tensor input, Tensor? weight, Tensor? bias, Tensor statistics, float eps,"
      " int activation, float negative_slope, bool affine_grads) -> (Tensor, Tensor, Tensor)");
  library.def(
      "group_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? addend, int num_groups, float eps,"
      " int activation, float negative_slope) -> (Tensor, Tensor)");
  library.def(
      "group_norm_no_grad(Tensor input, Tensor? weight, Tensor? bias, Tensor? addend, int num_groups, float eps,"
      " int activation, float negative_slope) -> Tensor");
  library.def(
      "group_norm_backward(Tensor grad, Tensor input, Tensor? weight, Tensor? bias, Tensor? addend,"
      " Tensor statistics, int num_groups, float eps, int activation, float negative_slope, bool affine_grads,"
      " bool addend_grad) -> (Tensor, Tensor, Tensor, Tensor)");
#ifdef CUDA_KERNEL
  library.def(
      "_describe_norm_plan(Tensor input, int num_groups, bool backward, int activation=0, Tensor? weight=None) -> str");
  library.def("_force_norm_plan(str strategy, int multiprocessors, int shared_bytes) -> ()");
  library.def(
      "_force_norm_cut(int strip_bytes, int threads, int accesses, int resident, int team, int rounds,"
      " bool flat=False) -> ()");
#endif
}

IMPLEMENT_OPS(CPU, library) { implement(library); }

#ifdef CUDA_KERNEL
IMPLEMENT_OPS(CUDA, library) {
  implement(library);
  library.impl("_describe_norm_plan", TORCH_BOX(&describe_norm_plan));
}
IMPLEMENT_OPS(CompositeExplicitAutograd, library) {
  library.impl("_force_norm_plan", TORCH_BOX(&norm::force_plan));
  library.impl("_force_norm_cut", TORCH_BOX(&norm::force_cut));
}
#endif

}  // namespace activation
