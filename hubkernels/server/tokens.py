"""Who may write, and who may see private repos. The store holds only a token's hash."""

import hashlib
import secrets
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

from hubkernels.errors import UsageError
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


def create_token(store: Store, name: str, *, writes: bool = True, organizations: Sequence[str] = ()) -> str:
    scope = " ".join(check_word(each, "organization name").lower() for each in organizations)
    secret = new_secret()
    with store.writing() as database:
        if any(grant.name == name for grant in _grants(database)):
            raise UsageError(f"A token named {name!r} exists.", "Choose another name, or --revoke it first.")
        row = (check_word(name, "token name"), _hash(secret), writes, scope)
        database.execute("REPLACE INTO tokens VALUES (?, ?, ?, ?)", row)
    return secret


def revoke_token(store: Store, name: str) -> None:
    with store.writing() as database:
        if all(grant.name != name for grant in _grants(database)):
            raise UsageError(f"No token is named {name!r}.", "`hubkernels token DIR` lists them.")
        # The row stays, so that revoking the last token does not open the hub to everyone.
        database.execute("UPDATE tokens SET sha256 = NULL WHERE name = ?", (name,))


def list_tokens(store: Store) -> list[Grant]:
    with store.reading() as database:
        return _grants(database)


def find_grant(store: Store, secret: str) -> Grant | None:
    with store.reading() as database:
        return next(iter(_grants(database, "sha256 = ?", _hash(secret))), None)


def ever_had_tokens(store: Store) -> bool:
    with store.reading() as database:
        return database.execute("SELECT 1 FROM tokens").fetchone() is not None


def _grants(database: sqlite3.Connection, condition: str = "sha256 NOT NULL", *values: str) -> list[Grant]:
    query = f"SELECT name, writes, organizations FROM tokens WHERE {condition} ORDER BY name"
    return [
        Grant(name, bool(writes), tuple(scope.split()))
        for name, writes, scope in database.execute(query, values)
    ]


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
