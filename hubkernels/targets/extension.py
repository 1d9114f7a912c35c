"""The one torch, CUDA, Python and list of GPUs that a package with its own build is built for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from hubkernels.errors import UsageError
from hubkernels.progress import SILENT, Progress
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.hardware import Hardware
from hubkernels.targets.machine import Machine, this_machine
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.request import Request, archs_of_environment
from hubkernels.targets.version import Version
from hubkernels.text import listed

# Many packages do not compile for older GPUs, so those are built only when they are named.
_OLDEST_GPU = Version(7, 5)


@dataclass(frozen=True)
class Target:
    torch: Version
    cuda: Version | None
    python: Version
    archs: tuple[Architecture, ...] = ()
    archs_named: bool = False  # The user chose them, so they replace a package's own list.
    bridged: bool = field(default=False, repr=False)  # It reaches torch through the stable ABI alone.

    @property
    def label(self) -> str:
        """For a wheel's local version."""
        backend = f"cu{self.cuda.compact}" if self.cuda else "cpu"
        return f"{backend}stable" if self.bridged else f"{backend}torch{self.torch}"

    def __str__(self) -> str:
        gpus = f"CUDA {self.cuda} ({listed(self.archs)})" if self.cuda else "no CUDA"
        return f"torch {self.torch}, Python {self.python}, {gpus}"


def extension_target(request: Request, progress: Progress = SILENT, here: Machine | None = None) -> Target:
    """What is not named is as it is installed here, or else the newest that the hardware offers."""
    here, matrix = here or this_machine(), load_matrix()
    torch = _settle("torch", request.torch, here.torch_version, request.hardware, progress)
    replace(request, torch=(torch,)).check()
    python = extension_python(request, progress, here)
    if request.no_cuda:
        return Target(torch, None, python)

    own = matrix.toolkit_for(here.cuda) if here.cuda and torch == here.torch_version else None
    # A platform that installs torch by itself takes it from the usual index, whatever this machine has.
    is_installed_there = any(each.torch for each in request.hardware)
    likely = own if own and not is_installed_there else matrix.usual_cuda(torch)
    cuda = _settle("cuda", request.cuda, likely, request.hardware, progress)
    if cuda != own and cuda not in matrix.cuda_of(torch):
        raise UsageError(
            f"There is no torch {torch} for CUDA {cuda} that we can build for.",
            f"Choose CUDA from {listed(matrix.cuda_of(torch))}, or another torch with `--torch`.",
        )

    toolkit, named = matrix.toolkits[cuda], request.all_archs or archs_of_environment()
    unknown = [arch for arch in named if not toolkit.can_build(arch)]
    if unknown:
        raise UsageError(
            f"CUDA {cuda} cannot build for the architecture {listed(unknown)}.",
            f"Name another `--cuda`, or architectures from {listed(sorted(toolkit.capabilities))}.",
        )
    return Target(torch, cuda, python, tuple(named or default_archs(cuda)), archs_named=bool(named))


def default_archs(cuda: Version) -> list[Architecture]:
    archs = load_matrix().toolkits[cuda].default_archs("x86_64")
    return [arch for arch in archs if arch.capability >= _OLDEST_GPU]


def extension_python(request: Request, progress: Progress = SILENT, here: Machine | None = None) -> Version:
    here, matrix = here or this_machine(), load_matrix()
    named = [request.python] if request.python else []
    usual = here.python_version or max(matrix.pythons)
    python = _settle("python", named, usual, request.hardware, progress)
    if python not in matrix.pythons:
        raise UsageError(f"We have no Python {python}.", f"Choose from {listed(matrix.pythons)}.")
    return python


def _settle(
    kind: str, named: Sequence[Version], usual: Version, hardware: Sequence[Hardware], progress: Progress
) -> Version:
    """One wheel must suit all the hardware, so each narrows the choice."""
    if len(set(named)) > 1:
        raise UsageError(f"A package is built for one {kind} at a time.", f"Name one of {listed(named)}.")
    version = named[0] if named else usual
    for each in hardware:
        offer: tuple[Version, ...] = getattr(each, kind)
        if not offer or version in offer:
            continue
        if named:
            progress.note(f"warning: {each.name} has {kind} {listed(offer)}, and not {version}")
        else:
            version = max(offer)
    return version
