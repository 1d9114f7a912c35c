"""Calls one of our functions in a fresh Python process, which may crash, hang or load a kernel for good.

The arguments and the result travel as JSON, so nothing that the process writes can run in this one.
"""

import json
import signal
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from subprocess import DEVNULL, PIPE, STDOUT, run
from typing import Any

from hubkernels import errors


class Crash(Exception):
    """Says how the process ended, and then what it printed last."""


def call(
    function: str, *arguments: object, seconds: float | None, env: Mapping[str, str] | None = None
) -> Any:
    """`function` is "MODULE:NAME". Raises its errors, if they are ours, and Crash or TimeoutExpired."""
    with tempfile.TemporaryDirectory(prefix="hubkernels-") as folder:
        file = Path(folder, "call.json")
        file.write_text(json.dumps({"function": function, "arguments": arguments}, default=str))
        command = [sys.executable, "-m", __name__, str(file)]
        done = run(command, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, env=env, cwd=folder, timeout=seconds)
        match json.loads(file.read_bytes()) if done.returncode == 0 else None:
            case {"result": result}:
                return result
            case {"error": [kind, cause, remedy]}:
                raise getattr(errors, kind, errors.HubkernelsError)(cause, remedy)
    output = done.stdout.decode(errors="replace").strip().splitlines()[-10:]
    raise Crash("\n  ".join([f"{ending(done.returncode)}.", *output]))


def ending(code: int) -> str:
    """Python gives a signal as a negative code, and a shell adds 128 to it."""
    number = -code if code < 0 else code - 128
    return (
        f"signal {number} ({signal.strsignal(number)})" if 0 < number < signal.NSIG else f"exit status {code}"
    )


if __name__ == "__main__":
    _file = Path(sys.argv[1])
    _call = json.loads(_file.read_bytes())
    try:
        _file.write_text(json.dumps({"result": resolve_name(_call["function"])(*_call["arguments"])}))
    except errors.HubkernelsError as error:
        _file.write_text(json.dumps({"error": [type(error).__name__, error.cause, error.remedy]}))
