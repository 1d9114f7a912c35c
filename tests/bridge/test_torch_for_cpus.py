"""A bridged CUDA binary loads under a torch for CPUs, where only its calls of CUDA fail."""

import pytest
import torch
from support.projects import load_library, write_project

import hubkernels

CALLS = [
    "at::cuda::getCurrentCUDAStream()",
    "at::cuda::CUDAGuard guard(0)",
    "at::cuda::CUDAStreamGuard guard(at::cuda::getDefaultCUDAStream(0))",
    "at::cuda::setCurrentCUDAStream(at::cuda::getDefaultCUDAStream(0))",
    "at::cuda::getDefaultCUDAStream(0).synchronize()",
    "at::cuda::getCurrentDeviceProperties()",
    "at::cuda::getCurrentCUDABlasHandle()",
    "c10::cuda::CUDACachingAllocator::raw_alloc(8)",
    "C10_CUDA_CHECK(cudaErrorInvalidValue)",
]
CASES = "\n".join(f"if (which == {number}) {{ {call}; }}" for number, call in enumerate(CALLS))
SOURCE = f"""
#include <ATen/cuda/CUDAContext.h>
#include <torch/library.h>
// The bridge reads a part of this for complex numbers, and must leave the rest to be read.
#include <thrust/type_traits/is_trivially_relocatable.h>
static_assert(thrust::is_trivially_relocatable<thrust::complex<float>>::value);
__global__ void kernel(c10::complex<float>* x) {{ *x = std::pow(std::sqrt(*x), std::abs(std::acos(*x))); }}

TORCH_LIBRARY(for_cpus, m) {{
  m.def("devices() -> int", []() -> int64_t {{ return at::cuda::getNumGPUs(); }});
  m.def("call(int which) -> ()", [](int64_t which) {{ {CASES} }});
}}
"""


@pytest.mark.slow
@pytest.mark.skipif(bool(torch.version.cuda), reason="needs a torch for CPUs")
def test_a_cuda_kernel_loads_and_says_what_it_lacks(tmp_path):
    project = write_project(tmp_path, {"kernel.cu": SOURCE}, backend="cuda", torch="")
    (variant,) = hubkernels.build(project, abi="stable", cuda=["13.0"], archs=["9.0"]).variants
    assert hubkernels.check(variant.path).passed

    load_library(variant.path)
    assert torch.ops.for_cpus.devices() == 0
    for which in range(len(CALLS)):
        with pytest.raises(RuntimeError, match="the installed torch is for CPUs"):
            torch.ops.for_cpus.call(which)
