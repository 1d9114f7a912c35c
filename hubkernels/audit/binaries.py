"""Rules about what a compiled library asks of the machine that loads it."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.version import Version

from hubkernels.audit.policy import KNOWN_BACKENDS, WheelPromise, allowed_libraries, system_libraries
from hubkernels.audit.report import Finding
from hubkernels.binaries.cxx_names import TORCH_NAMESPACES, namespace_of, readable
from hubkernels.binaries.elf import LIBRARY_NAME, DamagedBinary, Library, read_library
from hubkernels.paths import read_data
from hubkernels.release.layout import files_below
from hubkernels.release.variant import Variant

Libraries = Mapping[str, Library]  # By path within the variant.

# Of these formats we know only how a file starts.
_OTHER_FORMATS = {
    "darwin": ("Mach-O", (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")),
    "windows": ("PE", (b"MZ",)),
}
# Their statics are the same in every kernel, so sharing them does no harm.
_SHARED_NAMESPACES = {"std", "__gnu_cxx", *TORCH_NAMESPACES}


def read_binaries(folder: Path, variant: Variant, findings: list[Finding]) -> Libraries:
    """The libraries that can be read. Each of the others gets a finding."""
    libraries = {}
    for name, path in files_below(folder).items():
        if not LIBRARY_NAME.fullmatch(path.name):
            continue
        if variant.os in _OTHER_FORMATS:
            kind, starts = _OTHER_FORMATS[variant.os]
            with path.open("rb") as file:
                if file.read(4).startswith(starts):
                    findings.append(Finding("binary", name, f"is {kind}, which is not checked", "warning"))
                else:
                    findings.append(Finding("binary", name, f"is not a {kind} file"))
            continue
        try:
            libraries[name] = read_library(path)
        except DamagedBinary as error:
            findings.append(Finding("binary", name, error.reason))
    return libraries


def binary_findings(variant: Variant, libraries: Libraries) -> Iterator[Finding]:
    for name, library in libraries.items():
        if not variant.compiled:
            yield Finding("binary", name, "is compiled, in a variant that loads on every machine", "warning")
        elif library.machine != variant.machine:
            yield Finding("binary", name, f"is for {library.machine}, in a variant for {variant.machine}")
        if library.executable_stack:
            yield Finding("binary", name, "asks for an executable stack, which glibc refuses from 2.41 on")
        yield from _version_findings(name, library)
        yield from _needed_findings(name, variant, libraries)
        for path in library.search_paths:
            if _within_variant(name, path) is None:
                yield Finding("rpath", name, f"looks for libraries in {path!r}, outside the variant")
        if isinstance(variant, WheelPromise):
            continue  # Only one build of a wheel can be installed, so it shares nothing with another.
        for symbol in library.unique:
            if namespace_of(symbol) not in _SHARED_NAMESPACES:
                message = f"two builds in one process would share {readable(symbol)}"
                yield Finding("unique-symbols", name, message)


def bundled(name: str, libraries: Libraries) -> dict[str, str]:
    """The needed libraries that the loader finds in the variant itself, with their paths."""
    found: dict[str, str] = {}
    for search_path in libraries[name].search_paths:
        folder = _within_variant(name, search_path)
        if folder is None:
            continue
        for needed in libraries[name].needed:
            path = posixpath.normpath(f"{folder}/{needed}")
            if path in libraries:
                found.setdefault(needed, path)
    return found


def _within_variant(name: str, search_path: str) -> str | None:
    """The variant's folder that a search path of the library `name` leads to, if it leads to one."""
    match = re.fullmatch(r"\$(?:ORIGIN|\{ORIGIN\})(/.*)?", search_path)
    if not match:
        return None
    folder = posixpath.normpath(f"./{posixpath.dirname(name)}{match[1] or ''}")
    return None if folder.split("/")[0] == ".." else folder


def _version_findings(name: str, library: Library) -> Iterator[Finding]:
    policy = read_data("manylinux")
    for version in sorted(library.versions - set(policy["unnumbered-versions"]["allowed"])):
        family, _, number = version.partition("_")
        limit = policy["symbol-versions"].get(family)
        is_number = re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})*", number)  # GLIBC_PRIVATE has none.
        if limit is None or (is_number and Version(number) <= Version(limit)):
            continue
        symbols = [readable(each.name) for each in library.imports if each.version == version]
        for symbol in symbols or ["the library"]:
            message = f"{symbol} needs {version}, and the newest allowed is {family}_{limit}"
            yield Finding("symbol-versions", name, message)


def _needed_findings(name: str, variant: Variant, libraries: Libraries) -> Iterator[Finding]:
    allowed, shipped = allowed_libraries(variant), bundled(name, libraries)
    for needed in libraries[name].needed:
        if needed in shipped or any(fnmatchcase(needed, glob) for glob in allowed):
            continue
        if needed.startswith(("libpython", "libtorch_python")):
            yield Finding("python-api", name, f"needs {needed}, which ties it to one version of Python")
        elif needed in system_libraries(variant):
            yield Finding(
                "needed-libraries", name, f"needs {needed}, which its users must install", "warning"
            )
        else:
            message = f"needs {needed}, which neither the system nor {variant.backend} torch is known to have"
            yield Finding(
                "needed-libraries", name, message, "error" if variant.backend in KNOWN_BACKENDS else "warning"
            )
