"""Packs a kernel project's variants into one wheel, which picks among them when it is imported."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from hubkernels.builder import BuiltVariant
from hubkernels.compile.workspace import short_hash
from hubkernels.paths import DATA
from hubkernels.project.project import Project
from hubkernels.release.folder import VariantFolder
from hubkernels.release.layout import METADATA_FILE
from hubkernels.release.variant import Variant
from hubkernels.wheel.packing import PLAIN_TAG, PLATFORM, Identity

_KERNELS = "kernels>=0.17"
_DISTRIBUTIONS = {"tvm-ffi": "apache-tvm-ffi"}  # Where pip's name is not that of `python-depends`.


def lay_out(project: Project, built: Sequence[BuiltVariant], folder: Path, *, is_for_pypi: bool) -> Identity:
    general = project.manifest.general
    package = folder / general.module
    for each in built:
        shutil.copytree(
            each.path, package / "build" / each.name, ignore=shutil.ignore_patterns("__pycache__")
        )
    shutil.copyfile(DATA / "wheel" / "kernel_init.py.in", package / "__init__.py")

    variants = [Variant.parse(each.name) for each in built]
    metadata = [VariantFolder(each.path).metadata for each in built]
    machine = next((variant.machine for variant in variants if variant.compiled), None)
    tag = f"cp39-abi3-{PLATFORM.format(machine)}" if machine else PLAIN_TAG
    # A kernel has only a major version. With the time of the last change, pip sees a new build as an upgrade.
    changed = max((each.path / METADATA_FILE).stat().st_mtime for each in built)
    version = f"{general.version}.{time.strftime('%Y%m%d%H%M%S', time.gmtime(changed))}"
    if not is_for_pypi:  # The ids tell one choice of variants from another, and PyPI refuses a local version.
        version += f"+h{short_hash([each.id for each in metadata])[:8]}"
    identity = Identity(general.name, version, tag)
    names = {name for each in metadata for name in each.document["python-depends"]}
    depends = sorted({_DISTRIBUTIONS.get(name, name) for name in names})
    fields = [
        "Metadata-Version: 2.1",
        f"Name: {identity.name}",
        f"Version: {identity.version}",
        f"License: {' '.join(general.license.split())}",
        *(f"Requires-Dist: {name}" for name in (torch_requirement(variants), _KERNELS, *depends)),
    ]
    (folder / f"{identity.stem}.dist-info").mkdir()
    (folder / f"{identity.stem}.dist-info" / "METADATA").write_text("\n".join(fields) + "\n", "utf-8")
    return identity


def torch_requirement(variants: Sequence[Variant]) -> str:
    """The releases that at least one variant serves."""
    if not all(variant.compiled for variant in variants):
        return "torch"
    releases = {variant.framework_version for variant in variants if variant.framework_version}
    stable = [variant.framework_version for variant in variants if variant.stable_abi]
    # A stable-ABI variant serves every release from its own on, so no gap or end comes after it.
    first, last = min(releases), min(filter(None, stable), default=max(releases))
    if first == last and not stable:
        return f"torch=={first}.*"
    clauses = [f"torch>={first}"]
    for minor in range(first.minor, last.minor):
        release = first._replace(minor=minor)
        if release not in releases:
            clauses.append(f"!={release}.*")
    if not stable:
        clauses.append(f"<{last.major}.{last.minor + 1}")
    return ",".join(clauses)
