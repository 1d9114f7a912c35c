"""What torch must know about the activation ops: the shapes that they give, and their gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._activation_plain import RAW_OPS, check_like, define_ops, formula, gated_shape, result_shape
from ._ops import add_op_namespace_prefix, ops
from ._plain import COMPILED

if not COMPILED:
    define_ops()

# Without their Python wrappers, which take a quarter of a small call's time.
BARE_OPS = {name: getattr(ops, name).default.op for name in RAW_OPS}


def _fake_activate(x: Tensor, activation: str, threshold: float) -> Tensor:
    return x.new_empty(result_shape(x, activation))


def _fake_gated(gate: Tensor, up: Tensor, activation: str, threshold: float) -> Tensor:
    return gate.new_empty(gated_shape(gate, up, activation))


def _fake_into(activation: str) -> Callable[..., None]:
    def fake(out: Tensor, x: Tensor, threshold: float = 0.0) -> None:
        check_like(out, "out", result_shape(x, activation), x, "x")

    return fake


def _save_inputs(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.activation, ctx.threshold = inputs
    ctx.save_for_backward(*tensors)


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


_FAKES_WITH_GRADIENT: dict[str, Callable[..., Any]] = {
    "activate": _fake_activate,
    "gated_activation": _fake_gated,
}
_FAKES_WITHOUT: dict[str, Callable[..., Any]] = {
    "activate_no_grad": _fake_activate,
    "gated_activation_no_grad": _fake_gated,
    "activate_backward": lambda grad, x, *_: x.new_empty(x.shape),
    "gated_activation_backward": lambda grad, *_: (grad.new_empty(grad.shape), grad.new_empty(grad.shape)),
    **{name: _fake_into(name) for name in RAW_OPS},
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
