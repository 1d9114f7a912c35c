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
from hubkernels.compile.diagnosis import MISSING_HEADER, MISSING_LIBRARY, explain, first_error, without_colour
from hubkernels.compile.jobs import Job
from hubkernels.compile.workspace import open_workspace
from hubkernels.compile.wrappers.input_lists import inputs_of
from hubkernels.errors import CheckError, CompileError
from hubkernels.progress import Progress
from hubkernels.sources.package import Source
from hubkernels.sources.source_files import ORIGIN
from hubkernels.targets.extension import Target
from hubkernels.wheel.abi import Obstacle, Suspect, lacking
from hubkernels.wheel.backend_log import first_real_error
from hubkernels.wheel.remedies import backend_remedy, header_remedy, known_remedy, library_remedy

# An error within a library's macro or template is followed, or preceded, by the line that uses it.
_USE_IN_PACKAGE = re.compile(r"(?m)^([^/\s][^:\n]*:\d+):\d+: +(note: in expansion of|required from here)")
# An error with which a source, a setup.py or nvcc asks for a later CUDA.
_WANTS_NEWER_CUDA = re.compile(
    r"Unsupported gpu architecture|requires PTX ISA|error.*\b(__nv_\w+|cuda::ptx)"
    r"|\b(cu|nv|thrust)\S*: No such file|(?i:\b(cuda|nvcc|toolkit)\b[^/\n]{0,30}\b1[23]\.\d)",
)
# A file that has read a header with such a path may have failed for that reason.
_SUSPECTS: dict[Suspect, str] = {
    "limited API": r"/Python\.h",
    "toolkit": r"/cuda(_runtime_api)?\.h",
    "bridge": r"/(torch/headeronly|pybind11)/",
}


@dataclass(frozen=True)
class Attempt:
    """One run of a package's backend, on a copy of its source."""

    source: Source
    root: Path  # Of the copy.
    shipped: set[Path]  # The files that the package came with.
    log: Path
    session: Path
    target: Target

    def as_known(self, text: str) -> str:
        """The user knows the files by their place in the package, and not in our copy of it."""
        text = re.sub(rf"{re.escape(str(self.root))}/({ORIGIN}\d*/)?", "", text)
        return text.replace(f"{self.source.top_of_copy(self.root)}/", "")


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
    if attempt.target.bridged and (gaps := find_gaps(failed, attempt.target, attempt.as_known)):
        raise lacking(gaps, f"Full log: {attempt.log}")
    raise _job_error(failed[0], attempt, swallowed)


def find_gaps(jobs: Sequence[Job], target: Target, as_known: Callable[[str], str] = str) -> list[bridge.Gap]:
    """What the bridge lacked in the jobs that failed, each once."""
    gaps = [gap for job in jobs if job.code for gap in bridge.find_gaps(as_known(job.read_log()))]
    return [gap for gap in dict.fromkeys(gaps) if target.limited_api or not gap.needs_python]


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
    elif library := MISSING_LIBRARY.search(cause):
        remedy = library_remedy(library[1])
    remedy = f"{remedy} Full log: {attempt.log}" if remedy else error.remedy
    suspects = _suspects(job, first_error(said), attempt) if attempt.target.bridged else set()
    if "bridge" in suspects:
        remedy = f"If this builds with `--abi aten`, the bridge is the cause. {remedy}"
    return Obstacle(suspects, first_error(said).partition("\n")[0], cause, remedy)


def _suspects(job: Job, error: str, attempt: Attempt) -> set[Suspect]:
    """Nothing in an error need show its cause, so only a narrower build can rule each of these out."""
    suspects: set[Suspect] = {"newer toolkit"} if _WANTS_NEWER_CUDA.search(error) else set()
    is_absent = MISSING_HEADER.search(error) or "cannot find -l" in job.read_log()
    if job.starved or is_absent or error.startswith("ptxas"):
        return suspects
    headers = "" if job.request.links else "\n".join(inputs_of(attempt.session, job.request))
    return suspects | {name for name, path in _SUSPECTS.items() if not headers or re.search(path, headers)}


def backend_error(error: BuildBackendException, attempt: Attempt) -> CompileError:
    has_run = isinstance(error.exception, subprocess.CalledProcessError)
    said = attempt.as_known(first_real_error(attempt.log, attempt.root)) if has_run else str(error)
    remedy = backend_remedy(said, attempt.source)
    last_line = said.rpartition("\n")[2]
    suspects: set[Suspect] = {"newer toolkit"} if _WANTS_NEWER_CUDA.search(said) else set()
    return Obstacle(
        suspects, last_line, f"The package's build failed:\n{said}", f"{remedy} Full log: {attempt.log}"
    )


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
