"""What the user is told for the errors of gcc and nvcc that old packages meet."""

import pytest
from support.projects import write_files

from hubkernels.compile.wrappers.missing_includes import forgotten_headers
from hubkernels.paths import DATA, read_data
from hubkernels.sources.package import open_source
from hubkernels.wheel.remedies import header_remedy, known_remedy


@pytest.mark.parametrize(
    ("error", "headers"),
    [
        ('error: identifier "uint32_t" is undefined', ["cstdint"]),
        ('error: namespace "std" has no member "uintptr_t"', ["cstdint"]),
        ("error: \u2018uint8_t\u2019 does not name a type", ["cstdint"]),
        ('error: identifier "FLT_MAX" is undefined', ["cfloat"]),
        ("error: 'numeric_limits' is not a member of 'std'", ["limits"]),
        ('error: namespace "thrust" has no member "sort_by_key"', ["thrust/sort.h"]),
        ("error: '_mm_add_ps' was not declared in this scope", ["x86intrin.h"]),
        ("error: 'sort' was not declared in this scope", []),
        ("warning: 'uint32_t' was not declared", []),
    ],
)
def test_an_undeclared_standard_name_gives_its_header(error, headers):
    assert forgotten_headers(f"a.cu(3): {error}", "a.cu") == headers


@pytest.mark.parametrize(
    ("error", "fix"),
    [
        (
            'conversion function from "const at::DeprecatedTypeProperties" to "c10::ScalarType" exists',
            "x.scalar_type()",
        ),
        ("cannot convert 'const at::DeprecatedTypeProperties' to 'c10::ScalarType'", "--abi stable"),
        ("fatal error: THC/THC.h: No such file or directory", "--abi stable"),
        ('identifier "AT_CHECK" is undefined', "-DAT_CHECK=TORCH_CHECK"),
        ("inlining failed in call to 'always_inline' 'f': target specific option mismatch", "x86-64-v3"),
        (
            'no suitable constructor exists to convert from "float" to "__half"',
            "-U__CUDA_NO_HALF_CONVERSIONS__",
        ),
        ('no operator "=" matches these operands\n  operand types are: __half = float', "HALF_OPERATORS"),
        ("ptxas k.ptx, line 9; error   : Instruction 'wgmma.fence' not supported on .target 'sm_90'", "9.0a"),
        ("Instruction 'wgmma.fence' not supported on .target 'sm_120'", "drop `--for` and `--arch`"),
        ("texture is not a template", "cudaTextureObject_t"),
        ('class "cudaDeviceProp" has no member "clockRate"', "CUDA 13 has removed"),
    ],
)
def test_a_known_error_has_its_fix(error, fix):
    assert fix in known_remedy(f"a.cu(3): error: {error}")


def test_another_error_has_none():
    assert known_remedy("a.cu(3): error: expected a ';'") is None


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("google/dense_hash_map", "sparsehash"),
        ("glm/glm.hpp", "glm"),
        ("Eigen/Dense", "eigen"),
        ("eigen3/Eigen/Core", "eigen"),
        ("boost/config.hpp", "boost"),
        ("cudnn.h", "cudnn"),
        ("nccl.h", "nccl"),
    ],
)
def test_a_missing_header_names_the_option_that_brings_it(tmp_path, header, name):
    assert f"`--headers {name}`" in header_remedy(
        header, open_source(write_files(tmp_path, {"setup.py": ""}))
    )
    assert name in read_data("headers")
    assert (DATA / "locks" / f"headers-{name}.txt").exists()


def test_an_empty_submodule_is_the_first_suspect(tmp_path):
    modules = '[submodule "a"]\n\tpath = third/a\n[submodule "b"]\n\tpath = third/b\n'
    root = write_files(tmp_path, {"setup.py": "", ".gitmodules": modules, "third/b/b.h": ""})
    assert "third/a is empty. An archive leaves submodules out" in header_remedy("a.h", open_source(root))
    write_files(root, {".git/HEAD": ""})
    assert "git submodule update --init --recursive" in header_remedy("a.h", open_source(root))
    write_files(root, {"third/a/other.h": ""})
    assert "`--include`" in header_remedy("a.h", open_source(root))
