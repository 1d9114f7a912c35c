"""Compares local files with a hub's listing, which names each file's content by a hash.

A content is written `lfs:` and a large file's SHA-256, or `git:` and a small file's Git object id.
"""

import hashlib
from pathlib import Path

from hubkernels.release.digest import hash_file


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
