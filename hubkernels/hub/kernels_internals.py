"""Reaches the private modules of `kernels`, for the two jobs that its public names cannot do.

Any release may move or change them. So each caller catches CHANGED, and then does without them.
"""

from importlib import import_module
from typing import Any

import kernels

CHANGED = (ImportError, AttributeError, TypeError)


def private_module(name: str) -> Any:
    # They moved into `_internals` in 0.19.
    package = "kernels._internals" if hasattr(kernels, "_internals") else "kernels"
    return import_module(f"{package}.{name}")
