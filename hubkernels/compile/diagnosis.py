"""Why a compiler failed, from its log."""

import re
from pathlib import Path

from hubkernels.compile.jobs import Job, size
from hubkernels.errors import CompileError

_ERROR = re.compile(
    r"[:;] (fatal |catastrophic |internal compiler )?error\b|^\S+ +(error|fatal) +:"
    r"|undefined reference|multiple definition",
    re.IGNORECASE,
)
_OUT_OF_MEMORY = re.compile(
    r"Killed signal|due to signal 9|signal 9 \[Killed\]|^Killed$|error code 137|virtual memory exhausted"
    r"|: out of memory|error *: (out of memory|Memory allocation failure)",
    re.IGNORECASE,
)
_IN_SOURCE = re.compile(r"[:(]\d+\)?: (fatal |catastrophic )?error\b")
MISSING_HEADER = re.compile(r"fatal error: (\S+): No such file")
MISSING_LIBRARY = re.compile(r"cannot find -l([^\s:]+).*")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")  # Packages pass -fdiagnostics-color=always.
_CONTEXT_LINES = 4
_KILLED = 137  # The exit code after SIGKILL, which is what the system sends when memory runs out.
_WIDTH = 400


def without_colour(log: str) -> str:
    return _COLOUR.sub("", log)


def ran_out_of_memory(log: str, code: int) -> bool:
    messages = [line for line in without_colour(log).splitlines() if not _quotes_source(line)]
    return code == _KILLED or any(_OUT_OF_MEMORY.search(line) for line in messages)


def first_error(log: str) -> str:
    """With the indented lines that show its place. If there is none to be found, the end of the log."""
    lines = list(map(_shortened, log.strip().splitlines()))
    start = next((index for index, line in enumerate(lines) if _is_error(line)), None)
    if start is None:
        return "\n".join(lines[-_CONTEXT_LINES:]) or "The compiler printed nothing."
    shown = [lines[start]]
    for line in lines[start + 1 : start + 1 + _CONTEXT_LINES]:
        if not _quotes_source(line) and "caused by" not in line:
            break
        shown.append(line)
    return "\n".join(shown)


def blames_source(job: Job) -> bool:
    """Whether it failed for a line of code, and not for this machine's memory or disk."""
    said = without_colour(job.read_log())
    return not job.starved and "No space left" not in said and bool(_IN_SOURCE.search(said))


def explain(job: Job, log: Path, header_remedy: str) -> CompileError:
    """The error for a failed job. `header_remedy` is the front end's advice for a missing {header}."""
    label, said = job.request.label, without_colour(job.read_log())
    if job.starved:
        return CompileError(
            f"{label} ran out of memory even alone, at {size(job.peak)} or more.",
            f"Build on a machine with more memory, or split the file. Full log: {log}",
        )
    error, remedy = first_error(said), "Correct that and build again."
    if header := MISSING_HEADER.search(error):
        remedy = header_remedy.format(header=header[1])
    elif library := MISSING_LIBRARY.search(said):
        error = library[0]
        remedy = f"The library {library[1]} is not in the package, torch or CUDA, so users would lack it."
    elif "No space left" in said:
        remedy = "Free some space (`hubkernels cache prune`), or move the cache with HUBKERNELS_CACHE."
    action = label if job.request.links else f"compile {label}"  # A link's label begins with "link".
    return CompileError(f"Cannot {action}:\n{error}", f"{remedy} Full log: {log}")


def _shortened(line: str) -> str:
    """The linker names the function first, and a template's name can be longer than all that we show."""
    return re.sub(r":\(\.[^\s()]{100,}\)", "", line)[:_WIDTH]


def _quotes_source(line: str) -> bool:
    return line.startswith(" ")


def _is_error(line: str) -> bool:
    """The text of a warning may hold the word "error", so only what comes before it is searched."""
    return not _quotes_source(line) and bool(_ERROR.search(line.partition(": warning")[0]))
