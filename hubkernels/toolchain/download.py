"""One file from a URL, through the proxies and certificates that the environment names."""

import time
from collections.abc import Callable
from pathlib import Path

import httpx2

from hubkernels.errors import ToolchainError

_PAUSES = (0.5, 2.0)  # Seconds before each further try.


def download(url: str, target: Path, remedy: str, on_bytes: Callable[[int], None]) -> None:
    """`on_bytes` hears how much of the file has arrived."""
    for pause in (*_PAUSES, None):
        try:
            with httpx2.stream("GET", url, follow_redirects=True, timeout=30) as response:
                response.raise_for_status()
                with target.open("wb") as file:
                    for block in response.iter_bytes():
                        file.write(block)
                        on_bytes(file.tell())
            return
        except httpx2.HTTPStatusError as error:
            status = error.response.status_code
            cause, passing = f"the server answered {status}", status == 429 or status >= 500
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol):
            raise ToolchainError(
                f"Cannot download {target.name}: its address is no HTTP URL", remedy
            ) from None
        except httpx2.HTTPError as error:
            cause, passing = str(error) or type(error).__name__, True
        if pause is None or not passing:
            # A mirror's URL can hold a token, so only its host is shown.
            raise ToolchainError(
                f"Cannot download {target.name} from {httpx2.URL(url).host}: {cause}", remedy
            )
        time.sleep(pause)
