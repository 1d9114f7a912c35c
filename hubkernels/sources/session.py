"""Requests for an index's pages and for archives, with the logins, certificates and proxy that pip uses."""

import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from netrc import NetrcParseError, netrc
from os import environ
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from httpx2 import Request, Response

from hubkernels.errors import ToolchainError
from hubkernels.sources.pip_settings import PipSettings
from hubkernels.toolchain.download import download
from hubkernels.toolchain.wheels import INDEX_REMEDY


class Session:
    """unearth's `Fetcher`. With unearth's own, an index that is down would seem to have no releases."""

    def __init__(self, settings: PipSettings) -> None:
        self.settings = settings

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
            if entry := netrc(environ.get("NETRC")).authenticators(parts.hostname):
                login = f"{quote(entry[0], safe='')}:{quote(entry[2] or '', safe='')}"
                return parts._replace(netloc=f"{login}@{parts.netloc}").geturl()
        return url

    def download(
        self, url: str, file: Path, remedy: str, on_bytes: Callable[[int], None], **options: Any
    ) -> None:
        """`options` are for the HTTP client. It logs each URL, so it gets the login separately."""
        parts = urlsplit(self.with_login(url))
        host = parts.netloc.rpartition("@")[2]
        if parts.username is not None:
            options["auth"] = unquote(parts.username), unquote(parts.password or "")
        if {host, parts.hostname} & set(self.settings.trusted_host):
            options["verify"] = False
        elif self.settings.cert and parts.scheme == "https":
            options["verify"] = _trusting(self.settings.cert)
        address = parts._replace(netloc=host).geturl()
        download(address, file, remedy, on_bytes, proxy=self.settings.proxy or None, **options)

    def get(self, url: str, *, headers: Mapping[str, str] | None = None) -> Response:
        """The page that lists a project's files. It is empty if this index lacks the project."""
        if url.startswith("file:"):
            file = Path(unquote(urlsplit(url).path))
            return _page(url, file.read_bytes() if file.is_file() else b"")
        answers: list[Response] = []
        with TemporaryDirectory(prefix="hubkernels-") as temporary:
            file = Path(temporary, "the list of releases")
            try:
                self.download(
                    url,
                    file,
                    INDEX_REMEDY,
                    lambda _: None,
                    headers=headers,
                    event_hooks={"response": [answers.append]},
                )
            except ToolchainError:
                if answers and _means_absent(answers[-1]):
                    return _page(url, b"")
                raise
            return _page(str(answers[-1].url), file.read_bytes(), answers[-1].headers.get("Content-Type", ""))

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


def _means_absent(answer: Response) -> bool:
    """An index in a storage bucket, such as torch's, answers 403 for a project that it lacks."""
    status = answer.status_code
    return status == 404 or (status == 403 and "Authorization" not in answer.request.headers)


def _trusting(certificates: str) -> ssl.SSLContext:
    try:
        if Path(certificates).is_dir():
            return ssl.create_default_context(capath=certificates)
        return ssl.create_default_context(cafile=certificates)
    except OSError as error:
        raise ToolchainError(
            f"The certificates in {certificates} cannot be read: {error.strerror}.",
            "Correct pip's `cert` setting (`pip config list`, PIP_CERT).",
        ) from None
