"""Instance norm and group norm on the CPU and CUDA, with an activation fused in."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._prims_common import suggest_memory_format

from . import _norm_plain as plain
from ._norm_ops import GROUP_NORM_OUTPUT, INSTANCE_NORM, INSTANCE_NORM_OUTPUT
from ._norm_plain import ACTIVATIONS
from ._operator import Operator
from ._tensors import CHANNELS_LAST, is_foreign, is_ordinary, is_tensor_like, is_wide, widened

__all__ = ["group_norm", "instance_norm"]


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    negative_slope: float = 0.01,
) -> Tensor:
    """activation((input - mean) / sqrt(variance + eps) * weight + bias), for each channel of each sample.

    It takes the arguments of `torch.nn.functional.instance_norm`. input is (N, C, ...). The result has its
    shape and type, and is channels-last if it is. weight and bias are (C), or (N, C) to give each sample its
    own, and may be float32 beside a 16-bit input. running_mean and running_var are (C): they are updated if
    use_input_stats, and used otherwise. activation is None, "relu", "silu" or "leaky_relu", with
    negative_slope.
    """
    options = (eps, numbered(activation), negative_slope)
    ordinary = _are_ordinary(input, weight, bias, running_mean, running_var)
    if not ordinary and _any_is_foreign(input, weight, bias, running_mean, running_var):

        def torchs(weight: Tensor | None, bias: Tensor | None) -> Tensor:
            return F.instance_norm(
                input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps
            )

        return plain.activate(_with_affine(torchs, weight, bias), *options[1:])

    shape = input.shape
    size = math.prod(shape[2:])
    if use_input_stats and size == 1:
        raise ValueError(f"Expected more than 1 spatial element when training, got input size {shape}")
    if use_input_stats and running_mean is None and running_var is None:
        return _call(INSTANCE_NORM_OUTPUT, ordinary, (input, weight, bias, None), options)

    running = _checked_running(input, running_mean, running_var)
    if not use_input_stats:
        fixed = torch.stack(running).to(torch.promote_types(input.dtype, torch.float32))
        if torch.is_grad_enabled():  # As in torch, the caller may change them before the backward.
            weight, bias = (None if each is None else each.clone() for each in (weight, bias))
        return _call(INSTANCE_NORM_OUTPUT, ordinary, (input, weight, bias, fixed), options)
    output, statistics = _call(INSTANCE_NORM, ordinary, (input, weight, bias, None), options)
    if input.numel() > 0:
        mean, variance = statistics[:2].mean(dim=1).unbind()
        for buffer, value in ((running[0], mean), (running[1], variance * (size / (size - 1)))):
            buffer.detach().copy_(buffer.detach().lerp(value.to(buffer.dtype), momentum))
    return output


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    negative_slope: float = 0.01,
    addend: Tensor | None = None,
) -> Tensor:
    """activation((x - mean) / sqrt(variance + eps) * weight + bias), for each group of each sample.

    It takes the arguments of `torch.nn.functional.group_norm`. input is (N, C, ...), and x is input plus
    addend, such as a convolution's bias or a time embedding. weight, bias and addend are (C) or (N, C), and
    may be float32 beside a 16-bit input. The result has the input's shape and type, and is channels-last if
    it is. Under a GPU's autocast it is float32, as torch's is. activation is None, "relu", "silu" or
    "leaky_relu", with negative_slope.
    """
    options = (num_groups, eps, numbered(activation), negative_slope)
    ordinary = _are_ordinary(input, weight, bias, addend)
    if not ordinary and _any_is_foreign(input, weight, bias, addend):
        if addend is not None:
            input = _apply_to_planes(input, None, addend)
        y = _with_affine(
            lambda weight, bias: F.group_norm(input, num_groups, weight, bias, eps), weight, bias
        )
        return plain.activate(y, *options[2:])
    if is_autocast_to_float32(input):
        input = widened(input)
    return _call(GROUP_NORM_OUTPUT, ordinary, (input, weight, bias, addend), options)


def is_autocast_to_float32(input: Tensor) -> bool:
    """Whether torch's group norm would widen this input. The CPU's autocast leaves it alone."""
    if input.is_cpu or input.is_meta or not input.is_floating_point():
        return False
    return torch.is_autocast_enabled("cuda" if input.is_cuda else input.device.type)


def numbered(activation: str | None) -> int:
    if activation not in ACTIVATIONS:
        raise ValueError(f'activation must be None, "relu", "leaky_relu" or "silu", not {activation!r}')
    return ACTIVATIONS[activation]


def _are_ordinary(input: Tensor, *others: Tensor | None) -> bool:
    for tensor in others:
        if tensor is not None and not is_ordinary(tensor):
            return False
    return is_ordinary(input)


def _any_is_foreign(input: Any, *others: Any) -> bool:
    for tensor in (input, *[other for other in others if other is not None]):
        if not is_tensor_like(tensor):
            raise TypeError(f"the input and its parameters must be tensors, not {type(tensor).__name__}")
    return any(is_foreign(tensor) for tensor in (input, *others))


def _call(operator: Operator, ordinary: bool, tensors: tuple[Any, ...], options: tuple[Any, ...]) -> Any:
    if ordinary:
        input = tensors[0]
        return operator.run(
            input if input.is_contiguous() else readable_layout(input), *tensors[1:], *options
        )
    if any(tensor is not None and is_wide(tensor) for tensor in tensors):
        return operator.plain(*tensors, *options)
    return operator.dispatch(*tensors, *options)


def readable_layout(input: Tensor) -> Tensor:
    """As in torch, the backward keeps the copy, so that the caller may go on to write into the original."""
    if input.dim() in CHANNELS_LAST and input.is_contiguous(memory_format=CHANNELS_LAST[input.dim()]):
        return input
    return input.contiguous(memory_format=suggest_memory_format(input))


def _with_affine(norm: Callable[..., Tensor], weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """Calls one of torch's norms, which take no weight or bias for each sample."""
    if all(each is None or (isinstance(each, Tensor) and each.dim() == 1) for each in (weight, bias)):
        return norm(weight, bias)
    return _apply_to_planes(norm(None, None), weight, bias)


def _apply_to_planes(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    planes = x.unsqueeze(-1).flatten(2)
    return plain.affine(planes, weight, bias).reshape(x.shape).to(x.dtype)


def _checked_running(input: Tensor, mean: Tensor | None, variance: Tensor | None) -> tuple[Tensor, Tensor]:
    if mean is None or variance is None:
        raise RuntimeError("running_mean and running_var go together, and use_input_stats=False needs them")
    if input.dim() < 2:
        raise RuntimeError(f"input must have shape (N, C, ...), not {list(input.shape)}")
    for name, buffer in (("running_mean", mean), ("running_var", variance)):
        if buffer.shape != input.shape[1:2]:
            raise RuntimeError(f"{name} must have shape [{input.shape[1]}], not {list(buffer.shape)}")
        plain.check_parameter(buffer, name, input)
    return mean, variance


def run_instance_module(module: Any, input: Tensor, batched_dims: int, **options: Any) -> Tensor:
    """`instance_norm` with the state of one of torch's InstanceNorm modules, on a batch or one sample."""
    if not isinstance(input, Tensor):  # torch.fx does not know the dimensions until the graph runs.
        torch._assert(input.dim() == batched_dims, f"expected {batched_dims}D input in a traced graph")
    elif input.dim() == batched_dims - 1:
        return run_instance_module(module, input.unsqueeze(0), batched_dims, **options).squeeze(0)
    elif input.dim() != batched_dims:
        raise ValueError(f"expected {batched_dims - 1}D or {batched_dims}D input (got {input.dim()}D input)")
    return instance_norm(
        input,
        module.running_mean,
        module.running_var,
        module.weight,
        module.bias,
        module.training or not module.track_running_stats,
        module.momentum or 0.0,
        module.eps,
        **options,
    )
