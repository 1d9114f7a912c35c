"""Switches torch's InstanceNorm modules to `instance_norm`."""

from __future__ import annotations

from collections import Counter
from typing import Any, TypeVar

from torch import nn

from .switching import conversion
from .switching.names import modules_of
from .switching.runtime import has_hooks

__all__ = ["convert_instance_norm"]

Model = TypeVar("Model", bound=nn.Module)
_NORMS = (nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d)
_ACTIVATIONS: dict[type, str] = {nn.ReLU: "relu", nn.LeakyReLU: "leaky_relu"}


def convert_instance_norm(model: Model, *, fuse_activations: bool = False) -> Model:
    """Switches the nn.InstanceNorm1d, 2d and 3d modules of a model to `instance_norm`, and returns the model.

    It works in place. The modules keep their identity, parameters, buffers and hooks, so the state dict and
    optimizers are unchanged. Subclasses of torch's modules are left alone.

    With fuse_activations, an nn.ReLU or nn.LeakyReLU that directly follows such a module in an nn.Sequential
    moves into it and leaves an nn.Identity behind. The norm's own output is then the activated one.
    """
    modules = modules_of(model).values()
    for module in modules:
        if type(module) in _NORMS and not conversion.is_converted(module):
            conversion.convert(module)
    if fuse_activations:
        uses = Counter(id(child) for parent in modules for child in parent._modules.values())
        for sequence, index in conversion.followers(model):
            norm: Any = sequence[index - 1]
            follower = sequence[index]
            activation = None if has_hooks(follower) else _ACTIVATIONS.get(type(follower))
            is_activated = norm.activation is not None or -1 in norm._forward_hooks  # A pickle's hook is -1.
            # A norm that is also used elsewhere would take the activation there too.
            if activation and not is_activated and uses[id(norm)] == 1:
                norm.activation = activation
                norm.negative_slope = getattr(follower, "negative_slope", norm.negative_slope)
                vars(norm)[conversion.MOVED_IN] = True
                sequence[index] = nn.Identity()
    return model
