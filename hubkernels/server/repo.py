"""One repo's refs, commits and files, inside one transaction."""

import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass, field
from datetime import datetime, timezone

from hubkernels.release.repo_kind import RepoKind
from hubkernels.server import limits
from hubkernels.server.blobs import Blob
from hubkernels.server.names import check_repo, parents
from hubkernels.server.refusal import Refusal

BRANCH, TAG, PULL = "refs/heads/", "refs/tags/", "refs/pr/"

# A model's name is stored behind this. No kernel's name has a colon, so one table holds both kinds.
_MODEL = "model:"

_FILES = (
    "SELECT path, sha256, git_oid, size FROM commits JOIN files ON revision = commits.key"
    " JOIN blobs ON blobs.key = blob WHERE commits.repo = ? AND id = ?"
)


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(timezone.utc)).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def _stored(name: str, kind: RepoKind) -> str:
    return _MODEL + name if kind == "model" else name


@dataclass(frozen=True)
class Commit:
    """Its id is a name, not a hash of its contents, so that a mirror can keep another hub's ids."""

    parent: str | None
    title: str
    description: str
    author: str
    date: str = field(default_factory=timestamp)
    id: str = field(default_factory=lambda: secrets.token_hex(20))


@dataclass(frozen=True)
class Repo:
    database: sqlite3.Connection
    key: int
    name: str
    private: bool
    mirrored: bool

    @classmethod
    def all(cls, database: sqlite3.Connection) -> list["Repo"]:
        """The kernel repos."""
        rows = database.execute("SELECT * FROM repos WHERE name NOT LIKE ? ORDER BY name", (f"{_MODEL}%",))
        return [cls(database, *row) for row in rows]

    @classmethod
    def find(cls, database: sqlite3.Connection, name: str, kind: RepoKind = "kernel") -> "Repo | None":
        row = database.execute("SELECT * FROM repos WHERE name = ?", (_stored(name, kind),)).fetchone()
        if row is None or ":" in name:
            return None
        key, stored, private, mirrored = row
        return cls(database, key, stored.removeprefix(_MODEL), private, mirrored)

    @classmethod
    def create(
        cls, database: sqlite3.Connection, name: str, kind: RepoKind, *, private: bool, mirrored: bool
    ) -> "Repo":
        values = (_stored(check_repo(name), kind), private, mirrored)
        key = database.execute("INSERT INTO repos VALUES (NULL, ?, ?, ?)", values).lastrowid
        assert key
        return cls(database, key, name, private, mirrored)

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self.database.execute(statement, (self.key, *values))

    def delete(self) -> None:
        self._run("DELETE FROM repos WHERE key = ?")

    def make_private(self) -> None:
        self._run("UPDATE repos SET private = 1 WHERE key = ?")

    def refs(self, prefix: str = "") -> dict[str, str]:
        """Commit ids by the name that follows the prefix."""
        rows = self._run("SELECT name, target FROM refs WHERE repo = ? ORDER BY name")
        return {name.removeprefix(prefix): target for name, target in rows if name.startswith(prefix)}

    def set_ref(self, ref: str, commit_id: str) -> None:
        self._run("REPLACE INTO refs VALUES (?, ?, ?)", ref, commit_id)

    def delete_ref(self, ref: str) -> None:
        if not self._run("DELETE FROM refs WHERE repo = ? AND name = ?", ref).rowcount:
            raise self._no_revision(ref)

    def ref(self, revision: str) -> str | None:
        """The full name of the ref that a revision means, if it means one."""
        refs = self.refs()
        return next((name for name in (revision, BRANCH + revision, TAG + revision) if name in refs), None)

    def resolve(self, revision: str) -> Commit:
        """The commit of a ref, an id, or at least 7 digits that only one id starts with."""
        start = self.refs()[ref] if (ref := self.ref(revision)) else revision
        found = self._commits("id BETWEEN ? AND ? LIMIT 2", start, start + "g") if len(start) >= 7 else []
        if len(found) != 1 or not found[0].id.startswith(start):
            raise self._no_revision(revision)
        return found[0]

    def default_revision(self) -> str:
        """main, which a mirror of chosen revisions may lack."""
        newest = self._commits("1 ORDER BY date DESC LIMIT 1")
        return newest[0].id if newest and not self.ref("main") else "main"

    def _no_revision(self, revision: str) -> Refusal:
        return Refusal(404, f"{self.name} has no revision {revision[:200]!r}.", code="RevisionNotFound")

    def _commits(self, condition: str, *values: object) -> list[Commit]:
        columns = "parent, title, description, author, date, id"
        rows = self._run(f"SELECT {columns} FROM commits WHERE repo = ? AND {condition}", *values)
        return [Commit(*row) for row in rows]

    def history(self, commit: Commit) -> Iterator[Commit]:
        """Newest first. A mirror's may stop short, or loop where it flattened another hub's merges."""
        found, seen = [commit], set()
        while found and found[0].id not in seen:
            seen.add(found[0].id)
            yield found[0]
            found = self._commits("id = ?", found[0].parent)

    def files(self, commit_id: str) -> dict[str, Blob]:
        return {path: Blob(*blob) for path, *blob in self._run(_FILES + " ORDER BY path", commit_id)}

    def file(self, commit_id: str, path: str) -> Blob | None:
        row = self._run(_FILES + " AND path = ?", commit_id, path).fetchone()
        return Blob(*row[1:]) if row else None

    def blobs(self, condition: str = "1", *values: str) -> list[Blob]:
        query = f"SELECT sha256, git_oid, size FROM blobs WHERE repo = ? AND {condition}"
        return [Blob(*row) for row in self._run(query, *values)]

    def blob(self, sha256: str) -> Blob | None:
        """Only this repo's own: knowing a hash must not give access to another repo's file."""
        return next(iter(self.blobs("sha256 = ?", sha256)), None)

    def add_blobs(self, blobs: Iterable[Blob]) -> None:
        for blob in blobs:
            self._run("INSERT OR IGNORE INTO blobs VALUES (NULL, ?, ?, ?, ?)", *astuple(blob))

    def add_commit(self, commit: Commit, files: Mapping[str, Blob]) -> None:
        """Record a commit with all its files, in place of one with the same id."""
        if len(files) > limits.FILES_IN_REVISION:
            raise Refusal(413, f"A revision holds at most {limits.FILES_IN_REVISION} files.")
        if clashes := {folder for path in files for folder in parents(path)} & files.keys():
            raise Refusal(400, f"{min(clashes)!r} would be both a file and a folder.", "Delete one of them.")
        self._run("DELETE FROM commits WHERE repo = ? AND id = ?", commit.id)
        columns = "repo, parent, title, description, author, date, id"
        row = self._run(f"INSERT INTO commits ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", *astuple(commit))
        self.database.executemany(
            "INSERT INTO files VALUES (?, ?, (SELECT key FROM blobs WHERE repo = ? AND sha256 = ?))",
            [(row.lastrowid, path, self.key, blob.sha256) for path, blob in files.items()],
        )

    def pulls(self) -> dict[int, str]:
        """The ref that each pull request is for, by number."""
        return dict(self._run("SELECT number, base FROM pulls WHERE repo = ?"))

    def open_pull(self, base: str) -> int:
        number = len(self.pulls()) + 1
        self._run("INSERT INTO pulls VALUES (?, ?, ?)", number, base)
        return number
