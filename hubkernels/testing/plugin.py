"""The pytest plugin: loads the kernel, runs its cases before the tests, and answers to `test`.

It all happens in pytest's process, so that torch is imported once and a debugger or sanitizer sees it all.
Under a plain `pytest`, the plugin builds the variant itself and leaves the cases out.
"""

import json
import os
import sys
import tempfile
import traceback
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from types import ModuleType

import pytest

from hubkernels.errors import HubkernelsError, ProjectError
from hubkernels.golden.loading import Kernel
from hubkernels.golden.reference import compute_vectors
from hubkernels.golden.triton_interpreter import interpreting_triton
from hubkernels.golden.verification import verify_vectors
from hubkernels.progress import Progress
from hubkernels.project.project import load_project
from hubkernels.release.layout import CASES_FOLDER
from hubkernels.testing.importing import expose
from hubkernels.testing.protocol import VARIABLE, Reply, Task
from hubkernels.text import printable

_TEST_FOLDERS = ("tests", "test")
_OUTCOMES = ("passed", "failed", "error", "skipped", "xfailed", "xpassed", "deselected")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Under `test` we are here before the project's conftest.py, which may import the kernel."""
    _start(early_config)


def pytest_configure(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin(_Run.NAME):
        _start(config)
    config.addinivalue_line("markers", "kernels_ci: the tests that kernel-builder's CI runs")


@pytest.fixture(scope="session")
def kernel(pytestconfig: pytest.Config) -> ModuleType:
    """The project's kernel, as `get_kernel` gives it."""
    run = pytestconfig.pluginmanager.get_plugin(_Run.NAME)
    assert isinstance(run, _Run)
    return run.kernel.module


class _Stderr(Progress):
    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    def note(self, text: str) -> None:
        capture = self.config.pluginmanager.get_plugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            print(printable(text), file=sys.stderr, flush=True)


def _start(config: pytest.Config) -> None:
    progress = _Stderr(config)
    try:
        task = Task.of_environment() or _own_task(config, progress)
    except HubkernelsError as error:
        raise pytest.UsageError(printable(str(error))) from None
    # The workers of `pytest -n` load the same variant, and leave the cases and the reply to this process.
    os.environ[VARIABLE] = replace(task, cases=False, reply_file=None).dump()
    config.pluginmanager.register(_Run(task, config, progress), _Run.NAME)


def _own_task(config: pytest.Config, progress: Progress) -> Task:
    from hubkernels.testing.building import build_to_test  # Under `test`, this process is spared the import.

    first = config.invocation_params.dir / config.args[0].partition("::")[0]
    for folder in (first, *first.parents):
        if (folder / "build.toml").exists():
            project = load_project(folder)
            return Task(str(project.root), str(build_to_test(project, progress)))
    raise ProjectError(f"There is no build.toml in {first} or above.", "Run pytest in a kernel's project.")


class _Run:
    NAME = "hubkernels-run"

    def __init__(self, task: Task, config: pytest.Config, progress: Progress) -> None:
        self.task = task
        self.reply = Reply()
        stack = ExitStack()
        config.add_cleanup(stack.close)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hubkernels-")))
        with self._ending_on_errors():
            self.project = load_project(task.project)
            stack.enter_context(interpreting_triton(Path(task.folder), progress))
            self.kernel = Kernel.load(Path(task.folder))
            self.reply.variant = self.kernel.variant
            expose(self.kernel.module, self.project.manifest.general, scratch, progress)

    def pytest_configure(self, config: pytest.Config) -> None:
        """Left alone, pytest would also collect the sources, the benchmarks and what they vendor."""
        if config.args_source == pytest.Config.ArgsSource.INVOCATION_DIR:
            folders = [config.invocation_params.dir / name for name in _TEST_FOLDERS]
            config.args = [str(folder) for folder in folders if folder.is_dir()] or config.args
        config.addinivalue_line("norecursedirs", "torch-ext")
        config.addinivalue_line("norecursedirs", "build.kept")

    def pytest_report_header(self) -> str:
        return f"kernel: {self.kernel.name} ({self.kernel.variant})"

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if not self.task.cases or session.config.option.collectonly:
            return
        with self._ending_on_errors():
            vectors = compute_vectors(self.project.root / CASES_FOLDER)
            if not vectors:
                return
            verification = verify_vectors(self.kernel, vectors)
        self.reply.cases = [asdict(result) for result in verification.results]
        for result in verification.results:
            if result.status == "failed":
                print(printable(f"FAILED case {result}"))
        print(f"cases of {verification.summary}", flush=True)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.reply.failed |= report.failed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reply.failed |= report.failed

    def pytest_keyboard_interrupt(self) -> None:
        self.reply.stopped = True

    def pytest_internalerror(self) -> None:
        self.reply.stopped = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.config.option.collectonly:
            return
        reports = getattr(session.config.pluginmanager.get_plugin("terminalreporter"), "stats", {})
        self.reply.tests = {name: len(reports[name]) for name in _OUTCOMES if name in reports}

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self) -> Generator[None, int, int]:
        status = yield
        self.reply.status = int(status)
        self._write_reply()
        return status

    @contextmanager
    def _ending_on_errors(self) -> Iterator[None]:
        try:
            yield
        except HubkernelsError as error:
            if not self.task.reply_file:
                raise pytest.UsageError(printable(str(error))) from None
            if error.__cause__:
                traceback.print_exception(error.__cause__)  # The author needs the line.
            self.reply.error = (type(error).__name__, error.cause, error.remedy)
            self._write_reply()
            raise SystemExit(error.exit_code) from None

    def _write_reply(self) -> None:
        if self.task.reply_file:
            Path(self.task.reply_file).write_text(json.dumps(asdict(self.reply)))
