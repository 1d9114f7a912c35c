"""The compilers' side of wheel/inputs.py: each call leaves the list of the files that it has read."""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from hubkernels.compile.turn import TurnRequest

LISTS = "inputs"  # A folder of the session. Each line of a file there is JSON: a time, and a list of paths.


def with_linker_list(command: Sequence[str], spare: str) -> list[str]:
    """Makes the linker name the libraries that it finds, unless the package asks for that itself."""
    return [*command] if _list_file(command) else [*command, "-Xlinker", f"--dependency-file={spare}"]


@contextmanager
def listing_inputs(
    session: Path, request: TurnRequest, command: list[str], scan: list[str], environment: Mapping[str, str]
) -> Iterator[None]:
    """The block runs `command`. If that cannot list the headers of its sources, `scan` does."""
    started = time.time_ns()
    yield
    if not request.counts or not (session / LISTS).is_dir():
        return
    file = _list_file(command)
    rules = Path(file).read_bytes() if file and Path(file).is_file() else b""
    if request.sources and (request.links or not rules):
        rules += subprocess.run(scan, env=environment, capture_output=True).stdout
    names = {*request.sources, *request.objects, *prerequisites(os.fsdecode(rules))}
    paths = {str(Path.cwd() / name) for name in names if os.path.isfile(name)}  # noqa: PTH113 (never raises)
    line = json.dumps([started, sorted(paths - {request.output})])
    (session / LISTS / Path(request.log).name).write_text(line)


def inputs_of(session: Path, request: TurnRequest) -> list[str]:
    """The files that one call has read. Empty if it has left no list."""
    file = session / LISTS / Path(request.log).name
    return json.loads(file.read_bytes())[1] if file.exists() else []


def prerequisites(rules: str) -> set[str]:
    """The names in Makefile rules. The linker escapes no space, so each whole line counts as a name too."""
    words = re.findall(r"(?:\\[ #]|\S)+", rules)
    names = {re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words}
    return names | {line.removesuffix("\\").strip() for line in rules.splitlines()}


def _list_file(command: Sequence[str]) -> str | None:
    for word, following in zip(command, [*command[1:], ""], strict=True):
        if found := re.search(r"--dependency-file[=,](.+)", word):
            return found[1]
        if word == "-MF":
            return following
    return None
