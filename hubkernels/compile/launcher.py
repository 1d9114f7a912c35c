"""The environment that compilers run in, and the program in front of them, such as ccache."""

import os
import shlex
import shutil
from pathlib import Path

from hubkernels.compile.workspace import TEMPORARY
from hubkernels.errors import UsageError
from hubkernels.paths import cache_dir
from hubkernels.progress import Progress
from hubkernels.toolchain.conda import install_lock
from hubkernels.toolchain.locks import find_lock

# With these, the system's headers, libraries or flags would get into a binary.
_LEAKS = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH"),
    *("GCC_EXEC_PREFIX", "COMPILER_PATH", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"),
    *("INCLUDES", "LIBRARIES", "PTXAS_FLAGS", "CUDAFE_FLAGS", "MAKEFLAGS", "CLICOLOR_FORCE", "FORCE_COLOR"),
    "GCC_COLORS",  # It would get into ccache's key.
)


def launcher_command(launcher: str | None, progress: Progress) -> list[str]:
    """The default is our own ccache. On a machine for which we pin none, "ccache" names the system's."""
    if launcher in (None, "ccache") and find_lock("ccache"):
        return [str(install_lock("ccache", progress) / "bin" / "ccache")]
    try:
        words = [] if launcher is None or launcher == "none" else shlex.split(launcher)
    except ValueError as error:
        raise UsageError(
            f"The launcher {launcher!r} is not a command: {error}.", "Check its quotes."
        ) from None
    if not words:
        return []
    program = shutil.which(words[0])
    if not program:
        raise UsageError(
            f"The launcher {words[0]!r} is not installed.", "Install it, or pass `--launcher none`."
        )
    return [str(Path(program).absolute()), *words[1:]]


def ccache_defaults() -> dict[str, str]:
    """The user's own variables of these names come first."""
    return {"CCACHE_DIR": str(cache_dir() / "ccache"), "CCACHE_COMPILERCHECK": "content"}


def clean_environment(workspace: Path) -> dict[str, str]:
    """This process's variables, less those that would tie a binary to this machine or this moment."""
    shutil.rmtree(workspace / TEMPORARY, ignore_errors=True)  # A killed compiler leaves its files there.
    (workspace / TEMPORARY).mkdir(exist_ok=True)
    kept = {name: value for name, value in os.environ.items() if name not in _LEAKS}
    return {
        **ccache_defaults(),
        # ccache distrusts a header that was just written, but nothing edits the workspace's copies.
        # It would also hash LANG, which differs between machines and which LC_ALL overrides.
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime,locale",
        # Compilers allocate a lot. With huge pages and larger steps, they spend less time on page faults.
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=33554432",
        **kept,
        "LC_ALL": "C",  # We read the compilers' messages.
        "NINJA_STATUS": "",
        "SOURCE_DATE_EPOCH": "0",
        "TMPDIR": str(workspace / TEMPORARY),
    }
