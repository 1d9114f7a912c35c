import struct

import pytest
from support.findings import assert_only

from hubkernels.binaries.elf import section
from hubkernels.binaries.gpu_code import read_architectures

CUDA_13 = "torch-stable-abi210-cu130-x86_64-linux"


@pytest.mark.parametrize(
    ("cuda", "groups", "flags", "expected"),
    [
        ("12.6", ["sm_75,sm_90a", "sm_86,compute_86"], [], "7.5 8.6+PTX 9.0a"),
        ("12.8", ["sm_100a,compute_120"], ["-Xfatbin=-compress-all"], "10.0a 12.0+PTX"),
        ("13.0", ["sm_90,sm_90a,sm_100f,compute_121"], ["-Xfatbin=-compress-all"], "9.0 9.0a 10.0f 12.1+PTX"),
    ],
)
def test_architectures_are_those_given_to_nvcc(gpu_library, tmp_path, cuda, groups, flags, expected):
    (tmp_path / "k.so").write_bytes(gpu_library(cuda, *groups, flags=flags))
    assert " ".join(map(str, read_architectures(tmp_path / "k.so"))) == expected


def test_relocatable_device_code_needs_a_device_link(check, gpu_library):
    report = check(gpu_library("13.0", "sm_80", flags=["-rdc=true"]), CUDA_13, archs=["8.0"])
    errors = [each for each in report.findings if each.severity == "error"]
    assert [(each.rule, "__cudaRegisterLinkedBinary" in each.message) for each in errors] == [
        ("device-link", True)
    ]


def test_true_metadata_passes_and_names_the_gpus(check, ampere):
    report = check(ampere, CUDA_13, archs=["8.0", "8.6"])
    assert (report.findings, report.architectures) == ([], ["8.0"])
    assert report.gpus == ["Ampere (A100, A30, A10, A40, RTX 30)", "Ada (L4, L40S, RTX 40)"]


@pytest.mark.parametrize(
    ("archs", "words"),
    [
        (["8.0", "9.0"], "declares 9.0, but the binary holds only 8.0"),
        (["8.0+PTX"], "does not run on 9.0"),
        (["8.0", "sm_90"], "not a CUDA architecture"),
        (None, "declares no architecture"),
    ],
)
def test_metadata_that_promises_more_than_the_binary(check, ampere, archs, words):
    assert_only(check(ampere, CUDA_13, archs=archs), "gpu-code", words)


def test_harmless_differences_are_warnings(check, ampere, library):
    assert_only(check(ampere, CUDA_13, archs=["8.6"]), "gpu-code", "leaves out 8.0", severity="warning")
    assert_only(check(library(), CUDA_13, archs=["9.0"]), "gpu-code", "no GPU code", severity="warning")


@pytest.mark.parametrize(("offset", "value"), [(8, 1 << 40), (24, 1 << 40), (20, 0)])
def test_a_damaged_container_gets_a_finding(check, ampere, tmp_path, offset, value):
    (tmp_path / "k.so").write_bytes(ampere)
    with section(tmp_path / "k.so", ".nv_fatbin") as (_, place):
        damaged = bytearray(ampere)
        struct.pack_into("<Q", damaged, place.start + offset, value)
    assert_only(check(bytes(damaged), CUDA_13, archs=["8.0"]), "binary", "GPU code")


def test_rocm_targets(check, library):
    bundle = (
        "__CLANG_OFFLOAD_BUNDLE__ hipv4-amdgcn-amd-amdhsa--gfx90a:xnack- hipv4-amdgcn-amd-amdhsa--gfx1100"
    )
    binary = library(f'[[gnu::used, gnu::section(".hip_fatbin")]] const char code[] = "{bundle}";')
    name = "torch-stable-abi210-rocm71-x86_64-linux"
    good = check(binary, name, archs=["gfx90a", "gfx1100"])
    assert (good.findings, good.gpus) == ([], ["gfx1100", "gfx90a"])
    assert_only(check(binary, name, archs=["gfx942"]), "gpu-code", "declares gfx942")
