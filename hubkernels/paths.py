"""Where hubkernels keeps things."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
import tomli

from hubkernels.errors import ToolchainError

DATA = Path(__file__).parent / "data"


def cache_dir() -> Path:
    """The user's cache, which `HUBKERNELS_CACHE` moves."""
    try:
        chosen = os.environ.get("HUBKERNELS_CACHE") or platformdirs.user_cache_dir("hubkernels")
        return Path(os.path.realpath(Path(chosen).expanduser()))
    except RuntimeError:  # As in a container that runs under a user id with no account.
        raise ToolchainError(
            "There is no home folder to keep the cache in.",
            "Set HOME, or set HUBKERNELS_CACHE to the full path of a folder that you can write.",
        ) from None


def typed_path(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded. An unknown user stays in the name, as in a shell, where `Path.expanduser` raises."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@cache
def read_data(name: str) -> dict[str, Any]:
    """The tables of data/NAME.toml."""
    return tomli.loads((DATA / f"{name}.toml").read_text(encoding="utf-8"))
