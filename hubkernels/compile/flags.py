"""The flags that make a binary portable, whichever front end builds it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The compiler wrappers import this module for every file.
    from hubkernels.targets.architecture import Architecture

PRIVATE_STATICS = "-fno-gnu-unique"  # Without it, two loaded binaries share their C++ statics.
QUIET_NVCC = "-Wno-deprecated-gpu-targets"  # The user has chosen the GPUs, or we have.
COMPRESS_GPU_CODE = "-Xfatbin=-compress-all"


def gencode_flags(archs: Iterable["Architecture"]) -> list[str]:
    flags = []
    for arch in archs:
        flags.append(f"-gencode=arch=compute_{arch.code},code=sm_{arch.code}")
        if arch.ptx:
            flags.append(f"-gencode=arch=compute_{arch.code},code=compute_{arch.code}")
    return flags


def link_flags(stubs: str, *, driver: str = "g++", cxx: bool = True, portable: bool = True) -> list[str]:
    """The end of a link's command line, after its own objects and libraries.

    Args:
        stubs: The host compiler's folder of stub libraries.
        driver: "gcc" or "g++", whichever runs the link.
        cxx: The binary needs the C++ runtime.
        portable: The binary leaves this machine.
    """
    # The stubs include empty libraries of torch, for a machine whose torch lacks the CUDA ones.
    flags = [f"-L{stubs}", "-Wl,--gc-sections,--exclude-libs,libstdc++.a:libgcc.a:libcudart_static.a"]
    if portable:
        flags += ["-s", "-Wl,-z,noexecstack"]
    if cxx and driver == "g++":
        flags.append("-nostdlib++")
    if cxx:
        # The stub comes before the archive, so that the archive gives only what manylinux lacks, as
        # toolchain/stubs.py explains. -xnone ends any -x that would have these files read as source.
        flags += ["-xnone", f"{stubs}/streams.o", f"{stubs}/libstdc++.so.6", "-l:libstdc++.a", "-lgcc"]
    # Torch loads OpenMP. Newer glibc has the others in libc itself, so builds no longer name them.
    return [*flags, "-Wl,--as-needed", "-lgomp", "-lm", "-lpthread", "-ldl", "-lrt", "-lutil"]
