"""A kernel project on disk."""

import difflib
import os
import stat
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hubkernels.errors import ProjectError
from hubkernels.paths import typed_path
from hubkernels.project.ignored import outside_link
from hubkernels.project.manifest import Manifest
from hubkernels.project.settings import Settings, read_settings
from hubkernels.project.toml_file import read_toml, validate


@dataclass(frozen=True)
class Project:
    root: Path
    manifest: Manifest
    settings: Settings

    @property
    def package(self) -> Path:
        """The folder of the kernel's Python package."""
        return self.root / f"{self.manifest.binding_name}-ext" / self.manifest.general.module

    def override(self, **flags: Any) -> "Project":
        return replace(self, settings=self.settings.override(**flags))

    def holds(self, path: Path) -> bool:
        """Whether `path` is still inside the project once every link on its way is followed."""
        return Path(os.path.realpath(path)).is_relative_to(self.root)

    def holds_name(self, name: str) -> bool:
        """As `holds`, and also in a copy of the project, which is where the compilers run."""
        leaves = Path(name).is_absolute() or Path(os.path.normpath(name)).parts[:1] == ("..",)
        return not leaves and self.holds(self.root / name)

    def read(self, name: str | Path) -> bytes:
        """A file that may get published, so no link may bring it in from elsewhere on this machine."""
        path = self.root / name
        if not self.holds(path):
            raise outside_link(path)
        try:
            if not stat.S_ISREG(path.stat().st_mode):  # Reading a pipe would never end.
                raise ProjectError(f"{path} is not a regular file.", "Remove it, or replace it with one.")
            return path.read_bytes()
        except OSError as error:
            raise unreadable(error) from None


def unreadable(error: OSError) -> ProjectError:
    return ProjectError(f"Cannot read {error.filename}: {error.strerror}.", "Make it readable.")


def load_project(path: str | os.PathLike[str] = ".") -> Project:
    """`path` is the folder that holds build.toml, or that file."""
    given = typed_path(path)
    folder = given.parent if given.name == "build.toml" else given
    file = folder / "build.toml"
    try:
        if not file.exists():
            raise ProjectError(
                f"There is no build.toml in {folder.absolute()}.",
                "Name the folder of a kernel project, or start one with `hubkernels init DIR`.",
            )
        manifest = validate(Manifest, read_toml(file), file)
        project = Project(folder.resolve(), manifest, read_settings(folder / "pyproject.toml"))
        if not manifest.foreign_framework:
            _check_files(project, file)
    except OSError as error:
        raise unreadable(error) from None
    return project


def _check_files(project: Project, file: Path) -> None:
    for table, sources in project.manifest.compiled_tables().items():
        for name in sources.include:
            _require_inside(project, name, f"{file}: {table}.include")
        for name in sources.src:
            _require_inside(project, name, f"{file}: {table}.src")
            if not (project.root / name).is_file():
                raise ProjectError(
                    f'{file}: {table}.src names "{name}", which is not a file.', _advice(project, name)
                )
    if not (project.package / "__init__.py").is_file():
        raise ProjectError(
            f"{file}: the Python package {project.package.relative_to(project.root)}/__init__.py is missing.",
            "Add it, or make general.name match the package's folder, with hyphens for underscores.",
        )


def _require_inside(project: Project, name: str, key: str) -> None:
    if not project.holds_name(name):
        raise ProjectError(
            f'{key} names "{name}", which is outside the project.',
            "Move it into the project, and give its path from there.",
        )


def _advice(project: Project, name: str) -> str:
    if "*" in name or (project.root / name).is_dir():
        return "Name each file: `src` takes no patterns or folders."
    suffixes = {".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp", Path(name).suffix}
    files = [str(p.relative_to(project.root)) for p in project.root.rglob("*") if p.suffix in suffixes]
    close = difflib.get_close_matches(name, files, n=1)
    return f'Did you mean "{close[0]}"?' if close else "Add the file, or take it out of the list."
