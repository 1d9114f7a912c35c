"""What a binary needs of its user's CUDA, read from real binaries."""

from itertools import pairwise

import pytest
from support.findings import assert_only

from hubkernels.binaries.cuda_needs import cuda_faults, cuda_ties
from hubkernels.binaries.elf import read_library
from hubkernels.binaries.gpu_code import read_ptx_toolkit, read_toolkit_major
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version
from hubkernels.toolchain.cuda import cuda_toolkit

pytestmark = pytest.mark.slow


@pytest.fixture
def saved(tmp_path):
    def save(binary):
        (tmp_path / "k.so").write_bytes(binary)
        return tmp_path / "k.so"

    return save


def faults(binary, cuda):
    return " ".join(cuda_faults(binary, Version.parse(cuda)))


def text(string):
    return f'const char* name() {{ return "{string}"; }}'


@pytest.mark.parametrize(
    ("options", "ties"),
    [
        ({"needs": ["libcuda.so.1", "libtorch_cuda.so"], "uses": ["cuInit"]}, []),
        ({"source": text("cublasCreate failed")}, []),
        ({"needs": ["libcublas.so.12"], "uses": ["cublasSgemm_v2"]}, ["libcublas.so.12"]),
        ({"needs": ["libcudart.so.13"]}, ["libcudart.so.13"]),
        ({"source": text("libnvrtc.so.12")}, ["libnvrtc.so.12"]),
        ({"source": text("libnvrtc.so.%d")}, ["libnvrtc.so"]),
        ({"source": text("cufftPlan1d")}, ["cufftPlan1d"]),
        ({"uses": ["cudaMalloc"]}, ["cudaMalloc"]),
        ({"uses": ["torch_get_current_cuda_blas_handle"]}, ["torch_get_current_cuda_blas_handle"]),
        ({"uses": ["_ZN2at4cuda26getCurrentDevicePropertiesEv"]}, ["at::cuda::getCurrentDeviceProperties"]),
    ],
)
def test_what_ties_a_binary_to_one_cuda(library, saved, options, ties):
    assert [tie.split()[0] for tie in cuda_ties(saved(library(**options)))] == ties


def test_a_library_that_is_opened_must_be_of_the_users_cuda(library, saved):
    binary = saved(library(text("libnvrtc.so.12")))
    assert not faults(binary, "12.6") and "libnvrtc.so.12 of another CUDA than 13" in faults(binary, "13.0")


def test_a_function_of_a_later_driver(library, saved):
    binary = saved(library(uses=["cuMemcpyBatchAsync"], needs=["libcuda.so.1"]))
    assert "cuMemcpyBatchAsync, which CUDA has only from 12.8" in faults(binary, "12.6")
    assert not faults(binary, "12.8") and not faults(binary, "13.0")


@pytest.mark.parametrize(("cuda", "ptx"), [("12.6", "12.5"), ("12.8", "12.8"), ("13.0", "13.0")])
def test_gpu_code_tells_its_toolkit(gpu_library, saved, cuda, ptx):
    assert read_toolkit_major(saved(gpu_library(cuda, "sm_80"))) == int(cuda[:2])
    binary = saved(gpu_library(cuda, "compute_80"))
    assert (read_toolkit_major(binary), str(read_ptx_toolkit(binary))) == (int(cuda[:2]), ptx)
    assert not faults(binary, cuda)


def test_code_that_an_older_driver_cannot_load(gpu_library, ampere, saved):
    assert "GPU code of CUDA 13" in faults(saved(ampere), "12.8")
    assert "only PTX of CUDA 12.8 for 9.0," in faults(saved(gpu_library("12.8", "sm_80,compute_80")), "12.6")
    # Every driver for a GPU after 9.0 reads that PTX.
    assert not faults(saved(gpu_library("12.8", "sm_90,compute_90")), "12.6")


def test_check_holds_a_binary_to_the_cuda_in_its_variants_name(check, library, ampere):
    old, new = (f"torch-stable-abi210-cu{cuda}-x86_64-linux" for cuda in (126, 130))
    assert_only(check(library(text("libnvrtc.so.12")), new), "cuda-version", "libnvrtc.so.12")
    assert not check(library(text("libnvrtc.so.12")), old).findings
    relinked = ampere.replace(
        b"libcudart.so.13", b"libcudart.so.12"
    )  # This leaves only its GPU code to tell.
    assert_only(check(relinked, old, archs=["8.0"]), "cuda-version", "GPU code of CUDA 13")


@pytest.mark.parametrize("newest", ["12.8", pytest.param("12.9", marks=pytest.mark.slow)])
def test_the_new_functions_are_those_of_the_stubs(newest):
    def exports(version):
        stubs = (cuda_toolkit(version).libraries / "stubs").glob("*.so")
        return {each.name for stub in stubs for each in read_library(stub).definitions}

    toolkits, version = load_matrix().toolkits, Version.parse(newest)
    before = {new: old for old, new in pairwise(sorted(toolkits))}[version]
    listed = {name for name in exports(version) if name.startswith(toolkits[version].new_functions)}
    assert listed == exports(version) - exports(before)
