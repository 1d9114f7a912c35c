"""Which variants a release should have: its project's matrix, and what the branch's users rely on."""

from collections.abc import Sequence
from dataclasses import replace

from hubkernels.errors import ReleaseError
from hubkernels.progress import Progress
from hubkernels.project.frameworks import FIRST_BRIDGED
from hubkernels.project.project import Project
from hubkernels.project.selection import select
from hubkernels.publisher.destination import Destination
from hubkernels.release.folder import VariantFolder
from hubkernels.text import listed


def for_branch(project: Project, to: Destination, branches: dict[str, str]) -> Project:
    """Its matrix then has the branch's variants for a torch that is older than the bridge."""
    if to.branch not in branches:
        return project
    published = to.hub.variants(to.repo_id, branches[to.branch])
    return replace(project, settings=replace(project.settings, published=tuple(published)))


def report_missing(project: Project, variants: Sequence[VariantFolder], progress: Progress) -> bool:
    """Whether the matrix has more variants. A shard that was left out would otherwise go unnoticed."""
    missing = _missing(project, variants, published=())
    if missing:
        progress.note(f"warning: the matrix has variants that are not among these: {listed(sorted(missing))}")
    return bool(missing)


def refuse_to_prune_older(project: Project, variants: Sequence[VariantFolder]) -> None:
    """`build` does not know the branch, so that it left these out was nobody's decision."""
    older = _missing(project, variants, project.settings.published) - _missing(project, variants, ())
    if older:
        raise ReleaseError(
            f"--prune would leave the users of {listed(sorted(older))} with no variant.",
            f"Build them too, with --torch 2.8,2.9,{FIRST_BRIDGED}. To drop them, put"
            f' `torch = ["{FIRST_BRIDGED}"]` under [tool.hubkernels].',
        )


def _missing(project: Project, variants: Sequence[VariantFolder], published: tuple[str, ...]) -> set[str]:
    # The variants show which backends the bridge could not compile, so no compiler is asked.
    on_aten = []
    for variant in filter(None, (each.variant for each in variants)):
        version = variant.framework_version
        if variant.framework == "torch" and version and version >= FIRST_BRIDGED:
            on_aten.append(variant.backend)
    settings = replace(project.settings, aten_backends=tuple(on_aten), published=published)
    names = {target.variant.name for target in select(project.manifest, settings).targets}
    return names - {each.name for each in variants}
