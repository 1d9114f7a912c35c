"""Gathers built variants from several places, and joins only those that belong to one release."""

from collections.abc import Iterable
from pathlib import Path

from hubkernels.errors import ReleaseError, UsageError
from hubkernels.paths import typed_path
from hubkernels.project.manifest import General, Manifest
from hubkernels.publisher.signing import refuse_stale_signature
from hubkernels.release.folder import VariantFolder, find_variants
from hubkernels.release.layout import SIGNATURE_FILE
from hubkernels.release.ported import Ported
from hubkernels.text import listed


def variants_from(folders: Iterable[str | Path]) -> list[VariantFolder]:
    """Each is a project, build or variant folder, or a folder of those, as CI artifacts arrive."""
    variants = []
    for folder in folders:
        found = find_variants(typed_path(folder).resolve(), depth=3)
        if not found:
            raise UsageError(
                f"There is no built variant in {folder}.", "Give --from a project, build or variant folder."
            )
        variants += found
    return variants


def join(variants: Iterable[VariantFolder], general: General) -> list[VariantFolder]:
    """One folder for each name, in order."""
    joined: dict[str, VariantFolder] = {}
    sources: dict[str, Path] = {}
    for folder in variants:
        metadata = folder.metadata
        if (metadata.name, metadata.version) != (general.name, general.version):
            raise ReleaseError(
                f"{folder.path} is version {metadata.version} of {metadata.name}, and the project is version"
                f" {general.version} of {general.name}.",
                "Build it again from this project, or leave it out.",
            )
        if metadata.development:
            raise ReleaseError(
                f"{folder.path} is a build for development ({listed(metadata.development)}).",
                "`hubkernels build` without --here, --debug and --sanitize replaces it. Or leave it out.",
            )
        if (ported := Ported.of(folder)) and ported.is_local:
            raise UsageError(
                f"{folder.name} was built from a package for your own use, with any private files.",
                "Name the package itself: `hubkernels publish SOURCE --repo ORG/NAME`.",
            )
        refuse_stale_signature(folder)
        if metadata.source:
            sources.setdefault(metadata.source, folder.path)
        if len(sources) > 1:
            both = " and ".join(f"{path} (source {source[:12]})" for source, path in sources.items())
            raise ReleaseError(
                f"{both} were built from different sources.",
                "Build every piece from the same files, with the same hubkernels.",
            )
        first = joined.setdefault(folder.name, folder)
        # The metadata holds the digest of the files.
        if first.metadata.without_provenance != metadata.without_provenance:
            raise ReleaseError(
                f"{first.path} and {folder.path} are different builds of one variant.",
                "Leave out one of them.",
            )
        if SIGNATURE_FILE in folder.files:
            joined[folder.name] = folder
    return [joined[name] for name in sorted(joined)]


def is_foreign(folder: VariantFolder, manifest: Manifest) -> bool:
    """Whether another builder made it, for a target that we cannot compile, such as Metal or ROCm."""
    variant = folder.variant
    if variant is None or not variant.compiled:
        return False
    is_our_tvm_ffi = variant.framework == "tvm-ffi" and manifest.tvm_ffi and not manifest.foreign_framework
    is_our_framework = variant.framework.startswith("torch") or is_our_tvm_ffi
    can_compile = is_our_framework and variant.os == "linux" and variant.backend in ("cpu", "cuda")
    return not can_compile and not folder.metadata.source
