"""Tells the user which ignored files a public wheel goes without, and refuses one that cannot do without."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hubkernels.errors import CheckError, CompileError, ProjectError, UsageError
from hubkernels.progress import Progress
from hubkernels.project.ignored import KEEP_REMEDY
from hubkernels.release.folder import files_below
from hubkernels.sources.package import PackageFolder, Source
from hubkernels.wheel.links import is_packed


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


def review_ignored(package: PackageFolder, wheel: Path, progress: Progress) -> None:
    """`wheel` is the unpacked wheel. If we do not upload it, it holds what pip's would hold."""
    if package.left_out:
        return _refuse_missing_modules(package, wheel)
    with suppress(UsageError, ProjectError):  # Only an upload needs git.
        public, members = package.for_publishing(), files_below(wheel)
        if held := [path for path in public.left_out if is_packed(path, members)]:
            progress.note(
                f"warning: the wheel holds {public.ignored.names(held)}, which git ignores."
                " With `--repo`, it is built without that."
            )


def _refuse_missing_modules(package: PackageFolder, wheel: Path) -> None:
    """A wheel that lacks a module still builds, and fails only when it is imported."""
    from hubkernels.interface.imports import needed_files  # Most builds are spared its imports.

    needed = {path for file in wheel.rglob("*.py") for path in needed_files(file, file.read_bytes(), wheel)}
    missing = [path.relative_to(wheel) for path in needed if path.is_relative_to(wheel) and not path.exists()]
    # The modules come from the package's folder, or from one such as src/.
    bases = [folder for folder in (package.path, *package.path.iterdir()) if folder not in package.ignored]
    package.ignored.refuse(base / name for base in bases for name in missing if (base / name).is_file())
