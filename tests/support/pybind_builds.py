"""Compiles the cases of tests/pybind, against real pybind11 and against the stand-ins."""

import subprocess
from pathlib import Path

from filelock import FileLock
from support.bridge_builds import TORCH, aten_flags, bridge_flags

from hubkernels.paths import cache_dir

CASES = Path(__file__).parent.parent / "pybind" / "cases"
FOLDER = cache_dir() / "tests" / "pybind"


def flags(side, name):
    if side == "stand-ins":
        scope = ["-DHUBKERNELS_PYBIND_SCOPE_BY_PACKAGE"] if name == "tensors" else []
        return [*bridge_flags(), "-DPy_LIMITED_API=0x03090000", "-Wall", "-Wextra", *scope]
    # The module with tensors differs only in its pybind11. The others have nothing of ours at all.
    return ["-w", *(bridge_flags() if name == "tensors" else aten_flags())]


def build(side, *names):
    """Returns the folder with these modules. `side` is "real" or "stand-ins"."""
    folder = FOLDER / side
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        with FileLock(folder / f"{name}.lock"):
            if (folder / f"{name}.so").exists():
                continue
            command = [
                "c++",
                "-std=c++17",
                "-O0",
                "-shared",
                "-fPIC",
                "--param=ggc-min-heapsize=4000000",
                "-pipe",
            ]
            command += [*flags(side, name), CASES / f"{name}.cpp", "-o", folder / f"{name}.so"]
            if name == "tensors":
                command += [f"-L{TORCH}/lib", f"-Wl,-rpath,{TORCH}/lib", "-ltorch_cpu"]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert "hubkernels/pybind/" not in done.stderr
    return folder
