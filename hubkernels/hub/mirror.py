"""Copy a kernel repo into a hub directory under the same commit ids, so that lock files still resolve.

Each file and commit is stored as it arrives, so a second run resumes. The refs move last and together.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from itertools import zip_longest
from pathlib import Path

from hubkernels.errors import UsageError
from hubkernels.hub.answers import RemoteFile
from hubkernels.hub.connection import Hub, open_hub
from hubkernels.hub.contents import has_content
from hubkernels.hub.names import is_repo_id, require_repo_id
from hubkernels.hub.snapshot import Snapshot
from hubkernels.options import Texts, words
from hubkernels.progress import SILENT, Progress
from hubkernels.release.folder import METADATA_FILE, VariantMetadata
from hubkernels.release.layout import variant_of
from hubkernels.server import limits
from hubkernels.server.blobs import Blob, Staging, check_size
from hubkernels.server.names import check_path
from hubkernels.server.repo import BRANCH, TAG, Commit, Repo, timestamp
from hubkernels.server.store import Store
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
        private = source.info(repo_id, commits[0].id).private
        copy = _Copy(source, repo_id, Store(directory), private=private)
        listings = {}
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
                copy.add(commit, snapshot, variants)
    copy.set_refs(refs, drop_others=not revisions)
    depends = copy.dependencies(heads)
    sizes = copy.downloaded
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


class _Copy:
    """The repo in the hub directory, as it is being filled."""

    def __init__(self, source: Hub, name: str, store: Store, *, private: bool) -> None:
        self.progress, self.name, self.store, self.private = source.progress, name, store, private
        self.downloaded: list[int] = []  # The size of each file.
        with store.reading() as database:
            repo = Repo.find(database, name)
            blobs = _mirrored(repo).blobs() if repo else []
        # What the directory has lost is downloaded again, like a file that it never had.
        self.held: dict[str, Blob] = {}  # By both hashes that a hub may list it under.
        for blob in blobs:
            if has_content(store.blobs / blob.sha256, f"lfs:{blob.sha256}"):
                self.held[f"lfs:{blob.sha256}"] = self.held[f"git:{blob.git_oid}"] = blob

    @contextmanager
    def _writing(self, staging: Staging | None = None) -> Iterator[Repo]:
        with self.store.writing(staging) as database:
            repo = Repo.find(database, self.name)
            repo = _mirrored(repo or Repo.create(database, self.name, private=self.private, mirrored=True))
            if self.private and not repo.private:
                repo.make_private()
            yield repo

    def add(self, commit: Commit, snapshot: Snapshot, variants: list[str]) -> None:
        wanted = {
            check_path(path): entry
            for path, entry in snapshot.files.items()
            if variant_of(path) in (None, *variants)
        }
        by_content = {entry.content: entry for entry in wanted.values()}
        missing = [entry for content, entry in by_content.items() if content not in self.held]
        for start in range(0, len(missing), FILES_AT_ONCE):
            self.progress.activity(f"Commit {commit.id[:10]}: {len(missing) - start} files to download")
            self._download(snapshot, missing[start : start + FILES_AT_ONCE])
        with self._writing() as repo:
            before = repo.files(commit.id)  # Variants that an earlier run chose stay.
            files = before | {path: self.held[entry.content] for path, entry in wanted.items()}
            if not files or files != before:
                repo.add_commit(commit, files)

    def _download(self, snapshot: Snapshot, entries: list[RemoteFile]) -> None:
        for entry in entries:
            check_size(entry.size)
        with self.store.staging() as staging:
            snapshot.folder = staging.folder / "downloads"
            snapshot.download(entry.path for entry in entries)
            for entry in entries:
                path = snapshot.folder / entry.path
                with path.open("rb") as file:
                    blocks = iter(partial(file.read, limits.MIB), b"")
                    self.held[entry.content] = staging.add(blocks, entry.size)
                path.unlink()
                self.downloaded.append(entry.size)
            with self._writing(staging) as repo:
                repo.add_blobs(staging.blobs)

    def set_refs(self, refs: Mapping[str, str], *, drop_others: bool) -> None:
        """A dropped ref's commits stay, for the lock files that name them."""
        with self._writing() as repo:
            if drop_others:
                for ref in repo.refs().keys() - refs.keys():
                    repo.delete_ref(ref)
            for ref, commit_id in refs.items():
                repo.set_ref(ref, commit_id)

    def dependencies(self, commit_ids: Iterable[str]) -> list[str]:
        """The repos that these commits' variants load, and that the directory lacks."""
        with self.store.reading() as database:
            repos = {each.name.lower(): each for each in Repo.all(database)}
            metadata = set()
            for commit_id in commit_ids:
                for path, blob in repos[self.name.lower()].files(commit_id).items():
                    if path == f"build/{variant_of(path)}/{METADATA_FILE}":
                        metadata.add(blob)
        names = {name for blob in metadata for name in self._depends(blob)}
        return sorted(name for name in names if name.lower() not in repos)

    def _depends(self, metadata: Blob) -> list[str]:
        # The result is only a hint, so a malformed file must not fail the mirror.
        with suppress(ValueError):
            return list(filter(is_repo_id, VariantMetadata.parse(self.store.text(metadata)).kernel_depends))
        return []


def _mirrored(repo: Repo) -> Repo:
    if not repo.mirrored:
        raise UsageError(
            f"{repo.name} was published to this directory, and a mirror would replace its releases.",
            "Mirror into another directory.",
        )
    return repo
