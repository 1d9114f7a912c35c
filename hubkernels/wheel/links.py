"""Refuses a wheel that got content through a link that leads out of its package.

A link to a private file would publish it. A package may well have other links, say to a data set, and only
its backend knows which files it packs. So we look for the links' content in the finished wheel.
"""

import filecmp
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from hubkernels.errors import ProjectError
from hubkernels.release.folder import files_below
from hubkernels.sources.package import PackageFolder


def refuse_outside_links(package: PackageFolder, wheel: Path, compiled: Iterable[Path]) -> None:
    """`wheel` is the unpacked wheel, and `compiled` are the sources of its binaries."""
    members = files_below(wheel)
    sources = [Path(os.path.realpath(source)) for source in compiled]
    paths = [package.path / name for name in package.files]
    for link, target in _outside_links(paths, package.checkout or package.path, set()):
        if any(source.is_relative_to(target) for source in sources) or is_packed(target, members):
            raise ProjectError(
                f"{link} links to a place outside the project, whose content would go into the wheel.",
                "Replace it with a copy.",
            )


def _outside_links(paths: Iterable[Path], project: Path, seen: set[Path]) -> Iterator[tuple[Path, Path]]:
    for path in paths:
        if not path.is_symlink():
            continue
        target = Path(os.path.realpath(path))
        if not target.is_relative_to(project):
            yield path, target
        elif target.is_dir() and target not in seen:  # It may hold further links.
            seen.add(target)
            yield from _outside_links(target.rglob("*"), project, seen)


def is_packed(target: Path, members: dict[str, Path]) -> bool:
    if not os.access(target, os.R_OK):
        return False
    for name, member in members.items():
        if target.is_dir():
            # The backend may have moved the folder, so any ending of the member's path may lie in it.
            parts = name.split("/")
            originals = [target.joinpath(*parts[start:]) for start in range(len(parts))]
        else:
            originals = [target]
        if any(_has_same_content(original, member) for original in originals):
            return True
        if name.endswith(".dist-info/METADATA") and _is_quoted(target, member):
            return True
    return False


def _has_same_content(original: Path, member: Path) -> bool:
    """All empty files are the same, and they give nothing away."""
    is_readable = os.access(original, os.R_OK) and original.is_file()
    return is_readable and member.stat().st_size > 0 and filecmp.cmp(original, member, shallow=False)


def _is_quoted(original: Path, metadata: Path) -> bool:
    """A README or a license becomes a part of the metadata, with other line ends and indentation."""
    if not original.is_file() or original.stat().st_size > 2 * metadata.stat().st_size:
        return False
    text = b" ".join(original.read_bytes().split())
    return bool(text) and text in b" ".join(metadata.read_bytes().split())
