"""Writes wheels: a folder as one, and a backend's wheel with tags and requirements that are true."""

import os
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version as PackageVersion
from wheel.wheelfile import WheelFile  # type: ignore[import-untyped]

from hubkernels.errors import ProjectError
from hubkernels.targets.extension import Target, default_archs

PLATFORM = "manylinux_2_28_x86_64"
_EPOCH = (1980, 1, 1, 0, 0, 0)  # So that equal files make an equal wheel.


@dataclass(frozen=True)
class Identity:
    name: str
    version: str
    tag: str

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
    pure = "true" if identity.tag.endswith("-any") else "false"
    header = f"Wheel-Version: 1.0\nGenerator: hubkernels\nRoot-Is-Purelib: {pure}\nTag: {identity.tag}\n"
    record.with_name("WHEEL").write_text(header)
    files = [path for path in folder.rglob("*") if path.is_file() and path != record]
    # The metadata comes last, as the wheel format recommends.
    files.sort(key=lambda path: (path.is_relative_to(record.parent), path))
    file = out / f"{identity.stem}-{identity.tag}.whl"
    with _UndatedWheel(str(file), "w") as archive:  # It hashes each member, and writes RECORD when it closes.
        for path in files:
            member = _member(path.relative_to(folder).as_posix(), os.access(path, os.X_OK))
            archive.writestr(member, path.read_bytes())
    return file


def restate(folder: Path, target: Target, tag: str, torch: str) -> Identity:
    """Makes an unpacked wheel require `torch`, and say in its version what it is for, as torch does."""
    (info,) = folder.glob("*.dist-info")
    head, description = _read_metadata(info)
    _refuse_conflict(_values(head, "Requires-Dist"), target)
    version = PackageVersion(_values(head, "Version")[0])
    local = ".".join(filter(None, [version.local, target.label, _gpu_label(target)]))
    identity = Identity(_values(head, "Name")[0], str(PackageVersion(f"{version.public}+{local}")), tag)
    stated = f"Version: {identity.version}" + (f"\nRequires-Dist: {torch}" if torch else "")
    head = re.sub(r"(?mi)^Version:.*", stated, head.rstrip("\n"), count=1)
    (info / "METADATA").write_text(f"{head}\n\n{description}", "utf-8", errors="surrogateescape")
    _rename(info, identity)
    return identity


def keep_as_plain(folder: Path) -> Identity:
    """For an unpacked wheel with no binary, whose own metadata is true already."""
    (info,) = folder.glob("*.dist-info")
    head, _ = _read_metadata(info)
    version = PackageVersion(_values(head, "Version")[0])
    identity = Identity(_values(head, "Name")[0], str(version), "py3-none-any")
    _rename(info, identity)
    return identity


def _read_metadata(info: Path) -> tuple[str, str]:
    """Its fields, and the description that follows them."""
    head, _, description = (info / "METADATA").read_text("utf-8", errors="surrogateescape").partition("\n\n")
    return head, description


def _rename(info: Path, identity: Identity) -> None:
    for named in (info, *info.parent.glob(f"{info.stem}.data")):
        named.rename(info.parent / f"{identity.stem}{named.suffix}")


def _gpu_label(target: Target) -> str:
    """Such as "sm80.90ptx", so that two lists of GPUs give two names. Our default list has none."""
    if not target.cuda or not target.archs or list(target.archs) == default_archs(target.cuda):
        return ""
    return "sm" + ".".join(arch.code + ("ptx" if arch.ptx else "") for arch in target.archs)


def _values(head: str, field: str) -> list[str]:
    return [value.strip() for value in re.findall(rf"(?mi)^{field}:(.*)", head)]


def _refuse_conflict(requirements: Sequence[str], target: Target) -> None:
    markers = {"python_version": str(target.python), "extra": ""}
    for wanted in map(Requirement, requirements):
        if wanted.name.lower() != "torch" or (wanted.marker and not wanted.marker.evaluate(markers)):
            continue
        # Any patch release will do, also one that the requirement spells out, such as 2.11.0+cu130.
        releases = [f"{target.torch}.{patch}" for patch in range(10)]
        for clause in wanted.specifier:
            if clause.version.startswith(f"{target.torch}."):
                releases.append(clause.version.removesuffix(".*"))
        if not any(wanted.specifier.contains(release) for release in releases):
            raise ProjectError(
                f"The package requires {wanted}, so pip would refuse a wheel for torch {target.torch}.",
                "Choose a torch that it takes with `--torch`.",
            )
