"""The activations in plain torch: for higher and forward-mode derivatives, and the variant with no binary."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ._plain import define

FORMULAS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "silu": lambda x, _: F.silu(x),
    "gelu": lambda x, _: F.gelu(x),
    "gelu_tanh": lambda x, _: F.gelu(x, approximate="tanh"),
    "gelu_new": lambda x, _: F.gelu(x, approximate="tanh"),
    "gelu_fast": lambda x, _: F.gelu(x, approximate="tanh"),
    "gelu_quick": lambda x, _: x * torch.sigmoid(1.702 * x),
    "fatrelu": lambda x, threshold: F.threshold(x, threshold, 0.0),
}
# For an x that holds both gate and up: the function, and which half is the gate.
HALVED = {
    "silu_and_mul": ("silu", 0),
    "mul_and_silu": ("silu", 1),
    "gelu_and_mul": ("gelu", 0),
    "gelu_tanh_and_mul": ("gelu_tanh", 0),
    "fatrelu_and_mul": ("fatrelu", 0),
}
# Those that have an op `name(out, input)`.
RAW_OPS = [name for name in (*HALVED, *FORMULAS) if name != "fatrelu"]


def check_like(tensor: Tensor, name: str, shape: Sequence[int], model: Tensor, model_name: str) -> None:
    """The binding's checks, for calls that do not reach it."""
    if tensor.device != model.device:
        raise RuntimeError(f"{name} must be on {model.device} like {model_name}, not on {tensor.device}")
    if tensor.dtype != model.dtype:
        raise RuntimeError(f"{name} must have the dtype of {model_name}, {model.dtype}, not {tensor.dtype}")
    if tensor.shape != tuple(shape):
        raise RuntimeError(f"{name} must have shape {list(shape)}, not {list(tensor.shape)}")


def _check_function(activation: str, tensor: Tensor, name: str) -> None:
    if activation not in FORMULAS:
        raise RuntimeError(f"activation {activation!r} is unknown")
    if tensor.dtype not in (torch.float32, torch.float16, torch.bfloat16):
        raise RuntimeError(f"{name} must be float32, float16 or bfloat16, not {tensor.dtype}")


def result_shape(x: Tensor, activation: str) -> Sequence[int]:
    _check_function(HALVED[activation][0] if activation in HALVED else activation, x, "x")
    if activation not in HALVED:
        return x.shape
    torch._check(
        x.dim() > 0 and x.shape[-1] % 2 == 0,
        lambda: (
            f"x must have an even last dimension, which holds gate and up, but its shape is {list(x.shape)}"
        ),
    )
    return *x.shape[:-1], x.shape[-1] // 2


def gated_shape(gate: Tensor, up: Tensor, activation: str) -> Sequence[int]:
    _check_function(activation, gate, "gate")
    check_like(up, "up", gate.shape, gate, "gate")
    return gate.shape


def formula(activation: str, threshold: float, gate: Tensor, up: Tensor | None = None) -> Tensor:
    if activation in HALVED:
        activation, gate_half = HALVED[activation]
        halves = gate.tensor_split(2, dim=-1)
        gate, up = halves[gate_half], halves[1 - gate_half]
    value = FORMULAS[activation](gate, threshold)
    return value if up is None else value * up


def _gate_gradient(upstream: Tensor, gate: Tensor, activation: str, threshold: float) -> Tensor:
    """In float32. Autograd cannot be relied on inside an op, so this calls torch's backward ops itself."""
    aten, gate = torch.ops.aten, gate.float()
    if activation == "fatrelu":
        return torch.where(gate <= threshold, 0.0, upstream)
    if activation in ("silu", "gelu_quick"):
        return aten.silu_backward(upstream, gate if activation == "silu" else 1.702 * gate)
    return aten.gelu_backward(upstream, gate, approximate="none" if activation == "gelu" else "tanh")


def _into(activation: str, out: Tensor, x: Tensor, threshold: float = 0.0) -> None:
    check_like(out, "out", result_shape(x, activation), x, "x")
    out.copy_(formula(activation, threshold, x))


def _activate(x: Tensor, activation: str, threshold: float) -> Tensor:
    result_shape(x, activation)
    return formula(activation, threshold, x).contiguous()


def _gated(gate: Tensor, up: Tensor, activation: str, threshold: float) -> Tensor:
    gated_shape(gate, up, activation)
    return formula(activation, threshold, gate, up).contiguous()


def _activate_backward(grad: Tensor, x: Tensor, activation: str, threshold: float) -> Tensor:
    check_like(grad, "grad", result_shape(x, activation), x, "x")
    if activation not in HALVED:
        return _gate_gradient(grad.float(), x, activation, threshold).to(x.dtype).contiguous()
    activation, gate_half = HALVED[activation]
    halves = x.tensor_split(2, dim=-1)
    gradients = _gated_backward(grad, halves[gate_half], halves[1 - gate_half], activation, threshold)
    return torch.cat([gradients[gate_half], gradients[1 - gate_half]], dim=-1)


def _gated_backward(
    grad: Tensor, gate: Tensor, up: Tensor, activation: str, threshold: float
) -> tuple[Tensor, Tensor]:
    check_like(grad, "grad", gated_shape(gate, up, activation), gate, "gate")
    grad_gate = _gate_gradient(grad.float() * up, gate, activation, threshold).to(gate.dtype)
    return grad_gate.contiguous(), formula(activation, threshold, gate, grad).contiguous()


def define_ops() -> None:
    """With the schemas of binding/activation.cpp."""
    for name in RAW_OPS:
        threshold = ", float threshold" if name == "fatrelu_and_mul" else ""
        define(f"{name}(Tensor! out, Tensor input{threshold}) -> ()", partial(_into, name))
    options = "str activation, float threshold"
    for suffix in ("", "_no_grad"):
        define(f"activate{suffix}(Tensor x, {options}) -> Tensor", _activate)
        define(f"gated_activation{suffix}(Tensor gate, Tensor up, {options}) -> Tensor", _gated)
    define(f"activate_backward(Tensor grad, Tensor x, {options}) -> Tensor", _activate_backward)
    define(
        f"gated_activation_backward(Tensor grad, Tensor gate, Tensor up, {options}) -> (Tensor, Tensor)",
        _gated_backward,
    )
