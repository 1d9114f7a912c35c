"""Reads kernel repositories on a hub that is given as a URL or as a directory."""

from hubkernels.remote.hub import Hub, open_hub
from hubkernels.remote.snapshot import Snapshot
from hubkernels.remote.target import locate

__all__ = ["Hub", "Snapshot", "locate", "open_hub"]
