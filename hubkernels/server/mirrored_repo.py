"""A repo in a hub directory that copies another hub's. It keeps the commit ids, so lock files resolve.

Each file and commit is stored as it arrives, so a second run resumes. The refs move last and together.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from hubkernels.errors import UsageError
from hubkernels.release.digest import has_content
from hubkernels.server import limits
from hubkernels.server.blobs import Blob, Staging, check_size
from hubkernels.server.names import check_path
from hubkernels.server.repo import Commit, Repo
from hubkernels.server.revision import StoredRevision
from hubkernels.server.store import Store


class MirroredRepo:
    def __init__(self, directory: str | Path, name: str, *, private: bool) -> None:
        self.store, self.name, self.private = Store(directory), name, private
        self._held: dict[str, Blob] = {}  # By both content ids that a hub may list a file under.
        with self.store.reading() as database:
            repo = Repo.find(database, name)
            blobs = _require_mirror(repo).blobs() if repo else []
        for blob in blobs:
            # What the directory has lost is downloaded again, like a file that it never had.
            if has_content(self.store.blobs / blob.sha256, f"lfs:{blob.sha256}"):
                self._held[f"lfs:{blob.sha256}"] = self._held[f"git:{blob.git_oid}"] = blob

    def holds(self, content: str) -> bool:
        return content in self._held

    @contextmanager
    def receiving(self, files: Mapping[str, tuple[str, int]]) -> Iterator[Path]:
        """A folder to download into. `files` has the content id and size of each path that is then stored."""
        for path, (_, size) in files.items():
            check_path(path)
            check_size(size)
        with self.store.staging() as staging:
            folder = staging.folder / "downloads"
            yield folder
            for path, (content, size) in files.items():
                with (folder / path).open("rb") as file:
                    self._held[content] = staging.add(iter(partial(file.read, limits.MIB), b""), size)
                (folder / path).unlink()
            with self._writing(staging) as repo:
                repo.add_blobs(staging.blobs)

    def add_commit(self, commit: Commit, contents: Mapping[str, str]) -> None:
        """`contents` has each path's content id. Variants that an earlier run chose stay."""
        with self._writing() as repo:
            before = repo.files(commit.id)
            files = before | {check_path(path): self._held[content] for path, content in contents.items()}
            if not files or files != before:
                repo.add_commit(commit, files)

    def set_refs(self, refs: Mapping[str, str], *, drop_others: bool) -> None:
        """A dropped ref's commits stay, for the lock files that name them."""
        with self._writing() as repo:
            if drop_others:
                for ref in repo.refs().keys() - refs.keys():
                    repo.delete_ref(ref)
            for ref, commit_id in refs.items():
                repo.set_ref(ref, commit_id)

    def missing_dependencies(self, commit_ids: Iterable[str]) -> list[str]:
        """The repos that these commits' variants load, and that the directory lacks."""
        names: set[str] = set()
        with self.store.reading() as database:
            repos = {each.name.lower(): each for each in Repo.all(database)}
            repo = repos[self.name.lower()]
            for commit_id in commit_ids:
                for variant in StoredRevision(self.store, repo, repo.resolve(commit_id)).variants():
                    names.update(variant.metadata_or_empty.kernel_depends)
        return sorted(name for name in names if name.lower() not in repos)

    @contextmanager
    def _writing(self, staging: Staging | None = None) -> Iterator[Repo]:
        with self.store.writing(staging) as database:
            repo = Repo.find(database, self.name)
            repo = repo or Repo.create(database, self.name, "kernel", private=self.private, mirrored=True)
            _require_mirror(repo)
            if self.private and not repo.private:
                repo.make_private()
            yield repo


def _require_mirror(repo: Repo) -> Repo:
    if not repo.mirrored:
        raise UsageError(
            f"{repo.name} was published to this directory, and a mirror would replace its releases.",
            "Mirror into another directory.",
        )
    return repo
