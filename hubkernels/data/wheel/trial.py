"""Imports a new wheel, for wheel/trial.py. The build's own Python runs this file.

Each line of standard input asks for one trial as JSON, and gets a line of failures in return. A trial runs in
a fork, so that torch is imported once and no trial sees what another has loaded.
"""

import contextlib
import ctypes
import dis
import importlib
import importlib.util
import json
import os
import signal
import sys
import tempfile
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

SITE, FIRST_IMPORT, *STUBS = sys.argv[1:]
SECONDS = 120


class AbsentRequirements(Loader):
    """Stands in for each package that the wheel's own files import and that is not installed."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        is_absent = top not in sys.modules or getattr(sys.modules[top], "__loader__", None) is self
        frame: FrameType | None = sys._getframe(1)
        while frame and "importlib" in frame.f_code.co_filename:
            frame = frame.f_back
        if is_absent and frame and frame.f_code.co_filename.startswith(SITE):
            return ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        from unittest.mock import MagicMock

        vars(module).update(__getattr__=MagicMock().__getattr__, __version__="999.0.0")


def load(name: str, file: str | None) -> None:
    """With a file, the binary alone is loaded, and none of the packages above it."""
    if not file:
        importlib.import_module(name)
    elif not name:
        ctypes.CDLL(f"{SITE}/{file}")
    else:
        load_file(name, f"{SITE}/{file}")


def load_file(name: str, file: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def operators() -> set[str]:
    schemas = sys.modules["torch"]._C._jit_get_all_schemas()
    return {str(schema) for schema in schemas}


def failure_of(error: BaseException) -> dict[str, Any]:
    """A refusal is a `raise` or an `assert` in the wheel's own code, or a module that the wheel lacks."""
    place, is_raised = "", False
    step = error.__traceback__
    while step:
        code = step.tb_frame.f_code
        is_own = code.co_filename.startswith(SITE)
        if is_own:
            place = f"{os.path.relpath(code.co_filename, SITE)}:{step.tb_lineno}"
        is_raised = is_own and dis.opname[code.co_code[step.tb_lasti]] == "RAISE_VARARGS"
        step = step.tb_next
    message = f"{type(error).__name__}: {error}".replace(f"{SITE}/", "")
    is_refusal = is_raised or isinstance(error, ModuleNotFoundError)
    return {"place": place, "message": message, "is_refusal": is_refusal}


def attempt(request: dict[str, Any]) -> list[dict[str, Any]]:
    if torch := sys.modules.get("torch"):
        torch.version.cuda = request["cuda"]
        if request["torch"]:
            torch.version.__version__ = f"{request['torch']}.0"
            torch.__version__ = type(torch.__version__)(torch.version.__version__)  # type: ignore[attr-defined]
    sys.path.insert(0, SITE)
    sys.meta_path.append(AbsentRequirements())
    failures, out = [], request.get("describe")
    known = operators() if out else set()
    for name, file in request["modules"]:
        try:
            load(name, file)
            if out and file and name:
                load_file("pybind11_stubgen", request["stubgen"]).main(
                    [name, "-o", out, "--ignore-all-errors"]
                )
        except BaseException as error:
            failures.append(failure_of(error))
    if out:
        Path(out, "operators.json").write_text(json.dumps(list(operators() - known)))
    return failures


def in_a_fork(request: dict[str, Any]) -> str:
    with tempfile.TemporaryFile("w+") as answer, tempfile.TemporaryFile("w+", errors="replace") as said:
        if not (child := os.fork()):
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(said.fileno(), 1)
            os.dup2(said.fileno(), 2)
            signal.alarm(SECONDS)
            print(json.dumps(attempt(request)), end="", file=answer, flush=True)
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        answer.seek(0)
        said.seek(0)
        end = signal.Signals(-code).name if code < 0 else f"exit code {code}"
        message = f"Python ended with {end}. {' '.join(said.read().split())[:400]}"
        return answer.read() or json.dumps([{"place": "", "message": message, "is_refusal": False}])


if FIRST_IMPORT:
    importlib.import_module(FIRST_IMPORT)
for stub in STUBS:  # The driver and CUDA's libraries may not be on this machine.
    with contextlib.suppress(OSError):
        ctypes.CDLL(stub)
for text in sys.stdin:
    print(in_a_fork(json.loads(text)), flush=True)
