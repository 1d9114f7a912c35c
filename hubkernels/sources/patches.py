"""Applies the user's patches to our copy of a source, and never to the original."""

import os
import shutil
from codecs import BOM_UTF8
from collections.abc import Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile

from hubkernels.errors import UsageError
from hubkernels.git import git


def apply_patches(patches: Sequence[Path], package: Path, top: Path) -> None:
    """A patch names files from `top`, as `git diff` does, or from the package's folder within it."""
    for patch in patches:
        with NamedTemporaryFile(prefix="hubkernels-") as plain:
            # An editor may have added a byte order mark and other line ends.
            plain.write(patch.read_bytes().removeprefix(BOM_UTF8).replace(b"\r\n", b"\n"))
            plain.flush()
            complaint = _apply_where_it_fits(Path(plain.name), package, top)
        if complaint:
            raise UsageError(
                f"{patch} does not apply. git says:\n{complaint}",
                "Make it with `git diff` from the revision that you build.",
            )


def _apply_where_it_fits(patch: Path, package: Path, top: Path) -> str:
    complaints = []
    # git's own diffs put a/ and b/ before each name, and those of plain diff may not.
    for folder, strip in ((top, "-p1"), (package, "-p1"), (top, "-p0"), (package, "-p0")):
        complaints.append(_apply(patch, folder, strip))
        if not complaints[-1]:
            return ""
    # An attempt that found the files says more than one that did not.
    return min(complaints, key=lambda text: "does not apply" not in text)


def _apply(patch: Path, folder: Path, strip: str) -> str:
    """What git has against it, or nothing once it is applied."""
    # Within a repository, git would skip in silence the files that lie outside the current folder.
    no_repository = {"GIT_DIR": os.devnull}
    command = ["apply", strip, "--ignore-whitespace", "--whitespace=nowarn"]
    listing = git(folder, *command, "--numstat", "-z", patch, **no_repository)
    for record in filter(None, listing.stdout.split("\0")):
        _replace_links(folder, Path(record.split("\t", 2)[-1]))
    done = git(folder, *command, patch, **no_repository)
    if done.returncode:
        return done.stderr.strip()[:1000] or "nothing"
    return ""


def _replace_links(folder: Path, name: Path) -> None:
    """Our copy has links to what lies around the package. Those on the way to `name` become copies."""
    if name.is_absolute() or ".." in name.parts:  # git refuses these.
        return
    for part in ("", *name.parts):  # The folder itself can be one.
        folder = folder / part
        if not folder.is_symlink() or not folder.exists():
            continue
        original = folder.resolve()
        folder.unlink()
        if original.is_dir():
            folder.mkdir()
            for entry in original.iterdir():
                (folder / entry.name).symlink_to(entry)
        else:
            shutil.copy(original, folder)
