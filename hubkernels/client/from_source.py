"""`build=True`: a variant made here from the source that a release carries."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hubkernels.client.choice import Choice, Chooser
from hubkernels.client.files import CachedFolder
from hubkernels.errors import LoadError
from hubkernels.progress import Progress
from hubkernels.release.layout import SOURCE_FOLDER
from hubkernels.targets.machine import Machine

if TYPE_CHECKING:
    from hubkernels.hub.answers import RemoteFile
    from hubkernels.hub.connection import Hub

logger = logging.getLogger("hubkernels")


@dataclass(frozen=True)
class BuiltHere(CachedFolder):
    """A variant that was built on this machine. `folder` and `files` describe its source."""

    machine: Machine
    variant: Path

    @property
    def path(self) -> Path:
        return self.variant

    def is_ready(self) -> bool:
        try:
            return self.read_metadata().digest is not None
        except LoadError:
            return False

    def make_whole(self, hub: Hub, listing: Mapping[str, RemoteFile] | None = None) -> bool:
        """The builder finds what is damaged, and makes it again."""
        source = CachedFolder(self.repo_id, self.commit, self.folder, self.files)
        source.make_whole(hub, listing)
        return _build(source, self.machine)[1]


def built_before(chooser: Chooser, commit: str) -> Choice | None:
    """Makes no request, and imports nothing of the builder."""
    note = chooser.cache.read("built", commit, chooser.machine)
    if not note:
        return None
    from hubkernels.toolchain.store import keep  # Most loads should not pay for its imports.

    variant = Path(note["variant"])
    keep(variant.parent.parent)  # First, so that no prune takes it between the test and the load.
    return _choice(chooser, commit, note["files"], variant) if variant.is_dir() else None


def build_now(hub: Hub, chooser: Chooser, commit: str) -> Choice | None:
    """None if the release carries no source."""
    source = CachedFolder.download(hub, chooser.repo_id, commit, SOURCE_FOLDER)
    if not source.files:
        return None
    logger.warning("No variant of %s fits this machine. Building it from its source, once.", chooser.repo_id)
    variant, _ = _build(source, chooser.machine)
    note = {"files": source.files, "variant": str(variant)}
    chooser.cache.write("built", commit, chooser.machine, note=note)
    return _choice(chooser, commit, source.files, variant)


def _choice(chooser: Chooser, commit: str, files: dict[str, str], variant: Path) -> Choice:
    return Choice(BuiltHere(chooser.repo_id, commit, SOURCE_FOLDER, files, chooser.machine, variant))


def _build(source: CachedFolder, machine: Machine) -> tuple[Path, bool]:
    """The variant, and whether anything had to be done."""
    from hubkernels.client.building import build_here  # The one place where loading needs the builder.

    built = build_here({name: (source.path / name).read_bytes() for name in source.files}, machine, _Log())
    return built.path, built.changed


class _Log(Progress):
    """Logs a line now and then, so that a build of minutes does not look like a hang."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def note(self, text: str) -> None:
        self._last = time.monotonic()
        logger.warning("%s", text)

    def activity(self, text: str) -> None:
        if text and time.monotonic() - self._last > 20:
            self.note(text)
