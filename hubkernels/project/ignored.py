"""Decides which files may leave the machine, in a release or in a wheel: those that git would let leave."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hubkernels.errors import ProjectError, explained
from hubkernels.git import ask_git, checkout_of
from hubkernels.progress import Progress
from hubkernels.text import abridged

KEEP_REMEDY = "If it may be published, run `git add --force` on it, or take it out of .gitignore."


@dataclass(frozen=True)
class Ignored:
    """The files and folders of a project that git ignores."""

    project: Path
    paths: frozenset[Path] = frozenset()

    def __contains__(self, path: object) -> bool:
        """A link to an ignored file counts too, since the file's content would leave through it."""
        if not self.paths or not isinstance(path, Path):
            return False
        places = Path(os.path.normpath(path)), Path(os.path.realpath(path))
        return any(not self.paths.isdisjoint([place, *place.parents]) for place in places)

    def names(self, paths: Iterable[Path]) -> str:
        return abridged(sorted({os.path.relpath(path, self.project) for path in paths}))

    def left_out(self, paths: Iterable[Path], progress: Progress) -> list[Path]:
        """Those of `paths` that git ignores. The user is told their names."""
        found = [path for path in paths if path in self]
        if found:
            progress.note(f"Not published, because git ignores it: {self.names(found)}")
        return found

    def refuse(self, needed: Iterable[Path], who: str = "The build") -> None:
        """Raises if git ignores any of the files that `who` cannot do without."""
        if found := [path for path in needed if path in self]:
            cause = f"{who} needs {self.names(found)}, which git ignores, so it is not published."
            raise ProjectError(cause, KEEP_REMEDY)


NOTHING_IGNORED = Ignored(Path())


def outside_link(link: Path) -> ProjectError:
    cause = f"{link} links to a place outside the project, whose content could be published."
    return ProjectError(cause, "Replace the link with a copy.")


def ignored_files(project: Path, within: Path | None = None) -> Ignored:
    """Looks in the project's folder, or in the folder `within` which its build can reach files.

    A project that git ignores as a whole counts as having no git, and nothing of it is ignored.
    """
    folder = within if within and checkout_of(within) else project
    if not checkout_of(folder):
        return Ignored(project)
    with explained(f"Cannot tell which files of {project} git ignores. "):
        paths = frozenset(_ignored_in_checkout(folder))
        if not paths.isdisjoint([project, *project.parents]):
            is_own_checkout = folder != project and checkout_of(project) != checkout_of(folder)
            return ignored_files(project, checkout_of(project)) if is_own_checkout else Ignored(project)
    return Ignored(project, paths)


def _ignored_in_checkout(folder: Path) -> Iterator[Path]:
    """git lists what it does not ignore, and names a submodule or another checkout as a whole."""
    listing = ask_git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    listed = {folder / name for name in listing.split("\0") if name}
    ancestors = {parent for path in listed for parent in path.parents}

    def below(path: Path) -> Iterator[Path]:
        is_folder = path.is_dir() and not path.is_symlink()
        if is_folder and path in ancestors:
            for entry in path.iterdir():
                if entry.name != ".git":
                    yield from below(entry)
        elif path not in listed:
            if not is_folder or not _is_empty(path):
                yield path
        elif is_folder and path != folder and checkout_of(path) == path:
            yield from _ignored_in_checkout(path)

    return below(folder)


def _is_empty(folder: Path) -> bool:
    """git lists no empty folder, though it does not ignore it."""
    return not any(files for _, _, files in os.walk(folder))
