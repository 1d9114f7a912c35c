"""Computes golden vectors from a project's cases, in float64."""

from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hubkernels.golden.case_files import blame, declared
from hubkernels.golden.cases import Case
from hubkernels.golden.compare import same_bits
from hubkernels.golden.tensors import (
    buffer_of,
    copy_views,
    differentiable,
    dtype_name,
    gradients,
    results_of,
    tensors_in,
    track,
    widen,
)
from hubkernels.golden.vectors import Vector, dump_vectors
from hubkernels.release.layout import CASES_FOLDER


def make_golden(project: Path, left_out: Container[Path] = ()) -> bytes | None:
    """The content of golden.safetensors, or None if the project declares no case."""
    vectors = compute_vectors(project / CASES_FOLDER, left_out)
    return dump_vectors(vectors) if vectors else None


def compute_vectors(cases: Path, left_out: Container[Path] = ()) -> list[Vector]:
    """The vectors of a file or folder of cases. They are the same on every run."""
    vectors = []
    with _repeatable():
        for file, case in declared(cases, Case, left_out):
            with blame(file, f"a case of {case.function}"):
                vectors.append(_compute(case))
    return vectors


@contextmanager
def _repeatable() -> Iterator[None]:
    threads, mode = torch.get_num_threads(), torch.get_deterministic_debug_mode()
    torch.set_num_threads(1)  # The order of a sum follows the number of threads.
    torch.set_deterministic_debug_mode("warn")  # Fills the torch.empty of an `out` argument with NaN.
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_deterministic_debug_mode(mode)


def _compute(case: Case) -> Vector:
    given = tuple(case.args), dict(case.kwargs)
    _require_storable(given)
    inputs = tensors_in(given)
    args, kwargs = wide = copy_views(given, lambda buffer: widen(buffer, torch.float64))
    positions = differentiable(given) if case.backward else []
    leaves = track(wide, positions)
    results = results_of(case.reference(*args, **kwargs))

    # Results are stored in float32 where that is enough. It halves the file, and hides the last bits of
    # float64, which differ between CPUs.
    precise = any(tensor.dtype == torch.float64 for tensor in inputs)

    def stored(tensor: Tensor) -> Tensor:
        dtype = torch.float32 if tensor.dtype == torch.float64 and not precise else tensor.dtype
        return tensor.detach().to(dtype, copy=True, memory_format=torch.contiguous_format)

    buffers = {}  # Of the arguments that the reference wrote to.
    for position, (before, after) in enumerate(zip(inputs, tensors_in(wide), strict=True)):
        if not same_bits(widen(buffer_of(before), torch.float64), buffer_of(after)).all():
            buffers[position] = stored(buffer_of(after))
    if not results and not buffers:
        raise ValueError("the reference returns nothing and writes to no argument")

    grad_outputs, grads = {}, {}
    if case.backward:
        outputs = {position: result for position, result in enumerate(results) if result.requires_grad}
        grad_outputs = {position: _grad_output(result) for position, result in outputs.items()}
        found = gradients(list(outputs.values()), leaves, list(grad_outputs.values()))
        grads = dict(zip(positions, map(stored, found), strict=True))

    # A float64 result stands for the type of the arguments. A reference casts a result of any other type.
    floats = list(dict.fromkeys(tensor.dtype for tensor in inputs if tensor.is_floating_point()))
    args, kwargs = copy_views(given)
    return Vector(
        function=case.function,
        label=case.label or ", ".join(f"{dtype_name(each.dtype)}{list(each.shape)}" for each in inputs),
        devices=list(case.devices),
        rtol=case.rtol,
        atol=case.atol,
        args=args,
        kwargs=kwargs,
        results=list(map(stored, results)),
        result_dtypes=[floats if result.dtype == torch.float64 else [result.dtype] for result in results],
        buffers=buffers,
        grad_outputs=grad_outputs,
        grads=grads,
    )


def _grad_output(result: Tensor) -> Tensor:
    """Random multiples of 1/64 below 2, which every 16-bit type holds exactly."""
    steps = torch.randint(-127, 128, result.shape, generator=torch.Generator().manual_seed(0))
    return (steps / 64).bfloat16()


def _require_storable(value: Any) -> None:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            _require_storable(item)
    elif isinstance(value, Tensor):
        if value.device.type != "cpu" or value.is_complex() or value.layout != torch.strided:
            raise TypeError("its tensors must be dense, real and on the CPU")
    elif not isinstance(value, int | float | str | torch.dtype | None):
        raise TypeError(f"an argument of type {type(value).__name__} cannot be stored")
