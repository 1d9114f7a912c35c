"""The norm operators in torch's own operations, which have every derivative and run everywhere."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ._tensors import widened

ACTIVATIONS = {None: 0, "relu": 1, "leaky_relu": 2, "silu": 3}  # As the ops number them.


def check_parameter(parameter: Tensor | None, name: str, input: Tensor) -> None:
    if parameter is None:
        return
    if parameter.device != input.device:
        raise RuntimeError(f"{name} must be on {input.device} like input, not on {parameter.device}")
    if parameter.shape != (input.shape[:2] if parameter.dim() == 2 else input.shape[1:2]):
        shapes = f"[{input.shape[1]}] or {list(input.shape[:2])}"
        raise RuntimeError(f"{name} must have shape {shapes}, not {list(parameter.shape)}")


def check(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    addend: Tensor | None = None,
    num_groups: int = 1,
) -> None:
    """The binding's checks, for calls that do not reach it."""
    if input.dim() < 2:
        raise RuntimeError(f"input must have shape (N, C, ...), not {list(input.shape)}")
    if not input.is_floating_point():
        raise RuntimeError(f"input must be float32, float16 or bfloat16, not {input.dtype}")
    if num_groups < 1 or input.shape[1] % num_groups != 0:
        raise RuntimeError(f"num_groups must divide the {input.shape[1]} channels, but it is {num_groups}")
    check_parameter(weight, "weight", input)
    check_parameter(bias, "bias", input)
    check_parameter(addend, "addend", input)


def is_channels_last(input: Tensor) -> bool:
    """The binding's rule for the layout of a result."""
    return input.dim() in (4, 5) and input.stride(1) == 1 and min(input.shape[1], _plane_size(input)) > 1


def activate(y: Tensor, activation: int, negative_slope: float) -> Tensor:
    if activation == ACTIVATIONS["relu"]:
        return F.relu(y)
    if activation == ACTIVATIONS["leaky_relu"]:
        return F.leaky_relu(y, negative_slope)
    if activation == ACTIVATIONS["silu"]:
        return F.silu(y)
    return y


def affine(planes: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """`planes` is (N, C, size)."""
    if weight is not None:
        planes = planes * weight.unsqueeze(-1)
    if bias is not None:
        planes = planes + bias.unsqueeze(-1)
    return planes


def instance_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    fixed_statistics: Tensor | None,
    eps: float,
    activation: int,
    negative_slope: float,
) -> tuple[Tensor, Tensor]:
    check(input, weight, bias)
    planes = _planes(input)
    if fixed_statistics is None:
        mean, variance = _statistics(planes, 1)
        statistics = torch.stack([mean, variance, *_used(weight, bias, mean)]).detach()
    else:
        mean, variance = fixed_statistics.unbind()
        statistics = planes.new_empty((4, 0, input.shape[1]))
    normalized, _ = _normalize(planes, mean, variance, eps)
    return _like(input, activate(affine(normalized, weight, bias), activation, negative_slope)), statistics


def group_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    addend: Tensor | None,
    num_groups: int,
    eps: float,
    activation: int,
    negative_slope: float,
) -> tuple[Tensor, Tensor]:
    check(input, weight, bias, addend, num_groups)
    planes = affine(_planes(input), None, addend)
    mean, variance = _statistics(planes, input.shape[1] // num_groups)
    normalized, _ = _normalize(planes, mean, variance, eps)
    # The statistics as the kernels' backward reads them, which norm.h describes.
    used = _used(weight, bias, mean)
    if addend is None or input.numel() == 0:
        statistics = torch.stack([mean, variance, *used, torch.zeros_like(mean)])
    else:
        statistics = torch.stack([mean - addend, variance, *used, planes.mean(dim=2) - mean])
    output = activate(affine(normalized, weight, bias), activation, negative_slope)
    return _like(input, output), statistics.detach()


def instance_norm_backward(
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
    check(input, weight, bias)
    fixed = statistics if statistics.dim() == 2 else None
    used = (
        (weight, bias)
        if fixed is not None
        else (_as_used(weight, statistics[2]), _as_used(bias, statistics[3]))
    )
    grad_planes, dot, total = _gradients(
        _planes(grad), _planes(input), *used, fixed, 1, eps, activation, negative_slope
    )
    return (
        _like(input, grad_planes),
        _summed(dot, weight, affine_grads, input),
        _summed(total, bias, affine_grads, input),
    )


def group_norm_backward(
    grad: Tensor,
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    addend: Tensor | None,
    statistics: Tensor,
    num_groups: int,
    eps: float,
    activation: int,
    negative_slope: float,
    affine_grads: bool,
    addend_grad: bool,
) -> tuple[Tensor, ...]:
    check(input, weight, bias, addend, num_groups)
    # The first row is the group's mean less the addend, and a shift of a whole group changes nothing.
    planes = affine(_planes(input), None, _as_used(addend, -statistics[0]))
    used = _as_used(weight, statistics[2]), _as_used(bias, statistics[3])
    grad_planes, dot, total = _gradients(
        _planes(grad), planes, *used, None, input.shape[1] // num_groups, eps, activation, negative_slope
    )
    return (
        _like(input, grad_planes),
        _summed(dot, weight, affine_grads, input),
        _summed(total, bias, affine_grads, input),
        _summed(grad_planes.sum(dim=2), addend, addend_grad, input),
    )


def _used(weight: Tensor | None, bias: Tensor | None, mean: Tensor) -> tuple[Tensor, Tensor]:
    """The weight and the bias of each plane."""
    ones, zeros = torch.ones_like(mean), torch.zeros_like(mean)
    return ones if weight is None else ones * weight, zeros if bias is None else zeros + bias


def _as_used(parameter: Tensor | None, values: Tensor) -> Tensor | None:
    """The values that the forward read, with the parameter's history."""
    return None if parameter is None else values + (parameter - parameter.detach())


def _gradients(
    grad: Tensor,
    planes: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    fixed_statistics: Tensor | None,
    group_size: int,
    eps: float,
    activation: int,
    negative_slope: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Those of the planes, and of a weight and a bias for each plane.

    The input's own statistics are taken anew, so that autograd can follow them.
    """
    if fixed_statistics is None:
        mean, variance = _statistics(planes, group_size)
    else:
        mean, variance = fixed_statistics.unbind()
    normalized, inverse_deviation = _normalize(planes, mean, variance, eps)
    if activation != ACTIVATIONS[None]:
        y = affine(normalized, weight, bias)
        if activation == ACTIVATIONS["silu"]:
            grad = grad * torch.sigmoid(y) * (1 + y * torch.sigmoid(-y))
        elif activation == ACTIVATIONS["leaky_relu"]:
            grad = torch.ops.aten.leaky_relu_backward(grad, y, negative_slope, False)
        else:
            grad = torch.ops.aten.threshold_backward(grad, y, 0)
    dot, total = (grad * normalized).sum(dim=2), grad.sum(dim=2)

    grad_normalized = affine(grad, weight, None)
    if fixed_statistics is None and planes.numel() > 0:
        along_mean = _group_mean(grad_normalized, group_size)
        along_normalized = _group_mean(grad_normalized * normalized, group_size)
        grad_normalized = grad_normalized - affine(normalized, along_normalized, along_mean)
    return grad_normalized * inverse_deviation, dot, total


def _plane_size(input: Tensor) -> int:
    return math.prod(input.shape[2:])


def _planes(input: Tensor) -> Tensor:
    return widened(input.reshape(*input.shape[:2], _plane_size(input)))


def _group_mean(planes: Tensor, group_size: int) -> Tensor:
    """(N, C): for each plane, the mean of its group."""
    means = planes.mean(dim=2).unflatten(1, (-1, group_size))
    return means.mean(dim=2, keepdim=True).expand_as(means).flatten(1)


def _statistics(planes: Tensor, group_size: int) -> tuple[Tensor, Tensor]:
    """(N, C) twice: for each plane, the mean and the variance of its group."""
    if planes.numel() == 0:
        zeros = planes.new_zeros(planes.shape[:2])
        return zeros, zeros
    mean = _group_mean(planes, group_size)
    return mean, _group_mean((planes - mean.unsqueeze(-1)).square(), group_size)


def _normalize(planes: Tensor, mean: Tensor, variance: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    inverse_deviation = torch.rsqrt(variance + eps).unsqueeze(-1)
    return (planes - mean.unsqueeze(-1)) * inverse_deviation, inverse_deviation


def _like(input: Tensor, planes: Tensor) -> Tensor:
    """A new tensor of the shape, type and layout that the binding gives. A view could not be written to."""
    result = planes.reshape(input.shape).to(input.dtype)
    if is_channels_last(input):
        return result.movedim(1, -1).contiguous().movedim(-1, 1).clone()
    return result.clone(memory_format=torch.contiguous_format)


def _summed(sums: Tensor, parameter: Tensor | None, wanted: bool, input: Tensor) -> Tensor:
    """A parameter's gradient from that of each plane."""
    if parameter is None or not wanted:
        return input.new_empty((0,))
    if parameter.dim() == 1:
        sums = sums.sum(dim=0)
    return sums.to(parameter.dtype).contiguous()
