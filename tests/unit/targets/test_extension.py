from dataclasses import replace

import pytest
from support.projects import Recorder

from hubkernels.errors import UsageError
from hubkernels.paths import DATA
from hubkernels.progress import SILENT
from hubkernels.project.settings import Settings
from hubkernels.release.variant import Variant
from hubkernels.targets.extension import extension_target
from hubkernels.targets.machine import Machine
from hubkernels.targets.matrix import load_matrix
from hubkernels.wheel.kernel import torch_requirement

LAPTOP = Machine("3.11.7", "x86_64-linux", "0.19.3", "2.13.0+cpu", "cpu")
SPACE = Machine("3.10.13", "x86_64-linux", "0.19.3", "2.11.0+cu128", "cuda", "12.8")


def choose_target(here, progress=SILENT, **options):
    target = extension_target(Settings().override(**options), progress, here)
    target.check()
    return target


@pytest.fixture(autouse=True)
def no_list_in_the_environment(monkeypatch):
    monkeypatch.delenv("TORCH_CUDA_ARCH_LIST", raising=False)


@pytest.mark.parametrize(
    ("here", "flags", "expected"),
    [
        (LAPTOP, {}, "torch 2.13, Python 3.11, CUDA 13.0 (7.5, 8.0, 8.6, 8.9, 9.0, 10.0, 12.0+PTX)"),
        (LAPTOP, {"cuda": "12.6"}, "torch 2.13, Python 3.11, CUDA 12.6 (7.5, 8.0, 8.6, 8.9, 9.0+PTX)"),
        (LAPTOP, {"cuda": "12.9", "archs": "12.0f"}, "torch 2.13, Python 3.11, CUDA 12.9 (12.0f)"),
        (LAPTOP, {"cuda": "none", "python": "3.13"}, "torch 2.13, Python 3.13, no CUDA"),
        (LAPTOP, {"hardware": ["zerogpu"]}, "torch 2.13, Python 3.12, CUDA 13.0 (9.0, 12.0)"),
        (LAPTOP, {"hardware": "zerogpu", "torch": "2.8.0"}, "torch 2.8, Python 3.12, CUDA 12.8 (9.0, 12.0)"),
        (
            LAPTOP,
            {"hardware": ["t4,l4"], "archs": ["9.0a"]},
            "torch 2.13, Python 3.11, CUDA 13.0 (7.5, 8.9, 9.0a)",
        ),
        (
            SPACE,
            {"hardware": ["spaces"]},
            "torch 2.11, Python 3.10, CUDA 13.0 (7.5, 8.0, 8.6, 8.9, 9.0, 12.0)",
        ),
        (SPACE, {"hardware": "zerogpu", "cuda": "12.8"}, "torch 2.11, Python 3.10, CUDA 12.8 (9.0, 12.0)"),
        (
            replace(SPACE, torch="2.9.1", backend_version="12.6"),
            {"hardware": "zerogpu"},
            "torch 2.9, Python 3.10, CUDA 12.8 (9.0, 12.0)",
        ),
        (SPACE, {"torch": "2.99", "archs": ["9.0"]}, "torch 2.99, Python 3.10, CUDA 13.2 (9.0)"),
        (
            replace(SPACE, backend_version="13.1"),
            {"archs": "9.0"},
            "torch 2.11, Python 3.10, CUDA 13.0 (9.0)",
        ),
    ],
)
def test_what_is_not_named_follows_the_machine_and_the_hardware(here, flags, expected):
    assert str(choose_target(here, **flags)) == expected


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"torch": "2.5"}, "too old"),
        ({"torch": "new"}, "not a version"),
        ({"torch": "2.11,2.12"}, "one torch at a time"),
        ({"torch": "2.11", "cuda": "12.8", "archs": "12.0f"}, "cannot build for the architecture 12.0f"),
        ({"python": "3.8"}, "no Python 3.8"),
        ({"cuda": "12.8"}, "no torch 2.13 for CUDA 12.8"),
        ({"cuda": "12.6", "hardware": ["zerogpu"]}, "CUDA 12.6 cannot build for the architecture 12.0"),
        ({"archs": ["sm_90"]}, "not a CUDA architecture"),
        ({"hardware": ["zero"]}, "not hardware"),
    ],
)
def test_an_impossible_target_is_refused(flags, said):
    with pytest.raises(UsageError, match=said):
        choose_target(LAPTOP, **flags)


def test_a_named_version_wins_over_the_hardware_with_a_warning():
    target = choose_target(LAPTOP, torch="2.14", hardware=["zerogpu"], progress=(progress := Recorder()))
    assert target.torch == (2, 14)
    assert progress.notes == ["warning: zerogpu has torch 2.8, 2.9, 2.10, 2.11, 2.12, 2.13, and not 2.14"]


def test_torchs_own_variable_counts_unless_a_flag_names_gpus(monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0;8.6 9.0+PTX")
    assert str(choose_target(LAPTOP)).endswith("(8.0, 8.6, 9.0+PTX)")
    assert str(choose_target(LAPTOP, hardware=["t4"])).endswith("(7.5)")


def test_the_data_fits_the_matrix():
    assert all(load_matrix().usual_cuda(torch) in cudas for torch, cudas in load_matrix().torch.items())
    assert all((DATA / "locks" / f"cuda-extras-{cuda}.txt").exists() for cuda in load_matrix().toolkits)


@pytest.mark.parametrize(
    ("frameworks", "expected"),
    [
        (["torch211-cxx11"], "torch==2.11.*"),
        (["torch29-cxx11", "torch211-cxx11"], "torch>=2.9,!=2.10.*,<2.12"),
        (["torch-stable-abi210", "torch213-cxx11"], "torch>=2.10"),
        (["torch-stable-abi210", "torch28-cxx11"], "torch>=2.8,!=2.9.*"),
    ],
)
def test_a_kernels_wheel_admits_each_torch_that_a_variant_serves(frameworks, expected):
    variants = [Variant.parse(f"{framework}-cpu-x86_64-linux") for framework in frameworks]
    assert torch_requirement(variants) == expected
    assert torch_requirement([*variants, Variant.parse("torch-universal")]) == "torch"
