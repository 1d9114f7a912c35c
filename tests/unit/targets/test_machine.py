import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from hubkernels.client.advice import other_torch
from hubkernels.targets.machine import Machine, this_machine
from hubkernels.targets.nvml import Gpu, visible
from hubkernels.targets.version import Version

A100, SECOND_A100 = Gpu("A100", Version(8, 0), "GPU-aa1"), Gpu("A100", Version(8, 0), "GPU-aa2")
H100 = Gpu("H100", Version(9, 0), "GPU-bb")


@pytest.mark.parametrize(
    ("gpus", "setting", "order", "expected"),
    [
        ([A100, H100], None, None, [A100, H100]),
        ([A100, H100], "", None, []),
        ([A100, H100], "-1", None, []),
        ([A100, H100], "GPU-b", None, [H100]),
        ([A100, H100], "0", None, [A100, H100]),  # Only CUDA knows which it counts first.
        ([A100, H100], "1", "PCI_BUS_ID", [H100]),
        ([A100, SECOND_A100], "1, 7,0", None, [SECOND_A100]),
        ([A100, SECOND_A100], "GPU-aa", None, []),
        ([H100], "MIG-1234", None, [H100]),
    ],
)
def test_visible_gpus(gpus, setting, order, expected):
    environment = {"CUDA_VISIBLE_DEVICES": setting, "CUDA_DEVICE_ORDER": order}
    assert (
        visible(gpus, {name: value for name, value in environment.items() if value is not None}) == expected
    )


def test_this_machine_is_the_same_without_importing_torch():
    code = (
        "import sys; from hubkernels.targets.machine import this_machine;"
        "print(this_machine(), {'torch', 'kernels'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{this_machine()} set()\n"
    assert this_machine().torch == torch.__version__


@pytest.mark.parametrize(
    ("system", "processor", "expected"),
    [("Darwin", "arm64", "aarch64-darwin"), ("Windows", "AMD64", "x86_64-windows")],
)
def test_the_platform_is_spelt_as_in_variant_names(monkeypatch, system, processor, expected):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: processor)
    assert this_machine().platform == expected


MACHINE = Machine(
    "3.12", "x86_64-linux", "0.19", "2.9.1+cu128", "cuda", "12.8", "570", "12.8", ("H100",), ("9.0",)
)


@pytest.mark.parametrize(
    ("machine", "names", "expected"),
    [
        (
            MACHINE,
            ["torch212-cxx11-cu128", "torch210-cxx11-cu126", "torch29-cxx11-cpu"],
            "2.10 built for CUDA 12.6",
        ),
        (MACHINE, ["torch29-cxx11-cu130", "torch212-cxx11-cu128"], "2.12 built for CUDA 12.8"),
        (replace(MACHINE, torch="2.13.0a0+git1"), ["torch-stable-abi210-cu130"], "2.13 built for CUDA 13.0"),
        (replace(MACHINE, gpus=()), ["torch29-cxx11-cpu"], "2.9 built for the CPU"),
        (replace(MACHINE, platform="aarch64-linux"), ["torch210-cxx11-cu128"], None),
        (MACHINE, ["torch29-cxx11-rocm64", "nonsense"], None),
    ],
)
def test_the_nearest_torch_that_the_driver_can_run(machine, names, expected):
    advice = other_torch(machine, [f"{name}-x86_64-linux" for name in names])
    assert advice.startswith(f"torch {expected}") if expected else advice is None
