"""What fused code calls. Each kernel's function gives None for tensors that torch should handle itself."""

from functools import partial
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
from torch import _C, Tensor, is_grad_enabled
from torch._prims_common import suggest_memory_format
from torch.nn.modules import module as torch_module

from .. import activations, norm
from .._activation_ops import ACTIVATE, GATED
from .._norm_ops import GROUP_NORM_OUTPUT, INSTANCE_NORM_OUTPUT
from .._norm_plain import ACTIVATIONS, activate
from .._operator import direct
from .._tensors import CHANNELS_LAST, ORDINARY_TYPES, is_labelled
from .._watchers import can_replace

# Below this many elements, a GPU adds a convolution's bias in less time than the host takes to move it.
_FEWEST_TO_MOVE_BIAS = 2**23


def is_torchs(function: Any, name: str) -> bool:
    if type(function) is FunctionType:  # A patch may have copied the function's names, but not its globals.
        home = function.__globals__.get("__name__", "")
        return name in (function.__name__, "__call__") and home.startswith("torch.nn.")
    return type(function) in (BuiltinFunctionType, type(Tensor.add)) and function.__name__ == name


def has_hooks(module: Any) -> Any:
    state = module.__dict__
    forward = state["_forward_hooks"] or state["_forward_pre_hooks"] or state.get("_compiled_call_impl")
    return forward or state["_backward_hooks"] or state["_backward_pre_hooks"]


def can_fuse() -> bool:
    hooks = torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks
    hooks = hooks or torch_module._global_backward_hooks or torch_module._global_backward_pre_hooks
    return not hooks and can_replace()


def _without_labels(test: str, *arguments: Any) -> bool:
    """The binary's tests take only plain tensors, and MONAI's images count as those."""
    plain = [each.as_tensor() if is_labelled(type(each)) else each for each in arguments]
    return bool(direct(test, lambda *_: False)(*plain))


_can_replace_norm = direct("can_replace_norm", partial(_without_labels, "can_replace_norm"))
_can_replace_product = direct("can_replace_product", partial(_without_labels, "can_replace_product"))
_replace_group_norm = direct("replace_group_norm", lambda *_: None)


def as_channels_last(input: Any, dims: int) -> Any:
    """A convolution's input. The layout passes from there to its output, whatever the weight's is."""
    last = CHANNELS_LAST[dims]
    if type(input) is Tensor and not input.is_contiguous() and input.is_contiguous(memory_format=last):
        return input
    if not can_replace() or not _can_replace_norm(input, None, None, False, False) or input.ndim != dims:
        return input
    if input.shape[1] == 1 and input.is_contiguous():
        # An image of one channel is in both layouts, and torch's convolution goes by its strides.
        return input.squeeze(1).unsqueeze(-1).movedim(-1, 1)
    return input.contiguous(memory_format=last)


def split_sum(convolve: Any, input: Any, weight: Any, bias: Any, dims: int, *embedding: Any) -> Any:
    """A convolution's output, as a tensor and an addend of (C), (N, C) or None.

    `embedding` is what is added to it, if anything, and whether that is the first operand of the sum.
    """
    if not embedding:
        moves = input.ndim == dims
        return convolve(input, weight, None if moves else bias), bias if moves else None
    (other, is_first), moves = embedding, input.is_cpu or input.numel() >= _FEWEST_TO_MOVE_BIAS
    output = convolve(input, weight, None if moves else bias)
    if type(other) in ORDINARY_TYPES and other.dtype is output.dtype and len(shape := output.shape) == dims:
        given = other.shape
        if given[1:] == (shape[1], 1, 1, 1)[: dims - 1] and given[0] in (1, shape[0]):
            addend = other.flatten(0 if given[0] == 1 else 1)
            return output, addend + bias if moves else addend
    output = joined(output, bias if moves else None, dims)
    return other + output if is_first else output + other, None


def joined(input: Tensor, addend: Any, dims: int) -> Tensor:
    return input if addend is None else input + addend.to(input.dtype)[(..., *[None] * (dims - 2))]


def _laid_out(input: Tensor, keeps_layout: bool, is_group_norm: bool) -> Tensor:
    """torch copies such input. So models call view() on the result, and write into the input's base."""
    if keeps_layout:
        is_permuted = is_grad_enabled() and type(input) is Tensor and input._is_view()
        return norm.readable_layout(input.clone() if is_permuted else input)
    is_kept = is_group_norm and input.is_cpu
    return input.contiguous(memory_format=suggest_memory_format(input)) if is_kept else input.contiguous()


# After `fused`, which is (keeps_layout, activation, slope, addend), the norms take the arguments of torch's.


def group_norm(fused, input, num_groups, weight=None, bias=None, eps=1e-5):  # type: ignore[no-untyped-def]
    keeps_layout, activation, slope, addend = fused
    arguments = weight, bias, addend, num_groups, eps, ACTIVATIONS[activation], slope
    is_autocast = _C._is_any_autocast_enabled() and torch.is_autocast_enabled("cuda")
    result = (
        None if is_autocast or keeps_layout or is_grad_enabled() else _replace_group_norm(input, *arguments)
    )
    if result is not None or not _can_replace_norm(input, weight, bias, True, is_autocast):
        return result
    input = input.float() if is_autocast and input.is_cuda else input
    input = input if input.is_contiguous() else _laid_out(input, keeps_layout, True)
    run = GROUP_NORM_OUTPUT.run_unwatched if type(input) is Tensor else GROUP_NORM_OUTPUT.dispatch
    return run(input, *arguments)


def instance_norm(  # type: ignore[no-untyped-def]
    fused, input, running_mean=None, running_var=None, weight=None, bias=None,
    use_input_stats=True, momentum=0.1, eps=1e-5,
):  # fmt: skip
    keeps_layout, activation, slope, addend = fused
    if not _can_replace_norm(input, weight, bias, False, False):
        return None
    input = input if input.is_contiguous() else _laid_out(input, keeps_layout, False)
    if running_mean is None and running_var is None and use_input_stats:
        operator = INSTANCE_NORM_OUTPUT if addend is None else GROUP_NORM_OUTPUT
        run = operator.run_unwatched if type(input) is Tensor else operator.dispatch
        rest = (None,) if addend is None else (addend, input.shape[1])
        return run(input, weight, bias, *rest, eps, ACTIVATIONS[activation], slope)
    is_usual = running_mean is not None and running_var is not None and addend is None
    if not is_usual or not _can_replace_norm(input, running_mean, running_var, False, False):
        return None
    arguments = running_mean, running_var, weight, bias, use_input_stats, momentum, eps
    return norm.instance_norm(input, *arguments, activation=activation, negative_slope=slope)


NORMS: dict[str, Any] = {"group_norm": group_norm, "instance_norm": instance_norm}


def lone_norm(name: str, fused: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, which is torch's norm of that name unless it has been patched."""
    if can_replace() and is_torchs(function, name) and is_torchs(getattr(torch, name), name):
        result = NORMS[name](fused, *args, **kwargs)
        if result is not None:
            return result
    return activate(function(*args, **kwargs), ACTIVATIONS[fused[1]], fused[2])


def is_worth_gating(gate: Any, has_halves: bool) -> bool:
    """A GPU that waits for the host gains only where we save it three operations, and no Python backward."""
    if type(gate) not in ORDINARY_TYPES or not gate.is_cuda:
        return True
    multiple = 16 if has_halves and not gate.requires_grad else 256
    return gate.numel() >= multiple * activations.FEWEST_FOR_FUSED_BACKWARD


def gated(name: str, gate: Any, up: Any) -> Any:
    """None if torch's product would give another result, or keep other tensors."""
    if not _can_replace_product(gate, up) or gate.requires_grad != up.requires_grad:
        return None
    if name == "gelu_new" and torch.is_autocast_enabled(gate.device.type):
        return None  # Autocast widens its power, and with that its result.
    return (GATED.run_unwatched if type(gate) is type(up) is Tensor else GATED.dispatch)(gate, up, name, 0.0)


def gated_halves(name: str, whole: Any) -> Any:
    """With the whole tensor, the backward writes one gradient instead of joining two."""
    is_usual = type(whole) is Tensor and _can_replace_product(whole, whole) and whole.shape[-1] % 2 == 0
    return ACTIVATE.run_unwatched(whole, name, 0.0) if is_usual else None
