"""Whether a stranger could fetch a source too. Only then may its wheel be public without a question."""

import re
import socket
from collections.abc import Iterator
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit

from hubkernels.errors import UsageError
from hubkernels.git import ask_git, checkout_of, git
from hubkernels.redaction import HIDDEN, VARIABLE, without_secrets
from hubkernels.toolchain.download import serves_anyone

# As git reads "ssh://git@HOST:22/PATH" and "git@HOST:PATH".
_SSH = re.compile(r"(?:git\+)?ssh://(?:[^/]*@)?([^/:]+)(?::\d+)?/(.*)|(?:[^/:]*@)?([^/:]+):(?!//)/?(.*)")
# The addresses of a company's or a home's own network, and of a VPN.
_INTRANETS = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
NOT_PUBLIC = "does not answer without a login, or only within your network"


def is_on_intranet(url: str) -> bool:
    """Such a server often asks for no login, since only insiders can reach it."""
    try:
        host = urlsplit(url).hostname
        addresses = [ip_address(place[0]) for *_, place in socket.getaddrinfo(host, None)] if host else []
    except (OSError, ValueError):  # Only a proxy knows the name, or nothing does.
        return False
    return any(address in ip_network(network) for address in addresses for network in _INTRANETS)


def is_public(url: str) -> bool:
    """Whether the file or the page is served without the secrets in its URL, and without any other."""
    address, _, query = without_secrets(url.partition("#")[0]).partition("?")
    kept = "&".join(each for each in query.split("&") if HIDDEN not in each and not VARIABLE.search(each))
    return not url.startswith("http") or _is_open(f"{address}?{kept}".removesuffix("?"))


def refuse_private_checkout(folder: Path, lead: str = "It comes from") -> None:
    """Raises if a stranger cannot clone the checkout that holds `folder`, or one of its submodules."""
    for remote in _private_remotes(checkout_of(folder), set()):
        raise private_source_error(f"{lead} {remote}, which {NOT_PUBLIC}.")


def private_source_error(reason: str) -> UsageError:
    return UsageError(
        f"{reason} A wheel holds its package's code, and the repo of wheels is public.",
        "To publish it all the same, pass `--allow-private`.",
    )


def _private_remotes(top: Path | None, seen: set[Path]) -> Iterator[str]:
    """A build can read any file of the checkout, so each submodule counts."""
    if not top or top in seen:
        return
    seen.add(top)
    for url in _remotes(top):
        # git's settings may lead to a mirror or to ssh, and then either address can be the public one.
        used = git(top, "ls-remote", "--get-url", "--", url).stdout.strip() or url
        if "://" not in used.removeprefix("file://") and not _SSH.fullmatch(used.removeprefix("file://")):
            local = (top / used.removeprefix("file://")).resolve()
            yield from _private_remotes(local if checkout_of(local) == local else None, seen)
        elif not any(map(_anyone_can_clone, dict.fromkeys([used, url]))):
            yield without_secrets(url)
    for entry in ask_git(top, "ls-files", "-z", "--stage").split("\0"):
        submodule = top / entry.partition("\t")[2]
        if entry.startswith("160000") and checkout_of(submodule) == submodule:
            yield from _private_remotes(submodule, seen)


def _remotes(top: Path) -> list[str]:
    """The URLs of origin and of any Space. A checkout with neither is judged by all its remotes."""
    settings = git(top, "config", "--get-regexp", r"^remote\..*\.url$").stdout.splitlines()
    urls = dict(line.partition(" ")[::2] for line in settings)
    own = [url for key, url in urls.items() if key == "remote.origin.url" or re.search("[/:]spaces/", url)]
    return own or list(urls.values())


def _anyone_can_clone(url: str) -> bool:
    """git finds credentials in many places, so we ask the server ourselves."""
    if ssh := _SSH.fullmatch(url):
        url = f"https://{ssh[1] or ssh[3]}/{ssh[2] or ssh[4]}"
    if url.startswith("git://"):  # That protocol has no login.
        return not is_on_intranet(url)
    return _is_open(f"{without_secrets(url).rstrip('/')}/info/refs?service=git-upload-pack")


def _is_open(url: str) -> bool:
    if HIDDEN in url or VARIABLE.search(url):
        return False
    return serves_anyone(url) and not is_on_intranet(url)
