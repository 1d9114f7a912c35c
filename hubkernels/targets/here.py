"""The request for code that this very process is going to load."""

import os
from dataclasses import replace

from hubkernels.errors import LoadError
from hubkernels.options import Texts
from hubkernels.targets.architecture import Architecture, fit_architectures
from hubkernels.targets.hardware import find_hardware
from hubkernels.targets.machine import Machine
from hubkernels.targets.matrix import Toolkit, load_matrix
from hubkernels.targets.request import CPU_VARIANTS, Request, archs_of_environment
from hubkernels.targets.version import Version
from hubkernels.text import listed


def request_here(machine: Machine, hardware: Texts = None) -> Request:
    """For the installed torch, and for the named hardware or else the visible GPUs."""
    python_only = f"torch-{machine.backend}"  # What a backend with no code of its own gets.
    if machine.backend not in ("cpu", "cuda") or not machine.platform.endswith("-linux"):
        return Request(only=(python_only,), no_cuda=True)
    processor = machine.platform.removesuffix("-linux")
    request = Request(torch=(machine.torch_version,), machines=(processor,), is_installed=True)
    if not machine.cuda:
        return replace(request, only=CPU_VARIANTS, no_cuda=True)

    matrix, cuda = load_matrix(), machine.cuda
    version = matrix.toolkit_for(cuda)
    if not version:
        raise LoadError(
            f"We have no compiler for CUDA {cuda}.", f"Install a torch for one of {listed(matrix.toolkits)}."
        )
    if not hardware and os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true"):
        hardware = "zerogpu"  # Its GPU appears only later, in a worker.
    if hardware:
        archs = Request(hardware=tuple(find_hardware(hardware))).all_archs
    elif machine.capabilities:
        archs = [_nearest(Version.parse(gpu), matrix.toolkits[version]) for gpu in machine.capabilities]
    else:
        archs = archs_of_environment()
    return replace(request, cuda=(version,), archs=tuple(archs), only=("*-cu[0-9]*", python_only))


def _nearest(gpu: Version, toolkit: Toolkit) -> Architecture:
    """Machine code that runs on the GPU or, if the toolkit is too old for that, PTX."""
    offered = [Architecture(capability, ptx=True) for capability in toolkit.capabilities]
    for arch in fit_architectures(offered, [gpu]):
        return replace(arch, ptx=not arch.runs_natively_on(gpu))
    raise LoadError(
        f"CUDA {toolkit.version} cannot compile for a GPU of {gpu}.",
        "Install a torch that is built for an older CUDA.",
    )
