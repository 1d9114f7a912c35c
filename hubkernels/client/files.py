"""A release's files in the cache. Downloading them and repairing them are one job."""

from __future__ import annotations

import logging
import shlex
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import kernels

from hubkernels.client.cache import RepoCache
from hubkernels.errors import LoadError, os_errors_as
from hubkernels.hub.failures import Fault, RequestFailure
from hubkernels.release.digest import has_content
from hubkernels.release.layout import METADATA_FILE, is_bytecode

if TYPE_CHECKING:
    from hubkernels.hub.answers import RemoteFile
    from hubkernels.hub.connection import Hub

logger = logging.getLogger("hubkernels")


class UnwritableCache(LoadError):
    """It is full or read-only. What it holds can still be loaded."""


def read_metadata(variant: Path, source: str) -> kernels.Metadata:
    """`source` is the repository or the folder that the variant comes from."""
    try:
        return kernels.Metadata.read_from_file(variant / METADATA_FILE)
    except (OSError, ValueError) as error:
        raise LoadError(
            f"{source} has no usable {METADATA_FILE} in {variant.name}: {error}",
            f"`hubkernels check {shlex.quote(source)}` looks for faults in its files.",
        ) from error


@dataclass(frozen=True)
class CachedFolder:
    repo_id: str
    commit: str
    folder: str  # A variant's, or that of the source.
    files: dict[str, str]  # Each one's hash. Empty when only the stock client has seen the hub's listing.

    @classmethod
    def download(cls, hub: Hub, repo_id: str, commit: str, folder: str) -> CachedFolder:
        listing = hub.files(repo_id, commit, folder)
        files = {name: file.content for name, file in listing.items() if not is_bytecode(name)}
        cached = cls(repo_id, commit, folder, files)
        cached.make_whole(hub, listing)
        return cached

    @property
    def path(self) -> Path:
        return RepoCache(self.repo_id).snapshot(self.commit) / self.folder

    @property
    def name(self) -> str:
        return self.path.name

    def read_metadata(self) -> kernels.Metadata:
        return read_metadata(self.path, self.repo_id)

    def is_ready(self) -> bool:
        """Checks what the digest does not cover. `kernels` checks the rest on every load."""
        if not self.files:
            return True
        if not has_content(self.path / METADATA_FILE, self.files.get(METADATA_FILE, "")):
            return False
        return self.read_metadata().digest is not None or not (self._wrong() or self._strays())

    def make_whole(self, hub: Hub, listing: Mapping[str, RemoteFile] | None = None) -> bool:
        """Download what is missing or damaged and move out what does not belong. True if anything was."""
        if not self.files:
            return False
        cache, started = RepoCache(self.repo_id), time.time()
        failure = f"Cannot write {self.repo_id} to the cache at {cache.root}"
        remedy = "Free some space there, or set KERNELS_CACHE to a folder that you can write."
        with os_errors_as(UnwritableCache, failure, remedy), cache.locked(self.commit, self.folder):
            wrong, strays = self._wrong(), self._strays()
            self._fetch(hub, wrong, listing, started)
            for name in strays:
                self._set_aside(name, self.path / name)
            # The metadata comes last, so that a folder which has it has everything.
            for name in sorted(wrong, key=lambda name: name == METADATA_FILE):
                self._set_aside(name, self.path / name)
                cache.link(self.path / name, self.files[name])
            self._drop_bytecode()
        return bool(wrong or strays)

    def _fetch(
        self, hub: Hub, names: list[str], listing: Mapping[str, RemoteFile] | None, waiting_since: float
    ) -> None:
        """Bring these files' contents into the cache's blobs, unless another release has brought them."""
        from hubkernels.hub.download import download

        cache = RepoCache(self.repo_id)
        by_content = {self.files[name]: name for name in names}
        needed = [
            name for content, name in by_content.items() if not has_content(cache.blob(content), content)
        ]
        if not needed:
            return
        # The processes of a job queue for the lock, and should not each sit out the same silence in turn.
        failed = cache.read("failed", hub.endpoint)
        with hub.explained(self.repo_id):
            if hub.hasty and waiting_since < failed.get("time", 0) <= time.time():
                raise Fault(failed["detail"])
            listing = listing or hub.files(self.repo_id, self.commit, self.folder)
            if any(name not in listing or listing[name].content != self.files[name] for name in needed):
                raise Fault("it lists other files for the same commit")
        for name in needed:
            self._set_aside(name, cache.blob(self.files[name]))  # An edit through a link goes into the blob.
        try:
            blobs = {cache.blob(self.files[name]): listing[name] for name in needed}
            download(hub, self.repo_id, self.commit, blobs)
        except RequestFailure as failure:
            if not failure.is_refusal:
                cache.write("failed", hub.endpoint, note={"time": time.time(), "detail": failure.detail})
            raise

    def _wrong(self) -> list[str]:
        return [name for name, content in self.files.items() if not has_content(self.path / name, content)]

    def _strays(self) -> list[str]:
        strays = []
        for path in self.path.rglob("*"):
            name = path.relative_to(self.path).as_posix()
            if name not in self.files and not is_bytecode(name) and (path.is_symlink() or not path.is_dir()):
                strays.append(name)
        return strays

    def _set_aside(self, name: str, path: Path) -> None:
        if kept := RepoCache(self.repo_id).set_aside(path, name):
            logger.warning("%s is not as %s released it. It was moved to %s.", name, self.repo_id, kept)

    def _drop_bytecode(self) -> None:
        """What Python compiled from our files. It may come from a damaged one."""
        for bytecode in list(self.path.rglob("__pycache__/*.pyc")):
            source = bytecode.parent.with_name(bytecode.name.partition(".")[0] + ".py")
            if source.relative_to(self.path).as_posix() in self.files:
                with suppress(OSError):
                    bytecode.unlink()
