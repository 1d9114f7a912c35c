"""How a hub, and its repositories, versions and commits, are named."""

import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from huggingface_hub import constants
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from hubkernels.errors import UsageError
from hubkernels.release.versions import versions_in
from hubkernels.text import listed


def is_repo_id(text: str) -> bool:
    try:
        validate_repo_id(text)
    except HFValidationError:
        return False
    return "/" in str(text)


def require_repo_id(text: str) -> None:
    if not is_repo_id(text):
        raise UsageError(f"{text!r} is not a repository name.", "Write it as ORG/NAME, such as me/my-op.")


def split_revision(target: str, version: int | None) -> tuple[str, str | None]:
    """The repository and the revision of ORG/NAME[@REVISION]."""
    repo_id, _, revision = target.partition("@")
    require_repo_id(repo_id)
    if revision and version is not None:
        raise UsageError(f"{target} names a revision, and a version is given too.", "Leave out one of them.")
    return repo_id, revision or None


def is_commit(revision: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", revision) is not None


def choose_version(repo_id: str, branches: Iterable[str], version: int | None) -> int:
    """`version` if the repository has it, or else, for None, its newest."""
    versions = versions_in(branches)
    if not versions:
        raise UsageError(
            f"{repo_id} has no version: none of its branches is named v1, v2, ...",
            "Publish a release first, or name a branch, tag or commit as the revision.",
        )
    if version is not None and version not in versions:
        known = listed(reversed(versions))
        raise UsageError(f"{repo_id} has no version {version}.", f"Choose one of its versions: {known}.")
    return versions[0] if version is None else version


def checked_endpoint(url: str | Path | None = None) -> str:
    """None is the stock clients' hub."""
    endpoint = str(constants.ENDPOINT if url is None else url).rstrip("/")
    try:
        parts = urlsplit(endpoint)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not endpoint.isprintable() or re.search(r"[@?#\s]", endpoint):
        raise UsageError(  # The address is not echoed, because it may hold a password.
            "The hub's address is not of the form http://HOST[:PORT] or https://HOST[:PORT].",
            "Correct --hub or HF_ENDPOINT. A token goes in HF_TOKEN.",
        )
    return endpoint
