"""Tells a hub's outage, which passes, from its refusal, which stands, and words both for the user."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from huggingface_hub.utils import httpx, parse_ratelimit_headers  # type: ignore[attr-defined]

from hubkernels.errors import HubError
from hubkernels.progress import SILENT, Progress
from hubkernels.retrying import Outage, is_temporary, retry, retry_after
from hubkernels.text import printable

T = TypeVar("T")

NO_ANSWER = "no answer in time"
_REFUSALS = (401, 403, 404, 410, 451)  # From the hub, these say that the user may not have the kernel.
_TOKEN_REMEDY = "set HF_TOKEN to a valid token, or log in with `hf auth login`"


@dataclass(eq=False)
class Fault(Exception):
    """What went wrong with one request, before it is put into words for the user."""

    detail: str
    status: int | None = None  # None if no answer came, or one that is not a hub's.
    code: str = ""  # The Hub's X-Error-Code, such as RepoNotFound.
    pause: float | None = None  # Seconds that the hub asked us to wait.
    lasting: bool = False  # Trying again at once cannot help.
    is_from_hub: bool = True  # False for a status that a proxy or a CDN sent.

    @classmethod
    def unreadable(cls) -> "Fault":
        """A proxy's page where JSON or a file was due is one more way for a hub to be out of reach."""
        return cls("the answer is not a hub's")

    @classmethod
    def of_response(cls, response: httpx.Response, body: object = None) -> "Fault":
        status, code = response.status_code, response.headers.get("X-Error-Code", "")
        url, said = response.request.url, response.headers.get("X-Error-Message") or _complaint(body)
        # A hub gives its reason. Files come through a CDN, so there only the hub's own headers count.
        has_headers = bool(code) or "X-Error-Message" in response.headers
        is_from_hub = has_headers or (bool(said) and not response.history and "/resolve/" not in url.path)
        detail = f"{status}: {said or response.reason_phrase}"
        if status in _REFUSALS and not is_from_hub:
            return cls(f"{detail}, from a proxy or CDN on the way to {url.host}", status, is_from_hub=False)
        # huggingface.co answers a stranger with a 401 and no code for a repo that is private or missing.
        is_about_repo = url.scheme == "https" and re.search("/kernels/|/api/models/", url.path)
        if status == 401 and is_about_repo and not said.startswith("Invalid credentials"):
            code = code or "RepoNotFound"
        return cls(detail, status, code, _asked_pause(response))

    @classmethod
    def of_error(cls, error: Exception) -> "Fault":
        """For any error of an HTTP library, which also meets answers that it cannot read."""
        return cls.behind(error) or cls(f"{type(error).__name__}: {error}")

    @classmethod
    def behind(cls, error: BaseException | None) -> "Fault | None":
        """The failed request that a library's error stands for, however deeply it is wrapped."""
        while error is not None:
            if isinstance(error, Fault):
                return error
            if isinstance(response := getattr(error, "response", None), httpx.Response):
                with suppress(ValueError, httpx.StreamError):
                    return cls.of_response(response, response.json())
                return cls.of_response(response)
            if isinstance(error, httpx.TimeoutException):
                return cls(NO_ANSWER)
            if isinstance(error, httpx.RequestError):
                return cls(str(error) or "the connection broke")
            error = error.__cause__
        return None

    @property
    def is_outage(self) -> bool:
        return self.status is None or is_temporary(self.status)

    def without_secrets(self) -> str:
        """One short line. A hub may echo the token, and a signed URL is a credential too."""
        from hubkernels.redaction import without_secrets  # A warm load is spared its patterns.

        text = without_secrets(re.sub(r"\w+://\S+", "URL", self.detail))
        return printable(" ".join(text.split())[:300])


class RequestFailure(HubError):
    """A request to a hub that failed. `action` is a verb, such as "read", "create" or "write to"."""

    def __init__(
        self, fault: Fault, hub: str, repo_id: str, action: str, is_model: bool = False, kind: str = "kernel"
    ) -> None:
        self.fault, self.status, self.code, self.action = fault, fault.status, fault.code, action
        self.detail = fault.without_secrets()
        self.is_outage = fault.is_outage
        self.is_refusal = fault.status in _REFUSALS and fault.is_from_hub and fault.code != "DamagedFile"
        super().__init__(*self._words(hub, repo_id, action, is_model, kind))

    def __reduce__(self) -> tuple[object, ...]:
        """A pool of worker processes hands errors to its parent by pickling them."""
        return HubError, (self.cause, self.remedy)

    def _words(self, hub: str, repo_id: str, action: str, is_model: bool, kind: str) -> tuple[str, str]:
        cannot, detail = f"Cannot {action} {repo_id}", self.detail
        if self.is_outage:
            remedy = "Check the address (--hub or HF_ENDPOINT) and the network, or try again later."
            if self.fault.pause:
                remedy = f"It asks to try again in {self.fault.pause:.0f} s."
            return f"{cannot}: the hub at {hub} is not available ({detail}).", remedy
        if not self.fault.is_from_hub:
            return (
                f"{cannot}: the request to {hub} was turned away ({detail}).",
                "Check the address (--hub or HF_ENDPOINT), and that your proxy or firewall lets the hub and"
                " its download hosts through.",
            )
        if self.status == 402 or self.code == "EgressLimitReached":
            return (
                f"{cannot}: {hub} says that a quota is used up, or a payment is due ({detail}).",
                "Check the storage and download limits of your account and of the repository's owner.",
            )
        if self.code == "GatedRepo":
            return f"{repo_id} is gated ({detail}).", f"Ask for access on its page, then {_TOKEN_REMEDY}."
        if self.code == "RevisionNotFound":
            return f"{repo_id} has no such branch, tag or commit ({detail}).", "Check the revision."
        if self.code == "DamagedFile":
            return f"{cannot} ({detail}).", "Publishing or mirroring the same release again mends the hub."
        if is_model:
            return (
                f"{cannot} ({detail}): it is a repository of type model, not of type kernel.",
                "Kernels load only from kernel repositories. Its owner can make one with"
                " `hubkernels publish`, under another --repo if the hub refuses this name.",
            )
        if self.code == "RepoNotFound" and action == "read":
            return (
                f"{hub} has no {kind} {repo_id} that you may read ({detail}).",
                f"Check the name. If it is private, {_TOKEN_REMEDY}.",
            )
        if self.status == 401:
            return (
                f"{cannot}: {hub} did not get a token that it accepts ({detail}).",
                f"The token is missing, wrong or expired: {_TOKEN_REMEDY}.",
            )
        if self.status == 403:
            remedy = f"Use a token (HF_TOKEN) that may {action} it."
            if action == "create" and kind == "kernel":
                remedy += (
                    " On huggingface.co, creating a kernel repository also needs approval:"
                    ' "Request Kernels Creation" in the account\'s settings.'
                )
            elif action == "write to" and kind == "kernel":
                remedy += " Without one, propose the release with --pr."
            return f"{hub} does not allow you to {action} {repo_id} ({detail}).", remedy
        return (
            f"{cannot}: {hub} refused ({detail}).",
            "Check that the address (--hub or HF_ENDPOINT) is a hub's, and the request within its limits.",
        )


@contextmanager
def tolerating(*answers: str | int) -> Iterator[None]:
    """Like `suppress`, for a request that fails with one of these codes or statuses."""
    try:
        yield
    except RequestFailure as failure:
        if failure.code not in answers and failure.status not in answers:
            raise


def retrying(attempt: Callable[[], T], progress: Progress = SILENT) -> T:
    """Call `attempt` again after a hub's outage. It may also call the stock client."""
    try:
        return retry(attempt, _outage_of, progress)
    except RequestFailure as failure:
        failure.fault.lasting = True  # A caller that retries in its turn must not multiply the tries.
        raise


def _outage_of(error: Exception) -> Outage | None:
    fault = error.fault if isinstance(error, RequestFailure) else Fault.behind(error)
    if fault is None or not fault.is_outage or fault.lasting:
        return None
    # A commit that timed out gets all its tries: they find out whether it landed, or make it smaller.
    is_write = isinstance(error, RequestFailure) and error.action in ("create", "write to")
    detail = error.detail if isinstance(error, RequestFailure) else fault.without_secrets()
    return Outage(f"The hub failed ({detail})", fault.pause, detail == NO_ANSWER and not is_write)


def _complaint(body: object) -> str:
    """What the JSON of a failed request says. For a card, the Hub lists several errors."""
    match body:
        case {"error": error}:
            return str(error)
        case {"errors": [*errors]}:
            return " ".join(str(each.get("message")) for each in errors if isinstance(each, dict))
    return ""


def _asked_pause(response: httpx.Response) -> float | None:
    limit = parse_ratelimit_headers(response.headers)
    until_reset = limit.reset_in_seconds if limit and limit.remaining == 0 else None
    return retry_after(response.headers) or until_reset
