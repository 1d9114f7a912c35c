"""Writes the Ninja file for a list of steps, and runs it under the supervisor."""

import json
import math
import os
import shlex
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import ninja

from hubkernels.builder.step import SourceError, Step
from hubkernels.compile import turn
from hubkernels.compile.diagnosis import blames_source, explain
from hubkernels.compile.jobs import Job
from hubkernels.compile.launcher import clean_environment
from hubkernels.compile.processes import python_script
from hubkernels.compile.supervisor import Supervisor
from hubkernels.compile.workspace import PEAKS, PRIVATE
from hubkernels.errors import CompileError
from hubkernels.progress import Progress
from hubkernels.project.settings import Settings

_NINJA_FILE = f"{PRIVATE}/build.ninja"
_NINJA = [str(Path(ninja.BIN_DIR) / "ninja"), "-f", _NINJA_FILE]
# Python and the launcher are named in the scripts `turn` and `launch`, and not here, because Ninja runs a
# step again when its command changes.
_RULES = f"""\
builddir = {PRIVATE}
rule compile
  command = exec /bin/sh {PRIVATE}/turn $request /bin/sh {PRIVATE}/launch $arguments
  description = $out
  depfile = $out.d
  deps = gcc
rule link
  command = exec /bin/sh {PRIVATE}/turn $request $arguments
  description = $out
"""
# sccache probes nvcc from another folder, where the relative path of its host compiler leads nowhere.
_ABSOLUTE_CCBIN = """\
before=
for word; do
  shift
  case $before in -ccbin) word=$PWD/$word;; esac
  before=$word
  set -- "$@" "$word"
done
"""
_HEADER_REMEDY = "Put {header} into the project, with its folder in `include` of build.toml."


class _NinjaSupervisor(Supervisor):
    def __init__(
        self, steps: Sequence[Step], settings: Settings, workspace: Path, progress: Progress, keep_going: bool
    ) -> None:
        super().__init__(settings, workspace / PEAKS, progress)
        self.total = len(steps)
        self.rejected: SourceError | None = None  # The first error in the source, with the logs of all.
        self._commands = {step.output: step.command for step in steps}
        self._verbose, self._keep_going = settings.verbose, keep_going

    def on_finish(self, job: Job) -> None:
        if self._verbose:
            self.progress.note(
                f"{shlex.join(self._commands.get(job.request.output, ()))}\n{job.read_log()}".rstrip()
            )

    def on_failure(self, job: Job) -> None:
        error = explain(job, Path(job.request.log), _HEADER_REMEDY)
        if not blames_source(job):
            raise error
        self.rejected = self.rejected or SourceError(error.cause, error.remedy)
        self.rejected.logs[job.request.output] = job.read_log()
        if not self._keep_going:
            raise self.rejected


def run_steps(
    steps: Sequence[Step],
    workspace: Path,
    settings: Settings,
    launcher: list[str],
    progress: Progress,
    keep_going: bool,
    variables: Mapping[str, str],
    *,
    spread: bool = True,
) -> None:
    """Runs those that are stale, and raises if one fails. With `spread`, one file may use several cores."""
    (workspace / _NINJA_FILE).write_bytes(os.fsencode(_render(steps)))
    (workspace / PRIVATE / "turn").write_bytes(python_script(turn.__name__))
    (workspace / PRIVATE / "launch").write_bytes(_launch_script(launcher))
    # In this mode ccache takes the compiler's list of headers, so a miss costs no extra preprocessing.
    environment = {"CCACHE_DEPEND": "1", **clean_environment(workspace), **variables}
    stale = _stale(steps, workspace, environment)
    if not stale:
        return

    if settings.verbose:
        progress.note(f"The commands run in {workspace}")
    supervisor = _NinjaSupervisor(stale, settings, workspace, progress, keep_going)
    needs = {step: supervisor.peaks.need(step.output, step.memory) for step in stale}
    command = [*_NINJA, f"-j{supervisor.width(list(needs.values()))}", f"-k{0 if keep_going else 1}"]
    threads = _nvcc_threads(needs, supervisor) if spread else 1
    if threads > 1:  # The object is the same, so the flag stays out of what Ninja and ccache compare.
        environment["NVCC_APPEND_FLAGS"] = f"--threads={threads}"
    log = workspace / PRIVATE / "ninja.log"
    try:
        with log.open("wb") as output:
            code = supervisor.run(command, environment, workspace, output)
    except CompileError:
        if threads == 1 or not any(job.starved for job in supervisor.finished):
            raise
        progress.note("Trying again with one architecture at a time, which needs less memory")
        return run_steps(steps, workspace, settings, launcher, progress, keep_going, variables, spread=False)
    if supervisor.rejected:
        raise supervisor.rejected
    if code:
        raise _ninja_error(log.read_text("utf-8", errors="replace"), workspace)


def _nvcc_threads(needs: Mapping[Step, int], supervisor: Supervisor) -> int:
    """How many architectures of one file to compile at once, if there are fewer .cu files than cores."""
    of_cuda = [need for step, need in needs.items() if step.architectures > 1]
    if not of_cuda:
        return 1
    return max(1, min(math.ceil(supervisor.jobs / len(of_cuda)), supervisor.memory // sum(of_cuda)))


def _render(steps: Iterable[Step]) -> str:
    """Outputs are plain names of ours. A source reaches Ninja through the compiler's list of dependencies."""
    text = [_RULES]
    for step in steps:
        request = turn.TurnRequest(step.label, step.output, f"{step.output}.log", step.memory, step.links)
        rule = "link" if step.links else "compile"
        text.append(f"build {step.output}: {rule} {' '.join(step.objects)}\n")
        text.append(f"  request = {_escape([json.dumps(request)])}\n")
        text.append(f"  arguments = {_escape(step.command)}\n")
    return "".join(text)


def _escape(words: Sequence[str]) -> str:
    text = shlex.join(words)
    if "\n" in text or "\r" in text:  # Only the project's own path can bring one in, in a debug build.
        raise CompileError("The project's path has a line break, which Ninja cannot take.", "Rename it.")
    return text.replace("$", "$$")


def _launch_script(launcher: list[str]) -> bytes:
    script = f'exec {shlex.join(launcher)} "$@"\n'
    if launcher and Path(launcher[0]).name != "ccache":
        script = _ABSOLUTE_CCBIN + script
    return os.fsencode(script)


def _stale(steps: Sequence[Step], workspace: Path, environment: dict[str, str]) -> list[Step]:
    """A dry run prints the description of each step that would run, which is its output."""
    dry_run = subprocess.run(
        [*_NINJA, "-n"], cwd=workspace, env=environment, capture_output=True, text=True, errors="replace"
    )
    if dry_run.returncode:
        raise _ninja_error(dry_run.stderr, workspace)
    outputs = set(dry_run.stdout.splitlines())
    return [step for step in steps if step.output in outputs]


def _ninja_error(log: str, workspace: Path) -> CompileError:
    """For when no compiler is to blame."""
    said = "\n".join(line[:400] for line in log.splitlines()[-3:]) or "It was killed."
    return CompileError(f"Ninja stopped. {said}", f"Build again. If it stays, delete {workspace}.")
