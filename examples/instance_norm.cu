// Instance norm in the style of `load_inline`: one file, with its bindings and no includes.
// `hubkernels publish examples/instance_norm.cu --repo me/instance-norm` puts it on a hub.

constexpr int kThreads = 256;

// Every thread of the block gets the sum.
__device__ float block_sum(float value) {
  __shared__ float of_warp[kThreads / 32];
  for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(0xffffffff, value, offset);
  __syncthreads();  // An earlier sum may still be read.
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  float sum = 0;
  for (int warp = 0; warp < kThreads / 32; warp++) sum += of_warp[warp];
  return sum;
}

struct Statistics {
  float mean, scale;
};

// Two passes, so that a large mean does not swallow the variance.
template <typename T>
__device__ Statistics statistics_of(const T* plane, int64_t size, float eps) {
  float sum = 0, squares = 0;
  for (int64_t i = threadIdx.x; i < size; i += kThreads) sum += float(plane[i]);
  float mean = block_sum(sum) / size;
  for (int64_t i = threadIdx.x; i < size; i += kThreads) {
    float deviation = float(plane[i]) - mean;
    squares += deviation * deviation;
  }
  return {mean, rsqrtf(block_sum(squares) / size + eps)};
}

// One block takes one plane.
template <typename T>
__global__ void forward_kernel(const T* x, T* y, int64_t size, float eps) {
  x += blockIdx.x * size;
  y += blockIdx.x * size;
  auto [mean, scale] = statistics_of(x, size, eps);
  for (int64_t i = threadIdx.x; i < size; i += kThreads) y[i] = T((float(x[i]) - mean) * scale);
}

template <typename T>
__global__ void backward_kernel(const T* dy, const T* x, T* dx, int64_t size, float eps) {
  dy += blockIdx.x * size;
  x += blockIdx.x * size;
  dx += blockIdx.x * size;
  auto [mean, scale] = statistics_of(x, size, eps);
  float sum = 0, weighted = 0;
  for (int64_t i = threadIdx.x; i < size; i += kThreads) {
    sum += float(dy[i]);
    weighted += float(dy[i]) * (float(x[i]) - mean) * scale;
  }
  sum = block_sum(sum) / size;
  weighted = block_sum(weighted) / size;
  for (int64_t i = threadIdx.x; i < size; i += kThreads) {
    dx[i] = T((float(dy[i]) - sum - (float(x[i]) - mean) * scale * weighted) * scale);
  }
}

torch::Tensor checked(const torch::Tensor& x) {
  TORCH_CHECK(x.is_cuda(), "instance_norm needs a tensor on a GPU");
  TORCH_CHECK(x.dim() >= 3 && x.numel() > 0, "instance_norm needs a non-empty tensor of (N, C, ...)");
  TORCH_CHECK(x.scalar_type() != torch::kDouble, "instance_norm computes in float32");
  return x.contiguous();
}

torch::Tensor forward(torch::Tensor x, double eps) {
  x = checked(x);
  c10::cuda::CUDAGuard guard(x.device());
  auto y = torch::empty_like(x);
  int64_t planes = x.size(0) * x.size(1);
  AT_DISPATCH_FLOATING_TYPES_AND2(torch::kHalf, torch::kBFloat16, x.scalar_type(), "forward", [&] {
    forward_kernel<<<planes, kThreads, 0, at::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), x.numel() / planes, eps);
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return y;
}

torch::Tensor backward(torch::Tensor dy, torch::Tensor x, double eps) {
  x = checked(x);
  dy = checked(dy);
  TORCH_CHECK(dy.sizes() == x.sizes() && dy.device() == x.device(), "dy and x must match");
  c10::cuda::CUDAGuard guard(x.device());
  auto dx = torch::empty_like(x);
  int64_t planes = x.size(0) * x.size(1);
  AT_DISPATCH_FLOATING_TYPES_AND2(torch::kHalf, torch::kBFloat16, x.scalar_type(), "backward", [&] {
    backward_kernel<<<planes, kThreads, 0, at::cuda::getCurrentCUDAStream()>>>(
        dy.data_ptr<scalar_t>(), x.data_ptr<scalar_t>(), dx.data_ptr<scalar_t>(), x.numel() / planes, eps);
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return dx;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("forward", &forward, "Normalizes each plane of x.", py::arg("x"), py::arg("eps") = 1e-5);
  m.def("backward", &backward, "The gradient of x.", py::arg("dy"), py::arg("x"), py::arg("eps") = 1e-5);
}
