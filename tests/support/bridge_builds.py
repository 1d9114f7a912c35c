"""Compiles the bridge's conformance cases, against ATen and against the bridge."""

import hashlib
import importlib.util
import os
import re
import subprocess
import sysconfig
from functools import cache
from pathlib import Path

import torch
from filelock import FileLock
from support.bridge_calls import calls_source

from hubkernels import bridge
from hubkernels.paths import cache_dir

CASES = Path(__file__).parent.parent / "bridge" / "conformance"
TORCH = Path(torch.__file__).parent
CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))

# Name a folder to keep the builds. Under another torch, the bridge's binary is then used as it is.
FOLDER = Path(os.environ.get("HUBKERNELS_TEST_BRIDGE_BUILDS") or cache_dir() / "tests" / "bridge")


@cache
def bridge_flags():
    include = FOLDER / f"include-{bridge.digest()[:12]}"
    FOLDER.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{include}.lock"):
        if not include.exists():
            bridge.write_headers(include)
    return [*bridge.COMPILE_FLAGS, f"-I{include}", f"-I{TORCH}/include", f"-I{sysconfig.get_path('include')}"]


def aten_flags():
    folders = [TORCH / "include", TORCH / "include/torch/csrc/api/include", sysconfig.get_path("include")]
    return [f"-I{folder}" for folder in folders]


def module_path(source, side):
    """`source` names a .cpp file of the cases, and `side` is "aten" or "bridge"."""
    name = f"conformance_{source}_{side}"
    texts = [(CASES / f"{source}.cpp").read_text()]
    texts += [(CASES / header).read_text() for header in re.findall(r'#include "(\w+\.h)"', texts[0])]
    if source == "operators":
        texts.append(calls_source())
    against = bridge.digest() if side == "bridge" else torch.__version__
    key = hashlib.sha256(repr([texts, against]).encode()).hexdigest()[:12]
    folder = FOLDER / f"{name}-{key}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / f"{name}.so").exists():
            compile_module(source, side, folder / f"{name}.so")
    return folder / f"{name}.so"


def compile_module(source, side, output):
    if source == "operators":
        (output.parent / "calls.inc").write_text(calls_source())
    command = ["c++", "-O0", "-w", "-shared", "-fPIC", "-fvisibility=hidden", f"-I{output.parent}"]
    # With this much memory gcc never stops to collect its garbage.
    command += ["--param=ggc-min-heapsize=4000000", "-pipe"]
    command += [f"-DTORCH_EXTENSION_NAME={output.stem}", CASES / f"{source}.cpp", "-o", output]
    command += [f"-L{TORCH}/lib", "-Wl,--no-as-needed", "-ltorch_cpu", "-lc10"]
    if side == "bridge":
        command += ["-std=c++17", "-DWITH_BRIDGE", *bridge_flags(), *bridge.LINK_FLAGS]
    else:
        command += ["-std=c++20", *aten_flags(), "-ltorch_python"]
    # Like torch's CppExtension, the others have no OpenMP.
    if source == "threads":
        command.append("-fopenmp")
    if source == "cuda":
        command += [
            f"-I{CUDA}/include",
            f"-L{CUDA}/lib64",
            "-ltorch_cuda",
            "-lc10_cuda",
            "-lcudart",
            "-lcublas",
        ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, "\n".join(line for line in done.stderr.splitlines() if "error" in line)


@cache
def module(source, side):
    path = module_path(source, side)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


def both(source="cpu"):
    return module(source, "aten"), module(source, "bridge")
