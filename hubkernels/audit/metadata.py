"""metadata.json, as the stock client reads it, against the variant's name and files."""

from collections.abc import Iterator
from pathlib import Path

from kernels import Metadata

from hubkernels.audit.policy import python_dependencies
from hubkernels.audit.report import Finding
from hubkernels.release.digest import digest_mismatches
from hubkernels.release.folder import VariantFolder
from hubkernels.release.layout import METADATA_FILE
from hubkernels.release.variant import Variant


def read_as_the_client(folder: VariantFolder, findings: list[Finding]) -> Metadata | None:
    """The client's own parser is the judge of what it accepts."""
    if METADATA_FILE not in folder.files:
        findings.append(Finding("layout", METADATA_FILE, "is missing"))
    else:
        try:
            return Metadata.from_bytes(folder.read(METADATA_FILE) or b"")
        except ValueError as error:
            reason = " ".join(str(error).split())[:300]
            findings.append(Finding("metadata", METADATA_FILE, f"the client refuses it: {reason}"))
    return None


def backend_of(metadata: Metadata) -> str | None:
    try:
        return str(metadata.backend.backend_type) if metadata.backend.backend_type is not None else None
    except ValueError:  # One that is newer than the installed client.
        return None


def metadata_findings(folder: Path, variant: Variant, metadata: Metadata) -> Iterator[Finding]:
    def finding(message: str) -> Finding:
        return Finding("metadata", METADATA_FILE, message)

    if not metadata.id.isidentifier():
        yield finding(f"the id {metadata.id!r} is not a Python name")
    backend = backend_of(metadata)
    named = "cann" if variant.backend == "npu" else variant.backend  # Older names say "npu".
    if backend and named not in (backend, "universal"):
        yield finding(f"the backend is {backend}, in a variant for {variant.backend}")
    for name in metadata.python_depends:
        if name not in python_dependencies(backend):
            yield finding(f"the client refuses the dependency {name!r} for this backend")
    if digest := metadata.digest:
        for name, mismatch in digest_mismatches(folder, digest.files, str(digest.algorithm)).items():
            yield Finding("digest", name, mismatch)
    else:
        yield Finding("digest", METADATA_FILE, "has no digest, so nobody can tell if a file was changed")
