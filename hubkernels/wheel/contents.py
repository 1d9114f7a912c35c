"""Whether an unpacked wheel holds the extension that was asked for, and which Pythons can load it."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from hubkernels.audit.policy import TORCH_C_SYMBOL, TORCH_NAMESPACES, torch_c_interface
from hubkernels.binaries import elf
from hubkernels.binaries.cxx_names import namespace_of, readable
from hubkernels.binaries.gpu_code import read_architectures
from hubkernels.errors import CompileError
from hubkernels.progress import Progress
from hubkernels.sources.package import Source
from hubkernels.targets.architecture import Architecture, merge_architectures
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


def read_contents(
    folder: Path, name: str, source: Source, target: Target, log: Path, progress: Progress
) -> Contents:
    """Raises if the package left out what it was to build, as many do to spare their users an error.

    `name` is that of the backend's wheel, with the tags that it claims.
    """
    binaries = [path for path in sorted(folder.rglob("*.so*")) if path.is_file() and _is_elf(path)]
    if not binaries:
        error = _left_out("no compiled extension", "See which setting its setup.py wants.", log)
        raise PlainPython(error.cause, error.remedy) if name.endswith("-any.whl") else error
    libraries = [elf.read_library(binary) for binary in binaries]
    archs = merge_architectures(arch for binary in binaries for arch in read_architectures(binary))
    if target.cuda and source.has_cuda_files and not archs:
        remedy = f"See which setting its setup.py wants, or pass `--cuda {NO_CUDA}` for a CPU wheel."
        raise _left_out("no GPU code, though it has .cu files", remedy, log)
    absent = [arch for arch in target.archs if not _serves(archs, arch)]
    if archs and absent:
        cause = f"The package compiled for {listed(archs)}, and not for {listed(absent)}."
        if target.archs_named:
            raise CompileError(cause, "Its setup.py ties the code to those GPUs. Name only them.")
        progress.note(f"warning: {cause}")
    uses_cuda = archs or any(_CUDA_LIBRARY.match(needed) for lib in libraries for needed in lib.needed)
    built = replace(target, cuda=target.cuda if uses_cuda else None, archs=tuple(archs))
    return Contents(built, _tags(name, libraries, target), _torch_requirement(libraries, built))


def _torch_requirement(libraries: list[elf.Library], target: Target) -> str:
    if not target.bridged:
        return f"torch=={target.torch}.*"
    symbols = sorted({each.name for library in libraries for each in library.imports if not each.weak})
    # Code can declare a function of torch by itself, and so get around the bridge's headers.
    if unstable := [symbol for symbol in symbols if _is_unstable(symbol)]:
        raise lacking([f"the symbol {readable(symbol)}" for symbol in unstable])
    used = set(filter(TORCH_C_SYMBOL.match, symbols))
    if not used and not any(_COMES_WITH_TORCH.match(name) for lib in libraries for name in lib.needed):
        return ""
    # A package that uses the stable ABI by hand may call functions of a later release.
    serving = [release for release, names in torch_c_interface().items() if used <= names]
    return f"torch>={max(OLDEST_TORCH, min(serving, default=OLDEST_TORCH))}"


def _is_unstable(symbol: str) -> bool:
    """Torch's C++, or the part of libtorch_python that lies in no namespace."""
    return namespace_of(symbol) in TORCH_NAMESPACES or bool(re.match(r"(_Z\d+)?TH(P|C)", symbol))


def _tags(name: str, libraries: list[elf.Library], target: Target) -> list[str]:
    python, abi = name.split("-")[-3:-1]
    own = f"cp{target.python.compact}"
    uses_python = any(each.name.startswith(("Py", "_Py")) for lib in libraries for each in lib.imports)
    tags = [f"{own}-{own}-{PLATFORM}"]
    if abi == "abi3" or (abi == "none" and not uses_python):
        tags.insert(0, f"{python}-{abi}-{PLATFORM}")
    return tags


def _serves(built: list[Architecture], wanted: Architecture) -> bool:
    return any(arch.runs_natively_on(wanted.capability) for arch in built)


def _is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(elf.MAGIC)) == elf.MAGIC


def _left_out(what: str, remedy: str, log: Path) -> CompileError:
    text = log.read_text("utf-8", errors="replace")
    complaints = list(dict.fromkeys(found[0][:400] for found in _COMPLAINT.finditer(text)))
    cause = f"The package's wheel has {what}."
    if complaints:
        cause += "\n  ".join([" Its build said:", *complaints[:4]])
    return CompileError(cause, f"{remedy} Full log: {log}")
