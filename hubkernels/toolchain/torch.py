"""The headers of each torch release and the symbols that its libraries export. Torch is never imported."""

import gzip
import re
import shutil
from pathlib import Path

from hubkernels.progress import SILENT, Progress
from hubkernels.targets.version import Version
from hubkernels.toolchain.conda import install_lock
from hubkernels.toolchain.host import keep_only_headers
from hubkernels.toolchain.store import installed
from hubkernels.toolchain.wheels import Wheel, download_wheel, extract_folder, locked_wheel

_LIBRARY = re.compile(r"torch/lib/lib(c10|torch)(_cpu|_cuda|_python)?\.so")


def torch_headers(version: Version, machine: str = "x86_64", progress: Progress = SILENT) -> Path:
    return _from_wheel(version, machine, progress) / "include"


def stable_abi_headers(progress: Progress = SILENT) -> Path:
    """They serve every stable ABI up to their own release, for a tenth of a wheel's download."""
    return install_lock("torch-stable-abi", progress, keep_only_headers) / "include"


def exported_symbols(
    version: Version, progress: Progress = SILENT, machine: str = "x86_64"
) -> frozenset[str]:
    listing = _from_wheel(version, machine, progress) / "symbols.gz"
    return frozenset(gzip.decompress(listing.read_bytes()).decode().split())


def _from_wheel(version: Version, machine: str, progress: Progress) -> Path:
    wheel = locked_wheel("torch", str(version), machine) or Wheel("torch", f"{version}.*", machine)

    def fill(folder: Path, downloads: Path) -> None:
        from hubkernels.binaries.elf import read_library  # Slow to import, and a build seldom gets here.

        symbols: set[str] = set()
        with download_wheel(wheel, downloads, progress) as archive:
            progress.activity(f"Unpacking torch {version}")
            for name in filter(_LIBRARY.fullmatch, archive.namelist()):
                symbols |= read_library(Path(archive.extract(name, downloads))).exports
                shutil.rmtree(downloads / "torch")
            extract_folder(archive, "torch/include/", folder / "include")
        listing = "\n".join(sorted(symbols)).encode()
        (folder / "symbols.gz").write_bytes(gzip.compress(listing, compresslevel=1))

    return installed(f"torch-{version}-{machine}", str(wheel), fill, progress)
