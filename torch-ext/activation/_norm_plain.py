"""The instance norm ops in plain torch, for float64, other derivatives and the variant with no binary."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor

ACTIVATIONS = {None: 0, "relu": 1, "leaky_relu": 2}  # As the ops number them.


def check_parameter(parameter: Tensor | None, name: str, input: Tensor) -> None:
    """The binding's checks, for calls that do not reach it."""
    if parameter is None:
        return
    if parameter.device != input.device:
        raise RuntimeError(f"{name} must be on {input.device} like input, not on {parameter.device}")
    if parameter.shape != (input.shape[:2] if parameter.dim() == 2 else input.shape[1:2]):
        shapes = f"[{input.shape[1]}] or {list(input.shape[:2])}"
        raise RuntimeError(f"{name} must have shape {shapes}, not {list(parameter.shape)}")


def empty_output(input: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """Checks the arguments, and lays out the result as the binding does."""
    if input.dim() < 2:
        raise RuntimeError(f"input must have shape (N, C, ...), not {list(input.shape)}")
    if not input.is_floating_point():
        raise RuntimeError(f"input must be float32, float16 or bfloat16, not {input.dtype}")
    check_parameter(weight, "weight", input)
    check_parameter(bias, "bias", input)
    order = list(range(input.dim()))
    if input.dim() in (4, 5) and min(input.shape[1], math.prod(input.shape[2:])) > 1 and input.stride(1) == 1:
        order.append(order.pop(1))
    return torch.empty_permuted(input.shape, order, dtype=input.dtype, device=input.device)


def forward(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    fixed_statistics: Tensor | None,
    eps: float,
    activation: int,
    negative_slope: float,
) -> tuple[Tensor, Tensor]:
    output = empty_output(input, weight, bias)
    normalized, _, statistics = _normalize(input, fixed_statistics, eps)
    y = _affine(normalized, weight, bias)
    if activation == ACTIVATIONS["relu"]:
        y = F.relu(y)
    elif activation == ACTIVATIONS["leaky_relu"]:
        y = F.leaky_relu(y, negative_slope)
    if fixed_statistics is not None:
        statistics = statistics.new_empty(2, 0, input.shape[1])
    return output.copy_(y.view(input.shape)), statistics.detach()


def backward(
    grad: Tensor,
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    statistics: Tensor,
    eps: float,
    activation: int,
    negative_slope: float,
    affine_grads: bool,
) -> tuple[Tensor, ...]:
    """Takes the input's own statistics anew, so that autograd can follow them."""
    fixed = statistics.dim() == 2
    normalized, inverse_deviation, _ = _normalize(input, statistics if fixed else None, eps)
    g = grad.reshape(normalized.shape).to(normalized.dtype)
    if activation != ACTIVATIONS[None]:
        negative = g * negative_slope if activation == ACTIVATIONS["leaky_relu"] else 0.0
        g = torch.where(_affine(normalized, weight, bias) <= 0, negative, g)
    dot, total = (g * normalized).sum(dim=2), g.sum(dim=2)
    if not fixed:
        g = g - (total[..., None] + normalized * dot[..., None]) / max(g.shape[2], 1)
    grad_input = _affine(g * inverse_deviation, weight, None).view(input.shape)
    return empty_output(input, weight, bias).copy_(grad_input), *(
        sums.sum_to_size(each.shape).to(each.dtype)
        if affine_grads and each is not None
        else input.new_empty(0)
        for sums, each in ((dot, weight), (total, bias))
    )


def _normalize(input: Tensor, statistics: Tensor | None, eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """The normalized input as (N, C, size) in float32 or wider, 1 / deviation, and the statistics."""
    x = input.reshape(*input.shape[:2], math.prod(input.shape[2:]))
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    if statistics is None and x.numel() == 0:
        statistics = x.new_zeros(2, *x.shape[:2])
    elif statistics is None:
        statistics = torch.stack(torch.var_mean(x, dim=2, correction=0)[::-1])
    mean, variance = statistics[..., None]
    inverse_deviation = torch.rsqrt(variance + eps)
    return (x - mean) * inverse_deviation, inverse_deviation, statistics


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight[..., None]
    return x if bias is None else x + bias[..., None]
