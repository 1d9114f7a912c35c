"""Compares local files with a hub's listing, which names each file's content by a hash.

A content id is `lfs:` and a large file's SHA-256, or `git:` and a small file's Git object id.
"""

import hashlib
from pathlib import Path

from hubkernels.release.digest import hash_file


def content_ids(file: Path) -> list[str]:
    """Both names that a hub may list the content under: it decides only on upload whether to use LFS."""
    content = file.read_bytes()
    git = hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False)
    return [f"git:{git.hexdigest()}", f"lfs:{hashlib.sha256(content).hexdigest()}"]


def has_content(path: Path, content: str) -> bool:
    kind, _, expected = content.partition(":")
    try:
        if kind == "lfs":
            return hash_file(path).hex() == expected
        blob = hashlib.new("sha1" if len(expected) == 40 else "sha256", b"blob %d\0" % path.stat().st_size)
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                blob.update(block)
    except OSError:
        return False
    return blob.hexdigest() == expected
