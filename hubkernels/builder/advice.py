"""What an author should hear about a build, although it succeeds."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace

from hubkernels.builder.plan import Plan, units
from hubkernels.builder.sanitizers import sanitizer_environment
from hubkernels.compile.processor import processor_notes
from hubkernels.errors import UsageError
from hubkernels.progress import Progress
from hubkernels.project.selection import select
from hubkernels.project.sources import SourceTree
from hubkernels.release.folder import find_variants
from hubkernels.text import abridged

_MANY_VARIANTS = 5
_NAMED = 5


def advise_before(tree: SourceTree, stale: Sequence[Plan], progress: Progress) -> None:
    if stale:
        _offer_the_bridge(tree, stale, progress)
        _name_files_left_out(tree, progress)
        _point_to_debug(tree, progress)
        _name_processor_flags(tree, stale, progress)


def advise_after(tree: SourceTree, built: Sequence[Plan], progress: Progress) -> None:
    _report_outdated(tree, progress)
    settings = tree.project.settings
    if settings.here and any(plan.id in sys.modules for plan in built):
        progress.note(
            "warning: this process has loaded the earlier build, and keeps it until it is restarted."
            " `hubkernels.get_local_kernel` loads each change."
        )
    if settings.sanitize and built:
        variables = sanitizer_environment(settings.sanitize, progress)
        prefix = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        progress.note(f"Outside `hubkernels test`, this build loads only in: {prefix} python")


def _offer_the_bridge(tree: SourceTree, stale: Sequence[Plan], progress: Progress) -> None:
    project = tree.project
    tied = [plan for plan in stale if plan.steps and plan.target.variant.framework == "torch"]
    torch = project.manifest.torch
    if project.settings.abi != "aten" or len(tied) < _MANY_VARIANTS or not torch or torch.maxver:
        return
    now = select(project.manifest, replace(project.settings, shard=None)).targets
    try:
        bridged = select(project.manifest, replace(project.settings, shard=None, abi="auto")).targets
    except UsageError:  # `only` asks for ATen's variants by name.
        return
    if len(bridged) < len(now):
        releases = {plan.target.variant.framework_version for plan in tied}
        progress.note(
            f"Building {len(tied)} variants that each load in one torch only, which takes the headers of"
            f" {len(releases)} releases. If the bridge has what this kernel uses, `--abi auto` makes"
            f" {len(bridged)} variants in place of {len(now)}, and they also load in future releases."
        )


def _name_files_left_out(tree: SourceTree, progress: Progress) -> None:
    if names := tree.files_left_out:
        progress.note(
            f"warning: the variants go without {abridged(names)}."
            " Add the endings of those that the package needs to `pyext` in build.toml."
        )
    if names := [str(path.relative_to(tree.project.root)) for path in tree.ignored_package_files]:
        progress.note(f"The variants go without what git ignores: {abridged(names)}")


def _point_to_debug(tree: SourceTree, progress: Progress) -> None:
    settings, tables = tree.project.settings, tree.project.manifest.compiled_tables().values()
    if not (settings.debug or settings.sanitize) and any("-g" in table.cxx_flags for table in tables):
        progress.note("warning: -g in cxx-flags has no effect, as the binary is stripped. Pass --debug.")


def _name_processor_flags(tree: SourceTree, stale: Sequence[Plan], progress: Progress) -> None:
    notes: set[str] = set()
    for plan in stale:
        if machine := plan.target.variant.machine:
            for flags in (
                tree.project.settings.link_flags,
                *(unit.flags for unit in units(tree, plan.target)),
            ):
                notes.update(processor_notes(flags, machine))
    for text in sorted(notes):
        progress.note(f"note: {text}")


def _report_outdated(tree: SourceTree, progress: Progress) -> None:
    """They are the user's to delete, but `kernels` would load one without a word."""
    names = []
    for folder in find_variants(tree.project.root / "build"):
        if folder.metadata_or_empty.source not in (None, tree.fingerprint):
            names.append(folder.name)
    for name in names[:_NAMED]:
        progress.note(f"warning: build/{name} is from an older source; build it again or delete it")
    if len(names) > _NAMED:
        progress.note(f"warning: so are {len(names) - _NAMED} more variants")
