"""Which architectures a project gets for the GPUs that are asked for."""

import pytest
from support.projects import write_project

import hubkernels
from hubkernels.errors import UsageError


def planned(folder, capabilities=(), torch='stable-abi = "2.10"', **options):
    section = f"cuda-capabilities = {list(capabilities)}"
    write_project(folder, {"csrc/k.cu": ""}, backend="cuda", torch=torch, section=section)
    return hubkernels.variants(folder, **options)


@pytest.mark.parametrize(
    ("capabilities", "options", "expected"),
    [
        (["8.0", "8.7", "9.0"], {"hardware": "l4"}, "8.0"),
        (["8.0", "8.7+PTX"], {"archs": "8.9"}, "8.0"),
        (["7.5+PTX", "8.0"], {"archs": "8.7"}, "7.5+PTX"),
        (["8.0"], {"archs": "8.7"}, None),
        (["12.0f"], {"cuda": "12.8"}, None),
        (["9.0", "12.0f"], {"cuda": "12.8"}, "9.0"),
        ([], {"cuda": "12.8", "archs": "12.0f"}, None),
        (["12.0f"], {"archs": "12.1"}, "12.0f"),
        (["10.0f", "12.0a"], {"archs": "10.3,12.1"}, "10.0f"),
        (["10.0", "10.1"], {"cuda": "12.9", "archs": "10.3"}, "10.0"),
        # By default, x86_64 gets no code for GPUs that exist only on Arm boards.
        ([], {}, "7.5 8.0 8.6 8.9 9.0 10.0 12.0+PTX"),
        ([], {"cuda": "12.8"}, "7.0 7.5 8.0 8.6 8.9 9.0 10.0 12.0+PTX"),
        (["8.0", "8.7", "12.0", "12.1+PTX"], {}, "8.0 12.0 12.1+PTX"),
    ],
)
def test_only_code_that_runs_on_the_gpu_and_that_the_toolkit_knows(tmp_path, capabilities, options, expected):
    targets = planned(tmp_path, capabilities, **{"cuda": "13.0", **options}).targets
    assert [" ".join(map(str, target.archs)) for target in targets] == ([expected] if expected else [])


def test_arm_keeps_its_gpus_and_a_section_for_them_alone_still_builds(tmp_path):
    (arm,) = planned(tmp_path, machines="aarch64").targets
    assert {"8.7", "11.0", "12.1+PTX"} <= set(map(str, arm.archs))
    (jetson,) = planned(tmp_path, ["8.7"], cuda="13.0").targets
    assert list(map(str, jetson.archs)) == ["8.7"]


@pytest.mark.parametrize("arch", ["8.0a", "9.0f"])
def test_a_form_that_does_not_exist_is_refused(tmp_path, arch):
    with pytest.raises(UsageError, match="No toolkit knows"):
        planned(tmp_path, archs=arch)


@pytest.mark.parametrize("release", ["2.11", "2.12", "2.13"])
def test_cuda_12_9_is_built_when_it_is_named(tmp_path, release):
    (target,) = planned(
        tmp_path, torch="", abi="aten", cuda="12.9", only=f"torch{release.replace('.', '')}-*"
    ).targets
    assert "-cu129-" in target.variant.name
    assert not any(
        "cu129" in each.variant.name
        for each in hubkernels.variants(tmp_path, torch=release, abi="aten").targets
    )


def test_a_pair_that_torch_does_not_publish_is_skipped_with_those_that_it_does(tmp_path):
    planned(tmp_path, torch="", abi="aten")
    (skipped,) = hubkernels.variants(tmp_path, torch="2.13", cuda="12.8", abi="aten").skipped
    assert skipped.reason == "torch 2.13 is published for CUDA 12.6, 12.9, 13.0, 13.2, not 12.8"


def test_every_list_option_takes_commas(tmp_path):
    joined = planned(tmp_path, only="*cu126*,*cu13[0,2]*", hardware="t4, a100", machines="x86_64,aarch64")
    options = {"only": ["*cu126*", "*cu130*"], "hardware": ["t4", "a100"], "machines": ["x86_64", "aarch64"]}
    assert joined == hubkernels.variants(tmp_path, **options)
    assert len(joined.targets) == 3


def test_torchs_variable_does_not_narrow_a_release(tmp_path, monkeypatch):
    whole = planned(tmp_path)
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0")
    assert hubkernels.variants(tmp_path) == whole
