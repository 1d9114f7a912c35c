"""The record of a release on its branch: which files we wrote, and which release came before.

A branch also holds other people's files and commits, and a hub need not list a kernel's commits. The record
lets `publish` tell its own files from theirs, and `rollback` find the release before, from the files alone.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel, Field, ValidationError

from hubkernels.release.layout import METADATA_FILE

RECORD_FILE = "hubkernels.json"


class Revision(Protocol):
    """The files of a commit, on a hub or in the embedded hub's store."""

    def content(self, path: str) -> str | None:
        """A file's content id: see digest.py."""

    def read_intact(self, path: str) -> bytes | None:
        """None for a file that is absent, or that the hub has lost."""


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

    def owns(self, revision: Revision, path: str) -> bool:
        """Whether the file is as we wrote it."""
        return revision.content(path) in self.files.get(path, ())

    def owned(self, revision: Revision) -> set[str]:
        return {path for path in self.files if self.owns(revision, path)}

    def describes(self, revision: Revision) -> bool:
        """False if another tool has replaced or removed one of the release's variants since."""
        for name, ids in self.variants.items():
            if metadata_id(revision, name) not in ids:
                return False
        return bool(self.variants)

    def on_the_way_to(self, goal: "Record", previous: str | None) -> "Record":
        """The record for the commits in between, which hold files of both releases."""
        variants, files = _united(self.variants, goal.variants), _united(self.files, goal.files)
        return Record(previous=previous, unfinished=True, variants=variants, files=files, signed=self.signed)

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"

    def write(self, file: Path) -> Path:
        file.write_bytes(self.to_bytes())
        return file


def stored_record(revision: Revision) -> Record | None:
    try:
        return Record.model_validate_json(revision.read_intact(RECORD_FILE) or b"")
    except ValidationError:
        return None


def metadata_id(revision: Revision, variant: str) -> str:
    return revision.content(f"build/{variant}/{METADATA_FILE}") or "missing"


def _united(first: Mapping[str, list[str]], second: Mapping[str, list[str]]) -> dict[str, list[str]]:
    return {key: sorted({*first.get(key, ()), *second.get(key, ())}) for key in sorted({*first, *second})}
