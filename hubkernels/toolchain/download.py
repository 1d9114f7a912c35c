"""One file from a URL, through the proxies and certificates that the environment names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import httpx2

from hubkernels.errors import ToolchainError
from hubkernels.retrying import Outage, is_temporary, retry, retry_after

T = TypeVar("T")


def download(url: str, target: Path, remedy: str, on_bytes: Callable[[int], None], **options: Any) -> None:
    """`on_bytes` hears how much of the file has arrived."""

    def save(response: httpx2.Response) -> None:
        response.raise_for_status()
        with target.open("wb") as file:
            for block in response.iter_bytes():
                file.write(block)
                on_bytes(file.tell())

    read_url(url, target.name, remedy, save, **options)


def read_url(url: str, name: str, remedy: str, read: Callable[[httpx2.Response], T], **options: Any) -> T:
    """What `read` makes of the answer, which has only its headers so far. `options` are for the client."""
    failure = f"Cannot download {name}"

    def attempt() -> T:
        with _client(failure, **options) as client, client.stream("GET", url) as response:
            return read(response)

    try:
        return retry(attempt, _outage_of)
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol):
        raise ToolchainError(f"{failure}: its address is no HTTP URL", remedy) from None
    except httpx2.HTTPError as error:
        # A mirror's URL can hold a token, so only its host is shown.
        raise ToolchainError(f"{failure} from {httpx2.URL(url).host}: {_cause(error)}", remedy) from None


def _outage_of(error: Exception) -> Outage | None:
    if isinstance(error, httpx2.HTTPStatusError) and is_temporary(error.response.status_code):
        return Outage(_cause(error), retry_after(error.response.headers))
    if isinstance(error, httpx2.RequestError) and not isinstance(error, httpx2.UnsupportedProtocol):
        return Outage(_cause(error), is_silence=isinstance(error, httpx2.TimeoutException))
    return None


def _cause(error: httpx2.HTTPError) -> str:
    if isinstance(error, httpx2.HTTPStatusError):
        return f"the server answered {error.response.status_code}"
    return str(error) or type(error).__name__


def serves_anyone(url: str) -> bool:
    """Whether the URL answers a request with no credentials, and not with a page that asks for some."""
    try:
        with (
            _client("Cannot ask whether a source is public") as client,
            client.stream("GET", url) as response,
        ):
            is_page = "html" in response.headers.get("Content-Type", "")
            is_that_page = url.endswith(("/", ".html")) and not response.history
            return response.is_success and (is_that_page or not is_page)
    except (httpx2.HTTPError, httpx2.InvalidURL):
        return False


def _client(failure: str, **options: Any) -> httpx2.Client:
    """The library's own messages are not passed on, because a proxy's URL can hold a password."""
    try:
        return httpx2.Client(follow_redirects=True, timeout=30, **options)
    except ImportError:
        cause = "the environment names a SOCKS proxy, and support for those is not installed"
        remedy = (
            "Run `pip install socksio pysocks`, or unset ALL_PROXY and name an HTTP proxy in HTTPS_PROXY."
        )
    except (ValueError, httpx2.InvalidURL):
        cause = "ALL_PROXY, HTTPS_PROXY, HTTP_PROXY or NO_PROXY holds an address that we cannot use"
        remedy = "Write a proxy as http://HOST:PORT or socks5://HOST:PORT."
    except OSError as error:
        cause = f"the certificates cannot be read ({error.strerror})"
        remedy = "Correct SSL_CERT_FILE and SSL_CERT_DIR."
    raise ToolchainError(f"{failure}: {cause}.", remedy)
