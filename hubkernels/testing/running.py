"""`test`: builds the variant, starts pytest with our plugin, and judges how that ended."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from typing_extensions import Unpack

from hubkernels import errors
from hubkernels.compile.guard import guarded
from hubkernels.errors import UsageError, VerifyError, os_errors_as
from hubkernels.fresh_process import ending
from hubkernels.golden.results import Result, Verification
from hubkernels.options import ComputeSanitizerTool, SourceDevelopOptions, Sources, refuse_unknown
from hubkernels.porting.commands import reach
from hubkernels.progress import SILENT, Progress
from hubkernels.project.project import load_project
from hubkernels.testing.building import build_to_test
from hubkernels.testing.protocol import VARIABLE, Reply, Task
from hubkernels.testing.tools import Tools, choose_tools
from hubkernels.toolchain.store import using_toolchains

# Two of pytest's exit codes.
_BAD_USAGE = 4
_NO_TESTS = 5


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
    project: Sources = ".",
    pytest_args: Sequence[str] = (),
    *,
    build: bool = True,
    cases: bool = True,
    compute_sanitizer: ComputeSanitizerTool | None = None,
    under: str | None = None,
    progress: Progress = SILENT,
    before_run: Callable[[], object] = lambda: None,
    **options: Unpack[SourceDevelopOptions],
) -> TestResult:
    """Build this machine's variant, and run the project's cases and then its pytest tests.

    They run in a new process, in the project's folder, with this process's input and output. A failure or a
    crash is part of the result. `raise_for_failures()` turns it into an exception. `project` may also be what
    `build_wheel` takes, and then a copy of its tests runs against the kernel that is made from it.

    Args:
        build: False tests what is in build/, if it is from the present source.
        cases: False runs only pytest's tests.
        compute_sanitizer: The tool of NVIDIA's compute-sanitizer to run under.
        under: Any other command to run under, such as "gdb --args".
        before_run: It is called after the build. From then on, the tests have the terminal to themselves.
    """
    refuse_unknown(options, SourceDevelopOptions)
    if isinstance(pytest_args, str):
        raise UsageError("pytest's arguments must be a list of words.", 'Write them as ["-k", "vmap"].')
    reached = reach(project, options, progress, "this machine")
    loaded = load_project(reached.root)
    tools = choose_tools(options, compute_sanitizer, under, progress)
    folder = loaded.root
    if build and not reached.is_built:
        folder = build_to_test(loaded, progress, **reached.options)
    before_run()
    with tempfile.TemporaryDirectory(prefix="hubkernels-") as scratch:
        file = Path(scratch, "reply.json")
        code = _run_pytest(Task(str(loaded.root), str(folder), cases, str(file)), tools, pytest_args)
        return _judge(Reply(**json.loads(file.read_bytes())) if file.exists() else Reply(), code, tools)


vars(test)["__test__"] = False


def _run_pytest(task: Task, tools: Tools, arguments: Sequence[str]) -> int:
    command = [*tools.command, sys.executable, "-m", "pytest", "-p", "hubkernels.testing.plugin"]
    if tools.reports_natively:
        command.append("--capture=sys")  # What pytest captures of native code is lost if that aborts.
    if any(Path(task.project).glob("test*/kernels/__init__.py")):
        # Or pytest would import that folder under the name of the client, which is loaded already.
        command += ["-o", "consider_namespace_packages=true"]
    environment = {**os.environ, **tools.environment, VARIABLE: task.dump()}
    with (
        using_toolchains(),  # The sanitizers are among them.
        os_errors_as(UsageError, f"Cannot run {command[0]!r}", "Check its name."),
        guarded([*command, *arguments], environment, Path(task.project), None) as guard,
    ):
        return guard.process.wait()


def _judge(reply: Reply, code: int, tools: Tools) -> TestResult:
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
            f"The tests did not finish: their process ended with {ending(code)}. Any report of why is above."
        )
    elif code not in (0, reply.status):
        failures.append(f"{tools.name} ended with {ending(code)}. See its report above.")

    if reply.failed or reply.stopped or reply.status not in (None, 0, _NO_TESTS):
        counts = ", ".join(f"{count} {outcome}" for outcome, count in tests.items())
        fate = "was stopped before its end" if reply.stopped and not reply.failed else "has failed"
        failures.append(f"pytest {fate}: {counts or 'no test has finished'}.")
    elif reply.status == _NO_TESTS and "deselected" in tests:
        failures.append("pytest's arguments match no test.")
    elif reply.tests is not None and not cases and not tests.keys() & {"passed", "xpassed"}:
        failures.append("No case and no test ran, so nothing is shown. They go in cases/ and tests/.")
    return TestResult(reply.variant, cases, tests, tuple(failures))
