"""Runs a kernel against its golden vectors."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from hubkernels.errors import UsageError, file_errors
from hubkernels.golden.case_files import describe_error
from hubkernels.golden.compare import difference, same_bits
from hubkernels.golden.loading import Kernel, cases_of, locate_to_load, root_of
from hubkernels.golden.reference import compute_vectors
from hubkernels.golden.results import Result, Verification
from hubkernels.golden.tensors import (
    buffer_of,
    copy_views,
    dtype_name,
    gradients,
    named_tensors,
    results_of,
    tensors_in,
    track,
)
from hubkernels.golden.triton_interpreter import interpreting_triton
from hubkernels.golden.vectors import Vector, load_vectors
from hubkernels.progress import SILENT, Progress
from hubkernels.release.layout import GOLDEN_FILE

_FORWARD = "the forward"


def verify(
    target: str | Path = ".",
    *,
    hub: str | Path | None = None,
    version: int | None = None,
    cases: str | Path | None = None,
    device: str | None = None,
    progress: Progress = SILENT,
) -> Verification:
    """Run a folder's kernel, or ORG/NAME on a hub, against its golden vectors, forward and backward.

    A folder without golden vectors is run against its cases. `cases` names others: a file or folder of cases,
    or a file of golden vectors. A wrong result is part of the answer, and `raise_unless_proven()` turns it
    into an exception.
    """
    with file_errors():
        folder = locate_to_load(target, hub, version, progress)
        golden = root_of(folder) / GOLDEN_FILE
        source = golden if golden.exists() and not cases else cases_of(folder, cases)
    progress.activity("Reading the cases")
    vectors = load_vectors(source) if source.suffix == golden.suffix else compute_vectors(source)
    if not vectors:
        raise UsageError(
            f"{cases or folder} has no golden vectors and declares no case.",
            "Yield hubkernels.Case values from cases() in cases/NAME.py, or name such a file with --cases.",
        )
    with file_errors(), interpreting_triton(folder, progress):
        return verify_vectors(Kernel.load(folder), vectors, device, progress)


def verify_vectors(
    kernel: Kernel, vectors: list[Vector], chosen: str | None = None, progress: Progress = SILENT
) -> Verification:
    results = []
    for device in kernel.devices(chosen):
        runs = []
        for vector in vectors:
            if device in vector.devices:
                progress.activity(f"Verifying {vector.function} ({vector.label}) on {device}")
                runs.append(_run(kernel, vector, device))
        # A GPU variant need not serve CPU tensors. If it takes any, it must get them all right.
        unserved = device == "cpu" and kernel.backend != "cpu" and all(raised for _, raised in runs)
        for result, _ in runs:
            results.append(replace(result, status="skipped") if unserved else result)
    progress.activity("")
    return Verification(kernel.variant, results)


def _run(kernel: Kernel, vector: Vector, device: str) -> tuple[Result, bool]:
    """The result, and whether the forward raised."""
    call = _Run(vector, device)
    try:
        with torch.enable_grad(), redirect_stdout(sys.stderr):
            fault = next(call.faults(kernel), None)
    except Exception as error:
        fault = f"{call.stage} raised {describe_error(error)}"
    status: Literal["passed", "failed"] = "failed" if fault else "passed"
    result = Result(vector.function, vector.label, device, bool(vector.grads), status, fault or "")
    return result, call.stage == _FORWARD


class _Run:
    """One vector on one device."""

    def __init__(self, vector: Vector, device: str) -> None:
        self.vector = vector
        self.device = device
        self.stage = "finding the function"  # What it is doing, for the message if that raises.
        arguments = [*named_tensors(vector.args, "args"), *named_tensors(vector.kwargs, "kwargs")]
        self.names = [name for name, _ in arguments]

    def faults(self, kernel: Kernel) -> Iterator[str]:
        vector = self.vector
        function = kernel.function(vector.function)
        self.stage = _FORWARD
        given = vector.args, vector.kwargs
        args, kwargs = copies = copy_views(given, lambda buffer: buffer.to(self.device, copy=True))
        leaves = track(copies, list(vector.grads))
        results = results_of(function(*args, **kwargs))
        if self.device == "cuda":
            torch.cuda.synchronize()
        self.stage = "comparing the results"

        yield from self._result_faults(results)
        for position, (before, after) in enumerate(zip(tensors_in(given), tensors_in(copies), strict=True)):
            yield from self._argument_faults(position, buffer_of(before), buffer_of(after).cpu())
        if vector.grads:
            self.stage = "the backward"
            outputs = [results[position] for position in vector.grad_outputs]
            grad_outputs = list(map(_laid_out_like, outputs, vector.grad_outputs.values()))
            for position, actual in zip(vector.grads, gradients(outputs, leaves, grad_outputs), strict=True):
                yield from self._compare(
                    f"the gradient of {self.names[position]}", actual, vector.grads[position]
                )

    def _result_faults(self, results: list[Tensor]) -> Iterator[str]:
        expected = self.vector.results
        if expected and len(results) != len(expected):
            yield f"it returns {len(results)} results, not {len(expected)}"
        for index, (actual, dtypes) in enumerate(zip(results, self.vector.result_dtypes, strict=False)):
            name = f"result {index}" if len(expected) > 1 else "the result"
            if dtypes and actual.dtype not in dtypes and actual.ndim:
                yield f"{name} is {dtype_name(actual.dtype)}, not {' or '.join(map(dtype_name, dtypes))}"
            yield from self._compare(name, actual, expected[index])

    def _argument_faults(self, position: int, before: Tensor, after: Tensor) -> Iterator[str]:
        name, expected = self.names[position], self.vector.buffers.get(position)
        if expected is None:
            if not same_bits(before, after).all():
                yield f"{name} was written to, and the reference leaves it alone"
            return
        # Apart, so that what fills the gaps of a strided `out` has no say in the tolerance of its values.
        written = ~same_bits(before.to(expected.dtype), expected)
        yield from self._compare(f"what it writes to {name}", after[written], expected[written])
        yield from self._compare(f"the rest of the memory of {name}", after[~written], expected[~written])

    def _compare(self, name: str, actual: Tensor, expected: Tensor) -> Iterator[str]:
        if fault := difference(actual.cpu(), expected, rtol=self.vector.rtol, atol=self.vector.atol):
            yield f"{name} {fault}"


def _laid_out_like(output: Tensor, values: Tensor) -> Tensor:
    return torch.empty_like(output).copy_(values)
