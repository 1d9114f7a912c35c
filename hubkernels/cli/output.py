"""Results go to stdout and progress to stderr. Text is never read as markup, nor as escape codes."""

import dataclasses
import json
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from hubkernels.progress import Progress
from hubkernels.text import printable

HEARTBEAT_SECONDS = 15


def print_lines(*lines: object) -> None:
    for line in lines:
        print(printable(str(line)))


def print_json(value: Any) -> None:
    """Dataclasses become objects, and paths and the like become strings."""

    def plain(item: Any) -> Any:
        return vars(item) if dataclasses.is_dataclass(item) else str(item)

    print(json.dumps(value, indent=2, default=plain))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that never wrap or cut a cell, so that names can be copied and piped."""
    lines = [list(header), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def show_progress() -> AbstractContextManager[Progress]:
    """A live display on a terminal. In a log, the current activity at a steady beat."""
    return _live() if sys.stderr.isatty() else logged_progress()


@contextmanager
def _live() -> Iterator[Progress]:
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    spinner = Spinner("dots")

    class Terminal(Progress):
        def note(self, text: str) -> None:
            console.print(printable(text))

        def activity(self, text: str) -> None:
            spinner.update(text=Text(printable(text) or " "))

    with Live(spinner, console=console, transient=True, redirect_stdout=False):
        yield Terminal()


@contextmanager
def logged_progress() -> Iterator[Progress]:
    class Log(Progress):
        current = ""

        def note(self, text: str) -> None:
            print(printable(text), file=sys.stderr, flush=True)

        def activity(self, text: str) -> None:
            self.current = text

    log, finished = Log(), threading.Event()

    def beat() -> None:
        while not finished.wait(HEARTBEAT_SECONDS):
            if log.current:
                log.note(log.current)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield log
    finally:
        finished.set()
