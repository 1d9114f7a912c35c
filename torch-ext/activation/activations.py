"""Activations and gated activations. The kernels take float32, float16 and bfloat16 on the CPU and CUDA.

`fn(x)` returns a new tensor. `fn(out, x)` fills `out` and returns it. Both are differentiable, and the
backward keeps only x.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch._C import _AutoDispatchBelowAutograd as below_autograd
from torch.autograd.graph import increment_version
from torch.compiler import is_exporting

from ._activation_ops import ACTIVATE, GATED, INTO
from ._activation_plain import FORMULAS, check_like, formula, gated_shape, result_shape
from ._tensors import is_foreign, is_ordinary, is_tensor_like, is_wide
from ._watchers import is_onnx_tracing, is_watched

__all__ = [  # noqa: RUF022 (The card's example calls the first function.)
    "gelu_and_mul",
    "fatrelu_and_mul",
    "gated_activation",
    "gelu",
    "gelu_fast",
    "gelu_new",
    "gelu_quick",
    "gelu_tanh",
    "gelu_tanh_and_mul",
    "mul_and_gelu",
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
# Those that are one operation of torch's.
_SINGLE_OPERATIONS = {"silu", "gelu", "gelu_tanh", "fatrelu"}
# Below this many elements, neither the kernel's time nor the memory that it saves is worth counting.
FEWEST_FOR_FUSED_BACKWARD = 65536


def _new(name: str, x: Any, threshold: float) -> Tensor:
    if is_ordinary(x):
        return ACTIVATE.run(x, name, threshold)
    if not is_tensor_like(x):
        raise TypeError(f"x must be a tensor, not {type(x).__name__}: call {name}(x) or {name}(out, x)")
    if not is_foreign(x) and not is_wide(x):
        return ACTIVATE.dispatch(x, name, threshold)
    if _has_shape(x):
        result_shape(x, name)
    return formula(name, threshold, x)


def _call(name: str, out: Any, x: Any, threshold: float = 0.0) -> Tensor:
    if out is None or x is None:
        return _new(name, out if x is None else x, threshold)
    if (
        type(x) is not Tensor
        or type(out) is not Tensor
        or x.requires_grad
        or out.requires_grad
        or is_watched()
    ):
        return _fill(name, out, x, threshold)
    # Servers make this call for each token, so it looks at the tensors' types only after it has failed.
    guard = below_autograd()
    try:
        if name == "fatrelu_and_mul":
            INTO[name].bare(out, x, threshold)
        else:
            INTO[name].bare(out, x)
    except RuntimeError:
        if is_ordinary(x):
            raise
        _fill(name, out, x, threshold)
    finally:
        del guard
    increment_version(out)  # So that autograd notices if it had saved the old values.
    return out


def _fill(name: str, out: Any, x: Any, threshold: float) -> Tensor:
    if is_ordinary(x) and is_ordinary(out) and not is_exporting() and not is_onnx_tracing():
        options = (threshold,) if name == "fatrelu_and_mul" else ()
        INTO[name].op(out, x, *options)
        return out
    if not is_tensor_like(out) or not is_tensor_like(x):
        raise TypeError(f"out and x must be tensors, not {type(out).__name__} and {type(x).__name__}")
    result = _new(name, x, threshold)
    if _has_shape(out) and _has_shape(x):
        check_like(out, "out", result.shape, x, "x")
    return out.copy_(result)


def _is_quicker_in_torch(name: str, gate: Tensor, up: Tensor) -> bool:
    """A backward in Python costs a GPU's host more than torch's extra launches, and the bits are the same."""
    if not gate.is_cuda or name not in _SINGLE_OPERATIONS or not torch.is_grad_enabled() or is_watched():
        return False
    is_small = gate.numel() < FEWEST_FOR_FUSED_BACKWARD and gate.shape == up.shape and up.is_cuda
    return is_small and not torch.cuda.is_current_stream_capturing()


def _has_shape(x: Any) -> bool:
    """torch.fx's Proxy has none to check, nor has a nested tensor that is not jagged."""
    return isinstance(x, Tensor) and not (x.is_nested and x.layout is torch.strided)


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


def mul_and_gelu(out: Tensor | None = None, x: Tensor | None = None) -> Tensor:
    """GeGLU with the gate second, as in diffusers: x[..., :d] * gelu(x[..., d:]).

    Call it as `mul_and_gelu(x)` or `mul_and_gelu(out, x)`. x is (..., 2d) and the result (..., d).
    """
    return _call("mul_and_gelu", out, x)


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
    if activation not in _NAMES:
        raise ValueError(f"activation must be one of {', '.join(_NAMES)}, not {activation!r}")
    name = _NAMES[activation]
    if is_ordinary(gate) and is_ordinary(up) and gate.dtype == up.dtype:
        if (gate.requires_grad or up.requires_grad) and _is_quicker_in_torch(name, gate, up):
            return formula(name, threshold, gate, up).contiguous()
        return GATED.run(gate, up, name, threshold)
    if not is_tensor_like(gate) or not is_tensor_like(up):
        raise TypeError(f"gate and up must be tensors, not {type(gate).__name__} and {type(up).__name__}")
    if not _has_shape(gate) or not _has_shape(up):
        return formula(name, threshold, gate, up)
    if gate.dtype != up.dtype and torch.is_autocast_enabled(gate.device.type):
        dtype = torch.promote_types(gate.dtype, up.dtype)
        gate, up = gate.to(dtype), up.to(dtype)
    if not is_foreign(gate) and not is_foreign(up) and not is_wide(gate):
        return GATED.dispatch(gate, up, name, threshold)
    gated_shape(gate, up, name)
    return formula(name, threshold, gate, up)
