"""Why a wheel will not work with a Space's torch, CUDA or GPU."""

from collections.abc import Iterator

from hubkernels.binaries.cxx_names import readable
from hubkernels.progress import Progress
from hubkernels.sources.runtime import Runtime
from hubkernels.targets.matrix import load_matrix
from hubkernels.text import listed
from hubkernels.toolchain.torch import exported_symbols
from hubkernels.wheel.facts import WheelFacts


def misfits(wheel: WheelFacts, runtime: Runtime) -> list[str]:
    """For a wheel of ours, which says truly what it is for."""
    reasons = [torch_misfit(wheel, runtime), *gpu_misfits(wheel, runtime, natively=True)]
    return [reason for reason in reasons if reason]


def torch_misfit(wheel: WheelFacts, runtime: Runtime) -> str | None:
    """As far as the wheel says which torch it is for."""
    if wheel.takes(runtime.torch):
        return None
    wanted = f"torch {wheel.built_for}" if wheel.built_for and wheel.cxx_symbols else f"torch{wheel.torch}"
    return f"it is for {wanted}, and the Space has torch {runtime.torch}"


def names_its_torch(wheel: WheelFacts, runtime: Runtime) -> bool:
    """A wheel with torch's C++ symbols is for one release, and many do not say which."""
    return not wheel.cxx_symbols or wheel.built_for is not None or wheel.holds_torch_at(runtime.torch)


def missing_symbol(wheel: WheelFacts, runtime: Runtime, progress: Progress) -> str | None:
    """One that the Space's torch lacks, which makes the import fail. It may download that torch."""
    if runtime.torch < min(load_matrix().torch):
        return None
    missing = wheel.cxx_symbols - exported_symbols(runtime.torch, progress)
    return readable(min(missing)) if missing else None


def gpu_misfits(wheel: WheelFacts, runtime: Runtime, *, natively: bool = False) -> Iterator[str]:
    """`natively` does not count PTX, which the driver compiles at each start of a Space."""
    if wheel.cuda_majors and runtime.is_cpu:
        yield "it needs CUDA, and the Space installs a CPU build of torch"
    elif wheel.cuda_majors and runtime.cuda and runtime.cuda.major not in wheel.cuda_majors:
        majors = listed(sorted(wheel.cuda_majors))
        yield f"it is for CUDA {majors}, and the Space's torch {runtime.torch} comes with CUDA {runtime.cuda}"
    for machine in runtime.hardware if wheel.archs else ():
        runs = [
            arch.runs_natively_on(machine.gpu) if natively else arch.runs_on(machine.gpu)
            for arch in wheel.archs
        ]
        if not any(runs):
            yield f"the GPU of {machine.name} is {machine.gpu}, and it is built for {listed(wheel.archs)}"
