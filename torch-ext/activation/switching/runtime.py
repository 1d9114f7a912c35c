"""What fused code calls. Each kernel's function gives None for tensors that torch should handle itself."""

from __future__ import annotations

from contextlib import nullcontext
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
from torch import _C, Tensor, is_grad_enabled, strided
from torch._prims_common import suggest_memory_format
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.nn.modules import module as torch_module
from torch.utils._device import DeviceContext

from .. import activations, norm
from .._activation_ops import ACTIVATE, GATED
from .._norm_ops import GROUP_NORM_OUTPUT, INSTANCE_NORM_OUTPUT
from .._norm_plain import ACTIVATIONS, activate
from .._operator import is_leaving_python
from .._ops import add_op_namespace_prefix
from .._plain import COMPILED
from .._tensors import CHANNELS_LAST, KERNEL_DTYPES, ORDINARY_TYPES, is_labelled

# The types whose operators and attributes change nothing.
INERT = {type(None), type(...), bool, int, float, str, torch.Size, torch.dtype, *ORDINARY_TYPES}
_HAS_CUDA = _C._dispatch_has_kernel_for_dispatch_key(add_op_namespace_prefix("group_norm"), "CUDA")


def is_inert(value: Any) -> bool:
    return type(value) in INERT or is_labelled(type(value))


def is_torchs(function: Any, name: str) -> bool:
    if type(function) is FunctionType:  # A patch may have copied the function's names, but not its globals.
        home = function.__globals__.get("__name__", "")
        return name in (function.__name__, "__call__") and home.startswith("torch.nn.")
    return type(function) in (BuiltinFunctionType, type(Tensor.add)) and function.__name__ == name


def has_hooks(module: Any) -> Any:
    forward = module._forward_hooks or module._forward_pre_hooks or module._compiled_call_impl
    return forward or module._backward_hooks or module._backward_pre_hooks


def is_traced() -> bool:
    """Compilers, tracers and transforms get the stock code, and with it only torch's own operators."""
    if is_dynamo_compiling() or _C._is_tracing() or _C._are_functorch_transforms_active():
        return True
    return forward_ad._current_level >= 0 or (_C._len_torch_dispatch_stack() > 0 and is_leaving_python())


def has_function_mode() -> bool:
    """Whether a TorchFunctionMode expects torch's functions. That of a default device does not."""
    modes = _C._len_torch_function_stack()
    return modes > 1 or (modes == 1 and type(_C._get_function_stack_at(0)) is not DeviceContext)


def _is_checkpointed() -> bool:
    """Whether the saved tensors are dropped, and matched by their order with those of a second pass."""
    hooks = _C._autograd._top_saved_tensors_default_hooks(True) if is_grad_enabled() else None
    return hooks is not None and "checkpoint" in f"{hooks[0]} {getattr(hooks[0], '__module__', '')}".lower()


def can_fuse() -> bool:
    """A checkpoint fuses nothing, because a hook in only one of its passes would change what is saved."""
    hooks = torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks
    hooks = hooks or torch_module._global_backward_hooks or torch_module._global_backward_pre_hooks
    return not (hooks or is_traced() or has_function_mode() or _is_checkpointed())


def is_readable(tensor: Any) -> bool:
    if type(tensor) not in ORDINARY_TYPES and not is_labelled(type(tensor)):
        return False
    has_kernel = _HAS_CUDA if tensor.is_cuda else tensor.is_cpu and COMPILED
    return has_kernel and tensor.dtype in KERNEL_DTYPES and tensor.layout is strided and not tensor.is_nested


def as_channels_last(input: Any, dims: int) -> Any:
    """A convolution's input. The layout passes from there to its output, whatever the weight's is."""
    if not is_readable(input) or input.ndim != dims:
        return input
    if input.shape[1] == 1 and input.is_contiguous():
        # An image of one channel is in both layouts, and torch's convolution goes by its strides.
        return input.squeeze(1).unsqueeze(-1).movedim(-1, 1)
    return input.contiguous(memory_format=CHANNELS_LAST[dims])


def split_sum(output: Tensor, dims: int, bias: Any, *embedding: Any) -> tuple[Tensor, Any]:
    """A convolution's output and its bias, as a tensor and an addend of (C), (N, C) or None.

    `embedding` is what is added to them, if anything, and whether that is the first operand of the sum.
    """
    if not embedding and output.ndim == dims:
        return output, bias
    other, is_first = embedding or (None, False)
    if type(other) in ORDINARY_TYPES and output.ndim == dims and other.dtype is output.dtype:
        shape, given = output.shape, other.shape
        if given[1:] == (shape[1], 1, 1, 1)[: dims - 1] and given[0] in (1, shape[0]):
            return output, other.flatten(0 if given[0] == 1 else 1) + bias
    output = joined(output, bias, dims)
    return other + output if is_first else output + other if embedding else output, None


def joined(input: Tensor, addend: Any, dims: int) -> Tensor:
    return input if addend is None else input + addend.to(input.dtype)[(..., *[None] * (dims - 2))]


def _prepared(input: Any, keeps_layout: bool, is_group_norm: bool, *parameters: Any) -> Tensor | None:
    """The kernel's input, if the call is the usual one. torch has its own errors and types for the others."""
    if not is_readable(input):
        return None
    shape, dtype = input.shape, None
    if len(shape) < 3 or not shape[0] * shape[1] < min(shape.numel(), 2**30):
        return None
    for each in parameters:
        if each is not None:
            if type(each) not in ORDINARY_TYPES or each.ndim != 1 or dtype not in (None, each.dtype):
                return None
            dtype = each.dtype
    if is_group_norm and _C._is_any_autocast_enabled() and norm.is_autocast_to_float32(input):
        input = input.float()
        dtype = None if dtype in KERNEL_DTYPES else dtype
    if dtype not in (None, input.dtype) and (dtype is not torch.float32 or (is_group_norm and input.is_cuda)):
        return None
    if input.is_contiguous():
        return input
    # torch makes a copy. So models call view() on the result, and write into what the input is a view of.
    if keeps_layout:
        is_permuted = type(input) is Tensor and input._is_view() and is_grad_enabled()
        return norm.readable_layout(input.clone() if is_permuted else input)
    is_kept = is_group_norm and input.is_cpu
    return input.contiguous(memory_format=suggest_memory_format(input)) if is_kept else input.contiguous()


# After `fused`, which is (keeps_layout, activation, slope, addend), the norms take the arguments of torch's.


def group_norm(fused, input, num_groups, weight=None, bias=None, eps=1e-5):  # type: ignore[no-untyped-def]
    keeps_layout, activation, slope, addend = fused
    input = _prepared(input, keeps_layout, True, weight, bias)
    run = GROUP_NORM_OUTPUT.run_unwatched if type(input) in ORDINARY_TYPES else GROUP_NORM_OUTPUT.dispatch
    arguments = weight, bias, addend, num_groups, eps, ACTIVATIONS[activation], slope
    return None if input is None else run(input, *arguments)


def instance_norm(  # type: ignore[no-untyped-def]
    fused, input, running_mean=None, running_var=None, weight=None, bias=None,
    use_input_stats=True, momentum=0.1, eps=1e-5,
):  # fmt: skip
    keeps_layout, activation, slope, addend = fused
    input = _prepared(input, keeps_layout, False, weight, bias, running_mean, running_var)
    if input is None:
        return None
    if running_mean is not None or running_var is not None or not use_input_stats:
        if running_mean is None or running_var is None or addend is not None or _is_checkpointed():
            return None
        arguments = running_mean, running_var, weight, bias, use_input_stats, momentum, eps
        return norm.instance_norm(input, *arguments, activation=activation, negative_slope=slope)
    # The addend cancels, but optimizers and DDP wait for its gradient of zeros.
    is_trained = addend is not None and addend.requires_grad and is_grad_enabled()
    operator = GROUP_NORM_OUTPUT if is_trained else INSTANCE_NORM_OUTPUT
    run = operator.run_unwatched if type(input) in ORDINARY_TYPES else operator.dispatch
    rest = (addend, input.shape[1]) if is_trained else (None,)
    return run(input, weight, bias, *rest, eps, ACTIVATIONS[activation], slope)


def lone_norm(name: str, fused: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, which is torch's norm of that name unless it has been patched."""
    kernel: Any = group_norm if name == "group_norm" else instance_norm
    saving: Any = nullcontext()
    if is_traced():
        pass
    elif is_torchs(function, name) and is_torchs(getattr(torch, name), name) and not has_function_mode():
        if (result := kernel(fused, *args, **kwargs)) is not None:
            return result
    elif _is_checkpointed():
        # A patch or a mode must see torch's function, but it may be there in only one of the two passes. So
        # the checkpoint still gets what the kernel saves, and what torch's function saves goes past it.
        with _C.DisableTorchFunction():
            if kernel(fused, *args, **kwargs) is not None:
                saving = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved)
    with saving:
        return activate(function(*args, **kwargs), ACTIVATIONS[fused[1]], fused[2])


def is_worth_gating(gate: Any) -> bool:
    """On a GPU, one call of a kernel of ours costs the host more than torch's two."""
    is_tensor = type(gate) in ORDINARY_TYPES
    return not is_tensor or not gate.is_cuda or gate.numel() >= 16 * activations.FEWEST_FOR_FUSED_BACKWARD


def gated(name: str, gate: Any, up: Any) -> Any:
    """None if torch's product would broadcast, promote, be in another layout or keep other tensors."""
    if not is_readable(gate) or not is_readable(up) or gate.shape != up.shape or gate.ndim == 0:
        return None
    if gate.dtype is not up.dtype or gate.device != up.device or gate.requires_grad != up.requires_grad:
        return None
    if name == "gelu_new" and torch.is_autocast_enabled(gate.device.type):
        return None  # Autocast widens its power, and with that its result.
    for each in (gate, up):
        if not each.is_contiguous() and list(each.stride()) != sorted(each.stride(), reverse=True):
            return None
    return (GATED.run_unwatched if type(gate) is type(up) is Tensor else GATED.dispatch)(gate, up, name, 0.0)


def gated_halves(name: str, whole: Any) -> Any:
    """With the whole tensor, the backward writes one gradient instead of joining two."""
    is_usual = type(whole) is Tensor and is_readable(whole) and whole.ndim and whole.is_contiguous()
    return ACTIVATE.run_unwatched(whole, name, 0.0) if is_usual and whole.shape[-1] % 2 == 0 else None
