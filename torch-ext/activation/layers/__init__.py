"""Layers for `kernels.kernelize`."""

from . import activations, norm
from .activations import *  # noqa: F403
from .norm import *  # noqa: F403

__all__ = [*activations.__all__, *norm.__all__]
