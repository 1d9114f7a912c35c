"""A hub directory: one SQLite database, and file contents named by their SHA-256.

Contents reach the disk before the transaction that names them commits, so a kill or a full disk at any
moment leaves the state of the last acknowledged write. SQLite's locks let processes share a directory.
"""

import os
import shutil
import sqlite3
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path

from hubkernels.errors import HOW_TO_UPGRADE, HubError
from hubkernels.paths import typed_path
from hubkernels.release.repo_kind import RepoKind
from hubkernels.server.blobs import Blob, Staging
from hubkernels.server.refusal import Refusal, storage_faults
from hubkernels.server.repo import Repo

FORMAT = 1
ABANDONED_SECONDS = 3600
_OTHER_USERS = stat.S_IRWXG | stat.S_IRWXO

_SCHEMA = """
CREATE TABLE repos (key INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    private INTEGER NOT NULL, mirrored INTEGER NOT NULL);
CREATE TABLE blobs (key INTEGER PRIMARY KEY, repo INTEGER NOT NULL REFERENCES repos ON DELETE CASCADE,
    sha256 TEXT NOT NULL, git_oid TEXT NOT NULL, size INTEGER NOT NULL, UNIQUE (repo, sha256));
CREATE TABLE commits (key INTEGER PRIMARY KEY, repo INTEGER NOT NULL REFERENCES repos ON DELETE CASCADE,
    id TEXT NOT NULL, parent TEXT, title TEXT NOT NULL, description TEXT NOT NULL, author TEXT NOT NULL,
    date TEXT NOT NULL, UNIQUE (repo, id));
CREATE TABLE files (revision INTEGER REFERENCES commits ON DELETE CASCADE, path TEXT, blob INTEGER NOT NULL,
    PRIMARY KEY (revision, path)) WITHOUT ROWID;
CREATE TABLE refs (repo INTEGER REFERENCES repos ON DELETE CASCADE, name TEXT, target TEXT NOT NULL,
    PRIMARY KEY (repo, name));
CREATE TABLE pulls (repo INTEGER REFERENCES repos ON DELETE CASCADE, number INTEGER, base TEXT NOT NULL,
    PRIMARY KEY (repo, number));
CREATE TABLE tokens (name TEXT PRIMARY KEY, sha256 TEXT UNIQUE, writes INTEGER NOT NULL,
    organizations TEXT NOT NULL)
"""


class Store:
    def __init__(self, directory: str | Path, *, create: bool = True) -> None:
        """Open a hub directory, or make one of a missing or empty folder."""
        self.directory = typed_path(directory).absolute()
        self.blobs = self.directory / "blobs"
        self.incoming = self.directory / "incoming"
        self._database = self.directory / "hub.sqlite"
        try:
            with storage_faults():
                if not create and not self._database.exists():
                    raise Refusal(404, "There is no hub here.", "Name the directory that `serve` uses.")
                self._open()
        except Refusal as refusal:
            raise HubError(f"{self.directory}: {refusal.cause}", refusal.remedy) from refusal

    def _open(self) -> None:
        if self.directory.is_file():
            raise Refusal(400, "This is a file, not a hub directory.", "Name a new or empty folder.")
        self.directory.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in self.directory.glob("[!.]*")} - {"lost+found"}
        if names and not self._database.exists():
            raise Refusal(400, "This folder holds other files and no hub.", "Name a new or empty folder.")
        if names and not os.access(self._database, os.R_OK):
            cause = "You may not read this hub. A hub with a private repo is open only to its owner."
            raise Refusal(403, cause, "Ask its owner to run `hubkernels serve`, and use that address.")
        with self.reading() as database:
            found = _format(database)
        if found == 0:
            with self.writing() as database:
                if (found := _format(database)) == 0:  # Unless another process was quicker.
                    self.blobs.mkdir(exist_ok=True)
                    for statement in _SCHEMA.split(";"):
                        database.execute(statement)
                    database.execute(f"PRAGMA user_version = {FORMAT}")
        if found not in (0, FORMAT):
            cause = f"This hub has format {found}, and this hubkernels reads format {FORMAT}."
            raise Refusal(400, cause, HOW_TO_UPGRADE)
        # An earlier release, or a copy, may have left it open. One that we cannot change is still served.
        with self.reading() as database, suppress(Refusal):
            self._protect_private_repos(database)
        self._remove_abandoned()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view."""
        with self._connect() as database:
            database.execute("BEGIN")
            yield database

    @contextmanager
    def writing(self, staging: Staging | None = None) -> Iterator[sqlite3.Connection]:
        """One transaction, alone among all processes. It is on disk, with `staging`, when the block ends."""
        if staging:
            staging.flush()  # Slow, so before the lock is taken.
        with self._connect() as database:
            database.execute("PRAGMA foreign_keys = ON")
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("BEGIN IMMEDIATE")
            yield database
            self._protect_private_repos(database)
            if staging:
                staging.move_to(self.blobs)  # Under the lock, which keeps `collect` away.
            database.execute("COMMIT")

    def _protect_private_repos(self, database: sqlite3.Connection) -> None:
        """All repos share the database and blobs/, so one private repo closes both to other users.

        SQLite gives its journal the database's mode, and each folder in incoming/ is closed from the start.
        """
        if not database.execute("SELECT 1 FROM repos WHERE private").fetchone():
            return
        for path in filter(Path.exists, (self._database, self.blobs)):
            mode = stat.S_IMODE(path.stat().st_mode)
            try:
                if mode & _OTHER_USERS:
                    path.chmod(mode & ~_OTHER_USERS)
            except OSError as error:
                cause = f"Other users could read the hub's private repos: {path.name} cannot be closed"
                remedy = "Keep private repos in a directory that you own, on a file system with permissions."
                raise Refusal(403, f"{cause} ({error.strerror}).", remedy) from error

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        # No write-ahead log: without one, a full or read-only disk can still be read.
        with storage_faults(), closing(sqlite3.connect(self._database, 30, isolation_level=None)) as database:
            yield database

    @contextmanager
    def staging(self) -> Iterator[Staging]:
        with storage_faults():
            self._remove_abandoned()
            self.incoming.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.incoming) as folder:
                yield Staging(Path(folder))

    def keep_for(self, repo_name: str, staging: Staging, kind: RepoKind) -> None:
        """Give contents to a repo ahead of the commit that names them."""
        with self.writing(staging) as database:
            if (repo := Repo.find(database, repo_name, kind)) is None:
                raise Refusal(404, f"{repo_name} was deleted during the upload.", code="RepoNotFound")
            repo.add_blobs(staging.blobs)

    def collect(self) -> None:
        """Remove the contents that no repo owns."""
        with self.writing() as database:
            owned = {sha256 for (sha256,) in database.execute("SELECT sha256 FROM blobs")}
            for path in self.blobs.glob("*"):
                if path.name not in owned:
                    path.unlink()

    def holds(self, blob: Blob) -> bool:
        """Whether the contents are still there. A hash would cost too much, and clients check that."""
        try:
            return blob.size == 0 or (self.blobs / blob.sha256).stat().st_size == blob.size
        except FileNotFoundError:
            return False

    def _remove_abandoned(self) -> None:
        """Scratch folders of killed processes. A live upload keeps touching its own."""
        for folder in self.incoming.glob("*"):
            with suppress(OSError):  # Its owner has just removed it.
                paths = chain([folder], folder.rglob("*"))
                if all(time.time() - path.stat().st_mtime > ABANDONED_SECONDS for path in paths):
                    shutil.rmtree(folder)


def _format(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])
