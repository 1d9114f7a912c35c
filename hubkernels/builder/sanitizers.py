"""What a process needs before it can load a kernel that was built with a sanitizer."""

import os

from hubkernels.options import Sanitizer
from hubkernels.progress import SILENT, Progress
from hubkernels.toolchain.host import host_compiler

_RUNTIMES = {"address": "libasan.so.8", "undefined": "libubsan.so.1"}
_OPTIONS = {
    # Python never frees all its memory, and CUDA maps some into the range that would be protected.
    "address": ("ASAN_OPTIONS", "detect_leaks=0:protect_shadow_gap=0"),
    "undefined": ("UBSAN_OPTIONS", "print_stacktrace=1"),
}


def sanitizer_environment(kind: Sanitizer, progress: Progress = SILENT) -> dict[str, str]:
    """The variables to start it with. A finding then ends it with a report and the exit code 1."""
    libraries = host_compiler(progress=progress).root / "lib"
    # The runtime must come first, and it looks for C++'s exception functions as soon as it starts.
    preloaded = [str(libraries / _RUNTIMES[kind]), str(libraries / "libstdc++.so.6")]
    name, ours = _OPTIONS[kind]
    return {"LD_PRELOAD": _before_own("LD_PRELOAD", *preloaded), name: _before_own(name, ours)}


def _before_own(variable: str, *values: str) -> str:
    return ":".join(filter(None, [*values, os.environ.get(variable)]))
