"""`build`: plan, compile what is stale, assemble."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from hubkernels.builder.advice import advise_after, advise_before
from hubkernels.builder.assemble import assemble, is_current
from hubkernels.builder.bridging import naming_gaps, settle_abi
from hubkernels.builder.compiler_warnings import record_messages, show_messages
from hubkernels.builder.plan import Plan, plan
from hubkernels.builder.precompiling import check_share, precompile_share
from hubkernels.builder.sharing import misfit, share_binaries
from hubkernels.builder.workspace import Workspace, project_workspace
from hubkernels.compile.launcher import launcher_command
from hubkernels.options import MatrixOptions, StrPath, refuse_unknown
from hubkernels.progress import SILENT, Progress
from hubkernels.project.frameworks import Skipped
from hubkernels.project.project import Project, load_project
from hubkernels.project.selection import Selection, select, select_to_build
from hubkernels.project.sources import SourceTree
from hubkernels.release.variant import Variant
from hubkernels.toolchain.tools import Tool


@dataclass(frozen=True)
class BuiltVariant:
    name: str
    path: Path
    changed: bool  # False if it was up to date.


@dataclass(frozen=True)
class BuildResult:
    variants: tuple[BuiltVariant, ...]
    skipped: tuple[Skipped, ...]


def build(
    project: Project | StrPath = ".",
    *,
    here: bool | None = None,
    precompile: str | None = None,
    progress: Progress = SILENT,
    **options: Any,
) -> BuildResult:
    """`hubkernels.build` for a kernel project. That describes the options, and has checked their names."""
    project = _loaded(project).override(**options)
    if here:
        from hubkernels.builder.here import for_this_machine  # Only this needs to know the machine.

        project = for_this_machine(project, options)
    if precompile is not None:
        check_share(precompile, project.settings, progress)
    tree = SourceTree(project)
    project = settle_abi(tree, progress, builds_all=not (project.settings.shard or precompile))
    selection = share_binaries(select_to_build(project, progress), tree).shard(project.settings.shard)
    plans = [plan(tree, target) for target in selection.targets]

    with project_workspace(tree, progress) as workspace:
        if precompile:
            with naming_gaps(plans, workspace):
                precompile_share(precompile, plans, workspace)
            return BuildResult((), selection.skipped)
        # First, as an editor helps most while the code does not compile.
        if here or project.settings.debug or project.settings.sanitize:
            from hubkernels.builder.compile_commands import write_database

            write_database(project, plans, workspace)
        variants = _update(project, plans, selection.reasons, workspace)
    return BuildResult(variants, () if here else selection.skipped)


def variants(root: Path, progress: Progress, **options: Any) -> Selection:
    """What `build` would make, and what it would skip. The compilers check a source that uses ATen."""
    tree = SourceTree(load_project(root).override(**options))
    project = settle_abi(tree, progress, builds_all=False)
    return share_binaries(select(project.manifest, project.settings), tree).shard(project.settings.shard)


def prefetch(
    project: Project | StrPath = ".", *, progress: Progress = SILENT, **options: Unpack[MatrixOptions]
) -> list[str]:
    """Install all that a build of `project` needs, and name it."""
    refuse_unknown(options, MatrixOptions)
    tree = SourceTree(_loaded(project).override(**options))
    project = settle_abi(tree, progress, builds_all=False)
    tools: set[Tool] = set()
    selection = share_binaries(select_to_build(project, progress), tree).shard(project.settings.shard)
    for target in selection.targets:
        for step in plan(tree, target).steps:
            tools |= step.tools
    for tool in sorted(tools):
        tool.install(progress)
    if tools:
        launcher_command(project.settings.launcher, progress)
    return sorted(tool.name for tool in tools)


def source_hash(project: Project | StrPath = ".") -> str:
    """What the metadata of every variant built from this source has under `hubkernels.source`."""
    return SourceTree(_loaded(project)).fingerprint


def _loaded(project: Project | StrPath) -> Project:
    return project if isinstance(project, Project) else load_project(project)


def _update(
    project: Project, plans: list[Plan], reasons: Sequence[str], workspace: Workspace
) -> tuple[BuiltVariant, ...]:
    tree, progress = workspace.tree, workspace.progress
    stale = [each for each in plans if not is_current(each, workspace)]
    advise_before(tree, stale, reasons, progress)
    # A typo also ends the bridge's trial. One variant shows it, before every torch has been downloaded.
    _compile(_one_of_each_backend(stale, project.settings.aten_backends), workspace)
    _compile(stale, workspace)
    if parted := _parted(stale, workspace):
        plans = [parted.get(each.target.variant, each) for each in plans]
        stale = [each for each in plans if not is_current(each, workspace)]
        _compile(stale, workspace)

    for each in stale:
        record_messages(each, workspace)
        assemble(each, workspace)
    show_messages(plans, workspace)
    advise_after(tree, stale, progress)
    return tuple(BuiltVariant(each.target.variant.name, each.folder, each in stale) for each in plans)


def _compile(plans: list[Plan], workspace: Workspace) -> None:
    with naming_gaps(plans, workspace):
        workspace.run(step for each in plans for step in each.steps)


def _one_of_each_backend(plans: list[Plan], backends: Sequence[str]) -> list[Plan]:
    last = {each.target.variant.backend: each for each in plans}
    return [each for backend, each in last.items() if backend in backends]


def _parted(compiled: list[Plan], workspace: Workspace) -> dict[Variant, Plan]:
    """A plan of its own for each variant that the shared binary turns out not to serve."""
    parted = {}
    for each in compiled:
        if each.target.shared and (reason := misfit(workspace.folder / each.steps[-1].output, each.target)):
            workspace.progress.note(reason)
            parted[each.target.variant] = plan(workspace.tree, each.target.unshared())
    return parted
