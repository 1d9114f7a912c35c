"""A package's file from a URL, or only as much of a wheel as tells what it requires and holds.

What has a hash cannot change, so the cache keeps it for the next run.
"""

import hashlib
import io
import json
import os
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from hubkernels.errors import CheckError, ToolchainError
from hubkernels.progress import SILENT
from hubkernels.sources.archives import check_hashes
from hubkernels.sources.metadata import Metadata
from hubkernels.sources.requirement import Wanted, refuse_placeholders
from hubkernels.sources.session import Session, WholeFileOnly
from hubkernels.toolchain.store import installed

_BLOCK = 1 << 18


def download_cache() -> Path:
    return installed("downloads", "", lambda *_: None, SILENT, local=True)


@dataclass(frozen=True)
class Downloads:
    session: Session
    folder: Path  # For what has no hash. The caller removes it.

    def file(self, wanted: Wanted, name: str = "", on_bytes: Callable[[int], None] = lambda _: None) -> Path:
        """`name` is for the copy, in place of the URL's own."""
        refuse_placeholders(wanted.location)
        if wanted.kind == "path":
            return Path(wanted.location)

        def write(file: Path) -> None:
            self.session.download(wanted.location, file, on_bytes)
            check_hashes(file, wanted)

        return self._kept(wanted, name or Path(wanted.file_name).name, write)

    def fresh_file(self, wanted: Wanted, *arguments: Any) -> Path:
        """The URL must still answer, even if the cache has its file."""
        if wanted.kind == "url" and wanted.hashes:
            with suppress(WholeFileOnly):
                self.session.read_range(wanted.location, 0, 1)
        return self.file(wanted, *arguments)

    def metadata(self, wheel: Wanted, *, is_beside: bool = False) -> Metadata:
        """`is_beside` says that the index serves it as a file of its own."""
        if not is_beside or wheel.kind == "path":
            return Metadata.parse(self._outline(wheel)["metadata"].encode())
        url = re.sub(r"(?=\?)|$", ".metadata", wheel.location, count=1)
        return Metadata.parse(self._kept(wheel, "METADATA", partial(self.session.download, url)).read_bytes())

    def names(self, wheel: Wanted) -> list[str]:
        """Those of its files."""
        return list(self._outline(wheel)["names"])

    def _outline(self, wheel: Wanted) -> Any:
        refuse_placeholders(wheel.location)
        if wheel.kind == "path":
            return _read_outline(Path(wheel.location), wheel)

        def write(file: Path) -> None:
            try:
                outline = _read_outline(io.BufferedReader(_RemoteFile(self.session, wheel.location)), wheel)
            except WholeFileOnly:
                outline = _read_outline(self.file(wheel), wheel)
            file.write_text(json.dumps(outline))

        return json.loads(self._kept(wheel, "outline.json", write).read_bytes())

    def _kept(self, wanted: Wanted, name: str, write: Callable[[Path], None]) -> Path:
        # The URL counts too, or one index could choose the metadata of another's file.
        key = hashlib.sha256(ascii([wanted.location, wanted.hashes]).encode())
        file = (self._cache if wanted.hashes else self.folder) / key.hexdigest()[:32] / name
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=file.parent) as unfinished:
                write(Path(unfinished, name))
                Path(unfinished, name).replace(file)
        return file

    @cached_property
    def _cache(self) -> Path:
        with suppress(ToolchainError):  # `check` must also work where it cannot write.
            if os.access(folder := download_cache(), os.W_OK):
                return folder / "files"
        return self.folder


def _read_outline(file: Path | IO[bytes], wheel: Wanted) -> dict[str, object]:
    try:
        with zipfile.ZipFile(file) as archive:
            names = archive.namelist()
            name = next(name for name in names if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
            with archive.open(name) as metadata:
                return {"names": names, "metadata": metadata.read(1 << 22).decode(errors="replace")}
    except (ToolchainError, WholeFileOnly):
        raise
    except Exception as error:  # zipfile and zlib each have their own.
        reason = str(error) or "it has no METADATA"
        raise CheckError(f"{wheel.file_name} cannot be read as a wheel: {reason}.") from None


class _RemoteFile(io.RawIOBase):
    """It asks the server only for the blocks that are read."""

    def __init__(self, session: Session, url: str) -> None:
        self.session, self.url, self.position = session, url, 0
        first, self.size = session.read_range(url, 0, _BLOCK)
        self.blocks = {0: first}

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = max(0, (0, self.position, self.size)[whence] + offset)
        return self.position

    def readinto(self, buffer: Any) -> int:
        number, offset = divmod(self.position, _BLOCK)
        if self.position >= self.size:
            return 0
        if number not in self.blocks:
            self.blocks[number], _ = self.session.read_range(self.url, number * _BLOCK, _BLOCK)
        part = self.blocks[number][offset : offset + len(buffer)]
        buffer[: len(part)] = part
        self.position += len(part)
        return len(part)
