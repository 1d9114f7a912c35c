"""One request as its handler sees it: arguments, body, and the repos that its caller may use."""

import base64
import hmac
import ipaddress
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar
from urllib.parse import unquote

import anyio
from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from hubkernels.release.repo_kind import RepoKind
from hubkernels.server import limits, tokens
from hubkernels.server.blobs import Staging
from hubkernels.server.peer_user import is_own_user
from hubkernels.server.refusal import Refusal
from hubkernels.server.repo import Repo
from hubkernels.server.sessions import Sessions
from hubkernels.server.store import Store
from hubkernels.server.tokens import Grant

Model = TypeVar("Model", bound=BaseModel)

OWNER = Grant("owner", writes=True)  # Holds the token of an embedded hub.
LOCAL = Grant("local", writes=True)  # While the hub has no tokens. `identified` admits only its user.
MAKE_TOKEN = "`hubkernels token DIR NAME` on the hub's machine makes one; set HF_TOKEN to it."


@dataclass(frozen=True)
class Site:
    """What all requests to one running hub share."""

    store: Store
    trusted: frozenset[str]
    loopback: bool
    owner_token: str | None = field(default=None, repr=False)
    key: bytes = field(default_factory=secrets.token_bytes, repr=False)
    sessions: Sessions = field(default_factory=Sessions, repr=False)

    def sign(self, *facts: object, expires: int | None = None) -> str:
        """A ticket for one upload, which clients send without their token."""
        expires = int(time.time()) + limits.UPLOAD_SECONDS if expires is None else expires
        return (
            f"{expires}.{hmac.digest(self.key, repr((expires, *map(str, facts))).encode(), 'sha256').hex()}"
        )

    def check_ticket(self, ticket: str, *facts: object) -> None:
        with suppress(ValueError):
            expires = int(ticket.partition(".")[0])
            genuine = hmac.compare_digest(ticket.encode(), self.sign(*facts, expires=expires).encode())
            if genuine and expires > time.time():
                return
        raise Refusal(403, "This upload has expired, or the hub has restarted.", "Start it again.")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def upload_path(kind: RepoKind, repo_name: str) -> str:
    """The repo, in the addresses that large files are sent to."""
    return f"models/{repo_name}" if kind == "model" else repo_name


def parse(model: type[Model], text: bytes) -> Model:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:200] or "body"
        raise Refusal(400, f"The request is malformed at {place}: {first['msg'][:200]}.") from None


class Call:
    """Handlers run in worker threads, where they may block on the disk and on the body."""

    def __init__(self, hub: Site, request: Request, kind: RepoKind) -> None:
        self.hub = hub
        self.store = hub.store
        self.request = request
        self.repo_name = f"{self['org']}/{self['name']}"
        self.kind = kind  # Of the repo that the request is about.
        self.body = b""  # Read beforehand, unless the handler streams it.
        self._stream = request.stream()
        self._received = 0

    def __getitem__(self, name: str) -> str:
        return unquote(self.request.path_params.get(name, ""))

    def flag(self, name: str) -> bool:
        return self.request.query_params.get(name, "").lower() in ("1", "true")

    def url(self, path: str) -> str:
        return f"{self.request.base_url}{path}"

    @property
    def upload_path(self) -> str:
        return upload_path(self.kind, self.repo_name)

    def _check_length(self, limit: int) -> None:
        if max(self._received, int(self.request.headers.get("content-length", 0))) > limit:
            raise Refusal(413, f"This request is over its limit of {limit} bytes.")

    async def next_chunk(self, limit: int) -> bytes:
        self._check_length(limit)
        with anyio.move_on_after(limits.STALLED_SECONDS):
            chunk = await anext(self._stream, b"")
            self._received += len(chunk)
            self._check_length(limit)
            return chunk
        raise Refusal(408, f"Nothing arrived for {limits.STALLED_SECONDS} seconds.", "Try again.")

    def chunks(self, limit: int) -> Iterator[bytes]:
        while chunk := anyio.from_thread.run(self.next_chunk, limit):
            yield chunk

    @property
    def is_from_browser(self) -> bool:
        return "text/html" in self.request.headers.get("accept", "")

    @property
    def cookie_name(self) -> str:
        """A host's ports share their cookies, and each may be another hub."""
        port = self.request.headers.get("host", "").rpartition(":")[2]
        return "hubkernels-" + port * port.isdecimal()

    @property
    def session_token(self) -> str:
        """That of a browser that has signed in. It counts only for reading."""
        if self.request.method not in ("GET", "HEAD"):
            return ""
        return self.hub.sessions.token(self.request.cookies.get(self.cookie_name, ""))

    @cached_property
    def secret(self) -> str:
        """The token sent, also as a password or by a session. It may be a real Hub's: never record it."""
        if self.session_token:
            return self.session_token
        scheme, _, value = self.request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                return base64.b64decode(value).decode().partition(":")[2]
        return value.strip()

    @cached_property
    def hub_has_tokens(self) -> bool:
        return tokens.ever_had_tokens(self.store)

    @cached_property
    def grant(self) -> Grant | None:
        """An unknown token counts as none, because clients send their huggingface.co token to any hub."""
        return self.grant_of(self.secret)

    def grant_of(self, secret: str) -> Grant | None:
        owner_token = self.hub.owner_token
        if owner_token and hmac.compare_digest(secret.encode(), owner_token.encode()):
            return OWNER
        if self.hub_has_tokens:
            return tokens.find_grant(self.store, secret) if secret else None
        local = self.request.client and is_loopback(self.request.client.host)
        return LOCAL if local and self.hub.loopback and not owner_token else None

    @cached_property
    def _is_from_own_user(self) -> bool:
        """It takes milliseconds, so reads never ask."""
        client, server = self.request.client, self.request.scope.get("server")
        # uvicorn has replaced the client's address with this header's, which anybody can write.
        if "x-forwarded-for" in self.request.headers or not client or not server:
            return False
        return is_own_user(client, server)

    def identified(self) -> Grant:
        if self.grant is LOCAL and not self._is_from_own_user:
            raise Refusal(401, "Without a token, only the user who runs this hub may write.", MAKE_TOKEN)
        if self.grant:
            return self.grant
        cause = "This hub does not know the token." if self.secret else "This needs a token."
        raise Refusal(401, cause, MAKE_TOKEN)

    def writer(self, *, private: bool = False) -> Grant:
        grant, repo_name = self.identified(), self.repo_name
        if not grant.writes or self.session_token or not grant.covers(repo_name):
            raise Refusal(403, f"The token {grant.name!r} may not write to {repo_name[:200]!r}.", MAKE_TOKEN)
        if private and grant is LOCAL:
            raise Refusal(403, "A private repo needs a token, and this hub has none.", MAKE_TOKEN)
        return grant

    @property
    def signed_in(self) -> bool:
        return self.grant is not None and self.grant is not LOCAL

    def sees(self, repo: Repo) -> bool:
        return not repo.private or (self.signed_in and self.identified().covers(repo.name))

    def viewing(self) -> AbstractContextManager[sqlite3.Connection]:
        self.grant  # noqa: B018 (Its own transaction, inside this one, could deadlock with a writer.)
        return self.store.reading()

    @contextmanager
    def reading(self) -> Iterator[Repo]:
        with self.viewing() as database:
            yield self.repo_in(database)

    @contextmanager
    def preparing(self) -> Iterator[Repo]:
        """Read on behalf of a write, so that it is refused before its data is sent."""
        self.writer()
        with self.reading() as repo:
            yield _changeable(repo)

    @contextmanager
    def writing(self, staging: Staging | None = None) -> Iterator[Repo]:
        self.writer()
        with self.store.writing(staging) as database:
            yield _changeable(self.repo_in(database))

    def repo_in(self, database: sqlite3.Connection) -> Repo:
        repo = Repo.find(database, self.repo_name, self.kind)
        if self.kind == "model" and not (repo and self.sees(repo)) and self._may_mean_a_kernel:
            repo = Repo.find(database, self.repo_name)
        if repo and self.sees(repo):
            return repo
        # As on the Hub, a stranger cannot tell a private repo from a missing one.
        cause = f"There is no {self.kind} repo {self.repo_name[:200]!r}, or it is private and needs a token."
        raise Refusal(404 if self.grant else 401, cause, code="RepoNotFound")

    @property
    def _may_mean_a_kernel(self) -> bool:
        """`kernels benchmark` downloads a version of a kernel as if it were a model's. Wheels are on main."""
        return self.request.method in ("GET", "HEAD") and self["revision"] not in ("", "main")


def _changeable(repo: Repo) -> Repo:
    if repo.mirrored:
        cause = f"{repo.name} is a mirror, which only `hubkernels mirror` changes."
        raise Refusal(403, cause, "Publish under another name.")
    return repo
