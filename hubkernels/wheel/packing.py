"""Writes wheels: a folder as one, and a backend's wheel with tags and requirements that are true."""

import json
import os
import re
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version as PackageVersion
from wheel.wheelfile import WheelFile  # type: ignore[import-untyped]

from hubkernels.errors import ProjectError
from hubkernels.sources.fetch import Origin
from hubkernels.sources.torch_requirement import admits, required_torch
from hubkernels.targets.extension import Target, default_archs
from hubkernels.wheel.inputs import Inputs

PLATFORM = "manylinux_2_28_{}"  # The machine comes last.
PLAIN_TAG = "py3-none-any"
_EPOCH = (1980, 1, 1, 0, 0, 0)  # So that equal files make an equal wheel.


@dataclass(frozen=True)
class Identity:
    name: str
    version: str
    tag: str
    build: str = ""  # It tells builds of one version apart, and unlike a local version PyPI accepts it.

    @property
    def stem(self) -> str:
        return f"{canonicalize_name(self.name).replace('-', '_')}-{self.version}"


class _UndatedWheel(WheelFile):  # type: ignore[misc]
    """The library dates RECORD by the clock, unless a variable of the whole process tells it otherwise."""

    def writestr(self, member: "str | zipfile.ZipInfo", data: Any, compress_type: int | None = None) -> None:
        if isinstance(member, str):
            member = _member(member, is_executable=False)
        super().writestr(member, data, zipfile.ZIP_DEFLATED)


def _member(name: str, is_executable: bool) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name, _EPOCH)
    member.external_attr = (0o100755 if is_executable else 0o100644) << 16  # The upper half is Unix's mode.
    return member


def pack(folder: Path, identity: Identity, out: Path) -> Path:
    """`folder` has METADATA in its .dist-info, and gets the rest of that here."""
    record = folder / f"{identity.stem}.dist-info" / "RECORD"
    pure = "true" if identity.tag == PLAIN_TAG else "false"
    header = f"Wheel-Version: 1.0\nGenerator: hubkernels\nRoot-Is-Purelib: {pure}\nTag: {identity.tag}\n"
    record.with_name("WHEEL").write_text(header + (f"Build: {identity.build}\n" if identity.build else ""))
    files = [path for path in folder.rglob("*") if path.is_file() and path != record]
    # The metadata comes last, as the wheel format recommends.
    files.sort(key=lambda path: (path.is_relative_to(record.parent), path))
    file = out / f"{'-'.join(filter(None, [identity.stem, identity.build, identity.tag]))}.whl"
    with _UndatedWheel(str(file), "w") as archive:  # It hashes each member, and writes RECORD when it closes.
        for path in files:
            member = _member(path.relative_to(folder).as_posix(), os.access(path, os.X_OK))
            archive.writestr(member, path.read_bytes())
    return file


def restate(folder: Path, target: Target, tag: str, torch: str, label: str) -> Identity:
    """Makes an unpacked wheel require `torch`. Its version gets any `label`, as torch's own does."""
    (info,) = folder.glob("*.dist-info")
    head, _, description = (info / "METADATA").read_text("utf-8").partition("\n\n")
    requirements = map(Requirement, _values(head, "Requires-Dist"))
    required = required_torch(requirements, target.python, target.machine)
    if not admits(required, target.torch):
        raise ProjectError(
            f"The package requires torch{required}, so pip would refuse a wheel for torch {target.torch}.",
            "Choose a torch that it takes with `--torch`.",
        )
    version = PackageVersion(_values(head, "Version")[0])
    gpus, build = _gpu_label(target), ""
    if label:
        is_usual = target.cuda and list(target.archs) == default_archs(target.cuda, target.machine)
        local = ".".join(filter(None, [version.local, label, "" if is_usual else gpus]))
        version = PackageVersion(f"{version.public}+{local}")
    elif gpus and target.archs_named:
        build = f"1{gpus.replace('.', '_')}"  # It must start with a digit.
    identity = Identity(_values(head, "Name")[0], str(version), tag, build)
    stated = f"Version: {identity.version}" + (f"\nRequires-Dist: {torch}" if torch else "")
    head = re.sub(r"(?mi)^Version:.*", stated, head.rstrip("\n"), count=1)
    (info / "METADATA").write_text(f"{head}\n\n{description}", "utf-8")
    for named in (info, *info.parent.glob(f"{info.stem}.data")):
        named.rename(info.parent / f"{identity.stem}{named.suffix}")
    return identity


def add_field(folder: Path, field: str, value: str) -> None:
    """To the METADATA of an unpacked wheel."""
    (file,) = folder.glob("*.dist-info/METADATA")
    first_line, _, rest = file.read_text("utf-8").partition("\n")
    file.write_text(f"{first_line}\n{field}: {value}\n{rest}", "utf-8")


def write_record(folder: Path, name: str, record: Origin | Inputs) -> None:
    """`folder` is an unpacked wheel."""
    (info,) = folder.glob("*.dist-info")
    (info / name).write_text(json.dumps(asdict(record), indent=2) + "\n")


def _gpu_label(target: Target) -> str:
    """Such as "sm80.90ptx", so that two lists of GPUs give two names."""
    if not target.archs:
        return ""
    return "sm" + ".".join(arch.code + ("ptx" if arch.ptx else "") for arch in target.archs)


def _values(head: str, field: str) -> list[str]:
    return [value.strip() for value in re.findall(rf"(?mi)^{field}:(.*)", head)]
