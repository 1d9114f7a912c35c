"""What a release takes from its project besides code: cases, licences, benchmarks and the card's pictures."""

import re
from pathlib import Path, PurePosixPath

from hubkernels.interface.imports import needed_files
from hubkernels.progress import Progress
from hubkernels.project.notices import notices_in, visible_files
from hubkernels.project.project import Project
from hubkernels.project.sources import SourceTree
from hubkernels.publisher.release import refuse_outside_links
from hubkernels.publisher.template import TEMPLATE_FILE
from hubkernels.release.card import linked_files
from hubkernels.release.layout import (
    CASES_FOLDER,
    NOTICES_FOLDER,
    SCRIPTS_FOLDER,
    is_benchmark_script,
    is_release_path,
)

_PICTURES = (".gif", ".jpeg", ".jpg", ".png", ".svg", ".webp")


def extra_files(tree: SourceTree, template: str | None, progress: Progress) -> dict[str, Path]:
    """By their paths in the release, without those that git ignores."""
    cases = sorted((tree.project.root / CASES_FOLDER).glob("[!.]*.py"))
    refuse_outside_links(tree.project, cases)
    files = {f"{CASES_FOLDER}/{file.name}": file for file in cases}
    files |= _notices(tree) | _benchmarks(tree) | _pictures(tree.project, template or "", progress)
    for name, file in list(files.items()):
        if not tree.project.holds(file):
            progress.note(f"warning: {file} links to a place outside the project, so it is not published.")
            del files[name]
    left_out = tree.ignored.left_out(files.values(), progress)
    return {name: file for name, file in files.items() if file not in left_out}


def _notices(tree: SourceTree) -> dict[str, Path]:
    """The project's own, and those of the folders that its code comes from, such as a vendored library's."""
    project = tree.project
    files = {name: project.root / name for name in notices_in(project.root)}
    if project.manifest.foreign_framework:
        return files
    folders: set[PurePosixPath] = set()
    for source in [*tree.native_files, *tree.package_files.values()]:
        folders.update(PurePosixPath(source).parents[:-1])
    for folder in sorted(folders):
        for name in notices_in(project.root / folder):
            files[f"{NOTICES_FOLDER}/{folder}/{name}"] = project.root / folder / name
    return files


def _benchmarks(tree: SourceTree) -> dict[str, Path]:
    """The Python files, and the data that they name. Results and traces often lie there too."""
    folder = tree.project.root / SCRIPTS_FOLDER
    found = visible_files(folder) if folder.is_dir() else {}
    files = {f"{SCRIPTS_FOLDER}/{name}": file for name, file in found.items()}
    if not any(map(is_benchmark_script, files)):
        return {}
    scripts = {file: file.read_bytes() for file in files.values() if file.suffix == ".py"}
    for file, source in scripts.items():
        for site in () if file in tree.ignored else (folder, folder.parent):
            tree.ignored.refuse(set(needed_files(file, source, site)) & scripts.keys(), file.name)
    code = b"".join(scripts.values())
    chosen = {}
    for name, file in files.items():
        is_named = re.search(rb"""["'/]%b["']""" % re.escape(bytes(Path(file.name))), code)
        if file in scripts or is_named:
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
