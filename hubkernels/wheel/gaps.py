"""`gaps`: all that a source uses of torch and the bridge lacks, found without generating any code."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from typing_extensions import Unpack

from hubkernels.bridge import Gap, first_uses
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
from hubkernels.targets.extension import Target, extension_python
from hubkernels.wheel.abi import Obstacle, widest
from hubkernels.wheel.backend import run_backend
from hubkernels.wheel.building import package_target, read_argument


def gaps(
    path: StrPath | Sequence[StrPath] = ".",
    *,
    build_requirements: Texts = None,
    only: Texts = None,
    cutlass: Mapping[str, StrPath] | None = None,
    progress: Progress = SILENT,
    **options: Unpack[ExtensionOptions],
) -> list[Gap]:
    """What keeps a source from serving every torch and Python: each name, once for each file that uses it.

    `path` is anything that `build_wheel` takes, and a package's setup.py runs as it does there. The compilers
    only check the syntax. If that finds no gap but another error, the error is raised. `only` and `cutlass`
    are for a kernel project, as in `build`.
    """
    refuse_unknown(options, ExtensionOptions)
    options["abi"] = "stable"
    settings = read_settings().override(build_requirements=build_requirements, **options)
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

        def found_for(target: Target) -> list[Gap]:
            try:
                with run_backend(source, target, settings, progress, surveys=True):
                    return []
            except Obstacle as obstacle:
                if not obstacle.gaps:
                    raise
                return obstacle.gaps

        own = package_target(source, settings, progress)
        target = widest("stable", source, own, progress, keeps_toolkit=bool(settings.cuda))
        found = found_for(target)
        if any(gap.needs_python for gap in found):  # They can hide what the code lacks of ATen.
            found = first_uses([*found, *found_for(replace(target, limited_api=False))])
        return found
