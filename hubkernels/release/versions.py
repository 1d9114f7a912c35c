"""A kernel's major version lives on a branch: version 2 on `v2`. `v02` is an ordinary branch."""

import re
from collections.abc import Iterable


def version_of(branch: str) -> int | None:
    return int(branch[1:]) if re.fullmatch(r"v(0|[1-9][0-9]{0,8})", branch) else None


def versions_in(branches: Iterable[str]) -> list[int]:
    """Newest first."""
    versions = map(version_of, branches)
    return sorted((version for version in versions if version is not None), reverse=True)


def version_branches(branches: Iterable[str]) -> list[str]:
    """Newest first."""
    return [f"v{version}" for version in versions_in(branches)]
