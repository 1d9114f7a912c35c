"""`mirror`: reads a kernel repo from a hub, for a hub directory to store under the same commit ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import zip_longest
from pathlib import Path

from hubkernels.errors import UsageError
from hubkernels.hub.connection import Hub, open_hub
from hubkernels.hub.names import is_repo_id, require_repo_id
from hubkernels.hub.snapshot import Snapshot
from hubkernels.options import Texts, words
from hubkernels.progress import SILENT, Progress
from hubkernels.release.layout import variant_of
from hubkernels.server.mirrored_repo import MirroredRepo
from hubkernels.server.repo import BRANCH, TAG, Commit, timestamp
from hubkernels.text import listed

FILES_AT_ONCE = 16


@dataclass(frozen=True)
class MirrorResult:
    repo: str
    directory: Path
    refs: dict[str, str]  # The commit of each branch and tag that this run copied.
    commits: int
    variants: list[str]
    depends: list[str]  # Other repos that these kernels load, which need a mirror too.
    downloaded_files: int
    downloaded_bytes: int


def mirror(
    repo_id: str,
    directory: str | Path,
    *,
    hub: str | Path | None = None,
    only: Texts = (),
    revisions: Texts = (),
    progress: Progress = SILENT,
) -> MirrorResult:
    """Copy every branch and tag with its history, or else `revisions` alone. `only` matches variants."""
    require_repo_id(repo_id)
    only, revisions = words(only, "only"), words(revisions, "revisions")
    with open_hub(hub, progress=progress) as source:
        refs, commits = _choose(source, repo_id, revisions)
        heads = {commit.id for commit in commits} if revisions else set(refs.values())
        private = source.info(repo_id, commits[0].id).visibility != "public"
        copy = MirroredRepo(directory, repo_id, private=private)
        listings, sizes = {}, []
        for number, commit in enumerate(commits, 1):
            progress.activity(f"Listing commit {number} of {len(commits)}")
            listings[commit] = Snapshot(source, repo_id, commit.id, copy.store.incoming)
        on_hub = {name for snapshot in listings.values() for name in snapshot.variants}
        variants = _matching(repo_id, on_hub, only)
        for commit, snapshot in listings.items():
            # Publishing again mends only the live release, and an old one must not block every mirror.
            if commit.id not in heads and any(file.damaged for file in snapshot.files.values()):
                progress.note(f"Commit {commit.id[:10]} is left out: the hub has lost some of its files.")
                commits.remove(commit)
            else:
                sizes += _copy_commit(copy, commit, snapshot, variants)
    copy.set_refs(refs, drop_others=not revisions)
    depends = list(filter(is_repo_id, copy.missing_dependencies(heads)))
    return MirrorResult(
        repo_id, copy.store.directory, refs, len(commits), variants, depends, len(sizes), sum(sizes)
    )


def _choose(source: Hub, repo_id: str, revisions: Sequence[str]) -> tuple[dict[str, str], list[Commit]]:
    """The refs to set and the commits to copy."""
    found = source.refs(repo_id)
    refs = {}
    for prefix, targets in ((BRANCH, found.branches), (TAG, found.tags)):
        for name, target in targets.items():
            if not revisions or name in revisions or prefix + name in revisions:
                refs[prefix + name] = target
    commits: dict[str, Commit] = {}
    heads: dict[str, str] = {}
    unnamed = [name for name in revisions if not {name, BRANCH + name, TAG + name} & refs.keys()]
    for start in dict.fromkeys([*refs.values(), *unnamed]):
        history = _history(source, repo_id, start)
        heads[start] = history[0].id  # An annotated tag's target is not yet a commit.
        for commit in history[:1] if revisions else history:
            commits[commit.id] = commit
    if not commits:
        raise UsageError(f"{repo_id} has no branches or tags.", "Name a commit with --revision.")
    return {ref: heads[target] for ref, target in refs.items()}, list(commits.values())


def _history(source: Hub, repo_id: str, revision: str) -> list[Commit]:
    log = source.history(repo_id, revision)
    commits = []
    for entry, parent in zip_longest(log, [older.id for older in log[1:]]):
        authors = ", ".join(entry.authors)
        commits.append(Commit(parent, entry.title, entry.message, authors, timestamp(entry.date), entry.id))
    return commits


def _matching(repo_id: str, variants: set[str], patterns: Sequence[str]) -> list[str]:
    chosen = set() if patterns else variants
    for pattern in patterns:
        matches = {name for name in variants if fnmatchcase(name, pattern)}
        if not matches:
            known = listed(sorted(variants)) or "none"
            raise UsageError(f"No variant of {repo_id} matches {pattern!r}.", f"Its variants: {known}.")
        chosen |= matches
    return sorted(chosen)


def _copy_commit(copy: MirroredRepo, commit: Commit, snapshot: Snapshot, variants: list[str]) -> list[int]:
    """Returns the size of each file that it downloaded."""
    wanted = [file for path, file in snapshot.files.items() if variant_of(path) in (None, *variants)]
    missing = list({file.content: file for file in wanted if not copy.holds(file.content)}.values())
    for start in range(0, len(missing), FILES_AT_ONCE):
        snapshot.hub.progress.activity(f"Commit {commit.id[:10]}: {len(missing) - start} files to download")
        batch = missing[start : start + FILES_AT_ONCE]
        with copy.receiving({file.path: (file.content, file.size) for file in batch}) as folder:
            snapshot.folder = folder
            snapshot.download(file.path for file in batch)
    copy.add_commit(commit, {file.path: file.content for file in wanted})
    return [file.size for file in missing]
