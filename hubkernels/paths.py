"""Where hubkernels keeps things."""

import os
from pathlib import Path

import platformdirs

DATA = Path(__file__).parent / "data"


def cache_dir() -> Path:
    """The user's cache, which `HUBKERNELS_CACHE` moves."""
    chosen = os.environ.get("HUBKERNELS_CACHE") or platformdirs.user_cache_dir("hubkernels")
    return Path(chosen).expanduser().resolve()
