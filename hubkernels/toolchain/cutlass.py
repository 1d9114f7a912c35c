"""CUTLASS headers, pinned by a hash of their content, so that any source of the same release will do."""

import hashlib
import re
import zipfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hubkernels.errors import ToolchainError
from hubkernels.paths import read_data
from hubkernels.progress import Progress
from hubkernels.toolchain.store import installed
from hubkernels.toolchain.wheels import Wheel, download_wheel, extract_folder

INCLUDES = ("include", "tools/util/include")
ARCHIVE_URL = "https://github.com/NVIDIA/cutlass/archive/refs/tags/v{version}.zip"


class CutlassRelease(NamedTuple):
    version: str
    sha256: str  # Of the headers, as `hash_headers` gives it.
    wheel: str = ""  # The version of NVIDIA's nvidia-cutlass wheel that has these headers, if one does.


def release(name: str) -> CutlassRelease:
    return CutlassRelease(**read_data("locks/cutlass")[name])


@cache
def hash_headers(root: Path) -> str:
    state = hashlib.sha256()
    files = (path for folder in INCLUDES for path in (root / folder).rglob("*") if path.is_file())
    for name in sorted(path.relative_to(root).as_posix() for path in files):
        state.update(f"{name}\0".encode() + hashlib.sha256((root / name).read_bytes()).digest())
    return state.hexdigest()


def cutlass_headers(name: str, progress: Progress) -> Path:
    """The folder that holds INCLUDES, for a name such as "cutlass_3_8"."""
    pinned = release(name)
    remedy = f"Check the network, or name a local copy with `--cutlass {name}=FOLDER`."

    def fill(folder: Path, downloads: Path) -> None:
        if pinned.wheel:
            archive = download_wheel(Wheel("nvidia-cutlass", pinned.wheel, "x86_64"), downloads, progress)
            top = "cutlass_library/source"
        else:
            archive, top = _download_tag(pinned, downloads, remedy, progress), f"cutlass-{pinned.version}"
        with archive:
            for include in INCLUDES:
                extract_folder(archive, f"{top}/{include}/", folder / include)
        if hash_headers.__wrapped__(folder) != pinned.sha256:
            raise ToolchainError(
                f"CUTLASS {pinned.version} arrived with other headers than we pinned.", remedy
            )

    return installed(name, pinned.sha256, fill, progress)


def local_copy(name: str, root: Path, progress: Progress) -> Path:
    """`root`, after telling the user if it is not the release that `name` stands for."""
    if not (root / "include" / "cutlass" / "cutlass.h").is_file():
        raise ToolchainError(
            f"{root} is not a copy of CUTLASS: it has no include/cutlass/cutlass.h.",
            "Name the top folder of a checkout.",
        )
    pinned = release(name)
    if hash_headers(root) != pinned.sha256:
        header = root / "include" / "cutlass" / "version.h"
        text = header.read_text(errors="replace") if header.exists() else ""
        found = ".".join(re.findall(r"#define CUTLASS_(?:MAJOR|MINOR|PATCH) (\d+)", text)) or "unknown"
        progress.note(f"warning: {name} means CUTLASS {pinned.version}, but {root} differs (version {found})")
    return root


def _download_tag(
    pinned: CutlassRelease, downloads: Path, remedy: str, progress: Progress
) -> zipfile.ZipFile:
    from hubkernels.toolchain.download import download

    file = downloads / f"cutlass-{pinned.version}.zip"
    progress.note(f"Downloading CUTLASS {pinned.version} (once)")
    url = ARCHIVE_URL.format(version=pinned.version)
    download(url, file, remedy, lambda count: progress.activity(f"Downloading CUTLASS: {count / 1e6:.0f} MB"))
    try:
        return zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        raise ToolchainError(f"{file.name} arrived damaged.", remedy) from None
