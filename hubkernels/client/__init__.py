"""Loads kernels from a hub, and from the cache when the hub fails."""

from hubkernels.client.load import get_kernel

__all__ = ["get_kernel"]
