"""What the cache holds, and taking out what is no longer used.

HUBKERNELS_CACHE may name a folder that also holds the user's files. So an entry is listed, and removed,
only if it is provably ours.
"""

import os
import re
import shutil
import time
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from hubkernels.errors import ToolchainError, os_errors_as
from hubkernels.paths import cache_dir
from hubkernels.toolchain.store import MARKER, PROJECT_NOTE, discard, lock_path, toolchains_lock, unless_kept

_KINDS = {"toolchains": "toolchain", "local": "toolchain", "builds": "build", "kernels": "source"}
_DISCARDED = re.compile(r"\.pruned-[0-9]{19}")


@dataclass(frozen=True)
class CacheEntry:
    kind: str  # "toolchain", "build", "source" (of a kernel built on demand) or "objects"
    path: Path
    size: int
    days_unused: int
    abandoned: bool  # An install or a removal that never finished, or the build of a project that is gone.


def cache_entries() -> list[CacheEntry]:
    with _explained():
        return [_measure(kind, path) for path, kind in _find_entries().items()]


def prune_cache(days: int = 30) -> list[CacheEntry]:
    """Remove what is abandoned or was last used `days` or more ago. All of it comes back when needed.

    A kernel or an extension that a running process has loaded stays.
    """
    removed = []
    with _explained(), ExitStack() as locks:
        found = _find_entries()
        # Any build may need any toolchain, so nothing goes unless every entry is free.
        try:
            if any(kind == "toolchain" for kind in found.values()):
                locks.enter_context(toolchains_lock(alone=True))
            for path in sorted(set(map(lock_path, found))):
                locks.enter_context(FileLock(path).acquire(timeout=0))
        except (Timeout, BlockingIOError):
            cause = "A build is using the cache, or another cache that shares its toolchains."
            raise ToolchainError(cause, "Prune when it has finished.") from None
        for path, kind in found.items():
            if not path.exists():  # An install finished while we took the locks.
                continue
            with suppress(BlockingIOError), unless_kept(path):
                entry = _measure(kind, path)
                if entry.abandoned or entry.days_unused >= days:
                    _remove(entry)
                    removed.append(entry)
    return removed


def _explained() -> AbstractContextManager[None]:
    remedy = "Check your rights there, or set HUBKERNELS_CACHE to another folder."
    return os_errors_as(ToolchainError, f"Cannot use {cache_dir()}", remedy)


def _find_entries() -> dict[Path, str]:
    """Each entry of ours, with its kind."""
    root, found = cache_dir(), {}
    for parent, kind in _KINDS.items():
        for path in _subfolders(root / parent):
            if _is_ours(path):
                found[path] = kind
    if _has_run_ccache(root) and _ccache_folders(root / "ccache"):
        found[root / "ccache"] = "objects"
    return found


def _has_run_ccache(root: Path) -> bool:
    """ccache makes its folder by itself. It is ours if our ccache was installed here, or a build ran it."""
    if any(root.glob("toolchains/ccache-*/bin/ccache")) or any(root.glob("locks/ccache-*.lock")):
        return True
    return any(b"/toolchains/ccache-" in script.read_bytes() for script in root.glob("builds/*/.hk/launch"))


def _is_ours(folder: Path) -> bool:
    with suppress(OSError):
        if (folder / MARKER).read_bytes() == os.fsencode(folder.name):
            return True
    return bool(_DISCARDED.fullmatch(folder.name))


def _subfolders(folder: Path) -> list[Path]:
    """We make no links to folders here, so a link is the user's."""
    if not folder.is_dir():
        return []
    return sorted(path for path in folder.iterdir() if not path.is_symlink() and path.is_dir())


def _ccache_folders(root: Path) -> list[Path]:
    """ccache tags each of the 16 folders that it spreads objects over. Its configuration is the user's."""
    if not os.access(root, os.R_OK):
        return []
    found = []
    for folder in _subfolders(root):
        has_tag = any(folder.glob("CACHEDIR.TAG")) or any(folder.glob("[0-9a-f]/stats"))
        if (has_tag and re.fullmatch("[0-9a-f]", folder.name)) or _DISCARDED.fullmatch(folder.name):
            found.append(folder)
    return found


def _measure(kind: str, path: Path) -> CacheEntry:
    size, last_used = 0, 0.0
    for part in _ccache_folders(path) if kind == "objects" else [path]:
        with suppress(FileNotFoundError):  # A running build removes files meanwhile.
            last_used = max(last_used, part.stat().st_mtime)
        for parent, folders, files in os.walk(part):
            for name in (*folders, *files):
                with suppress(FileNotFoundError):
                    status = Path(parent, name).lstat()
                    size += status.st_size
                    last_used = max(last_used, status.st_mtime)
    days_unused = max(0, int((time.time() - last_used) // 86400))
    return CacheEntry(kind, path, size, days_unused, _is_abandoned(kind, path))


def _is_abandoned(kind: str, path: Path) -> bool:
    if path.name.startswith("."):
        return True
    if kind != "build":
        return False
    try:
        Path(os.fsdecode((path / PROJECT_NOTE).read_bytes())).stat()
    except OSError as error:
        return not isinstance(error, PermissionError)  # Another user's project may well be there.
    return False


def _remove(entry: CacheEntry) -> None:
    if entry.kind != "objects":
        return discard(entry.path)
    for folder in _ccache_folders(entry.path):
        discard(folder)
    # Beside those, ccache keeps only empty lock files and temporary ones.
    if {path.name for path in entry.path.iterdir()} <= {"lock", "tmp"} and not entry.path.is_symlink():
        shutil.rmtree(entry.path)
