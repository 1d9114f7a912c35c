"""Keeps out of a wheel what git ignores, and what a link brings in from outside."""

import filecmp
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hubkernels.errors import CheckError, CompileError, ProjectError, UsageError
from hubkernels.interface.imports import needed_files
from hubkernels.progress import Progress
from hubkernels.project.ignored import KEEP_REMEDY, outside_link
from hubkernels.project.settings import Settings
from hubkernels.release.layout import files_below
from hubkernels.sources import access
from hubkernels.sources.package import PackageFolder, Source
from hubkernels.wheel.packing import add_field


@contextmanager
def without_ignored(source: Source, progress: Progress) -> Iterator[None]:
    """Only its backend knows which files a package needs, so any failure may be for lack of these."""
    paths = source.ignored.left_out(source.left_out if isinstance(source, PackageFolder) else [], progress)
    try:
        yield
    except (CheckError, CompileError) as error:
        named = [path for path in source.ignored.paths if path.name in error.cause]
        if named or paths:
            lack = f"The build went without what git ignores: {source.ignored.names(named or paths)}."
            error.reword(error.cause, f"{lack} {KEEP_REMEDY}\n{error.remedy}")
        raise


def refuse_private_headers(settings: Settings) -> None:
    """What a header defines goes into the binary."""
    for folder in settings.include:
        access.refuse_private_checkout(folder, f"The headers in {folder} come from")


def review_ignored(package: PackageFolder, wheel: Path, progress: Progress) -> None:
    """`wheel` is the unpacked wheel. If we do not upload it, it holds what pip's would hold."""
    if package.left_out:
        return _refuse_missing_modules(package, wheel)
    with suppress(UsageError, ProjectError):  # Only an upload needs git.
        public, members = package.for_publishing(), files_below(wheel)
        if held := [path for path in public.left_out if _is_packed(path, members)]:
            add_field(wheel, "Classifier", "Private :: Do Not Upload")  # PyPI refuses a wheel with it.
            progress.note(
                f"warning: this build holds {public.ignored.names(held)}, which git ignores."
                " It is marked as private. A build that hubkernels uploads goes without that."
            )


def _refuse_missing_modules(package: PackageFolder, wheel: Path) -> None:
    """A wheel that lacks a module still builds, and fails only when it is imported."""
    needed = {path for file in wheel.rglob("*.py") for path in needed_files(file, file.read_bytes(), wheel)}
    missing = [path.relative_to(wheel) for path in needed if path.is_relative_to(wheel) and not path.exists()]
    # The modules come from the package's folder, or from one such as src/.
    bases = [folder for folder in (package.path, *package.path.iterdir()) if folder not in package.ignored]
    package.ignored.refuse(base / name for base in bases for name in missing if (base / name).is_file())


def refuse_outside_links(package: PackageFolder, wheel: Path, compiled: Iterable[Path]) -> None:
    """`wheel` is the unpacked wheel, and `compiled` are the sources of its binaries.

    A package may well have a link to a data set, say, and only its backend knows which files it packs. So we
    look for the links' content in the finished wheel.
    """
    members = files_below(wheel)
    sources = [Path(os.path.realpath(source)) for source in compiled]
    paths = [package.path / name for name in package.files]
    for link, target in _outside_links(paths, package.checkout or package.path, set()):
        if any(source.is_relative_to(target) for source in sources) or _is_packed(target, members):
            raise outside_link(link)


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


def _is_packed(target: Path, members: dict[str, Path]) -> bool:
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
