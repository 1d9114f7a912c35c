"""Runs a project's `cases/*.py` to get what they declare."""

import sys
import traceback
from collections.abc import Container, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import TypeVar

import torch

from hubkernels.errors import HubkernelsError, ProjectError, os_errors_as
from hubkernels.golden.cases import Benchmark, Case
from hubkernels.text import printable

Declared = TypeVar("Declared", Case, Benchmark)
_GENERATORS = {Case: "cases", Benchmark: "benchmarks"}
_END = object()


def declared(
    cases: Path, kind: type[Declared], left_out: Container[Path] = ()
) -> Iterator[tuple[Path, Declared]]:
    """Each declaration of a file or folder, with its file.

    Use one before asking for the next: its lambdas may read the variables of the loop that yields it.
    """
    for file in _files(cases):
        if file in left_out:
            continue
        torch.manual_seed(0)
        with blame(file):
            items: Iterator[object] = iter(getattr(_run(file), _GENERATORS[kind], tuple)())
        while True:
            with blame(file):  # Not around the `yield` below: the caller's errors are not the file's.
                item = next(items, _END)
            if item is _END:
                break
            if not isinstance(item, kind):
                raise ProjectError(
                    f"{file}: {_GENERATORS[kind]}() gave a {type(item).__name__}.",
                    f"Yield hubkernels.{kind.__name__} values.",
                )
            yield file, item


@contextmanager
def blame(file: Path, subject: str = "") -> Iterator[None]:
    """Turns an exception from a project's code into an error with its line. What it prints is no result."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except HubkernelsError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(file)]
        parts = [f"{file}{lines[-1] if lines else ''}", subject, describe_error(error)]
        raise ProjectError(": ".join(filter(None, parts)), "Correct that file.") from error


def describe_error(error: BaseException) -> str:
    """One line: torch appends pages of dispatch tables to some of its messages."""
    first_line = str(error).strip().partition("\n")[0]
    return printable(f"{type(error).__name__}: {first_line[:300]}".removesuffix(": "))


def _files(cases: Path) -> list[Path]:
    """A folder that cannot be listed must not pass for an empty one, as it would with `glob`."""
    with os_errors_as(ProjectError, f"Cannot read {cases}", "Make it readable."):
        if not cases.is_dir():
            return [cases] if cases.is_file() else []
        return sorted(file for file in cases.iterdir() if file.match("[!.]*.py"))


def _run(file: Path) -> ModuleType:
    # Not importlib, which would leave bytecode in a release and trust it after a quick edit.
    module = ModuleType(f"hubkernels_cases_{file.stem.replace('.', '_')}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # Dataclasses and torch.compile look a function's module up here.
    exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
    return module
