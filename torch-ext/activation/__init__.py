"""Activations and instance norm at memory speed, on CUDA and the CPU."""

from . import activations, layers, norm
from ._ops import ops
from .activations import *  # noqa: F403
from .norm import *  # noqa: F403

__all__ = ["layers", "ops", *activations.__all__, *norm.__all__]
