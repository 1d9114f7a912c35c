"""Switches torch's InstanceNorm modules to `instance_norm`."""

from .switching.conversion import convert_instance_norm

__all__ = ["convert_instance_norm"]
