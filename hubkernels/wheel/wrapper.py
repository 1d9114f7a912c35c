"""What runs when a package calls gcc, g++ or nvcc: waits for a turn, compiles, and reports to the watcher.

It starts for every file, so it imports little.
"""

import fcntl
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hubkernels.wheel.arguments import Call, Recipe, command_for, read_call

SESSION = "HUBKERNELS_SESSION"  # Names the folder that the wrappers and the watcher share.
RECIPE, EVENTS = "recipe.json", "events"
_NESTED = "HUBKERNELS_NESTED"  # Set below a compiler: nvcc calls g++, within its own turn.


def main() -> None:
    tool, *arguments = sys.argv[1:]
    session = Path(os.environ[SESSION])
    recipe = Recipe(**json.loads((session / RECIPE).read_bytes()))
    call, command = read_call(arguments), command_for(tool, arguments, recipe)
    is_job = call.links or (call.sources and "-E" not in arguments)
    if not is_job or _NESTED in os.environ or "-" in arguments:
        os.execve(command[0], command, {**os.environ, _NESTED: "1"})
    if not call.links:
        command = [*recipe.launcher, *command]
    log = session / f"{os.getpid()}-{time.monotonic_ns()}.log"
    for alone in (False, True):
        with _turn(session, recipe.slots, alone):
            code, starved = _attempt(command, call, session, log, alone)
        if not starved:
            break
    sys.stderr.buffer.write(log.read_bytes())
    if not code:
        log.unlink()
    sys.exit(code)


def _attempt(command: list[str], call: Call, session: Path, log: Path, alone: bool) -> tuple[int, bool]:
    def report(**event: object) -> None:
        with (session / EVENTS).open("ab", buffering=0) as events:
            events.write(json.dumps(event).encode() + b"\n")

    def absolute(*names: str) -> list[str]:
        return [os.path.normpath(Path.cwd() / name) for name in names]

    with log.open("wb") as errors:
        compiler = subprocess.Popen(command, stderr=errors, env={**os.environ, _NESTED: "1"})
    files = {"sources": absolute(*call.sources), "objects": absolute(*call.objects)}
    (output,) = absolute(call.output or "a.out")
    report(pid=compiler.pid, **files, output=output, links=call.links, alone=alone, log=str(log))
    code = compiler.wait()
    code, starved = 128 - code if code < 0 else code, False
    if code:
        from hubkernels.builder.diagnosis import ran_out_of_memory

        starved = ran_out_of_memory(log.read_text(errors="replace"), code)
    report(pid=compiler.pid, code=code, starved=starved)
    return code, starved


@contextmanager
def _turn(session: Path, slots: int, alone: bool) -> Iterator[None]:
    """One of `slots` at a time, however many jobs the package starts. The kernel frees a dead one's locks."""
    with _slot(session, slots), (session / "gate").open("w") as gate, (session / "room").open("w") as room:
        fcntl.flock(gate, fcntl.LOCK_EX)  # Or newcomers would keep out the one that waits to be alone.
        fcntl.flock(room, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        fcntl.flock(gate, fcntl.LOCK_UN)
        yield


@contextmanager
def _slot(session: Path, slots: int) -> Iterator[None]:
    while True:
        for number in range(slots):
            with (session / f"slot-{number}").open("w") as slot:
                taken = False
                with suppress(BlockingIOError):
                    fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    taken = True
                if taken:
                    yield
                    return
        time.sleep(0.1)
