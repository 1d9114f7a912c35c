"""Activations and gated activations, for float32, float16 and bfloat16 on the CPU and CUDA.

`fn(x)` returns a new tensor. `fn(out, x)` fills `out` and returns it. Both are differentiable, and the
backward keeps only x.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd.forward_ad import unpack_dual
from torch.autograd.graph import increment_version
from torch.compiler import is_compiling, is_dynamo_compiling

from ._activation_ops import BARE_OPS
from ._activation_plain import FORMULAS, check_like, formula
from ._ops import ops

__all__ = [
    "fatrelu_and_mul",
    "gated_activation",
    "gelu",
    "gelu_and_mul",
    "gelu_fast",
    "gelu_new",
    "gelu_quick",
    "gelu_tanh",
    "gelu_tanh_and_mul",
    "mul_and_silu",
    "silu",
    "silu_and_mul",
]

# Our names, and those that transformers' configurations have for the same functions.
_NAMES = {name: name for name in FORMULAS} | {
    "swish": "silu",
    "gelu_pytorch_tanh": "gelu_tanh",
    "quick_gelu": "gelu_quick",
}


def _new(name: str, x: Any, threshold: float) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(f"x must be a tensor, not {type(x).__name__}: call {name}(x) or {name}(out, x)")
    if unpack_dual(x).tangent is not None:  # An op would drop it silently.
        return formula(name, threshold, x)
    # A traced graph may be trained later, whatever the example's inputs required.
    if (x.requires_grad and is_grad_enabled()) or is_compiling():
        return ops.activate.default(x, name, threshold)
    return ops.activate_no_grad.default(x, name, threshold)


def _call(name: str, out: Any, x: Any, threshold: float = 0.0) -> Tensor:
    if out is None or x is None:
        return _new(name, out if x is None else x, threshold)
    try:
        tracked = x.requires_grad or out.requires_grad
    except AttributeError:
        raise TypeError(
            f"out and x must be tensors, not {type(out).__name__} and {type(x).__name__}"
        ) from None
    if tracked and is_grad_enabled():
        result = _new(name, x, threshold)
        check_like(out, "out", result.shape, x, "x")
        return out.copy_(result)
    tracing = is_dynamo_compiling()
    op = getattr(ops, name) if tracing else BARE_OPS[name]
    if name == "fatrelu_and_mul":
        op(out, x, threshold)
    else:
        op(out, x)
    if not tracing:
        increment_version(out)  # So that autograd notices if it had saved the old values.
    return out


def silu_and_mul(out: Tensor | None = None, x: Tensor | None = None) -> Tensor:
    """SwiGLU: silu(x[..., :d]) * x[..., d:].

    Call it as `silu_and_mul(x)` or `silu_and_mul(out, x)`. x is (..., 2d) and the result (..., d).
    """
    return _call("silu_and_mul", out, x)


def mul_and_silu(out: Tensor | None = None, x: Tensor | None = None) -> Tensor:
    """SwiGLU with the gate second: x[..., :d] * silu(x[..., d:]).

    Call it as `mul_and_silu(x)` or `mul_and_silu(out, x)`. x is (..., 2d) and the result (..., d).
    """
    return _call("mul_and_silu", out, x)


def gelu_and_mul(out: Tensor | None = None, x: Tensor | None = None) -> Tensor:
    """GeGLU: gelu(x[..., :d]) * x[..., d:].

    Call it as `gelu_and_mul(x)` or `gelu_and_mul(out, x)`. x is (..., 2d) and the result (..., d).
    """
    return _call("gelu_and_mul", out, x)


def gelu_tanh_and_mul(out: Tensor | None = None, x: Tensor | None = None) -> Tensor:
    """GeGLU with the tanh approximation: gelu_tanh(x[..., :d]) * x[..., d:].

    Call it as `gelu_tanh_and_mul(x)` or `gelu_tanh_and_mul(out, x)`. x is (..., 2d) and the result (..., d).
    """
    return _call("gelu_tanh_and_mul", out, x)


def fatrelu_and_mul(
    out: Tensor | None = None, x: Tensor | float | None = None, threshold: float = 0.0
) -> Tensor:
    """where(gate <= threshold, 0, gate) * x[..., d:], with gate = x[..., :d].

    Call it as `fatrelu_and_mul(x, threshold)` or `fatrelu_and_mul(out, x, threshold)`. x is (..., 2d) and
    the result (..., d).
    """
    if isinstance(x, (int, float)):
        return _new("fatrelu_and_mul", out, x)
    return _call("fatrelu_and_mul", out, x, threshold)


def silu(out: Tensor | None = None, x: Tensor | None = None) -> Tensor:
    """x * sigmoid(x).

    Call it as `silu(x)` or `silu(out, x)`. The result has the shape of x.
    """
    return _call("silu", out, x)


def gelu(out: Tensor | None = None, x: Tensor | None = None) -> Tensor:
    """0.5 * x * (1 + erf(x / sqrt(2))).

    Call it as `gelu(x)` or `gelu(out, x)`. The result has the shape of x.
    """
    return _call("gelu", out, x)


def gelu_tanh(out: Tensor | None = None, x: Tensor | None = None) -> Tensor:
    """0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))).

    Call it as `gelu_tanh(x)` or `gelu_tanh(out, x)`. The result has the shape of x.
    """
    return _call("gelu_tanh", out, x)


def gelu_new(out: Tensor | None = None, x: Tensor | None = None) -> Tensor:
    """gelu_tanh, rounded on CUDA after each step as transformers' NewGELUActivation is.

    Call it as `gelu_new(x)` or `gelu_new(out, x)`. The result has the shape of x.
    """
    return _call("gelu_new", out, x)


def gelu_fast(out: Tensor | None = None, x: Tensor | None = None) -> Tensor:
    """gelu_tanh, rounded on CUDA after each step as transformers' FastGELUActivation is.

    Call it as `gelu_fast(x)` or `gelu_fast(out, x)`. The result has the shape of x.
    """
    return _call("gelu_fast", out, x)


def gelu_quick(out: Tensor | None = None, x: Tensor | None = None) -> Tensor:
    """x * sigmoid(1.702 * x).

    Call it as `gelu_quick(x)` or `gelu_quick(out, x)`. The result has the shape of x.
    """
    return _call("gelu_quick", out, x)


def gated_activation(gate: Tensor, up: Tensor, activation: str = "silu", *, threshold: float = 0.0) -> Tensor:
    """activation(gate) * up, for an MLP that computes the two apart. All three have one shape.

    `activation` is "silu", "gelu", "gelu_tanh", "gelu_new", "gelu_fast", "gelu_quick" or "fatrelu", which
    takes `threshold`. transformers' names "swish", "gelu_pytorch_tanh" and "quick_gelu" work too.
    """
    if not isinstance(gate, Tensor) or not isinstance(up, Tensor):
        raise TypeError(f"gate and up must be tensors, not {type(gate).__name__} and {type(up).__name__}")
    if activation not in _NAMES:
        raise ValueError(f"activation must be one of {', '.join(_NAMES)}, not {activation!r}")
    if gate.dtype != up.dtype and torch.is_autocast_enabled(gate.device.type):
        dtype = torch.promote_types(gate.dtype, up.dtype)
        gate, up = gate.to(dtype), up.to(dtype)
    if unpack_dual(gate).tangent is not None or unpack_dual(up).tangent is not None:
        return formula(_NAMES[activation], threshold, gate, up)
    if ((gate.requires_grad or up.requires_grad) and is_grad_enabled()) or is_compiling():
        return ops.gated_activation.default(gate, up, _NAMES[activation], threshold)
    return ops.gated_activation_no_grad.default(gate, up, _NAMES[activation], threshold)
