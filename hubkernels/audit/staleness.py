"""Whether a variant in a project's build/ was made from the source that lies there now."""

from collections.abc import Iterable

from hubkernels.errors import ProjectError
from hubkernels.project.project import load_project
from hubkernels.project.sources import SourceTree
from hubkernels.release.folder import VariantFolder


def stale_variants(folders: Iterable[VariantFolder]) -> dict[str, str]:
    """The reason for each, by name. The folders must lie side by side.

    Another builder's variant does not record its source, and one outside a project has none to differ from.
    """
    ours = [folder for folder in folders if folder.metadata_or_empty.source]
    if not ours:
        return {}
    build = ours[0].path.parent
    if build.name != "build" or not (build.parent / "build.toml").exists():
        return {}
    try:
        current = SourceTree(load_project(build.parent)).fingerprint
        reason = "is stale: the project's source has changed since it was built"
    except ProjectError as error:
        current = None
        reason = f"is stale: the project's source can no longer be read. {error.cause.rstrip('.')}"
    return {folder.name: reason for folder in ours if folder.metadata.source != current}
