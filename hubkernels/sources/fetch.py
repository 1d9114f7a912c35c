"""Brings the source of anything that pip can be asked for to this disk. None of its code is run."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from hubkernels.errors import ProjectError, UsageError, file_errors
from hubkernels.progress import SILENT, Progress
from hubkernels.redaction import is_forge, without_secrets
from hubkernels.release.digest import hash_file
from hubkernels.sources import access
from hubkernels.sources.archives import check_hashes, unpack_source
from hubkernels.sources.clone import clone
from hubkernels.sources.downloads import Downloads
from hubkernels.sources.index import Index, NoRelease
from hubkernels.sources.package import PackageFolder, open_package
from hubkernels.sources.requirement import Wanted, refuse_placeholders


@dataclass(frozen=True)
class Origin:
    """Where a wheel came from. It says so in origin.json, beside its metadata."""

    source: str  # As pip takes it, without any secret. For a folder, never a path of the building machine.
    commit: str  # The git commit, or else the sha256 of the archive or of the local files.


@dataclass(frozen=True)
class Fetched:
    source: PackageFolder
    origin: Origin
    is_from_index: bool = False
    # The archive's URL and the page that lists it, each with the login that was sent there.
    addresses: tuple[str, ...] = field(default=(), repr=False)

    def refuse_private(self) -> None:
        """Raises if a stranger could not fetch it too."""
        for url in self.addresses:
            needs_login = without_secrets(url) != url and not access.is_public(url)
            if needs_login or access.is_on_intranet(url):
                raise access.private_source_error(f"{url} {access.NOT_PUBLIC}.")
            if url.startswith("/"):  # An archive on this disk.
                access.refuse_private_checkout(Path(url))
        if not self.addresses:
            access.refuse_private_checkout(self.source.surroundings_in_git)


@contextmanager
def fetch(
    wanted: Wanted, index: Index, progress: Progress = SILENT, *, for_publishing: bool = False
) -> Iterator[Fetched]:
    """A local folder is used where it is. Anything else lies in a temporary one until the block ends."""
    if wanted.is_wheel:
        raise UsageError(f"{wanted} is a wheel already.", "`hubkernels check` says where it runs.")
    refuse_placeholders(wanted.location)
    with TemporaryDirectory(prefix="hubkernels-") as temporary:
        with file_errors():
            if wanted.kind == "path" and not Path(wanted.location).is_file():
                fetched = _open_folder(wanted, for_publishing)
            else:
                fetched = _fetch(wanted, Path(temporary).resolve(), index, progress)
        progress.activity("")
        yield fetched


def _open_folder(wanted: Wanted, for_publishing: bool) -> Fetched:
    source = open_package(Path(wanted.location, wanted.subdirectory or ""))
    if for_publishing:
        source = source.for_publishing()
    is_relative = not re.search(r"^/|file:", str(wanted))
    return Fetched(source, Origin(str(wanted) if is_relative else source.path.name, source.wheel_fingerprint))


def _fetch(wanted: Wanted, folder: Path, index: Index, progress: Progress) -> Fetched:
    progress.activity(f"Fetching {wanted}")
    addresses: tuple[str, ...] = ()
    if wanted.kind == "vcs":
        top = folder / (_safe_name(wanted).removesuffix(".git").replace(".", "_") or "source")
        commit = clone(wanted, top)
    else:
        archive, addresses = wanted, (wanted.location,)
        if wanted.kind == "index":
            try:
                sdist = index.sdist(wanted)
            except NoRelease as error:
                cause = f"{wanted} is no file or folder, and the index has no such release"
                raise ProjectError(f"{cause} for Python {index.python}.", error.remedy) from None
            archive, addresses = sdist.wanted, (sdist.wanted.location, sdist.link.comes_from or "")
            progress.note(f"Taking {archive.file_name} from the index")
        addresses = tuple(map(index.session.with_login, addresses))
        file = _bring(archive, folder, index, progress)
        check_hashes(file, wanted)
        check_hashes(file, archive)
        top, commit = unpack_source(file, folder / "source", wanted), hash_file(file).hex()

    path = Path(os.path.realpath(top / (wanted.subdirectory or "")))
    if not path.is_relative_to(top) or not path.is_dir():
        raise UsageError(f"{wanted} has no folder {wanted.subdirectory}.", "Correct its #subdirectory=.")
    source = open_package(path, str(wanted), top)
    return Fetched(source, Origin(_public_name(wanted), commit), wanted.kind == "index", addresses)


def _public_name(wanted: Wanted) -> str:
    """Any folder of a URL can be a secret, whatever it looks like. The commit names the content."""
    if wanted.kind == "path":
        inner = f"#subdirectory={wanted.subdirectory}" if wanted.subdirectory else ""
        return without_secrets(wanted.file_name) + inner
    if re.match(r"(git\+)?http", wanted.location) and not is_forge(urlsplit(wanted.location).hostname or ""):
        return re.sub(r"(://[^/?#]*/)[^?#@]*/", r"\1.../", str(wanted), count=1)
    return str(wanted)


def _safe_name(wanted: Wanted) -> str:
    """For a file or folder of ours. It reaches logs, and the binary through `__FILE__`."""
    return re.sub(r"[^\w.+-]", "_", without_secrets(wanted.file_name)).lstrip(".")[:100]


def _bring(archive: Wanted, folder: Path, index: Index, progress: Progress) -> Path:
    name = _safe_name(archive) or "archive"

    def show(count: int) -> None:
        progress.activity(f"Downloading {name}: {count / 1e6:.0f} MB")

    return Downloads(index.session, folder / "download").fresh_file(archive, name, show)
