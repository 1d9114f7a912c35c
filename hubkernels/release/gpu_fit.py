"""Whether a variant has code for this machine's GPUs. The binary has the last word, not the metadata."""

from collections.abc import Sequence
from pathlib import Path

from hubkernels.release.folder import VariantFolder
from hubkernels.release.variant import Variant
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.machine import Machine
from hubkernels.targets.version import Version
from hubkernels.text import listed


def architectures_of(variant: Path) -> list[Architecture]:
    """What the binaries hold. A variant that compiles on demand, as Triton does, has only its metadata."""
    # Imported late, so that a load which reads no binary does not pay for pyelftools.
    from hubkernels.binaries.gpu_code import read_architectures

    held: set[Architecture] = set()
    for binary in variant.rglob("*.so"):
        held.update(read_architectures(binary))
    return sorted(held) or VariantFolder(variant).metadata.cuda_architectures


def unserved_gpus(name: str, architectures: Sequence[Architecture], machine: Machine) -> dict[str, str]:
    """The reason for each compute capability here that the variant `name` cannot run on."""
    if not architectures:
        return {}  # It makes no claim.
    reasons = {}
    for capability in machine.capabilities:
        gpu = Version.parse(capability)
        if not any(each.runs_on(gpu) for each in architectures):
            reasons[capability] = f"it has code for {listed(architectures)}, and none for a GPU of {gpu}"
        elif not any(each.runs_natively_on(gpu) for each in architectures) and _is_too_new(name, machine):
            reasons[capability] = (
                f"it has only PTX for a GPU of {gpu}, too new for a driver of CUDA {machine.driver_cuda}"
            )
    return reasons


def _is_too_new(name: str, machine: Machine) -> bool:
    """A driver compiles no PTX from a later toolkit, even one of the same major version."""
    variant = Variant.named(name)
    toolkit = variant.backend_version if variant else None
    return bool(toolkit and machine.driver_cuda and toolkit > Version.parse(machine.driver_cuda))
