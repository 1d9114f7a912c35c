"""Finds packages that ship CUDA sources and compile them when they are first used."""

import re
from collections.abc import Callable, Mapping
from typing import Literal

from hubkernels.binaries.elf import LIBRARY_NAME

Extent = Literal["nothing", "parts", "its core"]

_CALLS_COMPILER = re.compile(rb"cpp_extension|nvcc|nvrtc")
# CUDA's share of the source, in bytes. A large library may ship a few kernels for rare models.
_CORE_SHARE = 0.05


def compiled_at_run_time(
    sizes: Mapping[str, int], read: Callable[[str], bytes], *, is_wheel: bool = True
) -> Extent:
    """For a package with no GPU code in a binary. `sizes` has each of its files."""
    cuda = sum(size for name, size in sizes.items() if name.endswith(".cu"))
    python = [name for name in sizes if name.endswith(".py")]
    if not cuda:
        return "nothing"
    # A CPU extension may carry unused sources along, and a repository its examples.
    may_be_unused = not is_wheel or any(map(LIBRARY_NAME.fullmatch, sizes))
    if may_be_unused and not any(_CALLS_COMPILER.search(read(name)) for name in python):
        return "nothing"
    share = cuda / (cuda + sum(sizes[name] for name in python))
    return "its core" if share >= _CORE_SHARE else "parts"
