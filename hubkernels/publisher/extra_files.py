"""What a release takes from its project besides code: licences, benchmark scripts and the card's pictures."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from hubkernels.progress import Progress
from hubkernels.project.project import Project
from hubkernels.project.sources import SourceTree
from hubkernels.publisher.template import TEMPLATE_FILE
from hubkernels.release.card import linked_files
from hubkernels.release.folder import files_below
from hubkernels.release.layout import NOTICES_FOLDER, SCRIPTS_FOLDER, is_benchmark_script, is_release_path

_WORDS = "(UN)?LICEN[CS]ES?|COPYING|COPYRIGHT|NOTICES?|AUTHORS|PATENTS"
_TERMS = r"(A?L?GPL|APACHE|BSD|CC|LESSER|LIB|MIT|MPL|THIRD|\d)[\w.-]*?"
_NOTICE = re.compile(
    rf"(?i:(third[-_]?party[-_]?)?({_WORDS})([-_.]{_TERMS})?(\.txt|\.md|\.rst)?)"
    # Any other word beside it could be a script's or a secret's name, so that needs capitals and text.
    rf"|(?!.*KEY)([A-Z\d_-]+[-_])?({_WORDS})([-_][\w-]+|\.[A-Z][\w-]*)?(\.txt|\.md|\.rst)?"
)
_PICTURES = (".gif", ".jpeg", ".jpg", ".png", ".svg", ".webp")


def extra_files(project: Project, template: str | None, progress: Progress) -> dict[str, Path]:
    """By their paths in the release."""
    files = _notices(project) | _benchmarks(project) | _pictures(project, template or "", progress)
    for name, file in list(files.items()):
        if not project.holds(file):
            progress.note(f"warning: {file} links to a place outside the project, so it is not published.")
            del files[name]
    return files


def licence_files(paths: Iterable[str]) -> list[str]:
    """Those of a release's paths that are the project's own licences and notices."""
    return sorted(path for path in paths if _NOTICE.fullmatch(path))


def _notices(project: Project) -> dict[str, Path]:
    """The project's own, and those of the folders that its code comes from, such as a vendored library's."""
    files = {name: project.root / name for name in _notices_in(project.root)}
    if project.manifest.foreign_framework:
        return files
    tree = SourceTree(project)
    folders: set[PurePosixPath] = set()
    for source in [*tree.native_files, *tree.package_files.values()]:
        folders.update(PurePosixPath(source).parents[:-1])
    for folder in sorted(folders):
        for name in _notices_in(project.root / folder):
            files[f"{NOTICES_FOLDER}/{folder}/{name}"] = project.root / folder / name
    return files


def _notices_in(folder: Path) -> list[str]:
    names = []
    for path in sorted(folder.iterdir()):
        if path.is_file() and _NOTICE.fullmatch(path.name):
            names.append(path.name)
        elif path.is_dir() and path.name in ("LICENSES", "licenses"):
            names += [f"{path.name}/{name}" for name in _visible_files(path)]
    return names


def _benchmarks(project: Project) -> dict[str, Path]:
    """The Python files, and the data that they name. Results and traces often lie there too."""
    folder = project.root / SCRIPTS_FOLDER
    found = _visible_files(folder) if folder.is_dir() else {}
    files = {f"{SCRIPTS_FOLDER}/{name}": file for name, file in found.items()}
    if not any(map(is_benchmark_script, files)):
        return {}
    code = b"".join(file.read_bytes() for file in files.values() if file.suffix == ".py")
    chosen = {}
    for name, file in files.items():
        is_named = re.search(rb"""["'/]%b["']""" % re.escape(bytes(Path(file.name))), code)
        if file.suffix == ".py" or is_named:
            chosen[name] = file
    return chosen


def _pictures(project: Project, template: str, progress: Progress) -> dict[str, Path]:
    files = {}
    for name in sorted(linked_files(template)):
        if not name.lower().endswith(_PICTURES) or is_release_path(name) or "{{" in name:
            continue
        if (project.root / name).is_file():
            files[name] = project.root / name
        else:
            progress.note(f"warning: {TEMPLATE_FILE} shows {name}, which the project does not have.")
    return files


def _visible_files(folder: Path) -> dict[str, Path]:
    files = files_below(folder)
    return {name: file for name, file in files.items() if not name.startswith(".") and "/." not in name}
