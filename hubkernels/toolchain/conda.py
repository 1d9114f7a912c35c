"""Installs the conda-forge packages that a lock names, and any of NVIDIA's wheels that complete them."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from hubkernels.errors import ToolchainError
from hubkernels.progress import Progress
from hubkernels.release.digest import hash_file
from hubkernels.toolchain.locks import lock_file
from hubkernels.toolchain.store import installed
from hubkernels.toolchain.wheels import Wheel, unpack_programs

_REMEDY = "Check the network and HTTPS_PROXY, or set HUBKERNELS_CONDA_MIRROR to a mirror of conda-forge."


class CondaPackage(NamedTuple):
    path: PurePosixPath  # Within the channel.
    sha256: str
    size: int


def channel_url() -> str:
    if mirror := os.environ.get("HUBKERNELS_CONDA_MIRROR"):
        return mirror.rstrip("/")
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS"):
        return f"{alias.rstrip('/')}/conda-forge"
    from rattler import Channel

    return Channel("conda-forge").base_url.rstrip("/")


def install_lock(name: str, progress: Progress, finish: Callable[[Path], None] = lambda _: None) -> Path:
    """The packages of a lock, unpacked into one folder that `finish` may then adjust.

    These packages find their parts relative to themselves, so no path is written into them and the
    cache can be moved or copied.
    """
    lock, packages, wheels = lock_file(name).read_text(), [], []
    for line in lock.splitlines():
        match line.split():
            case [path, sha256, size]:
                packages.append(CondaPackage(PurePosixPath(path), sha256, int(size)))
            case words:
                wheels.append(Wheel(*words))

    def fill(folder: Path, downloads: Path) -> None:
        if packages:
            _download_all(name, packages, downloads, progress)
        progress.activity(f"Unpacking {name}")
        for package in packages:
            _unpack(downloads / package.path.name, folder)
        shutil.rmtree(folder / "info", ignore_errors=True)
        for wheel in wheels:
            unpack_programs(wheel, folder, downloads / wheel.name, progress)
        finish(folder)

    return installed(name, lock, fill, progress)


def _download_all(name: str, packages: list[CondaPackage], downloads: Path, progress: Progress) -> None:
    from concurrent.futures import ThreadPoolExecutor

    from hubkernels.toolchain.download import download

    channel = channel_url()
    total = sum(package.size for package in packages)
    arrived = dict.fromkeys(packages, 0)
    progress.note(f"Downloading {name} ({total / 1e6:.0f} MB, once)")

    def fetch(package: CondaPackage) -> None:
        def on_bytes(count: int) -> None:
            arrived[package] = count
            progress.activity(
                f"Downloading {name}: {sum(arrived.values()) / 1e6:.0f} of {total / 1e6:.0f} MB"
            )

        file = downloads / package.path.name
        if file.exists() and hash_file(file).hex() == package.sha256:
            return on_bytes(package.size)
        download(f"{channel}/{package.path}", file, _REMEDY, on_bytes)
        if hash_file(file).hex() != package.sha256:
            file.unlink()
            raise ToolchainError(f"{file.name} arrived with another sha256 than the pinned one", _REMEDY)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fetch, packages))  # A failure cancels those that have not started.


def _unpack(archive: Path, folder: Path) -> None:
    from rattler.package_streaming import extract

    try:
        extract(archive, folder)
    except Exception as error:
        # rattler's errors share no base class. The archive's hash is right, so the disk is at fault.
        raise OSError(str(error)) from error
