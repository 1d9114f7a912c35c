"""The embedded hub: the Hugging Face Hub's HTTP API for kernel repos, over a directory."""

from hubkernels.server.running import RunningHub, embedded_hub, serve

__all__ = ["RunningHub", "embedded_hub", "serve"]
