"""Which tensors the operators take. The others go through torch's own functions, which they know."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn, strided

KERNEL_DTYPES = frozenset({torch.float32, torch.float16, torch.bfloat16})
ORDINARY_TYPES = (Tensor, nn.Parameter)
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
# The types whose operators and attributes change nothing.
INERT = {type(None), type(...), bool, int, float, str, torch.Size, torch.dtype, *ORDINARY_TYPES}
_STAND_INS = ("FakeTensor", "FunctionalTensor")  # What torch traces with.


def is_ordinary(tensor: Any) -> bool:
    """Whether the kernels can read it, and nothing else needs to see the call."""
    return (
        type(tensor) in ORDINARY_TYPES
        and tensor.dtype in KERNEL_DTYPES
        and tensor.layout is strided
        and not tensor.is_nested
    )


def is_foreign(tensor: Any) -> bool:
    """Whether it may not know our operators, as a DTensor, a nested tensor and torch.fx's Proxy do not."""
    if not isinstance(tensor, Tensor):
        return tensor is not None
    kind = type(tensor)
    if kind not in ORDINARY_TYPES and not _is_transparent(kind):
        return True
    return tensor.is_nested or tensor.layout is not strided


def is_labelled(kind: type) -> bool:
    """MONAI's images, which only pass their labels on to any result."""
    return kind.__name__ == "MetaTensor" and kind.__module__.startswith("monai.")


def is_inert(value: Any) -> bool:
    return type(value) in INERT or is_labelled(type(value))


def _is_transparent(kind: type) -> bool:
    return is_labelled(kind) or (kind.__name__ in _STAND_INS and kind.__module__.startswith("torch."))


def is_wide(tensor: Tensor) -> bool:
    """Whether its type is one that torch computes in, and the kernels do not."""
    return tensor.dtype == torch.float64 or tensor.is_complex()


def is_tensor_like(value: Any) -> bool:
    return isinstance(value, (Tensor, torch.fx.Proxy))


def widened(tensor: Tensor) -> Tensor:
    """In float32, or its own type if that is wider."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
