"""Requests for an index's pages and for archives, with the logins, certificates and proxy that pip uses."""

import json
import re
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import cache
from netrc import NetrcParseError, netrc
from os import environ
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from httpx2 import Request, Response, create_ssl_context

from hubkernels.errors import ToolchainError, os_errors_as
from hubkernels.sources.pip_settings import PipSettings
from hubkernels.toolchain.download import download, read_url
from hubkernels.toolchain.wheels import INDEX_REMEDY

_LINK = re.compile(rb'<a href="(?:[^"#?]*/)?([^"#?/]+\.(?:whl|tar\.gz))(?:#(?:sha|md5)[^"]*)?"[^<]*</a>')
_REMEDY = "Check the URL and the network."


class WholeFileOnly(Exception):
    """The server does not send a part of a file."""


class Session:
    """unearth's `Fetcher`. With unearth's own, an index that is down would seem to have no releases."""

    def __init__(self, settings: PipSettings) -> None:
        self.settings = settings
        self._is_useful: Callable[[str], bool] = bool
        self._shared_pages: dict[str, Response] = {}  # Those of --find-links serve every project.

    def listing_only(self, is_useful: Callable[[str], bool]) -> "Session":
        """One whose pages leave the other files out, by name. unearth would take seconds to judge them."""
        session = copy(self)
        session._is_useful = is_useful
        return session

    def with_login(self, url: str) -> str:
        """The login of an index holds for every file on its host. Other hosts may have one in ~/.netrc."""
        parts, settings = urlsplit(url), self.settings
        if not parts.hostname or "@" in parts.netloc:
            return url
        known = [settings.index_url, *settings.extra_index_url, *settings.find_links]
        on_host = [
            index
            for index in map(urlsplit, known)
            if index.scheme == parts.scheme and index.netloc.endswith(f"@{parts.netloc}")
        ]
        if on_host:
            nearest = max(on_host, key=lambda index: parts.path.startswith(index.path))
            return parts._replace(netloc=nearest.netloc).geturl()
        with suppress(OSError, NetrcParseError):
            # Its `default` login is not used, or that would go to any host that a line names.
            if entry := netrc(environ.get("NETRC")).hosts.get(parts.hostname):
                login = f"{quote(entry[0], safe='')}:{quote(entry[2] or '', safe='')}"
                return parts._replace(netloc=f"{login}@{parts.netloc}").geturl()
        return url

    def _connection(self, url: str) -> tuple[str, dict[str, Any]]:
        """The URL and the options for the HTTP client. It logs each URL, so it gets the login separately."""
        parts = urlsplit(self.with_login(url))
        host = parts.netloc.rpartition("@")[2]
        options: dict[str, Any] = {"proxy": self.settings.proxy or None}
        if parts.username is not None:
            options["auth"] = unquote(parts.username), unquote(parts.password or "")
        if {host, parts.hostname} & set(self.settings.trusted_host):
            options["verify"] = False
        elif self.settings.cert and parts.scheme == "https":
            options["verify"] = _trusting(self.settings.cert)
        elif context := _usual_certificates(environ.get("SSL_CERT_FILE"), environ.get("SSL_CERT_DIR")):
            options["verify"] = context
        return parts._replace(netloc=host).geturl(), options

    def download(self, url: str, file: Path, on_bytes: Callable[[int], None] = lambda _: None) -> None:
        address, options = self._connection(url)
        download(address, file, _REMEDY, on_bytes, **options)

    def read_range(self, url: str, start: int, count: int) -> tuple[bytes, int]:
        """Those bytes of a file, and the size of the whole. Raises WholeFileOnly."""

        def read(answer: Response) -> tuple[bytes, int]:
            size = answer.headers.get("Content-Range", "").rpartition("/")[2]
            if answer.status_code == 206 and size.isdigit():
                return answer.read(), int(size)
            if answer.status_code not in (416, 501):
                answer.raise_for_status()
            raise WholeFileOnly

        headers = {"Range": f"bytes={start}-{start + count - 1}", "Accept-Encoding": "identity"}
        address, options = self._connection(url)
        return read_url(address, Path(urlsplit(url).path).name, _REMEDY, read, headers=headers, **options)

    def get(self, url: str, *, headers: Mapping[str, str] | None = None) -> Response:
        """The page that lists a project's files. It is empty if this index lacks the project."""
        page = self._shared_pages.get(url) or self._fetch(url, headers)
        if url in self.settings.find_links:
            self._shared_pages[url] = page
        kind = page.headers["Content-Type"]
        return _page(str(page.url), _only_useful(page.content, kind, self._is_useful), kind)

    def _fetch(self, url: str, headers: Mapping[str, str] | None) -> Response:
        if url.startswith("file:"):
            file = Path(unquote(urlsplit(url).path))
            return _page(url, file.read_bytes() if file.is_file() else b"")

        def read(answer: Response) -> Response:
            if _means_absent(answer):
                return _page(url, b"")
            answer.raise_for_status()
            return _page(str(answer.url), answer.read(), answer.headers.get("Content-Type", ""))

        address, options = self._connection(url)
        return read_url(address, "the list of releases", INDEX_REMEDY, read, headers=headers, **options)

    def head(self, url: str, *, headers: Mapping[str, str] | None = None) -> Response:
        """unearth asks only whether a `--find-links` URL with the name of an archive is a page."""
        return _page(url, b"", "application/octet-stream")

    def iter_secure_origins(self) -> Iterator[tuple[str, str, str]]:
        """As pip does, unearth skips an index on plain HTTP unless it is on this machine or trusted."""
        yield from (("https", "*", "*"), ("file", "*", "*"))
        yield from (("*", host, "*") for host in ("localhost", "127.0.0.0/8", "::1/128"))
        for host in (urlsplit(f"//{each}") for each in self.settings.trusted_host):
            yield "*", host.hostname or "", str(host.port or "*")


def _page(url: str, content: bytes, kind: str = "text/html") -> Response:
    return Response(200, content=content, headers={"Content-Type": kind}, request=Request("GET", url))


def _only_useful(content: bytes, kind: str, is_useful: Callable[[str], bool]) -> bytes:
    if "json" in kind:
        with suppress(ValueError, LookupError, TypeError):  # unearth says what is wrong with it.
            files = json.loads(content)["files"]
            return json.dumps({"files": [each for each in files if is_useful(each["filename"])]}).encode()
    return _LINK.sub(lambda link: link[0] if is_useful(link[1].decode("latin-1")) else b"", content)


@cache
def _usual_certificates(*variables: str | None) -> ssl.SSLContext | None:
    """Loading them takes longer than a request. If they are unreadable, the download says so."""
    with suppress(OSError):
        return create_ssl_context()
    return None


def _means_absent(answer: Response) -> bool:
    """An index in a storage bucket, such as torch's, answers 403 for a project that it lacks."""
    status = answer.status_code
    return status == 404 or (status == 403 and "Authorization" not in answer.request.headers)


@cache
def _trusting(certificates: str) -> ssl.SSLContext:
    remedy = "Correct pip's `cert` setting (`pip config list`, PIP_CERT)."
    with os_errors_as(ToolchainError, f"The certificates in {certificates} cannot be read", remedy):
        if Path(certificates).is_dir():
            return ssl.create_default_context(capath=certificates)
        return ssl.create_default_context(cafile=certificates)
