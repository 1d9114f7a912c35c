"""This machine: its Python, its torch and its GPUs. Finding out imports no torch and initializes no CUDA."""

import importlib.util
import os
import platform
import runpy
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from hubkernels.errors import UsageError
from hubkernels.targets.nvml import Gpu, read_driver, visible
from hubkernels.targets.processors import this_platform
from hubkernels.targets.version import Version


@dataclass(frozen=True)
class Machine:
    python: str  # Such as 3.12.1. A free-threaded Python ends in "t".
    platform: str  # As variant names end: x86_64-linux.
    kernels: str
    torch: str
    backend: str  # What torch was built for: cpu, cuda, rocm, metal or xpu.
    backend_version: str | None = None
    driver: str | None = None
    driver_cuda: str | None = None
    gpus: tuple[str, ...] = ()  # Those that CUDA_VISIBLE_DEVICES leaves, each as "NVIDIA H100 (9.0)".
    capabilities: tuple[str, ...] = ()

    @property
    def torch_version(self) -> Version:
        return Version.of_release(self.torch)

    @property
    def cuda(self) -> Version | None:
        """The CUDA that torch was built for."""
        return Version.parse(str(self.backend_version)) if self.backend == "cuda" else None

    @property
    def python_version(self) -> Version | None:
        """None for a free-threaded Python, because its ABI is not that of the version."""
        return None if self.python.endswith("t") else Version.of_release(self.python)

    def __str__(self) -> str:
        backend = f"{self.backend} {self.backend_version or ''}".strip()
        driver = f"{self.driver} (up to CUDA {self.driver_cuda})" if self.driver else "no NVIDIA driver"
        gpus = ", ".join(f"{self.gpus.count(gpu)} × {gpu}" for gpu in dict.fromkeys(self.gpus))
        return (
            f"torch    {self.torch}, built for {backend}\n"
            f"driver   {driver}\n"
            f"GPU      {gpus or 'none visible'}\n"
            f"system   {self.platform}, Python {self.python}, kernels {self.kernels}"
        )


def this_machine() -> Machine:
    torch, driver, gpus = _torch_build(), read_driver(), _visible_gpus()
    builds = {"cuda": torch["cuda"], "rocm": torch.get("hip"), "xpu": torch.get("xpu")}
    unversioned = "metal" if platform.system() == "Darwin" else "cpu"
    backend = next((name for name, version in builds.items() if version), unversioned)
    return Machine(
        python=platform.python_version() + ("t" if "free-threading" in sys.version else ""),
        platform=this_platform(),
        kernels=getattr(sys.modules.get("kernels"), "__version__", None) or _kernels_version(),
        torch=torch["__version__"],
        backend=backend,
        backend_version=builds.get(backend),
        driver=driver.version if driver else None,
        driver_cuda=str(driver.cuda) if driver else None,
        gpus=tuple(map(str, gpus)),
        capabilities=tuple(str(each) for each in sorted({gpu.capability for gpu in gpus})),
    )


def _torch_build() -> dict[str, Any]:
    """The names in `torch.version`, which are what `kernels` goes by."""
    return vars(sys.modules["torch.version"]) if "torch.version" in sys.modules else _read_torch_build()


@cache
def _read_torch_build() -> dict[str, Any]:
    """Runs that one file, because importing torch takes seconds."""
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        raise UsageError("torch is not installed.", "Install it: a CPU build will do.")
    return runpy.run_path(str(Path(spec.origin).with_name("version.py")))


@cache
def _kernels_version() -> str:
    from importlib.metadata import version  # Most commands never need this slow import.

    return version("kernels")


def _visible_gpus() -> list[Gpu]:
    cuda = sys.modules.get("torch.cuda")
    if cuda and _torch_build()["cuda"] and cuda.is_initialized():  # Then CUDA itself can say.
        devices = map(cuda.get_device_properties, range(cuda.device_count()))
        return [Gpu(device.name, Version(device.major, device.minor)) for device in devices]
    driver = read_driver()
    return visible(driver.gpus if driver else (), os.environ)
