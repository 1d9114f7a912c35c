"""The record of a revision on a hub. hubkernels 0.1.0 stored none, so there it is worked out."""

from contextlib import suppress

from hubkernels.errors import ProjectError
from hubkernels.hub.snapshot import Snapshot
from hubkernels.project.project import load_project
from hubkernels.project.sources import source_files
from hubkernels.publisher.card import is_generated
from hubkernels.publisher.history import NoHistory, standing_commits
from hubkernels.release.layout import (
    CARD_FILE,
    RELEASE_TITLE,
    SINGLE_FILES,
    SOURCE_FOLDER,
    is_release_path,
    variant_of,
)
from hubkernels.release.record import Record, metadata_id, stored_record


def variant_ids(snapshot: Snapshot) -> dict[str, list[str]]:
    return {name: [metadata_id(snapshot, name)] for name in snapshot.variants}


def record_of(snapshot: Snapshot) -> Record:
    try:
        return stored_record(snapshot) or _from_history(snapshot)
    except NoHistory:
        return _from_files(snapshot)


def _from_history(snapshot: Snapshot) -> Record:
    """A release commit of 0.1.0 left only its own files at a release's paths."""
    titles = standing_commits(snapshot)
    commits = list(titles)
    for commit, previous in zip(commits, [*commits[1:], None], strict=False):
        if RELEASE_TITLE.fullmatch(titles[commit]):
            release = snapshot.at(commit)
            if stored := stored_record(release):  # Someone has deleted it since.
                return stored
            paths = [path for path in release.files if is_release_path(path) and not variant_of(path)]
            files = {path: [release.files[path].content] for path in paths}
            return Record(previous=previous, variants=variant_ids(release), files=files)
    return Record()


def _from_files(snapshot: Snapshot) -> Record:
    """The source is what its build.toml names. Nothing tells our cases from added ones, so all stay."""
    if not is_generated(snapshot.read_intact(CARD_FILE)):
        return Record()
    paths = [path for path in SINGLE_FILES if path in snapshot.files]
    if f"{SOURCE_FOLDER}/build.toml" in snapshot.files:
        snapshot.download(path for path in snapshot.files if path.startswith(f"{SOURCE_FOLDER}/"))
        with suppress(ProjectError):
            names = source_files(load_project(snapshot.folder / SOURCE_FOLDER))
            paths += [f"{SOURCE_FOLDER}/{name}" for name in names]
    files = {path: [snapshot.files[path].content] for path in paths}
    return Record(variants=variant_ids(snapshot), files=files)
