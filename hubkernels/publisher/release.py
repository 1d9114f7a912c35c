"""A release on disk: a private copy, so that what is uploaded is what was checked."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hubkernels.errors import ProjectError, UsageError, os_errors_as
from hubkernels.project.ignored import KEEP_REMEDY, Ignored, outside_link
from hubkernels.project.manifest import General
from hubkernels.project.project import Project
from hubkernels.release.folder import VariantFolder, find_variants
from hubkernels.release.layout import GOLDEN_FILE, files_below, is_bytecode
from hubkernels.release.ported import Ported

Files = dict[str, Path | bytes]  # By their paths in a release.

_GENERATED = ("_ops.py",)  # A build writes its own, whatever lies in the package.


@dataclass(frozen=True)
class Release:
    folder: Path  # Laid out as the branch is. The card comes later, since it describes the whole branch.
    general: General
    is_partial: bool = False  # It has only a part of the project's matrix, so the rest may follow.
    template: str | None = None  # The project's CARD.md.
    trusted: tuple[str, ...] = ()  # The kernels that it may run here, beside those that the hub trusts.
    trials: tuple[str, ...] = ()  # The summary of each variant that has been loaded here.
    fetched_from: Ported | None = None  # The origin of a kernel project that is not the publisher's own.

    @property
    def golden(self) -> Path | None:
        file = self.folder / GOLDEN_FILE
        return file if file.exists() else None

    def files(self) -> dict[str, Path]:
        return {name: path for name, path in files_below(self.folder).items() if not is_bytecode(name)}

    @cached_property
    def variants(self) -> list[VariantFolder]:
        return find_variants(self.folder)


def refuse_ignored_copies(project: Project, variants: Iterable[VariantFolder], ignored: Ignored) -> None:
    """A variant that was built earlier, or elsewhere, may hold a file that git ignores in the package."""
    for variant in variants:
        names = [name for name in variant.files if name not in _GENERATED]
        held = [file for name in names if (file := project.package / name) in ignored and file.is_file()]
        if held:
            raise ProjectError(
                f"The variant {variant.name} holds {ignored.names(held)}, which git ignores.",
                f"Build it again, and it goes without. {KEEP_REMEDY}",
            )


def refuse_outside_links(project: Project, files: Iterable[Path], variant: Path | None = None) -> None:
    """A link must not publish some other file of this machine. A `variant` may itself lie anywhere."""
    for file in files:
        in_variant = variant is not None and file.resolve().is_relative_to(variant.resolve())
        if not in_variant and not project.holds(file):
            raise outside_link(file)


def stage(project: Project, variants: Iterable[VariantFolder], files: Files, folder: Path) -> None:
    """Copy a release's variants and its other `files` into `folder`."""
    remedy = "Make its files readable, and free some space or set TMPDIR to a larger disk."
    with os_errors_as(UsageError, f"The release cannot be copied to {folder}", remedy):
        for variant in variants:
            # `files` does not enter a linked folder, so every entry is looked at.
            refuse_outside_links(project, variant.path.rglob("*"), variant.path)
            files = files | {f"build/{variant.name}/{name}": variant.path / name for name in variant.files}
        for name, file in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(file if isinstance(file, bytes) else file.read_bytes())
