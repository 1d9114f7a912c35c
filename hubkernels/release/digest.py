"""The hashes of files: the digest in a variant's metadata.json, and the content ids in a hub's listing.

A content id is `lfs:` and a large file's SHA-256, or `git:` and a small file's Git object id.
"""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path

from hubkernels.release.layout import METADATA_FILE, SIGNATURE_FILE, files_below, is_bytecode

_UNHASHED = {METADATA_FILE, SIGNATURE_FILE}


def digest_files(variant: Path, algorithm: str = "sha256") -> dict[str, str]:
    """Each file's padded base64 hash by relative path, leaving out the metadata and bytecode."""
    digest = {}
    for name, path in files_below(variant).items():
        if name not in _UNHASHED and not is_bytecode(name):
            digest[name] = base64.b64encode(hash_file(path, algorithm)).decode()
    return digest


def digest_mismatches(variant: Path, listed: Mapping[str, str], algorithm: str) -> dict[str, str]:
    """What is wrong with each file that is not as a digest lists it."""
    present, mismatches = digest_files(variant, algorithm.lower()), {}
    for name in sorted(listed.keys() | present.keys()):
        if name not in present:
            mismatches[name] = "is in the digest, but missing"
        elif name not in listed:
            mismatches[name] = "is not in the digest"
        elif listed[name] != present[name]:
            mismatches[name] = "differs from its hash in the digest"
    return mismatches


def content_ids(file: Path) -> list[str]:
    """Both names that a hub may list the content under: it decides only on upload whether to use LFS."""
    return [f"git:{hash_file(file, 'sha1', as_git_object=True).hex()}", f"lfs:{hash_file(file).hex()}"]


def has_content(path: Path, content: str) -> bool:
    kind, _, expected = content.partition(":")
    algorithm = "sha1" if len(expected) == 40 else "sha256"
    try:
        return hash_file(path, algorithm, as_git_object=kind == "git").hex() == expected
    except OSError:
        return False


def hash_file(path: Path, algorithm: str = "sha256", *, as_git_object: bool = False) -> bytes:
    header = b"blob %d\0" % path.stat().st_size if as_git_object else b""
    state = hashlib.new(algorithm, header, usedforsecurity=not as_git_object)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.digest()
