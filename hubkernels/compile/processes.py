"""Starts our own small programs, and ends process trees.

A process is only ever signalled because it descends from one that we started, never for its name or folder.
"""

import os
import shlex
import sys
import time
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_TO_DIE = 2


def python_command(module: str) -> list[str]:
    """Runs the `main` of one of our modules, quickly, and whatever PYTHONPATH or PYTHONHOME may be then."""
    path = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
    code = f"import sys; sys.path += {path!a}; from {module} import main; main()"
    return [sys.executable, "-I", "-S", "-c", code]


def python_script(module: str, *arguments: str) -> bytes:
    """The same, as a script for /bin/sh. `arguments` come before the script's own."""
    return os.fsencode(f'exec {shlex.join([*python_command(module), *arguments])} "$@"\n')


def adopt_orphans() -> None:
    """From now on, a descendant whose parent dies becomes this process's child, and so can still be found."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_descendants(pid: int) -> None:
    """Returns when they are dead. Their parents reap them."""
    import psutil  # It is slow to import, and most runs kill nothing.

    killed: set[psutil.Process] = set()
    with suppress(psutil.NoSuchProcess):
        ancestor = psutil.Process(pid)
        # A process can fork between being listed and being killed, so we look until nothing new turns up.
        while found := set(ancestor.children(recursive=True)) - killed:
            for process in found:
                with suppress(psutil.Error):
                    process.kill()
            killed |= found
    deadline = time.monotonic() + _SECONDS_TO_DIE
    for process in killed:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)
