"""Instance norm on the CPU and CUDA, and the call that switches a model to it."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from . import _norm_ops  # noqa: F401
from ._norm_plain import ACTIVATIONS, check_parameter
from ._norm_plain import forward as plain_forward
from ._ops import ops

__all__ = ["convert_instance_norm", "instance_norm"]

Model = TypeVar("Model", bound=nn.Module)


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
    use_input_stats, and used otherwise. activation is None, "relu" or "leaky_relu", with negative_slope.
    """
    if activation not in ACTIVATIONS:
        raise ValueError(f'activation must be None, "relu" or "leaky_relu", not {activation!r}')
    shape = input.shape
    size = math.prod(shape[2:])
    if use_input_stats and size == 1:
        raise ValueError(f"Expected more than 1 spatial element when training, got input size {shape}")
    running = None
    if running_mean is not None or running_var is not None or not use_input_stats:
        running = _checked_running(input, running_mean, running_var)
    fixed = None
    if running is not None and not use_input_stats:
        fixed = torch.stack(running).detach().to(torch.promote_types(input.dtype, torch.float32))
        running = None

    arguments = (input, weight, bias, fixed, eps, ACTIVATIONS[activation], negative_slope)
    if input.dtype == torch.float64 or forward_ad._current_level >= 0:  # The ops would drop a tangent.
        output, statistics = plain_forward(*arguments)
    elif running is not None or _is_tracked(input, weight, bias):
        output, statistics = ops.instance_norm.default(*arguments)
    else:
        return ops.instance_norm_no_grad.default(*arguments)

    if running is not None and input.numel() > 0:
        mean, variance = statistics.mean(dim=1)
        for buffer, value in ((running[0], mean), (running[1], variance * (size / (size - 1)))):
            buffer.detach().lerp_(value.to(buffer.dtype), momentum)
    return output


def _is_tracked(input: Tensor, weight: Tensor | None, bias: Tensor | None) -> bool:
    if torch.is_grad_enabled():
        for tensor in (input, weight, bias):
            if tensor is not None and tensor.requires_grad:
                return True
    # An exported or traced graph may be trained later, whatever the example's inputs required.
    return torch.compiler.is_exporting() or torch.jit.is_tracing()  # type: ignore[attr-defined]


def _checked_running(input: Tensor, mean: Tensor | None, variance: Tensor | None) -> tuple[Tensor, Tensor]:
    if mean is None or variance is None:
        raise RuntimeError("running_mean and running_var go together, and use_input_stats=False needs them")
    if input.dim() < 2:
        raise RuntimeError(f"input must have shape (N, C, ...), not {list(input.shape)}")
    for name, buffer in (("running_mean", mean), ("running_var", variance)):
        if buffer.shape != input.shape[1:2]:
            raise RuntimeError(f"{name} must have shape [{input.shape[1]}], not {list(buffer.shape)}")
        check_parameter(buffer, name, input)
    return mean, variance


def run_module(module: Any, input: Tensor, **options: Any) -> Tensor:
    """`instance_norm` on a batch, with the state of one of torch's InstanceNorm modules."""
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


class _Converted(nn.Module):
    """Replaces the one step of torch's forward that computes. Its checks stay."""

    activation: str | None = None
    negative_slope = 0.01

    def _apply_instance_norm(self, input: Tensor) -> Tensor:
        return run_module(self, input, activation=self.activation, negative_slope=self.negative_slope)


# Initialization code often goes by the name of a module's class, so these keep torch's.
class InstanceNorm1d(_Converted, nn.InstanceNorm1d): ...


class InstanceNorm2d(_Converted, nn.InstanceNorm2d): ...


class InstanceNorm3d(_Converted, nn.InstanceNorm3d): ...


_CONVERTED: dict[type, type[_Converted]] = {
    nn.InstanceNorm1d: InstanceNorm1d,
    nn.InstanceNorm2d: InstanceNorm2d,
    nn.InstanceNorm3d: InstanceNorm3d,
}


def convert_instance_norm(model: Model, *, fuse_activations: bool = False) -> Model:
    """Switches the nn.InstanceNorm1d, 2d and 3d modules of a model to `instance_norm`, and returns the model.

    It works in place. The modules keep their identity, parameters, buffers and hooks, so the state dict and
    optimizers are unchanged. Subclasses of torch's modules are left alone.

    With fuse_activations, an nn.ReLU or nn.LeakyReLU that directly follows such a module in an nn.Sequential
    moves into it and leaves an nn.Identity behind. The norm's own output is then the activated one.
    """
    for module in model.modules():
        if type(module) in _CONVERTED:
            module.__class__ = _CONVERTED[type(module)]
    if fuse_activations:
        uses = Counter(child for parent in model.modules() for child in parent._modules.values())
        for sequence in list(model.modules()):
            if not isinstance(sequence, nn.Sequential) or type(sequence).forward is not nn.Sequential.forward:
                continue
            for index in range(1, len(sequence)):
                # A norm that is also used elsewhere would take the activation there too.
                if uses[sequence[index - 1]] == 1 and _fuse(sequence[index - 1], sequence[index]):
                    sequence[index] = nn.Identity()
    return model


def _fuse(norm: nn.Module, follower: nn.Module) -> bool:
    if not isinstance(norm, _Converted) or norm.activation is not None:
        return False
    if type(follower) is nn.ReLU:
        norm.activation = "relu"
    elif type(follower) is nn.LeakyReLU:
        norm.activation, norm.negative_slope = "leaky_relu", follower.negative_slope
    return norm.activation is not None
