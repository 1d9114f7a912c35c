"""File contents on their way into the store: hashed, flushed to disk, and gone unless they are kept."""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from hubkernels.server import limits
from hubkernels.server.refusal import Refusal


@dataclass(frozen=True, slots=True)
class Blob:
    sha256: str
    git_oid: str
    size: int

    @property
    def large(self) -> bool:
        return self.size > limits.INLINE_BYTES

    @property
    def etag(self) -> str:
        """What clients compare a file with, and the name that they cache it under."""
        return self.sha256 if self.large else self.git_oid


def check_size(size: int) -> int:
    if size > limits.FILE_BYTES:
        raise Refusal(413, f"A file of {size} bytes is over this hub's limit of {limits.FILE_BYTES}.")
    return size


class Staging:
    """A scratch folder, which the store removes after use."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.blobs: set[Blob] = set()

    def add(self, chunks: Iterable[bytes], size: int, sha256: str | None = None) -> Blob:
        """Write one file, which must have this size and, if given, this hash."""
        content, git = hashlib.sha256(), hashlib.sha1(b"blob %d\0" % check_size(size), usedforsecurity=False)
        partial, written = self.folder / "partial", 0
        with partial.open("wb") as file:
            for chunk in chunks:
                written += len(chunk)
                if written > size:
                    break
                content.update(chunk)
                git.update(chunk)
                file.write(chunk)
        blob = Blob(content.hexdigest(), git.hexdigest(), size)
        if written != size or sha256 not in (None, blob.sha256):
            raise Refusal(400, "A file does not have its declared size and hash.", "Send it again.")
        partial.replace(self.folder / blob.sha256)
        self.blobs.add(blob)
        return blob

    def flush(self) -> None:
        with ThreadPoolExecutor(16) as pool:  # The file system joins flushes that wait together.
            list(pool.map(_sync, [self.folder / blob.sha256 for blob in self.blobs]))

    def move_to(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for blob in self.blobs:
            (self.folder / blob.sha256).replace(folder / blob.sha256)
        _sync(folder)


def _sync(path: Path) -> None:
    """Make a file's contents, or the renames into a folder, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
