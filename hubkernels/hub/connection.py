"""A hub, and the questions that we ask it. We make our own requests only to read, for the time limits."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from huggingface_hub import constants, get_token
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

from hubkernels.errors import UsageError
from hubkernels.hub import answers, failures, transport
from hubkernels.hub.answers import HistoryEntry, Refs, RemoteFile, RepoState
from hubkernels.hub.failures import Fault, RequestFailure, tolerating
from hubkernels.hub.names import checked_endpoint
from hubkernels.hub.transport import Answer, in_time
from hubkernels.hub.writer_process import WriterProcess, loopback_client
from hubkernels.progress import SILENT, Progress
from hubkernels.release.repo_kind import RepoKind, web_path

T = TypeVar("T")

SILENCE_SECONDS = 20
HASTY_SECONDS = 2
MOST_PAGES = 1000  # Of one listing. The Hub puts 1,000 files or 50 commits on each.

_LOGIN_REMEDY = (
    "Set HF_TOKEN again, or log in again with `hf auth login`."
    " For a trusted publisher, check HF_OIDC_RESOURCE and the repository's settings."
)


@dataclass(frozen=True)
class Hub:
    endpoint: str
    login: str | Callable[[], str | None] | None = field(repr=False)  # A token, or what fetches one.
    directory: Path | None = None  # What the embedded hub serves.
    progress: Progress = field(default=SILENT, repr=False)
    client: httpx.Client | None = field(default=None, repr=False)  # None is huggingface_hub's.
    writer: WriterProcess | None = field(default=None, repr=False)  # None writes from this process.
    hasty: bool = False  # Give up soon and at the first failure, because the caller has something else.
    kind: RepoKind = "kernel"  # Of the repos that it is asked about.

    @property
    def token(self) -> str | None:
        """Fetched at each use: a trusted publisher's token lasts an hour, and a build may take longer."""
        token = self._fetch_token(self.login) if callable(self.login) else self.login
        from hubkernels.redaction import remember_credential  # A warm load is spared its patterns.

        remember_credential(token or "")
        return token or None

    def _fetch_token(self, fetch: Callable[[], str | None]) -> str | None:
        """huggingface_hub reads a file, and may ask the hub to issue or renew a token."""
        try:
            token = in_time(fetch, self._silence)
        except Fault as fault:
            if fault.is_outage and not fault.lasting:
                raise RequestFailure(fault, self.endpoint, "a token", "get") from None
            raise UsageError(
                f"The login cannot be used ({fault.without_secrets()}).", _LOGIN_REMEDY
            ) from None
        if token and not re.fullmatch(r"[!-~]+", token):
            raise UsageError("The token holds a space or a character that no token has.", _LOGIN_REMEDY)
        return token

    @property
    def _silence(self) -> float:
        return HASTY_SECONDS if self.hasty else SILENCE_SECONDS

    @property
    def environment(self) -> dict[str, str]:
        """The variables that send a stock client in a child process to this hub, with this token or none."""
        token = self.token
        variables = {
            "HF_ENDPOINT": self.endpoint,
            "HF_TOKEN_PATH": os.devnull,  # In place of the saved login.
            "HF_OIDC_RESOURCE": "",  # Or the child would fetch a trusted publisher's token for itself.
            "HF_TOKEN": token or "",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "0" if token else "1",
        }
        if self.directory:  # It is within reach behind a proxy and in offline mode.
            variables |= {"no_proxy": "*", "NO_PROXY": "*", "HF_HUB_OFFLINE": "0"}
        return variables

    def api_path(self, repo_id: str, *parts: str) -> str:
        """Each part is one segment, even a revision such as refs/pr/1."""
        segments = [quote(part, safe="") for part in parts]
        return "/".join([f"api/{self.kind}s", repo_id, *segments])

    def file_path(self, repo_id: str, commit: str, path: str) -> str:
        return f"{web_path(self.kind, repo_id)}/resolve/{commit}/{quote(path)}"

    def info(self, repo_id: str, revision: str | None = None) -> RepoState:
        path = self.api_path(repo_id, "revision", revision) if revision else self.api_path(repo_id)
        return self._read(repo_id, path, RepoState.parse)

    def find(self, repo_id: str, revision: str | None = None) -> RepoState | None:
        """None if there is no such repo, or none that we may see."""
        with tolerating("RepoNotFound"):
            return self.info(repo_id, revision)
        return None

    def refs(self, repo_id: str) -> Refs:
        return self._read(repo_id, self.api_path(repo_id, "refs"), Refs.parse)

    def branches(self, repo_id: str) -> dict[str, str]:
        return self.refs(repo_id).branches

    def history(self, repo_id: str, revision: str) -> list[HistoryEntry]:
        """Newest first."""
        return self._listing(repo_id, self.api_path(repo_id, "commits", revision), HistoryEntry.parse)

    def files(self, repo_id: str, commit: str, folder: str = "") -> dict[str, RemoteFile]:
        """Every file in a folder and below it, by its path there. Empty if there is no such folder."""
        prefix = f"{folder}/" if folder else ""

        def parse(entry: object) -> RemoteFile | None:
            if not answers.path_in(entry).startswith(prefix):
                raise Fault.unreadable()
            return RemoteFile.parse(entry)

        files = self._tree(repo_id, commit, folder, "recursive=true", parse)
        return {file.path.removeprefix(prefix): file for file in files if file}

    def variants(self, repo_id: str, commit: str) -> list[str]:
        return [name for name in self._tree(repo_id, commit, "build", "", answers.folder_name) if name]

    def trusts_publisher(self, repo_id: str) -> bool:
        """The stock client's rule: the owner is an organization that the hub marks as trusted."""
        owner = repo_id.partition("/")[0]
        try:
            path = f"api/organizations/{owner}/overview"
            return self._read(repo_id, path, lambda answer: answers.is_trusted(answer, owner))
        except RequestFailure as failure:
            if failure.status == 404 and failure.is_refusal:  # A person's account.
                return False
            raise

    def _read(self, repo_id: str, path: str, parse: Callable[[Any], T]) -> T:
        def attempt() -> T:
            with self.explained(repo_id), self.get(path) as answer:
                return parse(answer.json())

        return self.retrying(attempt)

    def get(self, path: str, headers: dict[str, str] | None = None) -> AbstractContextManager[Answer]:
        """One request, which raises a Fault if it fails."""
        headers = {"User-Agent": "hubkernels", **(headers or {})}
        if token := self.token:  # The HTTP client drops it when a redirect leaves the hub.
            headers["Authorization"] = f"Bearer {token}"
        return transport.get(self.client, f"{self.endpoint}/{path}", headers, self._silence)

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Call `attempt` again after an outage."""
        return attempt() if self.hasty else failures.retrying(attempt, self.progress)

    @contextmanager
    def explained(self, repo_id: str, action: str = "read") -> Iterator[None]:
        """Put a Fault into words."""
        try:
            yield
        except Fault as fault:
            name_may_be_taken = fault.code == "RepoNotFound" or (action == "create" and not fault.is_outage)
            is_model = self.kind == "kernel" and name_may_be_taken and self._is_model(repo_id)
            raise RequestFailure(fault, self.endpoint, repo_id, action, is_model, self.kind) from None

    def _is_model(self, repo_id: str) -> bool:
        try:
            with replace(self, hasty=True).get(f"api/models/{repo_id}") as answer:
                RepoState.parse(answer.json())
        except Fault:
            return False
        return True

    def _tree(self, repo_id: str, commit: str, folder: str, query: str, parse: Callable[[Any], T]) -> list[T]:
        path = self.api_path(repo_id, "tree", commit, *filter(None, [folder]))
        with tolerating("EntryNotFound"):
            # Git has no empty folders, but a commit may hold nothing at all.
            return self._listing(repo_id, path, parse, query, may_be_empty=not folder)
        return []

    def _listing(
        self, repo_id: str, path: str, parse: Callable[[Any], T], query: str = "", may_be_empty: bool = False
    ) -> list[T]:
        def read_pages() -> list[T]:
            entries: list[T] = []
            queries = [query]
            while len(queries) <= MOST_PAGES:
                with self.get(f"{path}?{queries[-1]}".removesuffix("?")) as answer:
                    page = answers.checked(answer.json(), list)
                entries += map(parse, page)
                link = answer.response.links.get("next", {}).get("url")
                if not link and (entries or may_be_empty):
                    return entries
                # Only the link's query is used, so that the token goes to no other address.
                following = (link or "").partition("?")[2]
                if not following or following in queries:
                    break
                queries.append(following)
            raise Fault.unreadable()

        return self.retrying(self.explained(repo_id)(read_pages))


@contextmanager
def open_hub(
    hub: str | Path | None = None, *, create: bool = False, progress: Progress = SILENT
) -> Iterator[Hub]:
    """`hub` is a URL, or a directory that `create` allows to be new. None is the stock clients' hub.

    A directory is served on loopback for the length of the block.
    """
    if hub is None or is_url(hub):
        endpoint = checked_endpoint(hub)
        yield Hub(endpoint, _login_for(endpoint), progress=progress)
        return
    from hubkernels.server import embedded_hub

    directory = Path(os.path.realpath(os.path.expanduser(hub)))  # noqa: PTH111 (Path's raises with no HOME.)
    lacks_scheme = re.search(r":[0-9]+/?$", str(hub))
    may_create = create and not os.path.lexists(directory) and not lacks_scheme
    if not os.path.isdir(directory) and not may_create:  # noqa: PTH112 (Path's raises if it may not look.)
        raise UsageError(
            f"The hub {str(hub)!r} is neither a URL nor a directory.",
            "Give --hub an address that starts with http:// or https://, or a hub's directory.",
        )
    with embedded_hub(directory) as server, loopback_client() as client, closing(WriterProcess()) as writer:
        yield Hub(server.url, server.token, directory, progress, client, writer)


def default_hub() -> Hub:
    """The hub and the token that the stock client would use."""
    endpoint = checked_endpoint()
    return Hub(endpoint, None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else _login_for(endpoint))


def is_url(hub: str | Path) -> bool:
    """USER:PASSWORD@HOST counts as one, so that it is neither printed nor made into a directory."""
    return re.search(r"://|^[^/]*:/?[^/]*@", str(hub)) is not None


def _login_for(endpoint: str) -> Callable[[], str | None]:
    """A saved login and a trusted publisher's token are for the default hub, and no other may see them."""
    if endpoint == constants.ENDPOINT.rstrip("/"):
        return _default_token
    return lambda: os.environ.get("HF_TOKEN", "").strip()


def _default_token() -> str | None:
    try:
        return get_token()
    except Exception as error:
        # Only a trusted publisher's errors are quoted. Another error may quote the file of tokens.
        detail = str(error) if os.environ.get("HF_OIDC_RESOURCE") else type(error).__name__
        raise Fault.behind(error) or Fault(detail, lasting=True) from None
