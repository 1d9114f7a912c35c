"""The git commit that a build comes from, as `provenance` in its metadata."""

from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

from hubkernels.errors import UsageError
from hubkernels.git import ask_git, checkout_of
from hubkernels.project.sources import SourceTree
from hubkernels.release.folder import VariantFolder
from hubkernels.release.layout import SIGNATURE_FILE


@lru_cache(maxsize=1)  # Every variant of a build asks.
def git_provenance(tree: SourceTree) -> dict[str, Any]:
    """The entry for metadata.json. Empty unless the project's build.toml is in a commit."""
    root = tree.project.root
    if not checkout_of(root):
        return {}
    try:
        committed = set(ask_git(root, "ls-tree", "-r", "-z", "--name-only", "HEAD").split("\0"))
        if "build.toml" not in committed:
            return {}
        commit = ask_git(root, "rev-parse", "HEAD").strip()
        edits = ask_git(root, "status", "--porcelain", "--untracked-files=no", "--", ".", ":!build")
    except UsageError:  # There is no git, or no commit yet.
        return {}
    sources = [*tree.native_files, *tree.package_files.values()]
    dirty = bool(edits) or not all(_is_committed(tree, name, committed) for name in sources)
    # The client requires the entry of upstream's builder. Ours has no version there, so that an upgrade
    # alone changes no release.
    builder = {"version": "hubkernels"}
    return {"provenance": {"kernel-builder": builder, "kernel": {"commit": commit, "dirty": dirty}}}


def has_better_provenance(tree: SourceTree, built: VariantFolder) -> bool:
    """Whether a build of this very source can now name a clean commit, and did not before.

    A clean commit stays true whatever is committed later. Signed metadata must not change at all.
    """
    metadata = built.metadata_or_empty
    if metadata.is_clean or metadata.development or (built.path / SIGNATURE_FILE).exists():
        return False
    now = git_provenance(tree)
    return bool(now) and not now["provenance"]["kernel"]["dirty"]


def _is_committed(tree: SourceTree, name: str, committed: set[str]) -> bool:
    file = tree.project.root / name
    if not file.is_file() or file.read_bytes() != tree.read(name):  # It was edited during the build.
        return False
    # Git lists a submodule or a linked folder, and not the files in it.
    path = PurePosixPath(name)
    return any(str(each) in committed for each in (path, *path.parents))
