"""Why a package's build failed, also where the package kept quiet about it."""

import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from build import BuildBackendException

from hubkernels import bridge
from hubkernels.compile.diagnosis import MISSING_HEADER, explain, first_error, without_colour
from hubkernels.compile.jobs import Job
from hubkernels.compile.workspace import open_workspace
from hubkernels.errors import CheckError, CompileError
from hubkernels.progress import Progress
from hubkernels.sources.package import Source
from hubkernels.sources.source_files import ORIGIN
from hubkernels.wheel.abi import BridgeFailure, lacking
from hubkernels.wheel.remedies import header_remedy, known_remedy, submodule_remedy

_MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '([^'.]+)")
# An error within a library's macro or template is followed, or preceded, by the line that uses it.
_USE_IN_PACKAGE = re.compile(r"(?m)^([^/\s][^:\n]*:\d+):\d+: +(note: in expansion of|required from here)")


@dataclass(frozen=True)
class Attempt:
    """One run of a package's backend, on a copy of its source."""

    source: Source
    root: Path  # Of the copy.
    shipped: set[Path]  # The files that the package came with.
    log: Path
    is_bridged: bool

    def as_known(self, text: str) -> str:
        """The user knows the files by their place in the package, and not in our copy of it."""
        text = re.sub(rf"{re.escape(str(self.root))}/({ORIGIN}\d*/)?", "", text)
        return text.replace(f"{self.source.top_of_copy(self.root)}/", "")


def log_tail(log: Path, count: int) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - (1 << 16)))
        text = without_colour(file.read().decode(errors="replace"))
    lines = [line[:400] for line in text.splitlines() if line.strip()]
    return "\n".join(lines[-count:])


def raise_for_failed_job(jobs: Sequence[Job], attempt: Attempt, *, swallowed: bool) -> None:
    """A build may try the compiler out on files of its own making. Those may fail, and the package's not.

    `swallowed` says that the build reported success.
    """
    root, shipped = attempt.root, attempt.shipped
    top = min(root.parent, attempt.source.top_of_copy(root))  # Whichever is further out.

    def is_the_packages(name: str) -> bool:
        path = Path(name)
        if path in shipped:
            return True
        # A probe is usually deleted at once, or else lies in build/ or in a temporary folder.
        is_among_sources = path.is_relative_to(top) and not path.is_relative_to(root / "build")
        return path.exists() and (is_among_sources or not swallowed)

    latest = {job.request.output: job for job in jobs}  # A build may try again with other flags.
    real = {output for output, job in latest.items() if any(map(is_the_packages, job.request.sources))}
    failed = []
    for output, job in latest.items():
        if job.code and (output in real or not real.isdisjoint(job.request.objects)):
            failed.append(job)
    if not failed:
        return
    # The package may have kept them out of its output.
    with attempt.log.open("a", encoding="utf-8", errors="replace") as file:
        for job in failed:
            file.write(f"\n{job.request.label} failed:\n{without_colour(job.read_log())}")
    if attempt.is_bridged and (gaps := find_gaps(failed, attempt.as_known)):
        raise lacking(gaps, f"Full log: {attempt.log}")
    raise _job_error(failed[0], attempt, swallowed)


def find_gaps(jobs: Sequence[Job], as_known: Callable[[str], str] = str) -> list[bridge.Gap]:
    """What the bridge lacked in the jobs that failed, each once."""
    gaps = [gap for job in jobs if job.code for gap in bridge.find_gaps(as_known(job.read_log()))]
    return list(dict.fromkeys(gaps))


def _job_error(job: Job, attempt: Attempt, swallowed: bool) -> CompileError:
    error = explain(job, attempt.log, "")
    cause = attempt.as_known(error.cause)
    said = attempt.as_known(without_colour(job.read_log()))
    if first_error(said).startswith("/") and (use := _USE_IN_PACKAGE.search(said)):
        cause += f"\nThat is reached from {use[1]}."
    if swallowed:
        cause += "\nThe package hid this error, and went on without its extension."
    header, remedy = MISSING_HEADER.search(cause), known_remedy(cause)
    if header and not remedy:
        remedy = header_remedy(header[1], attempt.source)
    remedy = f"{remedy} Full log: {attempt.log}" if remedy else error.remedy
    # Nothing in an error need show that the bridge is its cause, so only ATen itself can rule that out.
    if attempt.is_bridged and not header and not job.starved:
        reason = first_error(said).partition("\n")[0]
        remedy = f"If this builds with `--abi aten`, the bridge is the cause. {remedy}"
        return BridgeFailure(f"through the bridge, {reason}", cause, remedy)
    return CompileError(cause, remedy)


def backend_error(error: BuildBackendException, attempt: Attempt) -> CompileError:
    has_run = isinstance(error.exception, subprocess.CalledProcessError)
    said = log_tail(attempt.log, 12) if has_run else str(error)
    remedy = submodule_remedy(attempt.source) or "Correct that."
    if missing := _MISSING_MODULE.search(said):
        remedy = f"If the build needs {missing[1]}, add its package with `--with`."
    return CompileError(f"The package's build failed:\n{said}", f"{remedy} Full log: {attempt.log}")


@contextmanager
def kept_if_refused(wheel: Path, home: Path, progress: Progress) -> Iterator[None]:
    """A refused wheel shows what is wrong. It stays in the cache until the source's next refusal."""
    try:
        yield
    except (CheckError, CompileError) as error:
        with open_workspace("refused", home, progress) as folder:
            for earlier in folder.glob("*.whl"):
                earlier.unlink()
            kept = shutil.copy(wheel, folder)
        error.reword(error.cause, f"{error.remedy}\nThe refused wheel is kept for inspection: {kept}")
        raise
