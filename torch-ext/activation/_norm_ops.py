"""What torch must know about the instance norm ops: the shapes that they give, and their gradients."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from . import _norm_plain as plain
from ._ops import add_op_namespace_prefix, ops
from ._plain import COMPILED, define


def _fake_no_grad(input: Tensor, weight: Tensor | None, bias: Tensor | None, *_: Any) -> Tensor:
    return plain.empty_output(input, weight, bias)


def _fake_forward(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, fixed_statistics: Tensor | None, *_: Any
) -> tuple[Tensor, Tensor]:
    output = plain.empty_output(input, weight, bias)
    samples = input.shape[0] if fixed_statistics is None else 0
    return output, input.new_empty((2, samples, input.shape[1]), dtype=torch.float32)


def _fake_backward(
    grad: Tensor, input: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any
) -> tuple[Tensor, ...]:
    affine_grads = rest[-1]
    return plain.empty_output(input, weight, bias), *(
        each.new_empty(each.shape) if affine_grads and each is not None else input.new_empty(0)
        for each in (weight, bias)
    )


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    input, weight, bias, fixed_statistics, *ctx.options = inputs
    ctx.save_for_backward(input, weight, bias, output[1] if fixed_statistics is None else fixed_statistics)
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)  # Or a kernel would fill in zeros for the statistics.


def _backward(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * 7
    needed = ctx.needs_input_grad[:3]
    # With create_graph=True, the gradients need gradients of their own.
    backward: Any = plain.backward if torch.is_grad_enabled() else ops.instance_norm_backward.default
    grads = backward(grad, *ctx.saved_tensors, *ctx.options, needed[1] or needed[2])
    return *(grads[index] if needed[index] else None for index in range(3)), None, None, None, None


if not COMPILED:
    _TENSORS = "Tensor input, Tensor? weight, Tensor? bias"
    _OPTIONS = "float eps, int activation, float negative_slope"
    _FORWARD = f"({_TENSORS}, Tensor? fixed_statistics, {_OPTIONS})"
    _BACKWARD = f"(Tensor grad, {_TENSORS}, Tensor statistics, {_OPTIONS}, bool affine_grads)"
    define(f"instance_norm{_FORWARD} -> (Tensor, Tensor)", plain.forward)
    define(f"instance_norm_no_grad{_FORWARD} -> Tensor", lambda *arguments: plain.forward(*arguments)[0])
    define(f"instance_norm_backward{_BACKWARD} -> (Tensor, Tensor, Tensor)", plain.backward)

_library = torch.library.Library(add_op_namespace_prefix("").rstrip(":"), "FRAGMENT")

torch.library.register_fake(add_op_namespace_prefix("instance_norm"), _fake_forward, lib=_library)
torch.library.register_autograd(
    add_op_namespace_prefix("instance_norm"), _backward, setup_context=_save, lib=_library
)
for _name, _fake in (("instance_norm_no_grad", _fake_no_grad), ("instance_norm_backward", _fake_backward)):
    torch.library.register_fake(add_op_namespace_prefix(_name), _fake, lib=_library)
    _library.impl(_name, torch.library.fallthrough_kernel, "Autograd")  # Or each call pays for its fallback.
