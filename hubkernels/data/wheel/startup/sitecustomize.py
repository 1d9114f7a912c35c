"""Shows a package's build the CUDA, the GPUs and the processor that it is built for, whatever is here.

Many a setup.py asks torch for a GPU, and quietly leaves its kernels out if there is none.

It also lists the files around the package that the build opens, for wheel/inputs.py, and names the
lock file that torch waits for.
"""

from __future__ import annotations  # Under `run`, a Python of any version may start with this file.

import json
import os
import sys
import time
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, source_from_cache
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

TARGET = json.loads(os.environ.get("HUBKERNELS_PRETEND", "null"))
WATCH = json.loads(os.environ.get("HUBKERNELS_WATCH", "null"))


def pretend(torch: Any, /) -> None:
    gpus = [tuple(gpu) for gpu in TARGET["gpus"]]

    def capability(device: object = None) -> tuple[int, ...]:
        """Device 0 is the oldest, so that code which is tuned to it runs on the others too."""
        return gpus[device if isinstance(device, int) else 0]

    def properties(device: object = None) -> SimpleNamespace:
        major, minor = capability(device)
        name = f"NVIDIA GPU of capability {major}.{minor}"
        return SimpleNamespace(name=name, major=major, minor=minor, total_memory=16 << 30)

    torch.version.cuda, torch.version.hip = TARGET["cuda"], None
    torch.cuda.is_available = torch.cuda._is_compiled = torch.backends.cuda.is_built = lambda: bool(gpus)
    torch.has_cuda = bool(gpus)
    torch.cuda.device_count = lambda: len(gpus)
    torch.cuda.current_device = lambda: 0
    torch.cuda.get_arch_list = lambda: [f"sm_{major}{minor}" for major, minor in gpus]
    torch.cuda.get_device_capability = capability
    torch.cuda.get_device_properties = properties
    torch.cuda.get_device_name = lambda device=None: properties(device).name
    if TARGET["machine"]:
        torch.backends.cpu.get_cpu_capability = lambda: "DEFAULT"


def within_setup_py() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and not str(frame.f_globals.get("__file__")).endswith("setup.py"):
        frame = frame.f_back
    return bool(frame)


def name_locks(file_baton: Any, /) -> None:
    """torch's builder waits in silence for its lock file, and for ever if a killed build has left it."""
    wait = file_baton.FileBaton.wait

    def say_and_wait(baton: Any) -> None:
        advice = "If no other process is building this extension, stop this one and delete the file."
        print(f"hubkernels: torch waits for its lock {baton.lock_file_path}. {advice}", file=sys.stderr)
        wait(baton)

    file_baton.FileBaton.wait = say_and_wait


class AfterImport:
    """Importing torch here would slow down every Python that the build starts."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        if name == "torch" and TARGET and (TARGET["when"] == "always" or within_setup_py()):
            change = pretend
        elif name == "torch.utils.file_baton":
            change = name_locks
        else:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_change(module: ModuleType) -> None:
                execute(module)
                change(module)

            spec.loader.exec_module = execute_and_change  # type: ignore[method-assign]
        return spec


def list_input(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.listdir", "os.scandir") or not isinstance(arguments[0], (str, os.PathLike)):
        return
    path = os.fsdecode(os.path.abspath(arguments[0]))  # noqa: PTH100 (pathlib is slow to import)
    if not path.startswith(tuple(WATCH["folders"])):
        return
    if path.endswith(f"{sys.implementation.cache_tag}.pyc") and "/__pycache__/" in path:
        path = source_from_cache(path)
    is_written = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    line = json.dumps([0 if is_written else time.time_ns(), [path]])
    if path != WATCH["list"]:
        with open(WATCH["list"], "a") as file:  # noqa: PTH123
            file.write(f"{line}\n")


if WATCH:
    sys.addaudithook(list_input)

# pip and `build` run a package's backend through this script. All below it is part of the build.
if TARGET and any(word.endswith("_in_process.py") for word in getattr(sys, "orig_argv", ())):
    TARGET["when"] = "always"
    os.environ["HUBKERNELS_PRETEND"] = json.dumps(TARGET)
sys.meta_path.insert(0, AfterImport)

if TARGET and TARGET["machine"]:  # `platform` and `sysconfig` ask this function.
    _system = os.uname_result((*os.uname()[:4], TARGET["machine"]))
    os.uname = lambda: _system

# This file hides the interpreter's own of the same name.
_others = [entry for entry in sys.path if entry != __file__.rpartition(os.sep)[0]]
if (_hidden := PathFinder.find_spec("sitecustomize", _others)) and _hidden.loader:
    _hidden.loader.exec_module(module_from_spec(_hidden))
