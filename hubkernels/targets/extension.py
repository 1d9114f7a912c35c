"""The one torch, CUDA, Python, machine and list of GPUs that a package with its own build is built for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from hubkernels.errors import UsageError
from hubkernels.progress import SILENT, Progress
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.hardware import Hardware
from hubkernels.targets.machine import Machine, this_machine
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.processors import X86_64, own_machine
from hubkernels.targets.request import Request, archs_of_environment
from hubkernels.targets.version import Version
from hubkernels.text import listed

_CUDA_ON_ARM = Version(2, 11)  # Earlier releases have it only on torch's own index.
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
    limited_api: bool = field(default=False, repr=False)  # It is compiled for every Python.
    has_torch: bool = field(default=True, repr=False)  # That torch exists for that CUDA, as ATen needs.
    machine: str = field(default_factory=own_machine)

    @property
    def is_cross(self) -> bool:
        return self.machine != own_machine()

    @property
    def native_remedy(self) -> str:
        name = "x86_64" if self.machine == X86_64 else "Arm"
        return f"Build it on {name}: the same command works on {self.machine} Linux."

    @property
    def label(self) -> str:
        """For a wheel's local version."""
        backend = f"cu{self.cuda.compact}" if self.cuda else "cpu"
        return f"{backend}stable" if self.bridged else f"{backend}torch{self.torch}"

    def with_toolkit(self, cuda: Version) -> "Target":
        archs = self.archs if self.archs_named else tuple(default_archs(cuda, self.machine))
        return replace(self, cuda=cuda, archs=archs)

    def with_oldest_toolkit(self) -> "Target":
        """Its machine code runs under the most drivers, and beside a torch for any CUDA."""
        matrix = load_matrix()
        archs = self.archs if self.archs_named else default_archs(max(matrix.toolkits), self.machine)
        oldest = matrix.oldest_toolkit(archs, self.machine) if self.cuda else None
        return self.with_toolkit(oldest) if oldest else self

    def check(self) -> None:
        if self.is_cross and not self.bridged:
            raise UsageError(
                f"A build against ATen needs torch for {self.machine}, so it cannot be cross-built.",
                self.native_remedy,
            )
        if not self.has_torch and not self.bridged:
            offered = listed(load_matrix().cuda_of(self.torch))
            raise UsageError(
                f"There is no torch {self.torch} for CUDA {self.cuda} that we can build for.",
                f"Choose CUDA from {offered}, or another torch with `--torch`.",
            )
        toolkit = load_matrix().toolkits[self.cuda] if self.cuda else None
        if toolkit and (unknown := [arch for arch in self.archs if not toolkit.can_build(arch)]):
            raise UsageError(
                f"CUDA {self.cuda} cannot build for the architecture {listed(unknown)}.",
                f"Name another `--cuda`, or architectures from {listed(sorted(toolkit.capabilities))}.",
            )

    def __str__(self) -> str:
        gpus = f"CUDA {self.cuda} ({listed(self.archs)})" if self.cuda else "no CUDA"
        torch = "every torch" if self.bridged else f"torch {self.torch}"
        python = "every Python" if self.limited_api else f"Python {self.python}"
        return f"{torch}, {python}, {gpus}" + (f", on {self.machine}" if self.machine != X86_64 else "")


def extension_target(request: Request, progress: Progress = SILENT, here: Machine | None = None) -> Target:
    """What is not named is as it is installed here, or else the newest that the hardware offers."""
    here, matrix = here or this_machine(), load_matrix()
    torch = _settle("torch", request.torch, here.torch_version, request.hardware, progress)
    replace(request, torch=(torch,)).check()
    python = extension_python(request, progress, here)
    machine, *others = request.all_machines
    if others:
        raise UsageError(
            "A package is built for one machine at a time.", f"Name one of {listed(request.all_machines)}."
        )
    if request.no_cuda:
        return Target(torch, None, python, machine=machine)

    own = matrix.toolkit_for(here.cuda) if here.cuda and torch == here.torch_version else None
    # A platform that installs torch by itself takes it from the usual index, whatever this machine has.
    is_installed_there = any(each.torch for each in request.hardware)
    likely = own if own and not is_installed_there else matrix.usual_cuda(torch)
    likely = matrix.oldest_toolkit((), machine, lowest=likely) or likely  # Arm starts at a later one.
    cuda = _settle("cuda", request.cuda, likely, request.hardware, progress)
    if machine not in matrix.toolkits[cuda].machines:
        raise UsageError(
            f"Builds for {machine} start at CUDA 13, and this one is for CUDA {cuda}.",
            "Use a torch for CUDA 13, and name no other CUDA.",
        )
    if machine != X86_64 and request.torch and torch < _CUDA_ON_ARM:
        progress.note(
            f"warning: on Arm, a plain `pip install` of torch {torch} has no CUDA. {_CUDA_ON_ARM} has."
        )
    named = request.wheel_archs or archs_of_environment()
    return Target(
        torch,
        cuda,
        python,
        tuple(named or default_archs(cuda, machine)),
        bool(named),
        has_torch=cuda == own or cuda in matrix.cuda_of(torch),
        machine=machine,
    )


def default_archs(cuda: Version, machine: str) -> list[Architecture]:
    archs = load_matrix().toolkits[cuda].default_archs(machine)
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
