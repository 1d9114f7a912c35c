"""cuobjdump and nvdisasm. Few builds need them, so each is a script that installs them when it is run."""

import os
import signal
import sys
from pathlib import Path

from hubkernels.compile.processes import python_script
from hubkernels.errors import HubkernelsError
from hubkernels.progress import Progress
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version
from hubkernels.toolchain.conda import install_lock

_PROGRAMS = ("cuobjdump", "nvdisasm")


def add_disassemblers(variables: dict[str, str], folder: Path, cuda: Version | None) -> None:
    """Writes the scripts into `folder`, and puts that on the path. Without `cuda` they are the newest."""
    folder.mkdir()
    for name in _PROGRAMS:
        script = python_script(__name__, str(cuda or max(load_matrix().toolkits)), name)
        (folder / name).write_bytes(b"#!/bin/sh\n" + script)
        (folder / name).chmod(0o755)
    variables["PATH"] += f"{os.pathsep}{folder}"  # Last, so that a machine's own are used if it has them.


class _Notes(Progress):
    def note(self, text: str) -> None:
        sys.stderr.write(f"{text}\n")


def main() -> None:
    """The arguments are a CUDA version, one of the programs, and then its own."""
    cuda, name, *arguments = sys.argv[1:]
    try:
        folder = install_lock(f"cuda-disassemblers-{cuda}", _Notes()) / "bin"
    except HubkernelsError as error:
        sys.exit(f"error: {error}")
    os.environ["NVDISASM_PATH"] = str(folder)  # cuobjdump calls it for -sass.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execv(folder / name, [name, *arguments])
