"""Which releases of torch a requirement, or a wheel, admits."""

from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from hubkernels.binaries.wheel import WheelFacts
from hubkernels.sources.target_python import marker_holds
from hubkernels.targets.processors import X86_64
from hubkernels.targets.version import Version

COMPANIONS = ("torchvision", "torchaudio")  # Each release of them works with one of torch.
TORCH_FAMILY = ("torch", *COMPANIONS)
_SERIES = [Version(major, minor) for major in (1, 2, 3) for minor in range(50)]


def admits(specifier: SpecifierSet, torch: Version) -> bool:
    return any(f"{torch}.{patch}" in specifier for patch in range(10))


def public(specifier: SpecifierSet) -> SpecifierSet:
    """Without the builds that it names: "==2.11.0+cu130" becomes "==2.11.0"."""
    return SpecifierSet(",".join(str(each).partition("+")[0].replace("===", "==") for each in specifier))


def required_torch(
    requirements: Iterable[Requirement], python: Version, machine: str = X86_64
) -> SpecifierSet:
    """The releases that a wheel's metadata lets pip install beside it."""
    required = SpecifierSet()
    for each in requirements:
        if each.name.lower() == "torch" and marker_holds(each.marker, python, machine):
            required &= public(each.specifier)
    return required


def takes_torch(wheel: WheelFacts, torch: Version, python: Version) -> bool:
    """As far as its name and its metadata tell."""
    if wheel.named_torch not in (None, torch) and wheel.cxx_symbols:
        return False
    return admits(required_torch(wheel.requirements, python), torch)


def admitted_series(specifier: SpecifierSet) -> list[Version]:
    return [each for each in _SERIES if admits(specifier, each)]
