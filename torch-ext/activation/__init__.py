"""Activations, instance norm and group norm at memory speed, on CUDA and the CPU."""

from . import activations, convert, layers, norm
from ._ops import ops
from ._plain import COMPILED
from .activations import *  # noqa: F403
from .convert import *  # noqa: F403
from .norm import *  # noqa: F403
from .switching import Report, accelerate, restore

__all__ = [
    "COMPILED",
    "layers",
    "ops",
    *activations.__all__,
    *convert.__all__,
    *norm.__all__,
]
__all__ += ["Report", "accelerate", "restore"]
