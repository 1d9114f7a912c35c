"""What a wheel promises, in the terms of a variant: from its name, its requirements and its libraries."""

import re
from dataclasses import replace

from packaging.utils import parse_wheel_filename

from hubkernels.audit.policy import WheelPromise, torch_c_interface
from hubkernels.audit.report import Finding
from hubkernels.binaries.wheel import WheelFacts
from hubkernels.sources.torch_requirement import admitted_series, required_torch
from hubkernels.targets.processors import X86_64
from hubkernels.targets.version import Version

_OLD_MANYLINUX = {
    "manylinux1": Version(2, 5),
    "manylinux2010": Version(2, 12),
    "manylinux2014": Version(2, 17),
}
_SYSTEMS = {"macosx": "darwin", "win": "windows"}


def promise_of(wheel: WheelFacts, findings: list[Finding]) -> WheelPromise:
    """With the torch that pip would install beside the wheel. A requirement that is untrue is a finding."""
    promise = _promise_of_tags(wheel)
    for line in wheel.invalid_requirements:
        findings.append(Finding("wheel", "METADATA", f"pip cannot read the requirement {line[:100]!r}"))
    wanted = required_torch(wheel.requirements, promise.python, promise.machine or X86_64)
    named = wheel.named_torch
    admitted = admitted_series(wanted)
    requirement = f"it requires torch{wanted}" if wanted else "it names no torch"
    if not admitted or (named and named not in admitted):
        message = f"{requirement}, which leaves out {named or 'every release'}"
        findings.append(Finding("wheel", "METADATA", message))
    elif len(admitted) == 1:
        return replace(promise, framework_version=admitted[0])
    elif not wheel.cxx_symbols:
        oldest = max(admitted[0], min(torch_c_interface()))
        return replace(promise, framework="torch-stable-abi", framework_version=oldest)
    else:
        message = f"{requirement}, but its C++ symbols tie it to one release"
        findings.append(Finding("wheel", "METADATA", message, "warning" if named else "error"))
    return promise


def _promise_of_tags(wheel: WheelFacts) -> WheelPromise:
    """Of several tags, the oldest Python and glibc are the promise to keep."""
    tags = parse_wheel_filename(wheel.file.name)[3]
    pythons = []
    for tag in tags:
        if found := re.fullmatch(r"cp3([0-9]+)", tag.interpreter):
            pythons.append(Version(3, int(found[1])))
    platforms = sorted(tag.platform for tag in tags)
    # A platform reads like manylinux_2_28_x86_64, linux_aarch64 or any.
    family = platforms[0].partition("_")[0]
    machine = re.sub(r"^[a-z]+[0-9]*(_[0-9]+_[0-9]+)?_", "", platforms[0])
    linked_cuda = Version(min(wheel.cuda_majors), 0) if wheel.archs and wheel.cuda_majors else None
    return WheelPromise(
        wheel.file.name,
        "torch",
        "cuda" if wheel.named_cuda or wheel.archs else "cpu",
        framework_version=wheel.named_torch,
        backend_version=wheel.named_cuda or linked_cuda,
        machine=None if family == "any" else machine,
        os=None if family == "any" else _SYSTEMS.get(family, "linux"),
        python=min(pythons, default=WheelPromise.python),
        limited_api=any(tag.abi in ("abi3", "none") for tag in tags),
        glibc=min(filter(None, map(_glibc, platforms)), default=None),
        system_libraries=wheel.system_libraries,
    )


def _glibc(platform: str) -> Version | None:
    if found := re.match(r"manylinux_([0-9]+)_([0-9]+)_", platform):
        return Version(int(found[1]), int(found[2]))
    return _OLD_MANYLINUX.get(platform.partition("_")[0])
