"""Finds the error that ended a package's build, among all that its backend and their tools have printed."""

import re
from itertools import takewhile
from pathlib import Path

from hubkernels.compile.diagnosis import without_colour

_WIDTH, _CONTEXT_LINES, _TAIL_LINES = 400, 4, 12
# How Ninja, Make, CMake, Meson, Cargo, Cython and a shell begin an error, and gcc with no input.
_TOOL_ERROR = re.compile(
    r"(?m)^(ninja: (error|fatal):|\S*make(\[\d+\])?: \*\*\* No |CMake Error|\S*meson\.build:[\d:]+ ERROR:"
    r"|error\[E\d+\]:|\S+\.p(yx|xd):\d+:\d+: |\S*sh: .*: (command )?not found"
    r"|(\S*(cc1|cc1plus|gcc|g\+\+)): (fatal )?error: .*No such file).*"
)
_TRACEBACK = re.compile(r"(?m)^Traceback \(most recent call last\):\n((?: .*\n)+)(\S.*)")
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
# These only say that another program has failed.
_ECHO = re.compile(
    r"CalledProcessError|non-zero exit|Error compiling objects|(?i:command .* failed|(build|cmake).* failed)"
    r"|CompileError|build stopped"
)


def log_tail(log: Path, count: int) -> str:
    return "\n".join(_lines(_end_of(log))[-count:])


def first_real_error(log: Path, source: Path) -> str:
    """The build's own last words, unless they only echo a tool's error. `source` has the package's scripts.

    An earlier error may be harmless, since many a setup.py tries tools out.
    """
    text = _end_of(log)
    last_words = "\n".join(_lines(text)[-_TAIL_LINES:])
    *_, traceback = None, *_TRACEBACK.finditer(text)
    # An exception that the build has printed and survived is not at the end.
    if traceback and len(_lines(text[traceback.end() :])) < _TAIL_LINES:
        last_words = "\n".join(_lines(text[traceback.start(2) :]))
        own = [
            f"{file}:{line}"
            for file, line in _FRAME.findall(traceback[1].replace('"<string>"', f'"{source}/setup.py"'))
            if Path(file).is_relative_to(source)
        ]
        if not _ECHO.search(last_words):
            return f"{own[-1]}: {last_words}" if own else last_words
    if _ECHO.search(last_words) and (error := _TOOL_ERROR.search(text)):
        first, *rest = _lines(text[error.start() :])[: 1 + _CONTEXT_LINES]
        return "\n".join([first, *takewhile(lambda line: line.startswith(" "), rest)])
    return last_words


def _end_of(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - (1 << 20)))
        return without_colour(file.read().decode(errors="replace"))


def _lines(text: str) -> list[str]:
    return [line[:_WIDTH] for line in text.splitlines() if line.strip()]
