"""What torch must know about the activation ops: the shapes that they give, and their gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ._ops import add_op_namespace_prefix, ops

# In torch's own operations, for higher derivatives and forward-mode ones.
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


def check_like(tensor: Tensor, name: str, shape: Sequence[int], model: Tensor, model_name: str) -> None:
    """The binding's checks, for calls that do not reach it."""
    if tensor.device != model.device:
        raise RuntimeError(f"{name} must be on {model.device} like {model_name}, not on {tensor.device}")
    if tensor.dtype != model.dtype:
        raise RuntimeError(f"{name} must have the dtype of {model_name}, {model.dtype}, not {tensor.dtype}")
    if tensor.shape != tuple(shape):
        raise RuntimeError(f"{name} must have shape {list(shape)}, not {list(tensor.shape)}")


def _fake_activate(x: Tensor, activation: str, threshold: float) -> Tensor:
    if activation not in HALVED:
        return x.new_empty(x.shape)
    torch._check(
        x.dim() > 0 and x.shape[-1] % 2 == 0,
        lambda: (
            f"x must have an even last dimension, which holds gate and up, but its shape is {list(x.shape)}"
        ),
    )
    return x.new_empty((*x.shape[:-1], x.shape[-1] // 2))


def _fake_gated(gate: Tensor, up: Tensor, activation: str, threshold: float) -> Tensor:
    check_like(up, "up", gate.shape, gate, "gate")
    return gate.new_empty(gate.shape)


def _fake_into(activation: str) -> Callable[..., None]:
    def fake(out: Tensor, x: Tensor, threshold: float = 0.0) -> None:
        check_like(out, "out", _fake_activate(x, activation, threshold).shape, x, "x")

    return fake


def _save_inputs(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.activation, ctx.threshold = inputs
    ctx.save_for_backward(*tensors)


def formula(activation: str, threshold: float, gate: Tensor, up: Tensor | None = None) -> Tensor:
    if activation in HALVED:
        activation, gate_half = HALVED[activation]
        halves = gate.tensor_split(2, dim=-1)
        gate, up = halves[gate_half], halves[1 - gate_half]
    value = FORMULAS[activation](gate, threshold)
    return value if up is None else value * up


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    tensors = ctx.saved_tensors
    if torch.is_grad_enabled():  # create_graph=True: the gradients need gradients of their own.
        # Views keep the two gradients apart when up is gate, or was computed from it.
        tensors = [tensor.view_as(tensor).requires_grad_() for tensor in tensors]
        result = formula(ctx.activation, ctx.threshold, *tensors)
        gradients = torch.autograd.grad(result, tensors, grad, create_graph=True)
    elif len(tensors) == 1:
        gradients = (ops.activate_backward.default(grad, *tensors, ctx.activation, ctx.threshold),)
    else:
        gradients = ops.gated_activation_backward.default(grad, *tensors, ctx.activation, ctx.threshold)
    return *gradients, None, None


_FAKES_WITH_GRADIENT = {"activate": _fake_activate, "gated_activation": _fake_gated}
_FAKES_WITHOUT: dict[str, Callable[..., Any]] = {
    "activate_no_grad": _fake_activate,
    "gated_activation_no_grad": _fake_gated,
    "activate_backward": lambda grad, x, *_: x.new_empty(x.shape),
    "gated_activation_backward": lambda grad, *_: (grad.new_empty(grad.shape), grad.new_empty(grad.shape)),
    **{name: _fake_into(name) for name in (*HALVED, *FORMULAS) if name != "fatrelu"},
}
_library = torch.library.Library(add_op_namespace_prefix("").rstrip(":"), "FRAGMENT")

for _name, _fake in {**_FAKES_WITH_GRADIENT, **_FAKES_WITHOUT}.items():
    torch.library.register_fake(add_op_namespace_prefix(_name), _fake, lib=_library)
for _name in _FAKES_WITH_GRADIENT:
    torch.library.register_autograd(
        add_op_namespace_prefix(_name), _backward, setup_context=_save_inputs, lib=_library
    )
for _name in _FAKES_WITHOUT:  # Otherwise every call pays for autograd's fallback.
    _library.impl(_name, torch.library.fallthrough_kernel, "Autograd")
