"""Runs torch's Ninja file in passes, so that what will fail does so before the files that take minutes.

The first pass only looks for each file's headers. Through the bridge, the next compile the file with
pybind11's bindings and then the files that use torch: if one of them needs more than the bridge has, little
has been compiled in vain. The last builds all that is left.
"""

import os
import subprocess
import sys
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from hubkernels.compile.turn import TurnRequest, take_turn
from hubkernels.compile.wrappers.arguments import Recipe
from hubkernels.compile.wrappers.survey import UNBRIDGED, scan_shows_torch

PASS = "HUBKERNELS_PASS"  # Set during all passes but the last.
_HEADERS, _BINDINGS, _TORCH = "headers", "bindings", "torch"
_MISSING = b": No such file"  # What the search prints for a header that is missing.


def run_ninja(command: list[str], recipe: Recipe) -> NoReturn:
    if recipe.keep_going and "-t" not in command:  # So that one build names all that the bridge lacks.
        command = [*command, "-k0"]
    plan = Path("build.ninja")
    text = plan.read_bytes() if recipe.portable and "-v" in command and plan.is_file() else b""
    is_torchs = b"\npost_cflags =" in text
    if is_torchs and text.count(b"\nbuild ") > recipe.jobs + 1:  # Fewer files all start at once anyway.
        for name in (_HEADERS, _BINDINGS, _TORCH) if recipe.bridge else (_HEADERS,):
            done = subprocess.run(command, env={**os.environ, PASS: name}, stdout=subprocess.PIPE)
            if done.returncode:
                sys.stdout.buffer.write(done.stdout)
                sys.exit(done.returncode)
    os.execv(command[0], command)


def is_for_this_pass(request: TurnRequest, scan: list[str], environment: Mapping[str, str]) -> bool:
    """Whether to compile the file now. `scan` is the command that lists its headers."""
    log = Path(request.log)
    uses_torch = log.with_name(f"{zlib.crc32(os.fsencode(request.output))}.torch")
    if request.links:
        return False
    if os.environ[PASS] == _BINDINGS:
        return any(b"PYBIND11_MODULE" in Path(source).read_bytes() for source in request.sources)
    if os.environ[PASS] == _TORCH:
        return uses_torch.exists()

    search = request._replace(label=f"The headers of {request.label}", output="", counts=False)
    take_turn(search, scan, environment, log_stdout=True)
    said = log.read_bytes()
    if scan_shows_torch(said):
        uses_torch.touch()
    # A file that lacks a header is compiled after all, so that its error takes the usual way.
    return _MISSING in said or UNBRIDGED in said
