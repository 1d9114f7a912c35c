"""Makes the cache's folders, marks them as ours, and records their use for `cache prune`."""

import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from hubkernels.errors import ToolchainError, os_errors_as
from hubkernels.paths import cache_dir
from hubkernels.progress import Progress

# The marker holds its folder's name, so a copy that the user keeps under another name is not ours.
MARKER = ".hk/entry"
PROJECT_NOTE = ".hk/project"  # The path of the project that a build folder belongs to.

# Raise this when the content of an installed folder changes though its pins do not.
_LAYOUT = 1
_kept = ExitStack()  # It holds the locks of `keep`, and is never closed.


def installed(
    name: str, pins: str, fill: Callable[[Path, Path], None], progress: Progress, *, local: bool = False
) -> Path:
    """The folder for `name`, made by `fill(folder, downloads)` if it is not there yet.

    It appears whole or not at all. `downloads` outlives a killed run, so that the next one fetches only
    what is missing. `local` is for what is made from this machine's files, and so suits no other cache.
    """
    key = hashlib.sha256(f"{_LAYOUT}\n{pins}".encode()).hexdigest()[:10]
    folder = cache_dir() / ("local" if local else "toolchains") / f"{name}-{key}"
    work = folder.with_name(f".{folder.name}")
    remedy = "Free some space (`hubkernels cache prune`), or set HUBKERNELS_CACHE to a folder you can write."
    with os_errors_as(ToolchainError, f"Cannot install {name} in {cache_dir()}", remedy):
        if folder.is_dir():
            _stamp(folder)
            return folder
        with _locked(folder, f"another process to install {name}", progress):
            if not folder.is_dir():
                _mark(work, work.name)
                shutil.rmtree(work / "files", ignore_errors=True)
                (work / "files").mkdir()
                (work / "downloads").mkdir(exist_ok=True)
                fill(work / "files", work / "downloads")
                _mark(work / "files", folder.name)
                (work / "files").rename(folder)
                discard(work)
                progress.note(f"Installed {name}")
    return folder


@contextmanager
def open_entry(name: str, holder: str, progress: Progress, project: Path | None = None) -> Iterator[Path]:
    """A working folder, "builds/NAME" or "kernels/NAME", for this process alone.

    `holder` says whom we wait for if it is taken. Once `project` is gone, the folder counts as abandoned.
    """
    folder = cache_dir() / name
    with ExitStack() as stack:
        stack.enter_context(using_toolchains())
        remedy = "Set HUBKERNELS_CACHE to a folder that you can write."
        with os_errors_as(ToolchainError, f"Cannot write to the cache at {cache_dir()}", remedy):
            stack.enter_context(_locked(folder, holder, progress))
            _mark(folder, folder.name)
            if project:
                (folder / PROJECT_NOTE).write_bytes(bytes(project))
        yield folder


@contextmanager
def using_toolchains() -> Iterator[None]:
    """Until the block ends, no cache that shares these toolchains is pruned. Any number may use them."""
    with ExitStack() as stack:
        with suppress(OSError):  # They may be read-only, and then nothing prunes them either.
            stack.enter_context(toolchains_lock(alone=False))
        yield


def toolchains_lock(*, alone: bool) -> AbstractContextManager[None]:
    """Builds wait while it is held `alone`. That raises BlockingIOError if one is running."""
    path = lock_path(cache_dir() / "toolchains" / "in-use")
    path.parent.mkdir(parents=True, exist_ok=True)
    return _shared_lock(path, alone=alone)


@contextmanager
def _shared_lock(path: Path, *, alone: bool) -> Iterator[None]:
    """Any number may hold it. One who wants it `alone` gets a BlockingIOError if another does."""
    # Reading is enough to share a lock, so that also works on another user's files. NFS needs a writer's.
    descriptor = os.open(path, os.O_CREAT | (os.O_RDWR if alone else os.O_RDONLY), 0o666)
    try:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


def keep(folder: Path) -> None:
    """Call this before loading code from an entry. No prune removes it for as long as this process lives."""
    _stamp(folder)
    with suppress(OSError):  # A cache may be read-only, and then nothing prunes it either.
        _hold(folder)


@cache
def _hold(folder: Path) -> None:
    _kept.enter_context(_shared_lock(folder / MARKER, alone=False))


def unless_kept(folder: Path) -> AbstractContextManager[None]:
    """Raises BlockingIOError if a running process has called `keep`. One that calls it now waits."""
    return _shared_lock(folder / MARKER, alone=True) if (folder / MARKER).exists() else nullcontext()


def discard(folder: Path) -> None:
    """Renames it first, so that a kill leaves no half folder under a whole one's name."""
    shutil.rmtree(folder.rename(folder.with_name(f".pruned-{time.time_ns()}")))


def lock_path(folder: Path) -> Path:
    """A toolchain shares its lock with the hidden folder that it is put together in."""
    locks = cache_dir() / "locks"
    if folder.parent.name == "toolchains":
        # It may be a link, to another cache's or to any folder. All who share it must share its locks.
        shared = folder.parent.resolve()
        locks = shared.parent / "locks" if shared.name == "toolchains" else shared / ".locks"
    return locks / f"{folder.name.lstrip('.')}.lock"


def _locked(folder: Path, holder: str, progress: Progress) -> AbstractContextManager[object]:
    """The operating system releases the lock when its holder dies, so it is never stale."""
    lock = FileLock(lock_path(folder))
    with suppress(Timeout):
        return lock.acquire(timeout=0)
    progress.note(f"Waiting for {holder}")
    progress.activity(f"Waiting for {holder}")
    return lock.acquire()


def _mark(folder: Path, name: str) -> None:
    (folder / MARKER).parent.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).write_bytes(os.fsencode(name))


def _stamp(folder: Path) -> None:
    with suppress(OSError):
        os.utime(folder)
