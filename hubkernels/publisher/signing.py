"""A variant's signature and provenance, which can differ between two builds that are otherwise equal."""

import base64
import json

from hubkernels.errors import ReleaseError
from hubkernels.release.digest import hash_file
from hubkernels.release.folder import VariantFolder
from hubkernels.release.layout import METADATA_FILE, SIGNATURE_FILE


def refuse_stale_signature(variant: VariantFolder) -> None:
    """The client would refuse the variant. Whose signature it is, only the client's policy can judge."""
    try:
        signed = json.loads(variant.read(SIGNATURE_FILE) or b"")["messageSignature"]["messageDigest"]
        algorithm, digest = signed["algorithm"], base64.b64decode(signed["digest"])
    except (ValueError, LookupError, TypeError):  # There is none, or it names no hash.
        return
    if algorithm == "SHA2_256" and digest != hash_file(variant.path / METADATA_FILE):
        raise ReleaseError(
            f"{variant.path / SIGNATURE_FILE} is the signature of another {METADATA_FILE}.",
            "Sign the variant again, or delete the signature.",
        )


def adds_nothing(new: VariantFolder, published: VariantFolder) -> bool:
    """Whether `new` is the published build again, from a commit that is not worth a release."""
    ours, theirs = new.metadata, published.metadata_or_empty
    if SIGNATURE_FILE in new.files or ours.without_provenance != theirs.without_provenance:
        return False
    return SIGNATURE_FILE in published.files or theirs.is_clean or not ours.is_clean
