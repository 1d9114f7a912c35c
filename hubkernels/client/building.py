"""Builds a kernel for the machine that is about to load it, from a copy of its source in the cache."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from hubkernels import builder
from hubkernels.compile.workspace import write_files
from hubkernels.errors import LoadError, ProjectError, UsageError, file_errors
from hubkernels.options import Abi, Texts
from hubkernels.progress import SILENT, Progress
from hubkernels.project.project import load_project
from hubkernels.project.settings import Settings
from hubkernels.project.sources import source_files
from hubkernels.targets.here import request_here
from hubkernels.targets.machine import Machine, this_machine
from hubkernels.toolchain.store import keep, open_entry


def build_project_here(project: Path, hardware: Texts, abi: Abi | None, progress: Progress) -> Path:
    """The folder of the variant. The project's own folder is only read."""
    loaded = load_project(project).override(abi=abi)
    # The build runs in a copy, from which a relative path would lead nowhere.
    cutlass = {name: str(loaded.root / folder) for name, folder in loaded.settings.cutlass.items()}
    limits = replace(loaded.settings, cutlass=cutlass)
    return build_here(source_files(loaded), this_machine(), progress, hardware, limits).path


def build_here(
    source: Mapping[str, bytes],
    machine: Machine,
    progress: Progress = SILENT,
    hardware: Texts = None,
    limits: Settings | None = None,
) -> builder.BuiltVariant:
    """The one variant of `source` that this machine needs.

    `limits` take the place of the source's own settings, and the targets in them are ignored.
    """
    request = request_here(machine, hardware)
    hashes = sorted((name, hashlib.sha256(content).hexdigest()) for name, content in source.items())
    key = hashlib.sha256(repr((hashes, request)).encode()).hexdigest()[:24]
    entry = open_entry(f"kernels/{key}", "another process that builds this kernel", progress)
    try:
        with file_errors(), entry as folder:
            keep(folder)
            write_files(folder, source)
            project = load_project(folder)
            settings = (limits or project.settings).for_request(request)
            return builder.build(replace(project, settings=settings), progress=progress).variants[0]
    except (ProjectError, UsageError) as error:
        raise LoadError(
            f"The kernel cannot be built for torch {machine.torch} on {machine.platform}. {error.cause}",
            "Use a torch that its build.toml allows, or ask its author to support this machine.",
        ) from error
