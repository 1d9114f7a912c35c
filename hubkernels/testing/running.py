"""`test`: builds the variant, starts pytest with our plugin, and judges how that ended."""

import json
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from typing_extensions import Unpack

from hubkernels import errors
from hubkernels.compile.guard import guarded
from hubkernels.errors import UsageError, VerifyError
from hubkernels.golden.results import Result, Verification
from hubkernels.options import ComputeSanitizerTool, DevelopOptions, StrPath, refuse_unknown
from hubkernels.progress import SILENT, Progress
from hubkernels.project.project import load_project
from hubkernels.testing.building import build_to_test
from hubkernels.testing.protocol import VARIABLE, Reply, Task
from hubkernels.testing.tools import Tools, choose_tools
from hubkernels.toolchain.store import using_toolchains

# Two of pytest's exit codes.
_BAD_USAGE = 4
_NO_TESTS = 5

OnStart = Callable[[], object]


@dataclass(frozen=True)
class TestResult:
    __test__ = False  # Or pytest would collect it from a module that imports it.

    variant: str  # Empty if the process ended before it had told us.
    cases: Verification | None  # None if the project has none, or they were left out.
    tests: dict[str, int]  # How many of pytest's "passed", "failed", were "skipped" and so on.
    failures: tuple[str, ...]  # Each reason why the run as a whole has failed.

    @property
    def passed(self) -> bool:
        return not self.failures

    def raise_for_failures(self) -> None:
        if self.failures:
            raise VerifyError("\n".join(self.failures))


def test(
    project: StrPath = ".",
    pytest_args: Sequence[str] = (),
    *,
    build: bool = True,
    cases: bool = True,
    compute_sanitizer: ComputeSanitizerTool | None = None,
    under: str | None = None,
    progress: Progress = SILENT,
    **options: Unpack[DevelopOptions],
) -> TestResult:
    """Build this machine's variant, and run the project's cases and then its pytest tests.

    They run in a new process, in the project's folder, with this process's input and output. A failure or a
    crash is part of the result. `raise_for_failures()` turns it into an exception.

    Args:
        build: False tests what is in build/, if it is from the present source.
        cases: False runs only pytest's tests.
        compute_sanitizer: The tool of NVIDIA's compute-sanitizer to run under.
        under: Any other command to run under, such as "gdb --args".
    """
    return prepare(project, pytest_args, build, cases, compute_sanitizer, under, progress, options).run()


vars(test)["__test__"] = False


@dataclass(frozen=True)
class PreparedRun:
    project: Path
    folder: Path
    pytest_args: Sequence[str]
    cases: bool
    tools: Tools

    def run(self, on_start: OnStart | None = None) -> TestResult:
        command = [*self.tools.command, sys.executable, "-m", "pytest", "-p", "hubkernels.testing.plugin"]
        if self.tools.reports_natively:
            command.append("--capture=sys")  # What pytest captures of native code is lost if that aborts.
        if any(self.project.glob("test*/kernels/__init__.py")):
            # Or pytest would import that folder under the name of the client, which is loaded already.
            command += ["-o", "consider_namespace_packages=true"]
        command += self.pytest_args

        with tempfile.TemporaryDirectory(prefix="hubkernels-") as scratch:
            file = Path(scratch, "reply.json")
            task = Task(str(self.project), str(self.folder), self.cases, str(file))
            environment = {**os.environ, **self.tools.environment, VARIABLE: task.dump()}
            with using_toolchains():  # The sanitizers are among them.
                code = _wait_for(command, environment, self.project, on_start)
            reply = Reply(**json.loads(file.read_bytes())) if file.exists() else Reply()
        return self._judge(reply, code)

    def _judge(self, reply: Reply, code: int) -> TestResult:
        if reply.error:
            kind, cause, remedy = reply.error
            raise getattr(errors, kind, errors.HubkernelsError)(cause, remedy)
        if reply.status == _BAD_USAGE or (reply.status is None and code == _BAD_USAGE):
            raise UsageError("pytest could not start, as it says above.", "It runs in the project's folder.")

        cases = None
        failures = []
        if reply.cases is not None:
            cases = Verification(reply.variant, [Result(**fields) for fields in reply.cases])
            try:
                cases.raise_unless_proven()
            except VerifyError as error:
                failures.append(str(error))
        tests = reply.tests or {}
        if reply.status is None:
            failures.append(
                f"The tests did not finish: their process ended with {_ending(code)}."
                " Any report of why is above."
            )
        elif code not in (0, reply.status):
            failures.append(f"{self.tools.name} ended with {_ending(code)}. See its report above.")

        if reply.failed or reply.stopped or reply.status not in (None, 0, _NO_TESTS):
            counts = ", ".join(f"{count} {outcome}" for outcome, count in tests.items())
            ending = "was stopped before its end" if reply.stopped and not reply.failed else "has failed"
            failures.append(f"pytest {ending}: {counts or 'no test has finished'}.")
        elif reply.status == _NO_TESTS and "deselected" in tests:
            failures.append("pytest's arguments match no test.")
        elif reply.tests is not None and not cases and not tests.keys() & {"passed", "xpassed"}:
            failures.append("No case and no test ran, so nothing is shown. They go in cases/ and tests/.")
        return TestResult(reply.variant, cases, tests, tuple(failures))


def prepare(
    project: StrPath,
    pytest_args: Sequence[str],
    build: bool,
    cases: bool,
    compute_sanitizer: ComputeSanitizerTool | None,
    under: str | None,
    progress: Progress,
    options: DevelopOptions,
) -> PreparedRun:
    """All that comes before the tests, which then have the terminal to themselves."""
    refuse_unknown(options, DevelopOptions)
    if isinstance(pytest_args, str):
        raise UsageError("pytest's arguments must be a list of words.", 'Write them as ["-k", "vmap"].')
    loaded = load_project(project)
    tools = choose_tools(options, compute_sanitizer, under, progress)
    folder = build_to_test(loaded, progress, **options) if build else loaded.root
    return PreparedRun(loaded.root, folder, pytest_args, cases, tools)


def _wait_for(command: list[str], environment: dict[str, str], cwd: Path, on_start: OnStart | None) -> int:
    try:
        with guarded(command, environment, cwd, None) as guard:
            if on_start:
                on_start()
            return guard.process.wait()
    except OSError as error:
        raise UsageError(f"Cannot run {command[0]!r}: {error.strerror}.", "Check its name.") from None


def _ending(code: int) -> str:
    if code - 128 in signal.valid_signals():
        return f"signal {code - 128} ({signal.strsignal(code - 128)})"
    return f"exit status {code}"
