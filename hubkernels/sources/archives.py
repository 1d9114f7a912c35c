"""Checks the hash of an archive, and unpacks it."""

import stat
import tarfile
import zipfile
from pathlib import Path

from hubkernels.errors import ProjectError, UsageError
from hubkernels.release.digest import hash_file
from hubkernels.sources.requirement import Wanted


class WrongHash(ProjectError):
    """A file is not the one that its line pins."""


def check_hashes(file: Path, wanted: Wanted) -> None:
    """As in pip, one of several that matches will do."""
    for pinned in wanted.hashes:
        algorithm, _, digits = pinned.partition(":")
        if algorithm in ("sha256", "sha384", "sha512") and hash_file(file, algorithm).hex() == digits.lower():
            return
    if wanted.hashes:
        raise WrongHash(
            f"{file.name} has the sha256 {hash_file(file).hex()}, and not the hash that is given for it.",
            "Find out why it has changed before you trust it.",
        )


def unpack_source(file: Path, folder: Path, wanted: Wanted) -> Path:
    """The top of its files, which most archives wrap in one folder."""
    folder.mkdir()
    try:
        if zipfile.is_zipfile(file) and not tarfile.is_tarfile(file):
            unpack_zip(file, folder)
        elif not hasattr(tarfile, "data_filter"):
            raise UsageError(
                f"This Python cannot unpack {wanted} safely.",
                "Use 3.10.12, 3.11.4 or a later one. Or unpack it yourself, and name the folder.",
            )
        else:
            with tarfile.open(file) as archive:
                archive.extractall(folder, filter="data")  # It refuses paths and links that lead outside.
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise ProjectError(
            f"{wanted} cannot be unpacked: {reason}.",
            "Name a .tar.gz or .zip file. The URL of a repository starts with git+.",
        ) from None
    entries = list(folder.iterdir())
    if len(entries) == 1 and entries[0].is_dir():
        return entries[0].resolve()
    return folder


def unpack_zip(file: Path, folder: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            path = Path(archive.extract(member, folder))
            if (member.external_attr >> 16) & stat.S_IXUSR:  # zipfile does not restore modes.
                path.chmod(0o755)
