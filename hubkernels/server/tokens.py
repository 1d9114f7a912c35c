"""`token`: who may write, and who may see private repos. A running server sees each change at once.

The store holds only a token's hash.
"""

import hashlib
import secrets
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from hubkernels.errors import UsageError
from hubkernels.options import Texts, words
from hubkernels.server.names import check_word
from hubkernels.server.store import Store


@dataclass(frozen=True)
class Grant:
    name: str
    writes: bool
    organizations: tuple[str, ...] = ()  # None named means all.

    def covers(self, repo: str) -> bool:
        return not self.organizations or repo.partition("/")[0].lower() in self.organizations


def new_secret() -> str:
    return "hk_" + secrets.token_hex(24)


def create_token(
    directory: str | Path, name: str, *, read_only: bool = False, organizations: Texts = None
) -> str:
    """The new token, which is shown only this once. With no `organizations`, it is for all of them."""
    scope = [check_word(each, "organization name").lower() for each in words(organizations, "organizations")]
    secret = new_secret()
    with Store(directory).writing() as database:
        if _grants(database, "name = ?", name):
            raise UsageError(f"A token named {name!r} exists.", "Choose another name, or --revoke it first.")
        row = (check_word(name, "token name"), _hash(secret), not read_only, " ".join(scope))
        database.execute("REPLACE INTO tokens VALUES (?, ?, ?, ?)", row)
    return secret


def revoke_token(directory: str | Path, name: str) -> None:
    with Store(directory, create=False).writing() as database:
        if not _grants(database, "name = ?", name):
            raise UsageError(f"No token is named {name!r}.", "`hubkernels token DIR` lists them.")
        # The row stays, so that revoking the last token does not open the hub to everyone.
        database.execute("UPDATE tokens SET sha256 = NULL WHERE name = ?", (name,))


def list_tokens(directory: str | Path) -> list[Grant]:
    with Store(directory, create=False).reading() as database:
        return _grants(database)


def find_grant(store: Store, secret: str) -> Grant | None:
    with store.reading() as database:
        return next(iter(_grants(database, "sha256 = ?", _hash(secret))), None)


def ever_had_tokens(store: Store) -> bool:
    with store.reading() as database:
        return database.execute("SELECT 1 FROM tokens").fetchone() is not None


def _grants(database: sqlite3.Connection, condition: str = "1", *values: str) -> list[Grant]:
    query = (
        f"SELECT name, writes, organizations FROM tokens WHERE sha256 NOT NULL AND {condition} ORDER BY name"
    )
    rows = database.execute(query, values)
    return [Grant(name, bool(writes), tuple(scope.split())) for name, writes, scope in rows]


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
