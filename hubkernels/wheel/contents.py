"""Whether a backend's wheel holds the extension that was asked for, and which Pythons can load it."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from hubkernels.audit.policy import TORCH_C_SYMBOL, torch_c_interface
from hubkernels.binaries.cxx_names import readable
from hubkernels.binaries.wheel import WheelFacts
from hubkernels.errors import CompileError
from hubkernels.progress import Progress
from hubkernels.sources.package import Source
from hubkernels.targets.extension import Target
from hubkernels.targets.request import NO_CUDA
from hubkernels.text import listed
from hubkernels.wheel.abi import OLDEST_TORCH, lacking
from hubkernels.wheel.packing import PLATFORM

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
    torch: str  # The requirement that its binaries have. Empty if they have none.


def judge_contents(
    wheel: WheelFacts, source: Source, target: Target, log: Path, progress: Progress
) -> Contents:
    """Raises if the backend's wheel lacks what it was to build. Many leave it out to spare users an error."""
    if not wheel.libraries:
        error = _left_out("no compiled extension", "See which setting its setup.py wants.", log)
        raise PlainPython(error.cause, error.remedy) if wheel.file.name.endswith("-any.whl") else error
    archs = wheel.archs
    if target.cuda and source.has_cuda_files and not archs:
        remedy = f"See which setting its setup.py wants, or pass `--cuda {NO_CUDA}` for a CPU wheel."
        raise _left_out("no GPU code, though it has .cu files", remedy, log)
    absent = [
        arch for arch in target.archs if not any(each.runs_natively_on(arch.capability) for each in archs)
    ]
    if archs and absent:
        cause = f"The package compiled for {listed(archs)}, and not for {listed(absent)}."
        if target.archs_named:
            raise CompileError(cause, "Its setup.py ties the code to those GPUs. Name only them.")
        progress.note(f"warning: {cause}")
    uses_cuda = archs or any(map(_CUDA_LIBRARY.match, wheel.needed))
    built = replace(target, cuda=target.cuda if uses_cuda else None, archs=tuple(archs))
    return Contents(built, _tags(wheel, target), _torch_requirement(wheel, built))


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
    own = f"cp{target.python.compact}"
    # The bridge's own symbols of Python are weak.
    symbols = (each.name for library in wheel.libraries.values() for each in library.imports)
    uses_python = any(name.startswith(("Py", "_Py")) for name in symbols)
    tags = [f"{own}-{own}-{PLATFORM}"]
    if abi == "abi3" or (abi == "none" and not uses_python):
        tags.insert(0, f"{python}-{abi}-{PLATFORM}")
    return tags


def _left_out(what: str, remedy: str, log: Path) -> CompileError:
    text = log.read_text("utf-8", errors="replace")
    complaints = list(dict.fromkeys(found[0][:400] for found in _COMPLAINT.finditer(text)))
    cause = f"The package's wheel has {what}."
    if complaints:
        cause += "\n  ".join([" Its build said:", *complaints[:4]])
    return CompileError(cause, f"{remedy} Full log: {log}")
