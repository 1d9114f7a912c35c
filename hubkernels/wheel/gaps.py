"""`gaps`: all that a source uses of torch and the bridge lacks, found without generating any code."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from typing_extensions import Unpack

from hubkernels.bridge import Gap
from hubkernels.builder.bridging import survey
from hubkernels.builder.workspace import project_workspace
from hubkernels.options import ExtensionOptions, StrPath, Texts, refuse_unknown
from hubkernels.progress import SILENT, Progress
from hubkernels.project.project import load_project
from hubkernels.project.selection import select_to_build
from hubkernels.project.settings import read_settings
from hubkernels.project.sources import SourceTree
from hubkernels.sources.fetch import fetch
from hubkernels.sources.index import Index
from hubkernels.sources.package import PackageFolder
from hubkernels.sources.requirement import Wanted
from hubkernels.targets.extension import extension_python
from hubkernels.wheel.abi import BridgeFailure, bridged
from hubkernels.wheel.backend import run_backend
from hubkernels.wheel.building import _target, read_argument


def gaps(
    path: StrPath | Sequence[StrPath] = ".",
    *,
    build_requirements: Texts = None,
    only: Texts = None,
    cutlass: Mapping[str, StrPath] | None = None,
    progress: Progress = SILENT,
    **options: Unpack[ExtensionOptions],
) -> list[Gap]:
    """What keeps a source off the stable ABI: each name, once for each file that uses it.

    `path` is anything that `build_wheel` takes, and a package's setup.py runs as it does there. The compilers
    only check the syntax. If that finds no gap but another error, the error is raised. `only` and `cutlass`
    are for a kernel project, as in `build`.
    """
    refuse_unknown(options, ExtensionOptions)
    options["abi"] = "stable"
    settings = read_settings().override(**options)
    with ExitStack() as stack:
        source = read_argument(path)
        if isinstance(source, Wanted):
            source = stack.enter_context(
                fetch(source, Index(extension_python(settings), ()), progress)
            ).source

        if isinstance(source, PackageFolder) and source.is_kernel_project:
            project = load_project(source.path).override(only=only, cutlass=cutlass, **options)
            workspace = stack.enter_context(project_workspace(SourceTree(project), progress))
            return survey(select_to_build(project, progress).targets, workspace)

        target = bridged(_target(source, settings, progress))
        try:
            with run_backend(source, target, settings, build_requirements, progress, surveys=True):
                return []
        except BridgeFailure as failure:
            if not failure.gaps:
                raise
            return failure.gaps
