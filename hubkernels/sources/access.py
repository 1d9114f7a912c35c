"""Whether a stranger could fetch a source too. Only then may its wheel be public without a question."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from hubkernels.errors import UsageError
from hubkernels.git import ask_git, checkout_of, git
from hubkernels.redaction import HIDDEN, VARIABLE, without_secrets
from hubkernels.toolchain.download import serves_anyone

# As git reads "ssh://git@HOST:22/PATH" and "git@HOST:PATH".
_SSH = re.compile(r"(?:git\+)?ssh://(?:[^/]*@)?([^/:]+)(?::\d+)?/(.*)|(?:[^/:]*@)?([^/:]+):(?!//)/?(.*)")


def is_public(url: str) -> bool:
    """Whether the file or the page is served without the secrets in its URL, and without any other."""
    return not url.startswith("http") or _is_open(without_secrets(url.partition("#")[0]))


def private_repositories(folder: Path) -> Iterator[str]:
    """The remotes of the folder's checkout that a stranger cannot clone, or that do not answer."""
    if checkout_of(folder):
        for remote in ask_git(folder, "remote").split():
            url = git(folder, "config", "--get", f"remote.{remote}.url").stdout.strip()
            if url and not _is_public_repository(url, folder):
                yield without_secrets(url)


def private_submodules(folder: Path) -> Iterator[str]:
    """As `private_repositories`, for each submodule in the folder."""
    if checkout_of(folder):
        for entry in ask_git(folder, "ls-files", "-z", "--stage").split("\0"):
            submodule = folder / entry.partition("\t")[2]
            if entry.startswith("160000") and checkout_of(submodule) == submodule:
                yield from private_repositories(submodule)
                yield from private_submodules(submodule)


def private_source_error(reason: str) -> UsageError:
    return UsageError(
        f"{reason} A wheel holds its package's code, and the repo of wheels is public.",
        "To publish it all the same, pass `--allow-private`.",
    )


def _is_public_repository(url: str, folder: Path) -> bool:
    """git finds credentials in many places, so we ask the server ourselves.

    The user's settings may lead git to a mirror or to ssh, and then either address can be the public one.
    """
    used = git(folder, "ls-remote", "--get-url", "--", url).stdout.strip()
    return any(map(_anyone_can_clone, dict.fromkeys([used or url, url])))


def _anyone_can_clone(url: str) -> bool:
    if ssh := _SSH.fullmatch(url):
        url = f"https://{ssh[1] or ssh[3]}/{ssh[2] or ssh[4]}"
    if "://" not in url or url.startswith(("file://", "git://")):  # These take no login.
        return True
    return _is_open(f"{without_secrets(url).rstrip('/')}/info/refs?service=git-upload-pack")


@cache
def _is_open(url: str) -> bool:
    return HIDDEN not in url and not VARIABLE.search(url) and serves_anyone(url)
