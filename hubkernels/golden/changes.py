"""Compares the golden vectors of two releases. It runs no kernel, so it needs no GPU."""

from pathlib import Path

from torch import Tensor

from hubkernels.golden.compare import default_rtol, difference
from hubkernels.golden.tensors import tensors_in
from hubkernels.golden.vectors import Vector, call_key, load_vectors


def changed_results(old: Path | bytes, new: Path | bytes) -> list[str]:
    """The calls that both files hold, and for which `new` expects something that `old` would fail."""
    expected_now = {call_key(vector): vector for vector in load_vectors(new)}
    changes = []
    for was in load_vectors(old):
        now = expected_now.get(call_key(was))
        if now and (change := _change(was, now)):
            changes.append(f"{was.function} ({was.label}): {change}")
    return changes


def _change(was: Vector, now: Vector) -> str | None:
    # Results are stored in a wide type. The tolerance is that of the type which the kernel computes in.
    relative = max((default_rtol(each.dtype) for each in tensors_in((was.args, was.kwargs))), default=None)
    expected_now = _outputs(now)
    for name, expected in _outputs(was).items():
        if name in expected_now:
            actual = expected_now[name]
            tolerance = relative if actual.is_floating_point() else None
            if fault := difference(
                actual, expected, rtol=was.rtol, atol=was.atol, relative=tolerance or None
            ):
                return f"{name} {fault}"
        elif not name.startswith("the gradient"):  # A case may stop testing the backward.
            return f"{name} is gone"
    return None


def _outputs(vector: Vector) -> dict[str, Tensor]:
    named = {f"result {position}": each for position, each in enumerate(vector.results)}
    named |= {f"what it writes to tensor {position}": each for position, each in vector.buffers.items()}
    named |= {f"the gradient of tensor {position}": each for position, each in vector.grads.items()}
    return named
