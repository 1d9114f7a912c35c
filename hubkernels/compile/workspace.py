"""The folder in the cache where one project or package is built."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from hubkernels.errors import CompileError, os_errors_as
from hubkernels.progress import Progress
from hubkernels.toolchain.store import open_entry

PRIVATE = ".hk"  # The part of a workspace that is not the user's source.
PEAKS = f"{PRIVATE}/peaks.json"
TEMPORARY = f"{PRIVATE}/tmp"


@contextmanager
def open_workspace(name: str, origin: Path, progress: Progress) -> Iterator[Path]:
    """The folder for the source at `origin`, for this process alone.

    Its path is the same each time, so that the compiler cache knows the files again.
    """
    entry = f"builds/{name}-{short_hash(str(origin))}"
    with (
        os_errors_as(CompileError, f"Cannot build {origin}", "Check the free space and your rights there."),
        open_entry(entry, "another build of this project", progress, project=origin) as folder,
    ):
        yield folder


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Ninja goes by a file's time, which here follows its content, whatever git or an editor did."""
    for name, content in files.items():
        path = folder / name
        if not path.is_file() or path.read_bytes() != content:
            shutil.rmtree(path, ignore_errors=True)  # It may have been a folder.
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]
