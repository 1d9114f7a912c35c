// Operators on real values: those that take a Scalar, and those whose overloads are easily mistaken for each other.

#include <ATen/ops/mul.h>

static const std::vector<at::Scalar> numbers = {true, 2, -3, 0.1, 300, c10::complex<double>(1, 2)};

CASE(pairs_addition) {
  SHOW(x + y)
  SHOW(x - y)
  SHOW(x.clone() += y)
  SHOW(x.clone() -= y)
  SHOW(x.add(y, 3))
  SHOW(at::sub(x, y, 0.5))
  SHOW(x.add(y, true))
  Tensor out = at::empty({0}, x.options().dtype(at::kDouble));
  if (!x.is_complex() && !y.is_complex()) {
    SHOW(at::add_out(out, x.detach(), y.detach(), 2).clone())
    SHOW(at::sub_out(out, x.detach(), y.detach()))
  }
}

CASE(once_operators) {
  Tensor a = (x * 10).to(at::kInt), b = (y * 10).to(at::kInt).abs() + 1;
  SHOW(std::vector<Tensor>{x * y, x / y, a % b, a & b, a | b, a ^ b, -x, ~a})
  SHOW(std::vector<Tensor>{a < b, a <= b, a > b, a >= b, a == b, a != b})
  SHOW(std::vector<Tensor>{x.clone() *= y, x.clone() /= y, a.clone() &= b, a.clone() |= b, a.clone() ^= b})
  SHOW(x + y.slice(1, 0, 3))
  SHOW(a + b.slice(1, 0, 3))
  SHOW(x[0].clone() += y)
  SHOW(x += y)
  SHOW(x + y.sum().cpu())
  SHOW(a.sum().cpu() - b)
  SHOW(a + b.sum().cpu())
  SHOW(at::full({2}, INT64_MAX - 2, a.options().dtype(at::kLong)) + 1)
}

CASE(each_arithmetic_with_number) {
  for (const at::Scalar& n : numbers) {
    SHOW(x + n) SHOW(n + x) SHOW(x - n) SHOW(x * n) SHOW(n * x) SHOW(x / n)
    SHOW(x.clone() += n) SHOW(x.clone() -= n) SHOW(x.clone() /= n)
    SHOW(x.add(n, 2))
    SHOW(x == n) SHOW(n != x)
    if (x.is_complex() || n.isComplex()) continue;
    SHOW(n - x) SHOW(x % n) SHOW(x.floor_divide(n)) SHOW(x.fmod(n))
    SHOW(x < n) SHOW(n < x) SHOW(x >= n) SHOW(n >= x)
    SHOW(x & n) SHOW(n | x) SHOW(x ^ n)
  }
  SHOW(7 / x)
  SHOW(7 % (x.abs() + 1))
}

CASE(each_filling) {
  Tensor mask = x != x.flatten().slice(0, 0, 1).sum();
  for (const at::Scalar& n : numbers) {
    SHOW(x.clone().fill_(n))
    SHOW(x.masked_fill(mask, n))
    SHOW(at::where(mask, x, n))
    SHOW(at::where(mask, n, x))
    SHOW(at::where(mask, n, 1))
    SHOW(x.clamp(n)) SHOW(x.clamp(std::nullopt, n)) SHOW(x.clamp(0, n)) SHOW(x.clamp_min(n)) SHOW(x.clamp_max(n))
    SHOW(x.clone().clamp_(0, n)) SHOW(x.clone().clamp_min_(n)) SHOW(x.clone().clamp_max_(n))
  }
}

CASE(each_scaling_in_place) {
  for (const at::Scalar& n : numbers) SHOW(x.clone() *= n)
}

CASE(each_power) {
  for (const at::Scalar& n : std::initializer_list<at::Scalar>{0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.7, 2.0}) SHOW(x.pow(n))
}

CASE(once_matrices) {
  Tensor bias = x.mm(y.t()), out = at::empty({0}, x.options());
  SHOW(at::addmm(bias, x, y.t()))
  SHOW(bias[0].addmm(x, y.t()))
  SHOW(bias.clone().addmm_(x, y.t()))
  SHOW(at::addmm_out(out, bias.detach(), x.detach(), y.detach().t()))
  SHOW(bias.clone().addmm_(x, y.t(), 0.5, 2))
  SHOW(at::addmm(bias, x, y))
  SHOW(at::addmm(bias, x[0], y))
}

CASE(each_text_argument) {
  SHOW(x.div(2, "floor"))
  SHOW(x.div(-0.3, "trunc"))
  namespace F = torch::nn::functional;
  SHOW(F::pad(x, F::PadFuncOptions({0, 3})))
  SHOW(F::pad(x, F::PadFuncOptions({1, 0, 2, 2}).value(1.5)))
}

CASE(each_reduction) {
  SHOW(x.std(1)) SHOW(x.var(-1)) SHOW(x.var({1})) SHOW(x.std()) SHOW(x.std(false)) SHOW(x.var(0, false, true))
  SHOW(at::std(x, 0)) SHOW(at::var(x, 1)) SHOW(at::std_mean(x, 1)) SHOW(at::var_mean(x, 0))
  SHOW(x.norm()) SHOW(x.norm(1, -1)) SHOW(x.sum(0)) SHOW(x.max(0)) SHOW(x.any()) SHOW(x.cumsum(0, at::kDouble))
}

CASE(once_other_operators) {
  Tensor index = at::arange(2, x.options().dtype(at::kLong)), values = at::empty({0}, x.options()), places = index.clone();
  SHOW(x.clone().true_divide_(y)) SHOW(x.clone().div_(y, "floor")) SHOW(at::leaky_relu(x, 0.3)) SHOW(x.addcmul(x, y, 2))
  SHOW(x.index_add(0, index, y.slice(0, 0, 2), 3)) SHOW(x.index_fill(1, index, 7)) SHOW(index.index_fill(0, index, 7))
  SHOW(x.clone().scatter_(1, index.view({1, 2}), 2.5)) SHOW(x.clone().scatter_(1, index.view({1, 2}), y))
  SHOW(x.clone().add_(y)) SHOW(x.clone().mul_(y)) SHOW(x.to(at::kLong) + 1) SHOW(x.to(at::kHalf).pow(2))
  SHOW(x.to(at::kInt).masked_fill(y > 0, 3)) SHOW((x * y).sin().matmul(y.t()).softmax(1)) SHOW(at::gelu(x, "tanh"))
  SHOW(at::arange(0.1, 2, 0.3, x.options())) SHOW(at::einsum("ij,kj->ik", {x, y})) SHOW(at::cat({x, y}).chunk(2))
  SHOW(std::get<1>(at::max_out(values, places, x.detach(), 1)).is_same(places))
  SHOW(at::mul_outf(x.detach(), y.detach(), values = at::empty({0}, x.options())))
  SHOW(at::zeros({2}, at::kLong, std::nullopt, x.device(), std::nullopt))
  SHOW(at::_foreach_add({x, y}, 2))
}

CASE(once_other_layouts) {
  Tensor rows = x.detach().to_sparse_csr(), sparse = y.detach().to_sparse();
  SHOW((rows + rows).to_dense()) SHOW((sparse * 2 + sparse).to_dense())
  SHOW(c10::str(rows.is_sparse_csr(), rows.is_sparse(), sparse.is_sparse(), sparse.is_mkldnn(), sparse.is_non_overlapping_and_dense()))
  SHOW(x.detach().meta().to(at::kInt) + 1)
}

CASE(once_failures) {
  SHOW(x.select(5, 0)) SHOW(x.view({5})) SHOW(x.mm(y)) SHOW(x.clone().mul_(y.t())) SHOW(at::linalg_inv(at::zeros({2, 2})))
  SHOW(at::empty({int64_t{1} << 60}, x.options().dtype(at::kByte))) SHOW(x.to(at::kBool).neg()) SHOW(x.data_ptr<int>())
  RUN(TORCH_CHECK(false, x.toString(), " and ", x.to(at::kLong).toString()))
  at::NoGradGuard off;
  SHOW(x.sum(7)) SHOW(x.mm(y))
}
