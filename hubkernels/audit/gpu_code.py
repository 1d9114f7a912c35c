"""The rule that a variant's metadata tells the truth about its GPU code."""

from hubkernels.project.gpu_code import read_architectures

__all__ = ["read_architectures"]
