"""A real Python and torch for Arm, under qemu, on the oldest glibc that a binary of ours must suit."""

import platform
import shutil
import subprocess
from pathlib import Path
from unittest.mock import patch

import typing_extensions

from hubkernels.progress import SILENT
from hubkernels.targets.version import Version
from hubkernels.toolchain.host import host_compiler
from hubkernels.toolchain.python import interpreter
from hubkernels.toolchain.store import installed
from hubkernels.toolchain.wheels import download_wheel, locked_wheel

QEMU = shutil.which("qemu-aarch64")
PYTHON = Version(3, 12)  # That of the pinned wheels.
NOT_IMPORTED = (
    "/(_inductor|_dynamo|testing|onnx|include|test|distributed/(_?tensor|checkpoint|fsdp|elastic))/"
)


def arm_python(code, *folders, with_torch=False):
    """What it prints, with `folders` on its path."""
    with patch.object(platform, "machine", lambda: "aarch64"):
        python = interpreter(PYTHON)
    (sysroot,) = host_compiler("aarch64").root.glob("*/sysroot")
    path = ":".join(map(str, [*folders, *([_torch()] if with_torch else [])]))
    variables = {"PYTHONPATH": path, "OMP_NUM_THREADS": "2"}
    # On the default processor, qemu spends most of its time on authenticating pointers.
    command = [QEMU, "-cpu", "neoverse-n1", "-L", sysroot, "-E", f"LD_LIBRARY_PATH={python.root}/lib"]
    done = subprocess.run(
        [*command, python.executable, "-c", code], capture_output=True, text=True, env=variables
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def _torch():
    """The oldest that the bridge serves, which on Arm is for CPUs and needs none of NVIDIA's libraries."""
    wheel = locked_wheel("torch", "2.10", "aarch64")

    def fill(folder, downloads):
        with download_wheel(wheel, downloads, SILENT) as archive:
            archive.extractall(folder, [name for name in archive.namelist() if "torch/include/" not in name])
        shutil.copy(Path(typing_extensions.__file__), folder)
        # Under emulation, making the bytecode would take ten times as long.
        compile_all = [interpreter(PYTHON).executable, "-m", "compileall", "-q", "-x", NOT_IMPORTED]
        subprocess.run([*compile_all, folder], check=True)

    return installed("torch-for-qemu", str(wheel), fill, SILENT)
