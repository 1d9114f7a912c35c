"""In the variant that has no binary, the same operators are defined in plain torch."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from ._ops import add_op_namespace_prefix, ops

# Whether this is a compiled variant, whose binary has defined the operators.
COMPILED = hasattr(ops, "gelu_and_mul")

_library = torch.library.Library(add_op_namespace_prefix("").rstrip(":"), "FRAGMENT")


def define(schema: str, function: Callable[..., Any]) -> None:
    """Give an operator the binary's `schema`, and `function` as its body on every device."""
    _library.impl(_library.define(schema), function, "CompositeExplicitAutograd")


if not COMPILED:
    warnings.warn(
        f"activation has no binary for torch {torch.__version__} on this machine, so it takes its slow path"
        " in plain torch. The fast kernels need Linux, torch 2.10 or later, and CUDA or the CPU.",
        stacklevel=1,
    )
