"""Times a kernel beside the memory floor, eager torch, torch.compile and other kernels."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import torch

from hubkernels.benchmark.report import COMPILE, EAGER, FLOOR, KERNEL, BenchReport, Row
from hubkernels.benchmark.timing import CpuTimer, CudaTimer
from hubkernels.benchmark.workload import Function, Workload
from hubkernels.errors import UsageError, file_errors
from hubkernels.golden.case_files import blame, declared, describe_error
from hubkernels.golden.cases import Benchmark, Pass
from hubkernels.golden.loading import Kernel, cases_of, locate_to_load
from hubkernels.options import Texts, words
from hubkernels.progress import SILENT, Progress


def bench(
    target: str | Path = ".",
    *,
    hub: str | Path | None = None,
    version: int | None = None,
    against: Sequence[str | Path] = (),
    cases: str | Path | None = None,
    device: str | None = None,
    functions: Texts = None,
    labels: Sequence[str] = (),
    passes: Texts = None,
    compile_budget: float = 600,
    trust_remote_code: bool = False,
    progress: Progress = SILENT,
    after_row: Callable[[BenchReport], None] = lambda report: None,
) -> BenchReport:
    """Time a folder's kernel, or ORG/NAME on a hub. `against` names other kernels with the same functions.

    The filters are globs for functions, and parts or globs of labels. No compilation starts once
    torch.compile has used `compile_budget` seconds. `after_row` sees the report grow, so that a run which is
    cut short keeps what it measured. `trust_remote_code` is for the kernels that `target` depends on.
    """
    functions, passes = words(functions, "functions"), words(passes, "passes")
    # A path or a label can hold commas and spaces, so one text is one item.
    against = [against] if isinstance(against, str | Path) else against
    labels = [labels] if isinstance(labels, str) else labels
    with file_errors():
        folder = locate_to_load(target, hub, version, progress)
        source, kernel = cases_of(folder, cases), Kernel.load(folder, trust_remote_code)
        kernels = {KERNEL: kernel}
        for name in against:
            kernels[_column(str(name))] = Kernel.load(locate_to_load(name, hub, None, progress))
    runner = _Runner(kernels, kernel.devices(device)[0], compile_budget, progress)
    software = f"torch {torch.__version__}"
    contenders = [FLOOR, *kernels, EAGER, COMPILE]
    report = BenchReport(
        kernel.name, kernel.variant, runner.device, runner.timer.hardware, software, contenders, []
    )

    offered = []
    for file, benchmark in declared(source, Benchmark):
        if runner.device not in benchmark.devices:
            continue
        offered.append(f"  {benchmark.function}: {benchmark.label} ({', '.join(benchmark.passes)})")
        chosen = [timed for timed in benchmark.passes if _matches(timed, passes)]
        if chosen and _matches(benchmark.function, functions) and _matches(benchmark.label, labels, "*"):
            for row in runner.rows(file, benchmark, chosen):
                report.rows.append(row)
                times = ", ".join(f"{name} {time:.2f}" for name, time in row.microseconds.items())
                progress.note(f"{row.title}, {row.label}: {times or 'not timed'}")
                after_row(report)
    progress.activity("")
    if not offered:
        raise UsageError(
            f"{source} declares no benchmark for the device {runner.device}.",
            "Yield hubkernels.Benchmark values from benchmarks() in cases/NAME.py, or give --cases.",
        )
    if not report.rows:
        raise UsageError("No benchmark matches the filters.", "\n".join(["These are declared:", *offered]))
    return report


def _matches(text: str, patterns: Sequence[str], padding: str = "") -> bool:
    def plain(words: str) -> str:  # Few keyboards have the sign of "32 × 128".
        return words.replace("×", "x")

    return not patterns or any(
        each == text or fnmatchcase(plain(text), padding + plain(each) + padding) for each in patterns
    )


def _column(name: str) -> str:
    """A folder may have the name of a built-in contender."""
    return f"./{name}" if name in (FLOOR, KERNEL, EAGER, COMPILE) else name


class _Runner:
    """Checks and times every contender on one device."""

    def __init__(
        self, kernels: dict[str, Kernel], device: str, compile_budget: float, progress: Progress
    ) -> None:
        self.device = device
        self.timer = CudaTimer() if device == "cuda" else CpuTimer()
        self._kernels = kernels
        self._compiles = compile_budget > 0
        self._compile_seconds_left = compile_budget
        self._progress = progress

    def rows(self, file: Path, benchmark: Benchmark, passes: list[Pass]) -> Iterator[Row]:
        for timed in passes:
            subject = f"{benchmark.function}, {timed}, {benchmark.label}"
            self._progress.activity(f"Timing {subject}")
            with blame(file, subject), self.timer.session(), torch.set_grad_enabled(timed != "forward"):
                try:
                    row = self._row(benchmark, timed)
                except torch.OutOfMemoryError as error:
                    row = Row(
                        benchmark.function, benchmark.label, timed, 0, {}, {KERNEL: describe_error(error)}
                    )
            yield row

    def _row(self, benchmark: Benchmark, timed: Pass) -> Row:
        torch.manual_seed(0)
        workload = Workload(benchmark, timed, benchmark.inputs(torch.device(self.device)))
        notes: dict[str, str] = {}
        if calls := workload.floor_calls():
            with _noting(notes, FLOOR):
                self.timer.add(FLOOR, calls)
        for name, kernel in self._kernels.items():
            with _noting(notes, name):
                function = _bind(benchmark, kernel.function(benchmark.function))
                if fault := workload.fault(function):
                    notes[name] = fault
                else:
                    self.timer.add(name, workload.calls(function))
        with _noting(notes, EAGER):
            self.timer.add(EAGER, workload.calls(workload.eager))
        if self._compile_seconds_left > 0:
            with _noting(notes, COMPILE):
                self._add_compiled(workload)
        elif self._compiles:
            notes[COMPILE] = "skipped, because --compile-budget is spent"
        return Row(benchmark.function, benchmark.label, timed, workload.bytes, self.timer.measure(), notes)

    def _add_compiled(self, workload: Workload) -> None:
        from torch._functorch import config

        start = time.monotonic()
        try:
            torch.compiler.reset()  # After eight shapes of one function, it would silently run eager.
            # A backward that overwrites what its forward saved cannot run twice.
            with config.patch(donated_buffer=False):
                self.timer.add(COMPILE, workload.calls(torch.compile(workload.eager, dynamic=False)))
        finally:
            self._compile_seconds_left -= time.monotonic() - start


def _bind(benchmark: Benchmark, function: Function) -> Function:
    call = partial(benchmark.call, function) if benchmark.call else function
    return partial(call, **benchmark.kwargs)


@contextmanager
def _noting(notes: dict[str, str], name: str) -> Iterator[None]:
    """A contender that fails loses its own cell, and no more."""
    try:
        yield
    except Exception as error:
        notes[name] = describe_error(error)
