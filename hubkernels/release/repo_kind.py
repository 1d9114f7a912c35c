"""The two kinds of repo that we use. Each has names of its own, so ORG/NAME may be one of each."""

from typing import Literal

RepoKind = Literal["kernel", "model"]


def web_path(kind: RepoKind, repo_id: str) -> str:
    """Where a hub has the repo's pages and files. Models came first on the Hub, and have no prefix."""
    return repo_id if kind == "model" else f"{kind}s/{repo_id}"
