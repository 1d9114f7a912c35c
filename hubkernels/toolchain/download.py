"""One file from a URL, through the proxies and certificates that the environment names."""

import time
from collections.abc import Callable
from pathlib import Path

import httpx2

from hubkernels.errors import ToolchainError

_PAUSES = (0.5, 2.0)  # Seconds before each further try.


def download(url: str, target: Path, remedy: str, on_bytes: Callable[[int], None]) -> str:
    """Returns the URL that redirects led to. `on_bytes` hears how much of the file has arrived."""
    failure = f"Cannot download {target.name}"
    for pause in (*_PAUSES, None):
        try:
            with _client(failure) as client, client.stream("GET", url) as response:
                response.raise_for_status()
                with target.open("wb") as file:
                    for block in response.iter_bytes():
                        file.write(block)
                        on_bytes(file.tell())
            return str(response.url)
        except httpx2.HTTPStatusError as error:
            status = error.response.status_code
            cause, may_pass = f"the server answered {status}", status == 429 or status >= 500
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol):
            raise ToolchainError(f"{failure}: its address is no HTTP URL", remedy) from None
        except httpx2.HTTPError as error:
            cause, may_pass = str(error) or type(error).__name__, True
        if pause is None or not may_pass:
            # A mirror's URL can hold a token, so only its host is shown.
            raise ToolchainError(f"{failure} from {httpx2.URL(url).host}: {cause}", remedy)
        time.sleep(pause)
    raise AssertionError("the last try returns or raises")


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


def _client(failure: str) -> httpx2.Client:
    """The library's own messages are not passed on, because a proxy's URL can hold a password."""
    try:
        return httpx2.Client(follow_redirects=True, timeout=30)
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
