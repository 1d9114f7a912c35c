"""What a wheel promises, in the terms of a variant: from its name, its requirements and its libraries."""

import re
from dataclasses import replace
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from hubkernels.audit.binaries import Libraries
from hubkernels.audit.policy import TORCH_NAMESPACES, WheelPromise, torch_c_interface
from hubkernels.audit.report import Finding
from hubkernels.binaries.cxx_names import namespace_of
from hubkernels.binaries.elf import DamagedBinary
from hubkernels.binaries.gpu_code import read_architectures
from hubkernels.errors import UsageError
from hubkernels.targets.version import Version

_OLD_MANYLINUX = {
    "manylinux1": Version(2, 5),
    "manylinux2010": Version(2, 12),
    "manylinux2014": Version(2, 17),
}
_SYSTEMS = {"macosx": "darwin", "win": "windows"}
_RELEASES = [Version(major, minor) for major in (1, 2, 3) for minor in range(100)]


def read_tags(name: str) -> WheelPromise:
    """Of several tags, the oldest Python and glibc are the promise to keep."""
    try:
        _, version, _, tags = parse_wheel_filename(name)
    except ValueError as error:
        raise UsageError(
            f"{name!r} is not the name of a wheel.", "Give it the name that it was built with."
        ) from error
    pythons = []
    for tag in tags:
        if found := re.fullmatch(r"cp3([0-9]+)", tag.interpreter):
            pythons.append(Version(3, int(found[1])))
    platforms = sorted(tag.platform for tag in tags)
    # A platform reads like manylinux_2_28_x86_64, linux_aarch64 or any.
    family = platforms[0].partition("_")[0]
    machine = re.sub(r"^[a-z]+[0-9]*(_[0-9]+_[0-9]+)?_", "", platforms[0])
    # Local versions such as "cu130torch2.11" are the custom for naming a build.
    cuda = re.search(r"cu([0-9]{2})([0-9]?)", version.local or "")
    torch = re.search(r"torch([0-9])\.([0-9]{1,2})", version.local or "")
    return WheelPromise(
        name,
        "torch",
        "cuda" if cuda else "cpu",
        framework_version=Version(int(torch[1]), int(torch[2])) if torch else None,
        backend_version=Version(int(cuda[1]), int(cuda[2] or 0)) if cuda else None,
        machine=None if family == "any" else machine,
        os=None if family == "any" else _SYSTEMS.get(family, "linux"),
        python=min(pythons, default=WheelPromise.python),
        limited_api=any(tag.abi in ("abi3", "none") for tag in tags),
        glibc=min(filter(None, map(_glibc, platforms)), default=None),
    )


def with_dependencies(
    promise: WheelPromise, root: Path, metadata: Path, libraries: Libraries, findings: list[Finding]
) -> WheelPromise:
    """Adds the torch that pip would install beside the wheel, and the CUDA that its binaries show."""
    if promise.backend == "cpu" and any(_holds_gpu_code(root / name) for name in libraries):
        needed = " ".join(name for library in libraries.values() for name in library.needed)
        major = re.search(r"lib(?:cudart|cublas)\.so\.([0-9]{2})", needed)
        promise = replace(
            promise, backend="cuda", backend_version=Version(int(major[1]), 0) if major else None
        )

    wanted = _torch_requirement(metadata, findings)
    admitted = [each for each in _RELEASES if _admits(wanted, each)]
    requirement = f"it requires torch{wanted}" if wanted else "it names no torch"
    labelled = promise.framework_version
    if not admitted or (labelled and labelled not in admitted):
        findings.append(
            Finding("wheel", "METADATA", f"{requirement}, which leaves out {labelled or 'every release'}")
        )
    elif len(admitted) == 1:
        return replace(promise, framework_version=admitted[0])
    elif not _uses_torchs_cxx(libraries):
        oldest = max(admitted[0], min(torch_c_interface()))
        return replace(promise, framework="torch-stable-abi", framework_version=oldest)
    else:
        message = f"{requirement}, but its C++ symbols tie it to one release"
        findings.append(Finding("wheel", "METADATA", message, "warning" if labelled else "error"))
    return promise


def _admits(wanted: SpecifierSet, release: Version) -> bool:
    return any(f"{release}.{patch}" in wanted for patch in range(10))


def _uses_torchs_cxx(libraries: Libraries) -> bool:
    """torch's C++ symbols change with every release. Only its C interface is stable."""
    for library in libraries.values():
        if any(namespace_of(each.name) in TORCH_NAMESPACES for each in library.imports):
            return True
    return False


def _torch_requirement(metadata: Path, findings: list[Finding]) -> SpecifierSet:
    wanted = SpecifierSet()
    with metadata.open("rb") as file:
        lines = BytesHeaderParser().parse(file).get_all("Requires-Dist", [])
    for line in map(str, lines):
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            findings.append(Finding("wheel", "METADATA", f"pip cannot read the requirement {line[:100]!r}"))
            continue
        if requirement.name.lower() == "torch" and not requirement.marker:
            # "==2.11.0+cu130" names a build of a release.
            wanted &= ",".join(str(each).partition("+")[0] for each in requirement.specifier)
    return wanted


def _holds_gpu_code(binary: Path) -> bool:
    try:
        return bool(read_architectures(binary))
    except DamagedBinary:  # The rule for GPU code reports it.
        return True


def _glibc(platform: str) -> Version | None:
    if found := re.match(r"manylinux_([0-9]+)_([0-9]+)_", platform):
        return Version(int(found[1]), int(found[2]))
    return _OLD_MANYLINUX.get(platform.partition("_")[0])
