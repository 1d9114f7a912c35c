"""Where a wheel came from. It says so in a file among its metadata."""

import json
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path

_FILE = "origin.json"


@dataclass(frozen=True)
class Origin:
    source: str  # As pip takes it, without any secret. For a folder, never a path of the building machine.
    commit: str  # The git commit, or else the sha256 of the archive or of the local files.


def write_origin(folder: Path, origin: Origin) -> None:
    """`folder` is an unpacked wheel."""
    (info,) = folder.glob("*.dist-info")
    (info / _FILE).write_text(json.dumps(asdict(origin), indent=2) + "\n")


def read_origin(wheel: Path) -> Origin | None:
    """None for a wheel that does not say, or cannot be read."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            (name,) = (name for name in archive.namelist() if name.endswith(f".dist-info/{_FILE}"))
            record = json.loads(archive.read(name))
        return Origin(str(record["source"]), str(record["commit"]))
    except (OSError, zipfile.BadZipFile, ValueError, KeyError, TypeError):
        return None
