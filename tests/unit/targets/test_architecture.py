from dataclasses import replace

import pytest

from hubkernels.errors import LoadError
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.gpus import FUTURE_GPU, known_gpus, lost_gpus
from hubkernels.targets.here import request_here
from hubkernels.targets.machine import Machine
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version

SERVER = Machine("3.12.0", "x86_64-linux", "0.19.3", "2.11.0", "cuda", "12.8", None, None, (), ())


def parse(text):
    return list(map(Architecture.parse, text.split()))


def test_machine_code_runs_where_torch_says():
    import torch

    table = getattr(torch.cuda, "DEVICE_REQUIREMENT", None)
    if not table:
        pytest.skip("this torch has no table of what runs where")
    gpus = {*(Version(*divmod(code, 10)) for code in table), *known_gpus(), Version(8, 8), Version(13, 0)}
    for code, devices in table.items():
        arch = Architecture(Version(*divmod(code, 10)))
        for gpu in gpus:
            if (code, gpu.compact) == (110, "101"):
                continue  # One GPU with two numbers. A driver that gives the old one runs no code of CUDA 13.
            assert arch.runs_on(gpu) == (int(gpu.compact) in devices), f"{arch} on {gpu}"


def test_nobody_loses_a_gpu_by_the_shorter_defaults_for_x86_64():
    for toolkit in load_matrix().toolkits.values():
        assert lost_gpus(toolkit.default_archs("aarch64"), toolkit.default_archs("x86_64"), "x86_64") == []


@pytest.mark.parametrize(
    ("before", "now", "machine", "lost"),
    [
        ("8.0 8.7", "8.0", "aarch64", [(8, 7)]),
        ("8.0 8.7", "8.0", None, [(8, 7)]),
        ("8.0 8.7", "8.6", "x86_64", [(8, 0)]),
        ("12.0 12.1+PTX", "12.0", "x86_64", [FUTURE_GPU]),
    ],
)
def test_a_gpu_that_can_be_in_the_machine_counts_as_lost(before, now, machine, lost):
    assert lost_gpus(parse(before), parse(now), machine) == lost


@pytest.mark.parametrize(
    ("cuda", "gpus", "toolkit", "archs"),
    [
        ("12.8", ("8.9", "9.0"), (12, 8), "8.9 9.0"),
        ("12.8", ("10.3", "11.0", "12.1"), (12, 8), "10.0 10.1 12.0"),
        ("13.1", ("8.8",), (13, 0), "8.6"),
        ("12.4", ("12.0",), (12, 6), "9.0+PTX"),
        ("13.0", (), (13, 0), "7.5"),
    ],
)
def test_a_build_for_this_process_follows_its_torch_and_gpus(monkeypatch, cuda, gpus, toolkit, archs):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.5")
    request = request_here(replace(SERVER, backend_version=cuda, capabilities=gpus))
    assert (request.cuda, list(request.archs)) == ((toolkit,), parse(archs))


@pytest.mark.parametrize(("cuda", "said"), [("11.8", "no compiler"), ("13.0", "a GPU of 7.0")])
def test_a_process_that_nothing_can_be_built_for_is_told_why(cuda, said):
    with pytest.raises(LoadError, match=said):
        request_here(replace(SERVER, backend_version=cuda, capabilities=("7.0",)))


@pytest.mark.parametrize(
    ("archs", "machine", "lowest", "expected"),
    [
        ("7.0 9.0a", "x86_64", None, "12.6"),
        ("7.0 12.0+PTX", "x86_64", None, "12.8"),
        ("7.0 12.0f", "x86_64", None, "12.9"),
        ("9.0", "x86_64", "12.7", "12.8"),
        ("9.0", "aarch64", None, "13.0"),
        ("7.0", "x86_64", "13.0", "None"),
        ("7.0 11.0", "x86_64", None, "None"),
    ],
)
def test_the_oldest_toolkit_that_has_them_all(archs, machine, lowest, expected):
    wanted = [Architecture.parse(text) for text in archs.split()]
    assert str(load_matrix().oldest_toolkit(wanted, machine, lowest and Version.parse(lowest))) == expected
