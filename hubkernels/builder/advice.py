"""What an author should hear about a build, although it succeeds."""

import shlex
import sys
from collections.abc import Sequence

from hubkernels.builder.plan import Plan, units
from hubkernels.builder.sanitizers import sanitizer_environment
from hubkernels.compile.processor import machine_notes, processor_notes
from hubkernels.progress import Progress
from hubkernels.project.sources import SourceTree
from hubkernels.release.folder import find_variants
from hubkernels.text import abridged

_NAMED = 5


def advise_before(
    tree: SourceTree, stale: Sequence[Plan], reasons: Sequence[str], progress: Progress
) -> None:
    if stale:
        for reason in reasons:
            progress.note(reason)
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
                notes.update(machine_notes(flags, machine), processor_notes(flags, machine))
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
