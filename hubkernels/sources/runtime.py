"""The torch and CUDA that pip installs from a requirements file on some hardware."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename
from packaging.version import Version as Release

from hubkernels import bridge
from hubkernels.binaries.wheel import WheelFacts
from hubkernels.errors import HubkernelsError, ToolchainError, UsageError
from hubkernels.sources.index import Index
from hubkernels.sources.requirement import Wanted
from hubkernels.sources.requirements_file import Line, Requirements
from hubkernels.sources.torch_requirement import (
    COMPANIONS,
    admits,
    admitted_series,
    public,
    takes_torch,
)
from hubkernels.targets.hardware import Hardware
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version
from hubkernels.text import listed

TORCH_INDEX = re.compile(r"/whl/(?:nightly/|test/)?(cpu|cu[0-9]{3})\b")
_TORCHVISION_LEAD = 15  # torchvision 0.23 is for torch 2.8.
_FREE_TORCHAUDIO = Version(2, 11)


@dataclass(frozen=True)
class Runtime:
    hardware: tuple[Hardware, ...]
    python: Version
    torch: Version
    cuda: Version | None  # None for a CPU build, and for a torch that is older than our data.
    is_cpu: bool
    is_pinned: bool  # The Space's lines allow no other torch.
    # Why pip, left to the Space's lines, would not install this torch. Empty if it would.
    refusal: str = ""  # The hardware does not accept the pin.
    doubt: str = ""  # The hardware may not.
    is_moved: bool = False  # The caller, or another package, wants this torch.
    is_beyond: bool = False  # It is newer than our list of the hardware's releases.
    alternatives: tuple[Version, ...] = ()  # After a refusal, the next best if other lines cannot follow.

    def __str__(self) -> str:
        backend = f"CUDA {self.cuda}" if self.cuda else "no CUDA" if self.is_cpu else "an unknown CUDA"
        torch = f"torch {self.torch}" if self.is_pinned else f"torch {self.torch} (not pinned)"
        return f"{listed(each.name for each in self.hardware)}: Python {self.python}, {torch}, {backend}"


def versions_of(wanted: Wanted) -> SpecifierSet:
    if wanted.is_wheel:
        return SpecifierSet(f"=={parse_wheel_filename(wanted.file_name)[1]}")
    return wanted.specifier


def unsuitable_companions(
    requirements: Requirements, index: Index, runtime: Runtime
) -> Iterator[tuple[Line, Version]]:
    """Each line that gets a torchvision or torchaudio for another torch, with the version that it should."""
    for name in COMPANIONS:
        for line in requirements.lines_of(name, index.python):
            versions = public(versions_of(line.wanted))
            series = companion_series(name, runtime.torch, index)
            # The last releases of torchaudio require no torch, so pip takes them beside an older one too.
            overshoots = (
                name == "torchaudio" and series < _FREE_TORCHAUDIO and admits(versions, _FREE_TORCHAUDIO)
            )
            if overshoots or not admits(versions, series):
                yield line, series


def companion_series(name: str, torch: Version, index: Index) -> Version:
    """The major and minor version of torchvision or torchaudio that goes with `torch`."""
    series = _twin(name, torch)
    if name == "torchaudio" and series > _FREE_TORCHAUDIO:  # Its last releases serve every later torch.
        with suppress(HubkernelsError):
            series = min(series, _series(index.releases(name, SpecifierSet())[-1]))
    return series


def find_runtime(
    requirements: Requirements,
    index: Index,
    wheels: Iterable[WheelFacts],
    hardware: Sequence[Hardware],
    named: Version | None = None,
    resolved: Release | None = None,
) -> Runtime:
    """`named` replaces the file's own choice of torch. `wheels` are those that pip must install.

    They are read only while a choice is left. `resolved` is the torch that all requirements together get.
    """
    python, stated = index.python, stated_torch(requirements, index.python)
    accepted = next((each.torch_releases for each in hardware if each.torch_releases), ())
    allowed = public(stated)
    series = admitted_series(allowed)
    refusal = doubt = ""
    is_newer = bool(accepted) and not named and is_beyond(stated, accepted)
    alternatives: list[Version] = []
    gets = [_series(resolved)] if resolved else []

    if accepted:
        offered = list(map(Version.parse, accepted))
        candidates = [Version.parse(release) for release in accepted if release in allowed]
        if is_newer:
            candidates = gets or series[:1]
            doubt = f"it is newer than the hardware's documents, which list torch up to {accepted[-1]}"
        elif not candidates or not set(gets) <= set(offered):
            refusal = f"the hardware accepts only torch {listed(accepted)}"
            first, *alternatives = _by_preference(offered, max(gets or series, default=offered[-1]))
            candidates = [first]
        elif len(series) == 1 and str(stated).removeprefix("==") not in accepted:
            doubt = f"the hardware's documents list only exact pins: {listed(accepted)}"
        if named and named not in offered:
            raise UsageError(
                f"The hardware does not accept torch {named}.", f"Choose from {listed(accepted)}."
            )
    elif named or len(series) == 1:
        candidates = series[:1] if len(series) == 1 else []
    else:
        candidates = _on_index(index, allowed)

    fitting = [] if named else _narrowed(candidates, requirements, python, wheels)
    torch = named or max([each for each in fitting if each <= max(gets, default=each)] or fitting)
    is_pinned = series == [torch] and not refusal
    is_moved = not is_pinned and (named is not None or torch != max(candidates))
    cuda, is_cpu = cuda_of(torch, stated if is_pinned else SpecifierSet(), index.options)
    why = refusal, doubt, is_moved, is_newer, tuple(alternatives)
    return Runtime(tuple(hardware), python, torch, cuda, is_cpu, is_pinned, *why)


def stated_torch(requirements: Requirements, python: Version) -> SpecifierSet:
    stated = SpecifierSet()
    for line in requirements.lines_of("torch", python):
        stated &= versions_of(line.wanted)
    return stated


def is_beyond(stated: SpecifierSet, accepted: Sequence[str]) -> bool:
    """Whether the lines want a torch that came out after our list of the hardware's releases."""
    allowed, last = public(stated), Version.parse(accepted[-1])
    series = admitted_series(allowed)
    return bool(series) and series[0] >= last and accepted[-1] not in allowed


def _by_preference(offered: list[Version], wanted: Version) -> list[Version]:
    """The same release, then those that the bridge serves. Among those, the smallest step up comes first."""
    oldest = Version.parse(bridge.OLDEST_TORCH)
    return sorted(
        offered,
        key=lambda each: (
            each != wanted,
            each < oldest,
            each < wanted,
            abs(each.minor - wanted.minor) if wanted.major > 1 else each.minor,
        ),
    )


def _series(release: Release) -> Version:
    return Version(release.major, release.minor)


def _twin(name: str, torch: Version) -> Version:
    if torch.major == 1:  # Then both were 0.x.
        return Version(0, torch.minor + (name == "torchvision"))
    return Version(0, torch.minor + _TORCHVISION_LEAD) if name == "torchvision" else torch


def _on_index(index: Index, allowed: SpecifierSet) -> list[Version]:
    try:
        return sorted(set(map(_series, index.releases("torch", allowed))))
    except HubkernelsError as error:
        raise ToolchainError(
            f"Cannot tell which torch pip installs. {error.cause}",
            "Pin one in requirements.txt, as in `torch==2.11.0`.",
        ) from None


def _narrowed(
    candidates: list[Version], requirements: Requirements, python: Version, wheels: Iterable[WheelFacts]
) -> list[Version]:
    """pip looks for a torch that suits the other lines too. One that suits none is that line's fault."""
    for name in COMPANIONS:
        for line in requirements.lines_of(name, python):
            versions = public(versions_of(line.wanted))
            candidates = [each for each in candidates if admits(versions, _twin(name, each))] or candidates
    for wheel in wheels if len(candidates) > 1 else ():
        candidates = [each for each in candidates if takes_torch(wheel, each, python)] or candidates
    return candidates


def is_firm(wanted: Wanted) -> bool:
    """Whether the line leaves pip no other release to try."""
    return wanted.kind != "index" or any(each.operator in ("==", "===") for each in wanted.specifier)


def cuda_of(torch: Version, stated: SpecifierSet, options: Sequence[str]) -> tuple[Version | None, bool]:
    """The CUDA of that torch, and whether it is a CPU build. A build such as +cu126 beats the plain one."""
    matrix = load_matrix()
    builds = re.findall(r"\+(cpu|cu[0-9]{3})", str(stated))
    if not builds:
        for option in options:
            for build in TORCH_INDEX.findall(option):
                # An extra index that lacks this torch leaves pip with the usual one.
                has_it = build == "cpu" or torch < min(matrix.torch) or _named(build) in matrix.cuda_of(torch)
                if has_it or option.startswith("--index-url"):
                    builds.append(build)
    if builds:
        best = max(builds)
        return (None, True) if best == "cpu" else (_named(best), False)
    return (matrix.usual_cuda(torch) if torch >= min(matrix.usual_cuda_since) else None), False


def _named(build: str) -> Version:
    return Version(int(build[2:4]), int(build[4]))
