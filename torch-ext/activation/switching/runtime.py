"""What a rewritten method calls in place of a norm, an activation, a sum or a product.

The plan only says where fusing could pay. Whether it is right is decided here at each call, so that a hook, a
replaced module or `train()` counts from the moment that it happens.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from .. import activations
from .._activation_plain import HALVED
from .._norm_plain import ACTIVATIONS
from .._operator import is_leaving_python, is_watched
from .._ops import add_op_namespace_prefix
from .._tensors import KERNEL_DTYPES, is_foreign, is_ordinary
from .operations import Activation, Convolution, GroupNorm, InstanceNorm, Norm, Passage, Sequence, identify
from .pending import GATE, Addition, Biased, Gate, Normalized, Pending, Shifted, finish

GATES = {"silu", "gelu", "gelu_tanh", "gelu_new", "gelu_quick"}
_ON_HALVES = {key: getattr(activations, name) for name, key in HALVED.items()}
_HAS_CUDA = torch._C._dispatch_has_kernel_for_dispatch_key(add_op_namespace_prefix("group_norm"), "CUDA")


class Runtime:
    """In each method, `keep` names the kinds of pending results that the caller can take."""

    def __init__(self, keeps_layout: bool) -> None:
        self.keeps_layout = keeps_layout

    finish = staticmethod(finish)

    def stands_aside(self) -> bool:
        """Compilers, tracers and transforms get the stock code, and with it only torch's own operators."""
        return is_watched() or is_leaving_python()

    def call(self, keep: tuple[str, ...], callee: Any, input: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _hand_over(self._apply(callee, input, args, kwargs, GATE in keep), keep)

    def chain(self, layers: Iterable[Any], input: Any) -> Any:
        for layer in layers:
            input = self._apply(layer, input, (), {}, False)
        return finish(input)

    def add(self, keep: tuple[str, ...], left: Any, right: Any) -> Any:
        if keep:
            base, embedding = (right, finish(left)) if isinstance(right, Biased) else (left, finish(right))
            if isinstance(base, Biased) and base.can_fuse():
                tensor = base.operands()[0]
            else:
                tensor = base = finish(base)
            # The backward keeps the operands, and a model may overwrite any but a convolution's own.
            is_safe = isinstance(base, Biased) or not torch.is_grad_enabled()
            if is_safe and _takes(tensor) and _takes(embedding) and _is_embedding(embedding, tensor):
                return _hand_over(Shifted(base, embedding), keep)
        return finish(left) + finish(right)

    def multiply(self, left: Any, right: Any, whole: Any = None, gate_half: int = 0) -> Any:
        """If `whole` is given, the gate's input and the other factor are the halves of its last dimension."""
        gate, up = (left, finish(right)) if isinstance(left, Gate) else (right, finish(left))
        if isinstance(gate, Gate) and gate.can_fuse() and _takes(up) and _are_alike(gate.input(), up):
            if (gate.name, gate_half) in _ON_HALVES and _takes(whole):
                return _ON_HALVES[gate.name, gate_half](whole)
            return activations.gated_activation(gate.input(), up, gate.name)
        return finish(left) * finish(right)

    def _apply(self, callee: Any, input: Any, args: Any, kwargs: Any, as_gate: bool) -> Any:
        operation, _ = identify(callee, args, kwargs)
        if isinstance(input, Pending) and not input.can_fuse():
            input = input.finish()

        if isinstance(operation, Sequence):
            for layer in operation.layers:
                input = self._apply(layer, input, (), {}, False)
            return input
        if isinstance(operation, Passage) and not operation.active and isinstance(input, Pending):
            return input
        if isinstance(operation, Activation) and isinstance(input, Normalized):
            if operation.name in ACTIVATIONS and isinstance(operation.negative_slope, (int, float)):
                return input.activated(operation)
        elif isinstance(operation, (GroupNorm, InstanceNorm)):
            normalized = self._normalize(operation, input)
            if normalized is not None:
                return normalized

        input = finish(input)
        if isinstance(operation, Convolution) and operation.bias is not None:
            if _takes(input) and _is_batch_for(operation, input):
                input = _with_channel_last(input) if self.keeps_layout else input
                return Biased(operation, input, operation.bias)
        elif as_gate and isinstance(operation, Activation) and _takes(input) and _can_gate(operation, input):
            return Gate(operation.name, input, lambda input: callee(input, *args, **kwargs))
        return callee(input, *args, **kwargs)

    def _normalize(self, norm: Norm, input: Any) -> Normalized | None:
        # Running statistics would have to include the addend.
        takes_addend = isinstance(norm, GroupNorm) or (norm.use_input_stats and norm.running_mean is None)
        if isinstance(input, Addition) and takes_addend:
            tensor, addend = input.operands()
        else:
            tensor, addend = finish(input), None
        if not _takes(tensor) or not _fits(norm, tensor):
            return None
        return Normalized(norm, tensor, addend, self.keeps_layout)


def _hand_over(value: Any, keep: tuple[str, ...]) -> Any:
    if not isinstance(value, Pending):
        return value
    if value.kind not in keep:
        return value.finish()
    value.hold()
    return value


def _takes(tensor: Any) -> bool:
    """Whether the kernels serve it. Everything else goes to the stock module."""
    if not is_ordinary(tensor) and (
        tensor is None or is_foreign(tensor) or tensor.dtype not in KERNEL_DTYPES
    ):
        return False
    return tensor.is_cpu or (tensor.is_cuda and _HAS_CUDA)


def _fits(norm: Norm, input: Tensor) -> bool:
    """Whether the call is the usual one. torch has its own errors, warnings and types for the others."""
    shape = input.shape
    if len(shape) < 3 or input.numel() == 0 or math.prod(shape[2:]) == 1:
        return False
    tensors = [norm.weight, norm.bias]
    if isinstance(norm, InstanceNorm):
        if norm.dims not in (None, len(shape)) or norm.channels not in (None, shape[1]):
            return False
        tensors += [norm.running_mean, norm.running_var]
    return all(each is None or (_takes(each) and each.shape == shape[1:2]) for each in tensors)


def _is_batch_for(convolution: Convolution, input: Tensor) -> bool:
    return _takes(convolution.weight) and _takes(convolution.bias) and input.dim() == convolution.weight.dim()


def _with_channel_last(input: Tensor) -> Tensor:
    """An image of one channel is in both layouts, and torch's convolution goes by its strides.

    With the usual strides, the backward copies the output's whole gradient to the other layout and back.
    """
    if input.dim() in (4, 5) and input.shape[1] == 1 and input.is_contiguous():
        return input.squeeze(1).unsqueeze(-1).movedim(-1, 1)
    return input


def _is_embedding(embedding: Tensor, tensor: Tensor) -> bool:
    """Whether it holds one number for each channel, and adding it keeps the type."""
    if tensor.dim() < 3 or embedding.dtype != tensor.dtype or embedding.device != tensor.device:
        return False
    per_channel = (tensor.shape[1], *[1] * (tensor.dim() - 2))
    return embedding.shape in ((tensor.shape[0], *per_channel), (1, *per_channel))


def _can_gate(activation: Activation, input: Tensor) -> bool:
    if activation.name == "gelu_new" and torch.is_autocast_enabled(input.device.type):
        return False  # Autocast widens its power, and with that its result.
    return activation.name in GATES and not activation.inplace


def _are_alike(gate: Tensor, up: Tensor) -> bool:
    """Whether the kernel can multiply them, and torch's product too would be contiguous."""
    if gate.shape != up.shape or gate.dtype != up.dtype or gate.device != up.device or gate.dim() == 0:
        return False
    return _is_in_order(gate) and _is_in_order(up)


def _is_in_order(tensor: Tensor) -> bool:
    strides = tensor.stride()
    return tensor.is_contiguous() or list(strides) == sorted(strides, reverse=True)
