"""`build`: plan, compile what is stale, assemble."""

from dataclasses import dataclass
from pathlib import Path

from typing_extensions import Unpack

from hubkernels.builder.advice import advise_after, advise_before
from hubkernels.builder.assemble import assemble, is_current
from hubkernels.builder.bridging import naming_gaps, settle_abi
from hubkernels.builder.compiler_warnings import record_messages, show_messages
from hubkernels.builder.plan import Plan, plan
from hubkernels.builder.precompiling import check_share, precompile_share
from hubkernels.builder.workspace import Workspace, project_workspace
from hubkernels.compile.launcher import launcher_command
from hubkernels.options import BuildOptions, MatrixOptions, Sanitizer, StrPath, refuse_unknown
from hubkernels.progress import SILENT, Progress
from hubkernels.project.frameworks import Skipped
from hubkernels.project.project import Project, load_project
from hubkernels.project.selection import Selection, select, select_to_build
from hubkernels.project.sources import SourceTree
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
    debug: bool | None = None,
    sanitize: Sanitizer | None = None,
    precompile: str | None = None,
    progress: Progress = SILENT,
    **options: Unpack[BuildOptions],
) -> BuildResult:
    """Fill `build/<variant>/` of a project. Nothing there changes unless every selected variant compiles.

    Each of `here`, `debug` and `sanitize` also writes compile_commands.json into the project.

    Args:
        here: Build only the variant for this machine's torch and GPUs.
        debug: Keep symbols, line information and assertions.
        sanitize: Build the CPU code with this sanitizer.
        precompile: "I/N" only compiles part I of N of the files into the compiler cache.
    """
    refuse_unknown(options, BuildOptions)
    project = _loaded(project).override(debug=debug, sanitize=sanitize, **options)
    if here:
        from hubkernels.builder.here import for_this_machine  # Only this needs to know the machine.

        project = for_this_machine(project, options)
    if precompile is not None:
        check_share(precompile, project.settings)
    tree = SourceTree(project)
    project = settle_abi(tree, progress, builds_all=not (project.settings.shard or precompile))
    selection = select_to_build(project, progress)
    plans = [plan(tree, target) for target in selection.targets]

    with project_workspace(tree, progress) as workspace:
        if precompile:
            with naming_gaps(plans, workspace):
                precompile_share(precompile, plans, workspace)
            return BuildResult((), selection.skipped)
        if here or debug or sanitize:  # First, as an editor helps most while the code does not compile.
            from hubkernels.builder.compile_commands import write_database

            write_database(project, plans, workspace)
        variants = _update(plans, workspace)
    return BuildResult(variants, () if here else selection.skipped)


def variants(
    project: Project | StrPath = ".", *, progress: Progress = SILENT, **options: Unpack[MatrixOptions]
) -> Selection:
    """What `build` would make, and what it would skip. `abi="auto"` has the compilers check the source."""
    refuse_unknown(options, MatrixOptions)
    project = settle_abi(SourceTree(_loaded(project).override(**options)), progress, builds_all=False)
    return select(project.manifest, project.settings)


def prefetch(
    project: Project | StrPath = ".", *, progress: Progress = SILENT, **options: Unpack[MatrixOptions]
) -> list[str]:
    """Install all that a build of `project` needs, and name it."""
    refuse_unknown(options, MatrixOptions)
    tree = SourceTree(_loaded(project).override(**options))
    project = settle_abi(tree, progress, builds_all=False)
    tools: set[Tool] = set()
    for target in select_to_build(project, progress).targets:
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


def _update(plans: list[Plan], workspace: Workspace) -> tuple[BuiltVariant, ...]:
    tree, progress = workspace.tree, workspace.progress
    folders = {tree.project.root / "build" / each.target.variant.name: each for each in plans}
    stale = {}
    for folder, wanted in folders.items():
        if not is_current(folder, tree, wanted, workspace.folder):
            stale[folder] = wanted
    to_build = list(stale.values())

    advise_before(tree, to_build, progress)
    with naming_gaps(to_build, workspace):
        workspace.run(step for each in to_build for step in each.steps)
    for folder, wanted in stale.items():
        record_messages(wanted, workspace)
        assemble(folder, tree, wanted, workspace.folder, progress)
    show_messages(plans, workspace)
    advise_after(tree, to_build, progress)
    return tuple(BuiltVariant(folder.name, folder, folder in stale) for folder in folders)
