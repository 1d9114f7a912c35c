"""Build, check, publish and load kernels for the Hugging Face Hub."""

from importlib import import_module
from typing import Any

from hubkernels.errors import HubkernelsError

# Imported on first use, so that loading a kernel pays for no build or server dependency.
_HOMES = {
    "Benchmark": "hubkernels.harness.cases",
    "Case": "hubkernels.harness.cases",
    "build": "hubkernels.builder",
    "build_wheel": "hubkernels.wheel.building",
    "check": "hubkernels.api",
    "get_kernel": "hubkernels.client",
    "get_local_kernel": "hubkernels.on_demand",
    "load_extension": "hubkernels.wheel.loading",
    "publish": "hubkernels.publisher",
}

__all__ = ["HubkernelsError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
