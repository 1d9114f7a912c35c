"""Rules about the symbols that a library leaves for Python, torch and other libraries to define."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache

import abi3info

from hubkernels.audit.binaries import Libraries, bundled
from hubkernels.audit.policy import (
    KNOWN_BACKENDS,
    TORCH_C_SYMBOL,
    allowed_libraries,
    needs_limited_api,
    system_libraries,
    torch_c_interface,
)
from hubkernels.audit.report import Finding
from hubkernels.binaries.cxx_names import TORCH_NAMESPACES, namespace_of, readable
from hubkernels.errors import ToolchainError, explained
from hubkernels.progress import Progress
from hubkernels.release.variant import Variant
from hubkernels.targets.version import Version
from hubkernels.text import abridged, listed

_PYTHON_SYMBOL = re.compile(r"_?Py[A-Z_]")
# Before glibc 2.34 these lie outside libc, in libraries that every Python process has loaded.
_IN_EVERY_PROCESS = re.compile(r"(__)?pthread_|sem_|dl(open|close|sym|vsym|addr|error|info)$")
# A CPU build of torch has the C interface of a CUDA build, less these.
_CUDA_ONLY = re.compile(r".*(?<!device_type)_cuda(_|$)")
# Code that is compiled with -rdc=true calls these, and only a device link of the same library defines them.
_FROM_DEVICE_LINK = re.compile(r"__cudaRegisterLinkedBinary|__fatbinwrap_")
# What nvcc's generated code calls in the CUDA runtime. The runtime has no other name that starts so.
_CUDA_RUNTIME_INTERNAL = re.compile(
    r"__cuda(Get(Kernel|ProcAddress)|InitModule|LaunchKernel(_ptsz)?|(Pop|Push)CallConfiguration"
    r"|UnregisterFatBinary"
    r"|Register(FatBinary(End)?|Function|(Host|Managed)?Var|Surface|Texture|UnifiedTable))"
)


def symbol_findings(variant: Variant, libraries: Libraries, progress: Progress) -> Iterator[Finding]:
    for name, library in libraries.items():
        unbound = _unbound(name, variant, libraries)
        of_python, native = [], []
        for symbol in unbound:
            if _FROM_DEVICE_LINK.match(symbol):
                message = f"was compiled with -rdc=true and had no device link, so nothing defines {symbol}"
                yield Finding("device-link", name, message)
            elif _PYTHON_SYMBOL.match(symbol):
                of_python.append(symbol)
            else:
                native.append(symbol)
        if needs_limited_api(variant):
            yield from _python_findings(name, of_python, variant.python)
        if any(map(_is_torch, native)) and not library.links_torch:
            yield Finding("needed-libraries", name, "uses torch, and does not list its libraries as needed")
        if theirs := [each for each in library.needed if each in system_libraries(variant)]:
            unknown = [readable(symbol) for symbol in native if not _is_torch(symbol)]
            native = list(filter(_is_torch, native))
            if unknown:
                message = f"counts on {listed(theirs)} for {abridged(unknown)}"
                yield Finding("undefined-symbols", name, message, "warning")
        # A wheel that names no torch leaves nothing to look its symbols up in.
        if native and (variant.framework_version or variant.framework == "sdk"):
            yield from _native_findings(name, native, variant, progress)


def _native_findings(
    name: str, symbols: list[str], variant: Variant, progress: Progress
) -> Iterator[Finding]:
    known, promised = variant.backend in KNOWN_BACKENDS, variant.framework_version
    if promised and variant.stable_abi:
        yield from _stable_abi_findings(name, filter(_is_torch, symbols), promised, variant)
    elif promised and variant.framework == "torch":
        # The wheels of older releases have another C++ ABI than most variants built for them.
        if not known or promised < min(torch_c_interface()):
            message = f"its symbols are not checked for torch {promised} on {variant.backend}"
            yield Finding("torch-symbols", name, message, "warning")
            return
        symbols = _not_exported(symbols, promised, variant, progress)
        for symbol in filter(_is_torch, symbols):
            yield Finding("torch-symbols", name, f"torch {promised} lacks {readable(symbol)}")
    for symbol in symbols:
        if variant.stable_abi and namespace_of(symbol) == "std":
            # Linked against torch's own libraries, which export parts of a newer libstdc++ by accident.
            message = f"counts on torch or a new libstdc++ for {readable(symbol)}"
            yield Finding("undefined-symbols", name, message, "warning")
        elif known and not _is_torch(symbol):
            yield Finding("undefined-symbols", name, f"nothing that it loads defines {readable(symbol)}")


def _is_torch(symbol: str) -> bool:
    return bool(TORCH_C_SYMBOL.match(symbol)) or namespace_of(symbol) in TORCH_NAMESPACES


def _unbound(name: str, variant: Variant, libraries: Libraries) -> list[str]:
    """What the library cannot load without, less what its needed libraries are known to define."""
    library = libraries[name]
    patterns = [_IN_EVERY_PROCESS]
    for glob, pattern in allowed_libraries(variant).items():
        if pattern and any(fnmatchcase(needed, glob) for needed in library.needed):
            patterns.append(re.compile(pattern))
    shipped: set[str] = set()
    for path in bundled(name, libraries).values():
        shipped |= libraries[path].exports

    unbound = []
    for each in library.imports:
        # A version ties a symbol to the library that had it at link time.
        if each.weak or each.version or each.name in shipped:
            continue
        is_lookalike = each.name.startswith("__cuda") and not _CUDA_RUNTIME_INTERNAL.fullmatch(each.name)
        if is_lookalike or not any(pattern.match(each.name) for pattern in patterns):
            unbound.append(each.name)
    return sorted(unbound)


def _python_findings(name: str, symbols: list[str], oldest: Version) -> Iterator[Finding]:
    for symbol in symbols:
        added = _limited_api().get(symbol)
        if added is None:
            yield Finding("python-api", name, f"{symbol} is not in Python's limited API")
        elif added > oldest:
            yield Finding("python-api", name, f"{symbol} needs Python {added}, and {oldest} is promised")


@cache
def _limited_api() -> dict[str, Version]:
    items = [*abi3info.FUNCTIONS.items(), *abi3info.DATAS.items()]
    return {symbol.name: Version(item.added.major, item.added.minor) for symbol, item in items}


def _stable_abi_findings(
    name: str, symbols: Iterator[str], oldest: Version, variant: Variant
) -> Iterator[Finding]:
    """The variant promises `oldest` and every later torch."""
    interface = torch_c_interface()
    promised = [release for release in interface if release >= oldest] or [max(interface)]
    for symbol in symbols:
        lacking = [release for release in promised if symbol not in interface[release]]
        if not TORCH_C_SYMBOL.match(symbol):
            yield Finding("torch-symbols", name, f"{readable(symbol)} is not in torch's stable ABI")
        elif variant.backend == "cpu" and _CUDA_ONLY.match(symbol):
            yield Finding("torch-symbols", name, f"a CPU build of torch lacks {symbol}")
        elif lacking == promised and (variant.backend not in KNOWN_BACKENDS or oldest > max(interface)):
            yield Finding("torch-symbols", name, f"{symbol} is unknown, so it is not checked", "warning")
        elif lacking:
            message = f"{symbol} is not in torch {listed(lacking)}, where it is promised to load"
            yield Finding("torch-symbols", name, message)


def _not_exported(symbols: list[str], torch: Version, variant: Variant, progress: Progress) -> list[str]:
    from hubkernels.toolchain.torch import exported_symbols

    machines = [variant.machine or "x86_64"]
    if variant.backend == "cuda":
        machines.append("x86_64")  # Some releases have only a CPU wheel for other machines.
    with explained(f"{variant} is checked against torch {torch}. ", kind=ToolchainError):
        for machine in machines:
            if symbols:
                exported = exported_symbols(torch, progress, machine)
                symbols = [symbol for symbol in symbols if symbol not in exported]
    return symbols
