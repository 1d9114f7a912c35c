"""The norm operators of binding/norm.cpp: the shapes that they give, and their gradients.

The statistics hold the values that the forward read from the weight, the bias and the addend. So the backward
needs those tensors only for their shapes, types and histories, and the caller may change them meanwhile.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import _norm_plain as plain
from ._operator import Operator

_TENSORS = "Tensor input, Tensor? weight, Tensor? bias"
_OPTIONS = "float eps, int activation, float negative_slope"


def _empty_output(input: Tensor) -> Tensor:
    order = list(range(input.dim()))
    if plain.is_channels_last(input):
        order.append(order.pop(1))
    return torch.empty_permuted(input.shape, order, dtype=input.dtype, device=input.device)


def _empty_gradient(parameter: Tensor | None, wanted: bool, input: Tensor) -> Tensor:
    if parameter is None or not wanted:
        return input.new_empty(0)
    return parameter.new_empty(parameter.shape)


def _without_statistics(schema: str, whole: Operator, fake: Callable[..., Any]) -> Operator:
    """The operator that saves an allocation by returning only the output of `whole`."""
    return Operator(
        schema, lambda *arguments: whole.plain(*arguments)[0], lambda *arguments: fake(*arguments)[0]
    )


def _keep_needed(ctx: Any, grads: tuple[Tensor, ...]) -> tuple[Tensor | None, ...]:
    """A gradient or None for each argument of the forward, whose tensors come first."""
    return tuple([grads[index] if needed else None for index, needed in enumerate(ctx.needs_input_grad)])


# Instance norm.


def _fake_instance_norm(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, fixed_statistics: Tensor | None, *_: Any
) -> tuple[Tensor, Tensor]:
    plain.check(input, weight, bias)
    samples = input.shape[0] if fixed_statistics is None else 0
    return _empty_output(input), input.new_empty((4, samples, input.shape[1]), dtype=torch.float32)


def _fake_instance_backward(
    grad: Tensor, input: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any
) -> tuple[Tensor, ...]:
    wanted = rest[-1]
    return _empty_output(input), _empty_gradient(weight, wanted, input), _empty_gradient(bias, wanted, input)


_INSTANCE = f"({_TENSORS}, Tensor? fixed_statistics, {_OPTIONS})"
INSTANCE_NORM = Operator(
    f"instance_norm{_INSTANCE} -> (Tensor, Tensor)", plain.instance_norm, _fake_instance_norm
)
INSTANCE_NORM_OUTPUT = _without_statistics(
    f"instance_norm_no_grad{_INSTANCE} -> Tensor", INSTANCE_NORM, _fake_instance_norm
)
_INSTANCE_BACKWARD = Operator(
    f"instance_norm_backward(Tensor grad, {_TENSORS}, Tensor statistics, {_OPTIONS}, bool affine_grads)"
    " -> (Tensor, Tensor, Tensor)",
    plain.instance_norm_backward,
    _fake_instance_backward,
)


def _save_instance(ctx: Any, arguments: tuple[Any, ...], result: tuple[Tensor, Tensor]) -> None:
    input, weight, bias, fixed_statistics, *ctx.options = arguments
    if fixed_statistics is None:
        ctx.save_for_backward(input, result[1])
        ctx.parameters = weight, bias
    else:
        ctx.save_for_backward(input, fixed_statistics, weight, bias)


def _instance_backward(ctx: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    needed = ctx.needs_input_grad
    if grad is None:
        return (None,) * len(needed)
    input, statistics, *parameters = ctx.saved_tensors
    tensors = grad, input, *(parameters or ctx.parameters), statistics
    return _keep_needed(ctx, _INSTANCE_BACKWARD.run(*tensors, *ctx.options, needed[1] or needed[2]))


def _unless_statistics_are_trained(operator: Operator, fused: Callable[..., Any], *arguments: Any) -> Any:
    """The kernel has no gradient for fixed statistics."""
    is_trained = arguments[3] is not None and arguments[3].requires_grad
    return operator.plain(*arguments) if is_trained else fused(*arguments)


for _operator, _whole in ((INSTANCE_NORM, None), (INSTANCE_NORM_OUTPUT, INSTANCE_NORM)):
    _operator.fuse_backward(_save_instance, _instance_backward, _whole)
    _operator.differentiable = partial(_unless_statistics_are_trained, _operator, _operator.differentiable)
    _operator.tracked = partial(_unless_statistics_are_trained, _operator, _operator.tracked)


# Group norm.


def _fake_group_norm(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, addend: Tensor | None, num_groups: int, *_: Any
) -> tuple[Tensor, Tensor]:
    plain.check(input, weight, bias, addend, num_groups)
    return _empty_output(input), input.new_empty((5, *input.shape[:2]), dtype=torch.float32)


def _fake_group_backward(
    grad: Tensor, input: Tensor, weight: Tensor | None, bias: Tensor | None, addend: Tensor | None, *rest: Any
) -> tuple[Tensor, ...]:
    affine_grads, addend_grad = rest[-2:]
    grads = _fake_instance_backward(grad, input, weight, bias, affine_grads)
    return *grads, _empty_gradient(addend, addend_grad, input)


_GROUP = f"({_TENSORS}, Tensor? addend, int num_groups, {_OPTIONS})"
GROUP_NORM = Operator(f"group_norm{_GROUP} -> (Tensor, Tensor)", plain.group_norm, _fake_group_norm)
GROUP_NORM_OUTPUT = _without_statistics(f"group_norm_no_grad{_GROUP} -> Tensor", GROUP_NORM, _fake_group_norm)
_GROUP_BACKWARD = Operator(
    f"group_norm_backward(Tensor grad, {_TENSORS}, Tensor? addend, Tensor statistics, int num_groups,"
    f" {_OPTIONS}, bool affine_grads, bool addend_grad) -> (Tensor, Tensor, Tensor, Tensor)",
    plain.group_norm_backward,
    _fake_group_backward,
)


def _save_group(ctx: Any, arguments: tuple[Any, ...], result: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(arguments[0], result[1])
    ctx.parameters, ctx.options = arguments[1:4], arguments[4:]


def _group_backward(ctx: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    needed = ctx.needs_input_grad
    if grad is None:
        return (None,) * len(needed)
    input, statistics = ctx.saved_tensors
    tensors = grad, input, *ctx.parameters, statistics
    return _keep_needed(ctx, _GROUP_BACKWARD.run(*tensors, *ctx.options, needed[1] or needed[2], needed[3]))


GROUP_NORM.fuse_backward(_save_group, _group_backward)
GROUP_NORM_OUTPUT.fuse_backward(_save_group, _group_backward, GROUP_NORM)
