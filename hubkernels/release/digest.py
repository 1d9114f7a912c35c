"""The file hashes in a variant's metadata.json."""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path

from hubkernels.release.folder import METADATA_FILE, SIGNATURE_FILE, files_below
from hubkernels.release.layout import is_bytecode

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


def hash_file(path: Path, algorithm: str = "sha256") -> bytes:
    state = hashlib.new(algorithm)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.digest()
