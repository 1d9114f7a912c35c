"""The record of a release on its branch: which files we wrote, and which release came before.

A branch also holds other people's files and commits, and a hub need not list a kernel's commits. The record
lets `publish` tell its own files from theirs, and `rollback` find the release before, from the files alone.
"""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from hubkernels.errors import ProjectError
from hubkernels.hub.snapshot import Snapshot
from hubkernels.project.project import load_project
from hubkernels.project.sources import source_files
from hubkernels.publisher.card import is_generated
from hubkernels.publisher.history import NoHistory, standing_commits
from hubkernels.publisher.release import read_intact
from hubkernels.release.folder import METADATA_FILE
from hubkernels.release.layout import CARD_FILE, SINGLE_FILES, SOURCE_FOLDER, is_release_path, variant_of

RECORD_FILE = "hubkernels.json"


class Record(BaseModel, frozen=True):
    # The commit that a rollback restores. None for a first release.
    previous: str | None = Field(default=None, pattern="^[0-9a-f]{40,64}$")
    # True between the commits of a release or rollback that takes several.
    unfinished: bool = False
    # The content ids of each variant's metadata, whose digest stands for its other files.
    variants: dict[str, list[str]] = {}
    # The content ids of each file that we wrote outside the variants.
    files: dict[str, list[str]] = {}
    # The variants that were signed when we published them, which the card says.
    signed: list[str] = []

    def owns(self, snapshot: Snapshot, path: str) -> bool:
        """Whether the file is as we wrote it."""
        return path in snapshot.files and snapshot.files[path].content in self.files.get(path, ())

    def describes(self, snapshot: Snapshot) -> bool:
        """False if another tool has replaced or removed one of the release's variants since."""
        for name, ids in self.variants.items():
            if _metadata_ids(snapshot, name)[0] not in ids:
                return False
        return bool(self.variants)

    def on_the_way_to(self, goal: "Record", previous: str | None) -> "Record":
        """The record for the commits in between, which hold files of both releases."""
        variants, files = _united(self.variants, goal.variants), _united(self.files, goal.files)
        return Record(previous=previous, unfinished=True, variants=variants, files=files, signed=self.signed)

    def write(self, file: Path) -> Path:
        file.write_bytes(self.model_dump_json(indent=1).encode() + b"\n")
        return file


def content_ids(file: Path) -> list[str]:
    """Both names that a hub may list the content under: it decides only on upload whether to use LFS."""
    content = file.read_bytes()
    git = hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False)
    return [f"git:{git.hexdigest()}", f"lfs:{hashlib.sha256(content).hexdigest()}"]


def variant_ids(snapshot: Snapshot) -> dict[str, list[str]]:
    return {name: _metadata_ids(snapshot, name) for name in snapshot.variants}


def stored_record(snapshot: Snapshot) -> Record | None:
    try:
        return Record.model_validate_json(read_intact(snapshot, RECORD_FILE) or b"")
    except ValidationError:
        return None


def record_of(snapshot: Snapshot) -> Record:
    """hubkernels 0.1.0 stored no record, so that of its releases is worked out from what else there is."""
    try:
        return stored_record(snapshot) or _from_history(snapshot)
    except NoHistory:
        return _from_files(snapshot)


def _from_history(snapshot: Snapshot) -> Record:
    """A release commit of 0.1.0 left only its own files at a release's paths."""
    titles = standing_commits(snapshot)
    commits = list(titles)
    for commit, previous in zip(commits, [*commits[1:], None], strict=False):
        if re.fullmatch(r"Release \S+ on \S+", titles[commit]):
            release = snapshot_at(snapshot, commit)
            if stored := stored_record(release):  # Someone has deleted it since.
                return stored
            paths = [path for path in release.files if is_release_path(path) and not variant_of(path)]
            files = {path: [release.files[path].content] for path in paths}
            return Record(previous=previous, variants=variant_ids(release), files=files)
    return Record()


def _from_files(snapshot: Snapshot) -> Record:
    """The source is what its build.toml names. Nothing tells our cases from added ones, so all stay."""
    if not is_generated(read_intact(snapshot, CARD_FILE)):
        return Record()
    paths = [path for path in SINGLE_FILES if path in snapshot.files]
    if f"{SOURCE_FOLDER}/build.toml" in snapshot.files:
        snapshot.download(path for path in snapshot.files if path.startswith(f"{SOURCE_FOLDER}/"))
        with suppress(ProjectError):
            names = source_files(load_project(snapshot.folder / SOURCE_FOLDER))
            paths += [f"{SOURCE_FOLDER}/{name}" for name in names]
    files = {path: [snapshot.files[path].content] for path in paths}
    return Record(variants=variant_ids(snapshot), files=files)


def snapshot_at(snapshot: Snapshot, commit: str) -> Snapshot:
    """Another commit of the same repository, with its downloads beside this one's."""
    if commit == snapshot.commit:
        return snapshot
    return Snapshot(snapshot.hub, snapshot.repo_id, commit, snapshot.folder.with_name(commit))


def _metadata_ids(snapshot: Snapshot, variant: str) -> list[str]:
    entry = snapshot.files.get(f"build/{variant}/{METADATA_FILE}")
    return [entry.content if entry else "missing"]


def _united(first: Mapping[str, list[str]], second: Mapping[str, list[str]]) -> dict[str, list[str]]:
    return {key: sorted({*first.get(key, ()), *second.get(key, ())}) for key in sorted({*first, *second})}
