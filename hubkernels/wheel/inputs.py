"""What went into a wheel beside its package's own files, so that a later run can tell whether it is current.

While a build runs, its compilers, its linker and its Python each leave a list of the files that they read.
"""

import json
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from time import time_ns

from hubkernels import bridge
from hubkernels.compile.workspace import short_hash
from hubkernels.compile.wrappers.input_lists import LISTS
from hubkernels.paths import DATA, cache_dir
from hubkernels.release.digest import hash_file
from hubkernels.sources.package import LEFTOVER, PackageFolder, Source, changed_meanwhile
from hubkernels.sources.source_files import HEADER_SUFFIXES

INPUTS_FILE = "inputs.json"  # In a wheel's .dist-info.
UNKNOWN_FILE = "a file of the machine that built it"
_HEADERS = "*.h"  # As a file's name, it stands for the names of its folder's headers.
_WRITTEN = 0  # In the place of a time, for a file that the build's Python has made itself.


@dataclass(frozen=True)
class Inputs:
    bridge: str = ""  # The hash of our headers, if the build went through them.
    nearby: dict[str, str] = field(default_factory=dict)  # Hashes, by the way from the package to each file.
    # A wheel must hold no path of the machine that built it, so that machine's cache lists the other files.
    elsewhere: str = ""
    folders: list[str] = field(default_factory=list)  # The package's own that the compilers have read from.

    @classmethod
    def record(cls, read: dict[Path, int], folders: list[str], source: Source, is_bridged: bool) -> "Inputs":
        """`read` is what `Watch.files_read` gives. A file that has changed since is an error."""
        nearby, elsewhere = {}, {}
        # A new header beside one that was read can hide another, or answer `__has_include`.
        listings = {path.parent / _HEADERS: 0 for path in read if path.suffix in HEADER_SUFFIXES}
        for path, time in sorted((read | listings).items()):
            state = _state(path)
            if path.is_file() and time < path.stat().st_ctime_ns < time_ns():
                raise changed_meanwhile(path)
            if not source.top and path.is_relative_to(source.surroundings):
                nearby[os.path.relpath(path, source.path)] = state
            else:
                elsewhere[str(path)] = state
        name = short_hash(elsewhere) if elsewhere else ""
        if elsewhere:
            _list_file(name).parent.mkdir(parents=True, exist_ok=True)
            _list_file(name).write_text(json.dumps(elsewhere))
        return cls(bridge.digest() if is_bridged else "", nearby, name, folders)

    @classmethod
    def parse(cls, content: bytes) -> "Inputs":
        record = json.loads(content)
        return cls(record["bridge"], record["nearby"], record["elsewhere"], record.get("folders", []))

    @property
    def has_old_bridge(self) -> bool:
        return self.bridge not in ("", bridge.digest())

    def changed_file(self, package: Path, exempt: Collection[Path] = ()) -> str | None:
        """The name of one that is no longer as the build read it."""
        states = dict(self.nearby)
        if self.elsewhere:
            try:
                states |= json.loads(_list_file(self.elsewhere).read_bytes())
            except (OSError, ValueError):
                return UNKNOWN_FILE
        for name, state in states.items():
            path = Path(os.path.normpath(package / name))
            if path not in exempt and _state(path) != state:
                return name
        return None


@dataclass(frozen=True)
class Watch:
    """Finds out what one build reads outside our copy of its source."""

    session: Path
    source: Source
    stage: Path  # It holds the copy, and links to what lies around the source.
    copy: Path
    torch: Path  # The folder for `sys.path` that has the build's torch, perhaps as links.

    def start(self) -> dict[str, str]:
        """The variables for the build. data/wheel/startup/sitecustomize.py reads them."""
        (self.session / LISTS).mkdir()
        folders = [f"{self.stage}/", f"{self.source.surroundings}/"]
        return {
            "HUBKERNELS_WATCH": json.dumps({"folders": folders, "list": f"{self.session / LISTS}/python"})
        }

    def files_read(self) -> dict[Path, int]:
        """Each file and folder, with the time at which it was first read."""
        times: dict[str, int] = {}
        for file in (self.session / LISTS).iterdir():
            for time, names in map(json.loads, file.read_bytes().splitlines()):
                times.update({name: min(time, times.get(name, time)) for name in names})
        # What these hold follows from the target, the source's commit and our own release.
        known = [cache_dir(), cache_dir() / "toolchains", DATA, *self.torch.iterdir(), self.source.top]
        prefixes = tuple(f"{os.path.realpath(folder)}/" for folder in known if folder)
        read: dict[Path, int] = {}
        for name, time in times.items():
            path = Path(os.path.realpath(name))
            if isinstance(self.source, PackageFolder) and path.is_relative_to(self.stage):
                path = self.source.original_of(path, self.copy)
            if not f"{path}/".startswith(prefixes) and {".git", "__pycache__"}.isdisjoint(path.parts):
                path = self._as_opened(name, path)
                read[path] = min(time, read.get(path, time))
        if isinstance(self.source, PackageFolder) and not self.source.top:
            read = dict.fromkeys(self.source.named_neighbours(), time_ns()) | read
        return {path: time for path, time in read.items() if time != _WRITTEN and path.exists()}

    def _as_opened(self, name: str, real: Path) -> Path:
        """The user's own way to the file, since a link on that way can be pointed elsewhere."""
        opened = Path(os.path.normpath(name))
        if opened.is_relative_to(self.stage):
            opened = Path(os.path.normpath(self.source.path / os.path.relpath(opened, self.copy)))
        return opened if opened.resolve() == real else real


def _state(path: Path) -> str:
    """A folder counts by the names in it, since a build may take every file that it finds there."""
    try:
        if path.name == _HEADERS:
            return short_hash(
                sorted(each.name for each in path.parent.iterdir() if each.suffix in HEADER_SUFFIXES)
            )
        if path.is_dir():
            names = sorted(name for name in os.listdir(path) if not LEFTOVER.fullmatch(name))  # noqa: PTH208
            return short_hash(names)
        return hash_file(path).hex() if path.is_file() else ""
    except OSError:
        return ""


def _list_file(name: str) -> Path:
    return cache_dir() / "local" / "inputs" / f"{short_hash(name)}.json"
