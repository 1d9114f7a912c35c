"""Whether a backend's wheel holds the extension that was asked for, and whom that serves."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from hubkernels.audit.policy import TORCH_C_SYMBOL, torch_c_interface
from hubkernels.audit.report import Finding
from hubkernels.binaries.cxx_names import readable
from hubkernels.binaries.wheel import WheelFacts
from hubkernels.errors import CompileError
from hubkernels.progress import Progress
from hubkernels.sources.package import Source
from hubkernels.targets.extension import Target
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.request import NO_CUDA
from hubkernels.targets.version import Version
from hubkernels.text import abridged, listed
from hubkernels.wheel.abi import OLDEST_TORCH, lacking
from hubkernels.wheel.packing import PLAIN_TAG, PLATFORM
from hubkernels.wheel.remedies import switch_remedy
from hubkernels.wheel.trial import Trial

_CUDA_LIBRARY = re.compile(r"lib(cu|nv|torch_cuda|c10_cuda)")
_COMES_WITH_TORCH = re.compile(r"lib(torch|c10|gomp|cu|nv|nccl)")
# A line of a build's log that may say why it left something out. Flags and paths do not count.
_COMPLAINT = re.compile(r"(?im)^.*(?<![-\w/])(\w*error|exception|failed|skipp\w+|not found|disabl\w+)\b.*$")


class PlainPython(CompileError):
    """The build succeeded, and its backend says that the wheel is for every platform."""


@dataclass(frozen=True)
class Contents:
    target: Target  # As it turned out: with the architectures of the binaries, and no CUDA if they use none.
    tags: list[str]  # From the widest that may be true to one that is.
    torch: str  # The requirement that it has. Empty if it has none.
    lacks_cuda: bool = False  # The package could have had GPU code.
    cuda_tie: str = ""  # Why it serves only its own major version of CUDA. Empty if it serves every CUDA.
    refused_cuda: frozenset[Version] = frozenset()
    findings: tuple[Finding, ...] = ()  # Of its trial import.

    @property
    def label(self) -> str:
        """For its local version. It is empty unless another build of the package is for other users."""
        target = self.target
        backend = f"cu{target.cuda.compact}" if target.cuda and self.cuda_tie else "cpu" * self.lacks_cuda
        if self.tags == [PLAIN_TAG]:
            return ""
        if not target.bridged:
            return target.label
        return f"{backend}torch{target.torch}" if self.has_last_torch else backend and f"{backend}stable"

    @property
    def has_last_torch(self) -> bool:
        return "<" in self.torch or "==" in self.torch

    def serves(self, cuda: Version | None) -> bool:
        """Whether it works beside a torch for that CUDA."""
        if not cuda or not self.target.cuda or not self.cuda_tie:
            return True
        return cuda.major == self.target.cuda.major and cuda not in self.refused_cuda

    def for_every_python(self) -> "Contents":
        """The package's own claim of the limited API may start at an older Python, so it comes first."""
        *claimed, own = self.tags
        oldest, platform = min(load_matrix().pythons), PLATFORM.format(self.target.machine)
        return replace(self, tags=[*claimed, f"cp{oldest.compact}-abi3-{platform}", own])

    def within(self, trial: Trial, progress: Progress) -> "Contents":
        """Without the CUDA and the torch that the package's own Python refuses."""
        contents = replace(self, findings=tuple(trial.findings))
        for cuda, failure in sorted(trial.cuda.items())[-1:]:
            tie = self.cuda_tie or f"its Python refuses CUDA {cuda} at {failure}"
            contents = replace(contents, cuda_tie=tie, refused_cuda=frozenset(trial.cuda))
        own = self.target.torch
        if refused := [each for each in sorted(trial.torch) if each != own]:
            older, later = [each for each in refused if each < own], [each for each in refused if each > own]
            first = older[-1]._replace(minor=older[-1].minor + 1) if older else OLDEST_TORCH
            first = max(first, Version.parse(self.torch.removeprefix("torch>=") or str(first)))
            contents = replace(contents, torch=f"torch>={first}" + (f",<{later[0]}" if later else ""))
            reason = f"it refuses torch {refused[0]} at {trial.torch[refused[0]]}"
            progress.note(f"The wheel requires {contents.torch}: {reason}")
        return contents


def judge_contents(
    wheel: WheelFacts, source: Source, target: Target, log: Path, progress: Progress
) -> Contents:
    """Raises if the backend's wheel lacks what it was to build. Many leave it out to spare users an error."""
    if not wheel.libraries:
        error = _left_out("no compiled extension", switch_remedy(source), log)
        raise PlainPython(error.cause, error.remedy) if wheel.file.name.endswith("-any.whl") else error
    archs = wheel.archs
    if target.cuda and source.has_cuda_files and not archs:
        remedy = f"{switch_remedy(source)} `--cuda {NO_CUDA}` makes a CPU wheel."
        raise _left_out("no GPU code, though it has .cu files", remedy, log)
    absent = [
        arch for arch in target.archs if not any(each.runs_natively_on(arch.capability) for each in archs)
    ]
    if archs and absent:
        cause = f"The package compiled for {listed(archs)}, and not for {listed(absent)}."
        if target.archs_named:
            raise CompileError(cause, "Its setup.py ties the code to those GPUs. Name only them.")
        progress.note(f"warning: {cause} `--arch` replaces its own list.")
    uses_cuda = archs or any(map(_CUDA_LIBRARY.match, wheel.needed))
    built = replace(target, cuda=target.cuda if uses_cuda else None, archs=tuple(archs))
    lacks_cuda = source.may_use_cuda and not target.cuda
    torch = _torch_requirement(wheel, built)
    return Contents(built, _tags(wheel, target), torch, lacks_cuda, _cuda_tie(wheel, built))


def _cuda_tie(wheel: WheelFacts, target: Target) -> str:
    if not target.cuda:
        return ""
    if not target.bridged:
        return "it is built against ATen"
    if wheel.cuda_ties:
        return f"it needs {abridged(sorted(wheel.cuda_ties))}"
    if target.cuda.major > min(load_matrix().toolkits).major:
        return f"code from CUDA {target.cuda} needs a driver for CUDA {target.cuda.major}"
    return "the package's own version says so" if wheel.named_cuda else ""


def _torch_requirement(wheel: WheelFacts, target: Target) -> str:
    if not target.bridged:
        return f"torch=={target.torch}.*"
    # Code can declare a function of torch by itself, and so get around the bridge's headers.
    if wheel.cxx_symbols:
        raise lacking([f"the symbol {readable(symbol)}" for symbol in sorted(wheel.cxx_symbols)])
    used = set(filter(TORCH_C_SYMBOL.match, wheel.imports))
    if not used and not any(map(_COMES_WITH_TORCH.match, wheel.needed)):
        return ""
    # A package that uses the stable ABI by hand may call functions of a later release.
    serving = [release for release, names in torch_c_interface().items() if used <= names]
    return f"torch>={max(OLDEST_TORCH, min(serving, default=OLDEST_TORCH))}"


def _tags(wheel: WheelFacts, target: Target) -> list[str]:
    python, abi = wheel.file.name.split("-")[-3:-1]
    own, platform = f"cp{target.python.compact}", PLATFORM.format(target.machine)
    uses_python = any(library.uses_python for library in wheel.libraries.values())
    tags = [f"{own}-{own}-{platform}"]
    if abi == "abi3" or (abi == "none" and not uses_python):  # The package's own claim.
        tags.insert(0, f"{python}-{abi}-{platform}")
    return tags


def _left_out(what: str, remedy: str, log: Path) -> CompileError:
    text = log.read_text("utf-8", errors="replace")
    complaints = list(dict.fromkeys(found[0][:400] for found in _COMPLAINT.finditer(text)))
    cause = f"The package's wheel has {what}."
    if complaints:
        cause += "\n  ".join([" Its build said:", *complaints[:4]])
    return CompileError(cause, f"{remedy} Full log: {log}")
