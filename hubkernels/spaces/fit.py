"""Why a wheel will not work with a Space's torch, CUDA or GPU."""

from collections.abc import Iterable, Iterator

from packaging.specifiers import SpecifierSet

from hubkernels.binaries.cxx_names import readable
from hubkernels.binaries.wheel import WheelFacts
from hubkernels.progress import Progress
from hubkernels.sources.runtime import Runtime
from hubkernels.sources.target_python import installs_on
from hubkernels.sources.torch_requirement import admits, required_torch, takes_torch
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version
from hubkernels.text import listed
from hubkernels.toolchain.torch import exported_symbols


def misfits(wheel: WheelFacts, runtime: Runtime) -> list[str]:
    """For a wheel of ours, which says truly what it is for."""
    reasons = [torch_misfit(wheel, runtime), *gpu_misfits(wheel, runtime, natively=True)]
    return [reason for reason in reasons if reason]


def torch_misfit(wheel: WheelFacts, runtime: Runtime) -> str | None:
    """As far as the wheel says which torch it is for."""
    if takes_torch(wheel, runtime.torch, runtime.python):
        return None
    wanted = f" {wheel.named_torch}" if wheel.named_torch and wheel.cxx_symbols else _required(wheel, runtime)
    return f"it is for torch{wanted}, and the Space has torch {runtime.torch}"


def admits_torch(wheel: WheelFacts, runtime: Runtime) -> bool:
    """Whether its metadata lets pip install it beside the Space's torch."""
    return admits(_required(wheel, runtime), runtime.torch)


def holds_torch(wheel: WheelFacts, runtime: Runtime) -> bool:
    """Whether its metadata keeps pip from the next release of torch."""
    return not admits(_required(wheel, runtime), runtime.torch._replace(minor=runtime.torch.minor + 1))


def outlives_torch(wheel: WheelFacts, runtime: Runtime) -> bool:
    return not wheel.cxx_symbols and not holds_torch(wheel, runtime)


def missing_symbol(wheel: WheelFacts, runtime: Runtime, progress: Progress) -> str | None:
    """One that the Space's torch lacks, which makes the import fail. It may download that torch."""
    if runtime.torch < min(load_matrix().torch):
        return None
    missing = wheel.cxx_symbols - exported_symbols(runtime.torch, progress)
    return readable(min(missing)) if missing else None


def gpu_misfits(wheel: WheelFacts, runtime: Runtime, *, natively: bool = False) -> Iterator[str]:
    """`natively` does not count PTX, which the driver compiles at each start of a Space."""
    majors = sorted(wheel.cuda_majors) if wheel.links_torch else []  # Others bring their own CUDA.
    if majors and runtime.is_cpu:
        yield "it needs CUDA, and the Space installs a CPU build of torch"
    elif majors and runtime.cuda and runtime.cuda.major not in majors:
        comes_with = f"the Space's torch {runtime.torch} comes with CUDA {runtime.cuda}"
        yield f"it is for CUDA {listed(majors)}, and {comes_with}"
    for machine in runtime.hardware if wheel.archs else ():
        runs = [
            arch.runs_natively_on(machine.gpu) if natively else arch.runs_on(machine.gpu)
            for arch in wheel.archs
        ]
        if not any(runs):
            yield f"the GPU of {machine.name} is {machine.gpu}, and it is built for {listed(wheel.archs)}"


def tied_to_python(wheel_names: Iterable[str], python: Version) -> str | None:
    """The first wheel that installs on this Python and not on the next."""
    later = python._replace(minor=python.minor + 1)
    return next(
        (name for name in wheel_names if installs_on(python, name) and not installs_on(later, name)), None
    )


def _required(wheel: WheelFacts, runtime: Runtime) -> SpecifierSet:
    return required_torch(wheel.requirements, runtime.python)
