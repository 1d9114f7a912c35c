"""One repository in the cache that `kernels` uses, with our notes beside its snapshots.

A note saves requests. One that is missing, damaged, of another format or unwritable costs only those.
"""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import constants

from hubkernels.hub.names import is_commit
from hubkernels.release.versions import version_of

NOTE_FORMAT = 1


class RepoCache:
    def __init__(self, repo_id: str) -> None:
        root = os.environ.get("KERNELS_CACHE") or constants.HF_HUB_CACHE
        self.root = Path(os.path.expanduser(root)).absolute()  # noqa: PTH111 (Path's raises with no HOME.)
        self.folder = self.root / f"kernels--{repo_id.replace('/', '--')}"
        self._notes = self.folder / "hubkernels"

    def snapshot(self, commit: str) -> Path:
        return self.folder / "snapshots" / commit

    def blob(self, content: str) -> Path:
        """Where huggingface_hub keeps a file's contents, once for all snapshots: under their hash."""
        return self.folder / "blobs" / content.partition(":")[2]

    def link(self, path: Path, content: str) -> None:
        """Give a snapshot one of its files."""
        path.parent.mkdir(parents=True, exist_ok=True)
        if not constants.HF_HUB_DISABLE_SYMLINKS:
            with suppress(OSError):  # Some file systems have no links.
                path.symlink_to(os.path.relpath(self.blob(content), path.parent))
                return
        draft = self.folder / "blobs" / f"{uuid.uuid4().hex}.incomplete"
        try:
            shutil.copyfile(self.blob(content), draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def set_aside(self, path: Path, name: str) -> Path | None:
        """Clear a path. All but our own link may be someone's work, and moves to the path returned."""
        if not os.path.lexists(path):
            return None
        blobs = (self.folder / "blobs").resolve()
        if path.is_symlink() and (path.parent / path.readlink()).parent.resolve() == blobs:
            path.unlink()
            return None
        kept = self._notes / "set-aside" / uuid.uuid4().hex[:8] / name
        kept.parent.mkdir(parents=True)
        return path.rename(kept)

    def read(self, kind: str, *key: object) -> dict[str, Any]:
        try:
            seal, _, text = self._note(kind, key).read_text().partition("\n")
        except (OSError, ValueError):
            return {}
        return json.loads(text) if seal == _seal(text) else {}

    def write(self, kind: str, *key: object, note: dict[str, Any]) -> None:
        text = json.dumps(note)
        _replace(self._note(kind, key), f"{_seal(text)}\n{text}")

    def forget(self, kind: str) -> None:
        with suppress(OSError):
            for note in (self._notes / kind).iterdir():
                if re.fullmatch("[0-9a-f]{32}", note.name):
                    note.unlink(missing_ok=True)

    def versions(self) -> dict[str, str]:
        """The commit of each version that a client, ours or the stock one, has asked for."""
        commits = {}
        for ref in (self.folder / "refs").glob("v*"):
            with suppress(OSError, ValueError):
                if version_of(ref.name) is not None and is_commit(commit := ref.read_text().strip()):
                    commits[ref.name] = commit
        return commits

    def record_version(self, branch: str, commit: str) -> None:
        """Lets the stock client find offline what we downloaded."""
        if version_of(branch) is not None and self.versions().get(branch) != commit:
            _replace(self.folder / "refs" / branch, commit)

    @contextmanager
    def locked(self, *key: object) -> Iterator[None]:
        """One process at a time changes what `key` names. The system frees the lock of one that dies."""
        lock = self.root / ".locks" / self.folder.name / f"hubkernels-{_name_for(key)}.lock"
        with ExitStack() as stack:
            with suppress(OSError):  # Nobody changes a read-only cache.
                stack.enter_context(FileLock(lock))
            yield

    def _note(self, kind: str, key: tuple[object, ...]) -> Path:
        return self._notes / kind / _name_for(key)


def _name_for(key: tuple[object, ...]) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:32]


def _seal(text: str) -> str:
    """A note's first line, which shows that the rest is whole and of our format."""
    return f"format {NOTE_FORMAT} {hashlib.sha256(text.encode()).hexdigest()}"


def _replace(path: Path, text: str) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(text)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
