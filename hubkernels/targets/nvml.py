"""Asks the driver's management library about GPUs. Unlike CUDA, it leaves a process free to fork."""

import functools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from hubkernels.targets.version import Version


class Gpu(NamedTuple):
    name: str
    capability: Version
    uuid: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.capability})"


class Driver(NamedTuple):
    version: str
    cuda: Version  # The newest CUDA that it supports.
    gpus: tuple[Gpu, ...]  # In the order of the PCI bus.


@functools.cache
def read_driver() -> Driver | None:
    """None where there is no working NVIDIA driver."""
    import pynvml as nvml  # Most commands never need this slow import.

    with suppress(nvml.NVMLError), ExitStack() as session:
        nvml.nvmlInit()
        session.callback(nvml.nvmlShutdown)
        gpus = []
        for index in range(nvml.nvmlDeviceGetCount()):
            with suppress(nvml.NVMLError):  # This process may not use that GPU.
                device = nvml.nvmlDeviceGetHandleByIndex(index)
                capability = Version(*nvml.nvmlDeviceGetCudaComputeCapability(device))
                gpus.append(Gpu(nvml.nvmlDeviceGetName(device), capability, nvml.nvmlDeviceGetUUID(device)))
        major, rest = divmod(nvml.nvmlSystemGetCudaDriverVersion(), 1000)
        return Driver(nvml.nvmlSystemGetDriverVersion(), Version(major, rest // 10), tuple(gpus))
    return None


def visible(gpus: Sequence[Gpu], environment: Mapping[str, str]) -> list[Gpu]:
    """The GPUs that CUDA may show this process: all of them, where only CUDA could tell which."""
    setting = environment.get("CUDA_VISIBLE_DEVICES")
    if setting is None:
        return list(gpus)
    # By default CUDA counts the fastest first, which matters only among GPUs of different kinds.
    countable = environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or len({gpu.name for gpu in gpus}) == 1
    chosen = []
    for entry in map(str.strip, setting.split(",")):
        is_index = entry.isdecimal() and int(entry) < len(gpus)
        if entry.startswith("MIG-") or (is_index and not countable):
            return list(gpus)
        named = [gpu for gpu in gpus if entry.startswith("GPU-") and gpu.uuid.startswith(entry)]
        if not is_index and len(named) != 1:
            break  # So does CUDA, at the first entry that names no GPU.
        chosen.append(gpus[int(entry)] if is_index else named[0])
    return chosen
