"""What the bridge lacks does not compile, and `find_gaps` names it from the real compilers' errors."""

import subprocess

import pytest
from support.bridge_builds import TORCH, bridge_flags

from hubkernels.bridge import Gap, find_gaps
from hubkernels.targets.version import Version
from hubkernels.toolchain.cuda import cuda_toolkit
from hubkernels.toolchain.host import host_compiler

pytestmark = pytest.mark.slow

# One line of source each, and what it lacks.
USES = [
    ("#include <torch/all.h>", None),
    ("void a() { at::getCPUAllocator(); }", "at::getCPUAllocator"),
    ("void b(at::Tensor x) { x.requires_grad(); }", None),
    ("void c(const torch::Tensor& x) { x.sym_numel(); }", "at::Tensor::sym_numel"),
    ("at::TensorIterator d;", "at::TensorIterator"),
    ("void e(at::Tensor x) { at::addmm(x, x, 0.5, 2); }", "at::addmm with these arguments"),
    ("void f() { torch::arange(0, 1, 2, 3, 4); }", "torch::arange with these arguments"),
    ("void g(at::Tensor x) { x.clamp(); }", None),
    ("void h() { torch::jit::load(); }", "torch::jit"),
    ("void i() { TORCH_RETHROW(1); }", "TORCH_RETHROW"),
    ("void j() { a_typing_error(); }", None),
]


def compile_errors(tmp_path, compiler, source, *, fails=True):
    gcc = host_compiler().cxx
    name = "kernel.cu" if compiler == "nvcc" else "kernel.cpp"
    (tmp_path / name).write_text(source)
    command = [gcc, "-fsyntax-only"]
    if compiler == "nvcc":
        root = cuda_toolkit(Version(13, 0)).root
        headers = root / "targets" / "x86_64-linux" / "include"
        command = [root / "bin" / "nvcc", f"-ccbin={gcc}", f"-I{headers}", f"-I{headers}/cccl", "-c"]
    done = subprocess.run([*command, *bridge_flags(), name], cwd=tmp_path, capture_output=True, text=True)
    assert bool(done.returncode) == fails, done.stderr
    return name, done.stdout + done.stderr


@pytest.mark.parametrize("compiler", ["gcc", "nvcc"])
def test_names(tmp_path, compiler):
    file, errors = compile_errors(tmp_path, compiler, "\n".join(line for line, _ in USES))
    expected = [Gap(name, file, number) for number, (_, name) in enumerate(USES, 1) if name]
    assert find_gaps(errors) == expected


def test_a_name_outside_the_limited_api_needs_python(tmp_path):
    source = (
        "#define Py_LIMITED_API 0x030A0000\n#include <Python.h>\nPy_buffer view;\nPyTypeObject type = {};\n"
    )
    file, errors = compile_errors(tmp_path, "gcc", source)
    assert find_gaps(errors) == [Gap("Py_buffer", file, 3, True), Gap("PyTypeObject", file, 4, True)]


def test_headers(tmp_path):
    source = "#include <ATen/TensorIterator.h>\n\n#include <ATen/Removed.h>\n"
    file, errors = compile_errors(tmp_path, "gcc", source)
    expected = [f"{file}:1: <ATen/TensorIterator.h>", f"{file}:3: <ATen/Removed.h>"]
    assert [str(gap) for gap in find_gaps(errors)] == expected
    # A build reaches torch's headers through a link in its workspace.
    linked = errors.replace(f"{TORCH}/include", "tools/torch-stable-abi")
    assert [str(gap) for gap in find_gaps(linked)] == expected


@pytest.mark.parametrize("compiler", ["gcc", "nvcc"])
def test_a_signature_that_the_c_abi_cannot_carry(tmp_path, compiler):
    source = '#include <torch/library.h>\nTORCH_LIBRARY(a, m) {\n  m.def("f", [](at::TypeMeta) {});\n}\n'
    file, errors = compile_errors(tmp_path, compiler, source)
    assert find_gaps(errors) == [Gap("c10::TypeMeta in an operator's signature", file, 3)]


def test_a_header_with_no_guard_may_follow_one_that_has_included_it(tmp_path):
    source = "#include <ATen/cuda/CUDAGeneratorImpl.h>\n#include <ATen/cuda/detail/UnpackRaw.cuh>\n"
    compile_errors(tmp_path, "nvcc", source, fails=False)
