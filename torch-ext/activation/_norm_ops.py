"""What torch must know about the instance norm ops: the shapes that they give, and their gradients."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ._ops import add_op_namespace_prefix, ops

ACTIVATIONS = {None: 0, "relu": 1, "leaky_relu": 2}  # As the ops number them.


def formula(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    fixed_statistics: Tensor | None,
    eps: float,
    activation: int,
    negative_slope: float,
) -> tuple[Tensor, Tensor]:
    """`ops.instance_norm` in torch's own operations, for float64 and for derivatives beyond the first."""
    x = input.to(torch.promote_types(input.dtype, torch.float32))
    positions = (..., *[None] * (x.dim() - 2))
    if fixed_statistics is not None:
        statistics = fixed_statistics
    elif x.numel() == 0:
        statistics = x.new_zeros(2, *x.shape[:2])
    else:
        statistics = torch.stack(torch.var_mean(x, tuple(range(2, x.dim())), correction=0)[::-1])
    mean, variance = statistics[positions]
    y = (x - mean) * torch.rsqrt(variance + eps)
    if weight is not None:
        y = y * weight[positions]
    if bias is not None:
        y = y + bias[positions]
    if activation == ACTIVATIONS["relu"]:
        y = F.relu(y)
    elif activation == ACTIVATIONS["leaky_relu"]:
        y = F.leaky_relu(y, negative_slope)
    return y.to(input.dtype), statistics.detach()


def check_parameter(parameter: Tensor | None, name: str, input: Tensor) -> None:
    """The binding's checks, for calls that do not reach it."""
    if parameter is None:
        return
    if parameter.device != input.device:
        raise RuntimeError(f"{name} must be on {input.device} like input, not on {parameter.device}")
    if parameter.shape != (input.shape[:2] if parameter.dim() == 2 else input.shape[1:2]):
        raise RuntimeError(
            f"{name} must have shape [{input.shape[1]}] or {list(input.shape[:2])}, "
            f"not {list(parameter.shape)}"
        )


def _fake_output(input: Tensor, weight: Tensor | None, bias: Tensor | None, *_: Any) -> Tensor:
    check_parameter(weight, "weight", input)
    check_parameter(bias, "bias", input)
    order = list(range(input.dim()))
    if input.dim() in (4, 5) and input.shape[1] > 1 and math.prod(input.shape[2:]) > 1 and input.stride(1) == 1:
        order.append(order.pop(1))
    return torch.empty_permuted(input.shape, order, dtype=input.dtype, device=input.device)


def _fake_forward(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, fixed_statistics: Tensor | None, *_: Any
) -> tuple[Tensor, Tensor]:
    samples = input.shape[0] if fixed_statistics is None else 0
    return _fake_output(input, weight, bias), input.new_empty((2, samples, input.shape[1]), dtype=torch.float32)


def _fake_backward(
    grad: Tensor, input: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any
) -> tuple[Tensor, ...]:
    affine_grads = rest[-1]
    return _fake_output(input, weight, bias), *(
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
    *tensors, statistics = ctx.saved_tensors
    needed = ctx.needs_input_grad[:3]
    if torch.is_grad_enabled():  # create_graph=True: the gradients need gradients of their own.
        # Views keep the gradients apart when the weight was computed from the input.
        input, weight, bias = (None if each is None else each.view_as(each) for each in tensors)
        result, _statistics = formula(
            input, weight, bias, statistics if statistics.dim() == 2 else None, *ctx.options
        )
        wanted = [each for each, need in zip((input, weight, bias), needed) if need]
        found = iter(torch.autograd.grad(result, wanted, grad, create_graph=True))
        return *(next(found) if need else None for need in needed), None, None, None, None
    grads = ops.instance_norm_backward.default(grad, *tensors, statistics, *ctx.options, any(needed[1:]))
    return *(each if need else None for each, need in zip(grads, needed)), None, None, None, None


_library = torch.library.Library(add_op_namespace_prefix("").rstrip(":"), "FRAGMENT")

torch.library.register_fake(add_op_namespace_prefix("instance_norm"), _fake_forward, lib=_library)
torch.library.register_autograd(
    add_op_namespace_prefix("instance_norm"), _backward, setup_context=_save, lib=_library
)
for _name, _fake in (("instance_norm_no_grad", _fake_output), ("instance_norm_backward", _fake_backward)):
    torch.library.register_fake(add_op_namespace_prefix(_name), _fake, lib=_library)
    _library.impl(_name, torch.library.fallthrough_kernel, "Autograd")  # Or each call pays for its fallback.
