"""The variants of a ported package: which there are, and their folders."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hubkernels.binaries.cuda_needs import cuda_faults, cuda_ties
from hubkernels.binaries.elf import read_library
from hubkernels.binaries.gpu_code import read_architectures
from hubkernels.compile.workspace import short_hash
from hubkernels.interface.symbols import write_symbols
from hubkernels.release.digest import digest_files
from hubkernels.release.layout import METADATA_FILE
from hubkernels.release.ported import Ported
from hubkernels.release.variant import Variant
from hubkernels.targets.architecture import merge_architectures
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version


def possible_variants(torch: Version, machine: str) -> list[Variant]:
    """The client picks a CPU variant only beside a torch for CPUs, so every package needs both kinds."""
    cudas = (*load_matrix().stable_abi_cuda, None)
    return [Variant.for_linux(torch, cuda, machine, stable_abi=True) for cuda in cudas]


def serves(package: Path, variant: Variant, tied_to: Version | None) -> bool:
    """Whether the binaries in that folder work for the variant's users. `tied_to` is their wheel's CUDA."""
    binaries, cuda = sorted(package.rglob("*.so")), variant.backend_version
    if cuda:
        fits = not tied_to or tied_to.major == cuda.major
        return fits and not any(any(cuda_faults(binary, cuda)) for binary in binaries)
    needed = [name for binary in binaries for name in read_library(binary).needed]
    return not any(map(cuda_ties, binaries)) and not any(
        "cuda" in name or "nvidia" in name for name in needed
    )


def write_metadata(folder: Path, variant: Variant, general: Mapping[str, Any], facts: Ported) -> None:
    """`folder` holds the package. `general` is the kernel's name, version and licence."""
    archs = merge_architectures(
        arch for binary in folder.rglob("*.so") for arch in read_architectures(binary)
    )
    backend: dict[str, Any] = {"type": variant.backend}
    if archs and variant.backend == "cuda":
        backend["archs"] = list(map(str, archs))
    # GPU code in a CPU variant, or the reverse, only lets the kernel load beside that torch.
    facts = facts.model_copy(update={"only_loads": bool(archs) != (variant.backend == "cuda")})
    stamp = {"package": facts.model_dump(by_alias=True)}
    document = {**general, "python-depends": [], "backend": backend, "hubkernels": stamp}
    (folder / METADATA_FILE).write_text(json.dumps(document))
    write_symbols(folder, ())
    files = digest_files(folder)
    document["id"] = f"_{general['name'].replace('-', '_')}_{short_hash([document, files])}"
    document["digest"] = {"algorithm": "sha256", "files": files}
    (folder / METADATA_FILE).write_text(json.dumps(document, indent=2) + "\n")
