"""Lays out build/<variant>/: the Python package, the binary, and metadata read from that binary."""

import json
import shutil
from itertools import count
from pathlib import Path
from string import Template
from typing import Any

from hubkernels.builder.plan import Plan
from hubkernels.builder.workspace import Workspace
from hubkernels.compile.workspace import PRIVATE, write_files
from hubkernels.paths import DATA
from hubkernels.progress import Progress
from hubkernels.project.provenance import git_provenance, has_better_provenance
from hubkernels.project.sources import SourceTree
from hubkernels.release.digest import digest_files
from hubkernels.release.folder import SYMBOLS_FILE, VariantFolder
from hubkernels.release.layout import METADATA_FILE, is_bytecode
from hubkernels.text import abridged

KEPT = "build.kept"  # Beside build/, so that no client loads from it and no release holds it.


def is_current(plan: Plan, workspace: Workspace) -> bool:
    variant, tree = plan.folder, workspace.tree
    found = _document(variant)
    if found.get("id") != plan.id or found.get("hubkernels") != plan.stamp:
        return False
    if found.get("digest") != _digest(variant):
        return False
    if not (variant / SYMBOLS_FILE).exists() or has_better_provenance(tree, VariantFolder(variant)):
        return False
    # Comparing with the copy in the workspace saves reading the binary again.
    return found == _document(_record(plan, workspace)) or found == _metadata(variant, tree, plan)


def assemble(plan: Plan, workspace: Workspace) -> None:
    """The old folder stays whole until the new one is."""
    from hubkernels.interface.symbols import write_symbols  # A build with nothing to do is spared griffe.

    variant, tree = plan.folder, workspace.tree
    staging = variant.with_name(f".hubkernels-{variant.name}")
    new = staging / "new"
    shutil.rmtree(staging, ignore_errors=True)  # A killed build leaves it.
    try:
        write_files(new, _files(tree, plan, workspace.folder))
        write_symbols(new, map(tree.read, tree.native_files))
        metadata = _metadata(new, tree, plan) | git_provenance(tree)
        (new / METADATA_FILE).write_text(json.dumps(metadata, indent=2) + "\n")
        if foreign := _foreign_files(variant):
            _set_aside(variant, foreign, tree.project.root / KEPT, workspace.progress)
        elif variant.exists():
            variant.rename(staging / "old")
        new.rename(variant)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    write_files(_record(plan, workspace), {METADATA_FILE: (variant / METADATA_FILE).read_bytes()})


def _foreign_files(variant: Path) -> list[str]:
    """What lies there that we cannot prove to have written. The proof is the digest in our own metadata."""
    if variant.is_symlink() or variant.is_file():
        return [variant.name]
    if not variant.exists():
        return []
    metadata = VariantFolder(variant).metadata_or_empty
    ours = set()
    if metadata.source:
        digest = metadata.document.get("digest")
        written = digest.get("files") if isinstance(digest, dict) else None
        if isinstance(written, dict):
            ours = {name for name, found in digest_files(variant).items() if written.get(name) == found}
        ours.add(METADATA_FILE)
    foreign = []
    for path in sorted(variant.rglob("*")):
        name = path.relative_to(variant).as_posix()
        if path.is_symlink() or not (path.is_dir() or name in ours or is_bytecode(name)):
            foreign.append(name)
    return foreign


def _set_aside(variant: Path, foreign: list[str], kept: Path, progress: Progress) -> None:
    kept.mkdir(exist_ok=True)
    taken = {path.name for path in kept.iterdir()}
    names = (f"{variant.name}.{number}" for number in count(1))
    name = next(name for name in names if name not in taken)
    shutil.move(variant, kept / name)
    progress.note(
        f"warning: build/{variant.name} held files that hubkernels did not write"
        f" ({abridged(foreign, 3)}), so it was moved to {KEPT}/{name}"
    )


def _document(variant: Path) -> dict[str, Any]:
    return VariantFolder(variant).metadata_or_empty.without_provenance


def _record(plan: Plan, workspace: Workspace) -> Path:
    return workspace.folder / PRIVATE / "assembled" / plan.folder.name


def _files(tree: SourceTree, plan: Plan, workspace: Path) -> dict[str, bytes]:
    files = {name: tree.read(source) for name, source in tree.package_files.items()}
    is_tvm_ffi = plan.target.variant.framework == "tvm-ffi"
    files["_ops.py"] = _generated("tvm_ffi_ops.py.in" if is_tvm_ffi else "ops.py.in", plan)
    # This package lets the kernel be imported by its name, but must not hide a module of the author's.
    module = tree.project.manifest.general.module
    if not any(name == f"{module}.py" or name.startswith(f"{module}/") for name in files):
        files[f"{module}/__init__.py"] = _generated("by_name.py.in", plan)
    if plan.steps:
        files[plan.binary] = (workspace / plan.steps[-1].output).read_bytes()
    return files


def _generated(template: str, plan: Plan) -> bytes:
    load_library = f"\nfrom . import {plan.id}  # Registers the operators.\n" if plan.steps else ""
    text = Template((DATA / "generated" / template).read_text())
    return text.substitute(id=plan.id, load_library=load_library).encode()


def _metadata(variant: Path, tree: SourceTree, plan: Plan) -> dict[str, Any]:
    general, backend = tree.project.manifest.general, plan.target.variant.backend
    kernels: list[dict[str, Any]] = []
    packages: list[str] = []
    for table in general.dependencies(backend):
        kernels += [kernel.model_dump(by_alias=True, exclude_none=True) for kernel in table.kernel_depends]
        packages += table.python_depends

    metadata: dict[str, Any] = {
        "name": general.name,
        "id": plan.id,
        "version": general.version,
        "license": general.license,
    }
    optional = {"upstream": general.upstream, "source": general.source, "kernel-depends": kernels}
    metadata |= {key: value for key, value in optional.items() if value}
    metadata["python-depends"] = list(dict.fromkeys(packages))
    metadata["backend"] = {"type": "cpu" if backend == "universal" else backend}
    if archs := _architectures(variant, tree, plan):
        metadata["backend"]["archs"] = archs
    metadata["hubkernels"] = plan.stamp
    metadata["digest"] = _digest(variant)
    return metadata


def _digest(variant: Path) -> dict[str, Any]:
    return {"algorithm": "sha256", "files": digest_files(variant)}


def _architectures(variant: Path, tree: SourceTree, plan: Plan) -> list[str]:
    backend, noarch = plan.target.variant.backend, tree.project.manifest.torch_noarch
    if plan.steps and backend == "cuda":
        from hubkernels.binaries.gpu_code import (
            read_architectures,  # A build with nothing to do is spared it.
        )

        return [str(arch) for arch in read_architectures(variant / plan.binary)]
    if noarch and backend == "cuda":
        return [str(arch) for arch in noarch.cuda_capabilities]
    if noarch and backend == "rocm":
        return noarch.rocm_archs
    return []
