"""Folders in the cache that appear whole or not at all."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hubkernels.errors import ToolchainError
from hubkernels.paths import cache_dir
from hubkernels.progress import Progress

# Raise this when the content of an installed folder changes though its pins do not.
_LAYOUT = 1


def installed(name: str, pins: str, fill: Callable[[Path, Path], None], progress: Progress) -> Path:
    """The folder for `name`, made by `fill(folder, downloads)` if it is not there yet.

    `downloads` outlives a killed run, so that the next one fetches only what is missing.
    """
    key = hashlib.sha256(f"{_LAYOUT}\n{pins}".encode()).hexdigest()[:10]
    folder = cache_dir() / "toolchains" / f"{name}-{key}"
    if folder.is_dir():
        with suppress(OSError):
            os.utime(folder)  # For `cache prune`.
        return folder
    work = folder.with_name(f".{folder.name}")
    try:
        with locked(folder, f"another process to install {name}", progress):
            if not folder.is_dir():
                shutil.rmtree(work / "files", ignore_errors=True)
                (work / "files").mkdir(parents=True)
                (work / "downloads").mkdir(exist_ok=True)
                fill(work / "files", work / "downloads")
                (work / "files").rename(folder)
                shutil.rmtree(work)
                progress.note(f"Installed {name}")
    except OSError as error:
        raise ToolchainError(
            f"Cannot install {name} in {cache_dir()}: {error}",
            "Free some space (`hubkernels cache prune`), or set HUBKERNELS_CACHE to a folder you can write.",
        ) from error
    return folder


def lock_for(folder: Path) -> FileLock:
    """The kernel releases it when its holder dies, so it is never stale."""
    return FileLock(cache_dir() / "locks" / f"{folder.name.lstrip('.')}.lock")


@contextmanager
def locked(folder: Path, holder: str, progress: Progress) -> Iterator[None]:
    lock = lock_for(folder)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        progress.note(f"Waiting for {holder}")
        progress.activity(f"Waiting for {holder}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
