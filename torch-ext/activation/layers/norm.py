"""Instance norm as layers for `kernels.kernelize`. Each takes its state from the module that it replaces."""

from torch import Tensor, nn

from ..norm import run_module

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


def _forward(module: nn.Module, input: Tensor, batched_dims: int) -> Tensor:
    if input.dim() == batched_dims - 1:
        return run_module(module, input.unsqueeze(0)).squeeze(0)
    if input.dim() != batched_dims:
        raise ValueError(f"expected {batched_dims - 1}D or {batched_dims}D input (got {input.dim()}D input)")
    return run_module(module, input)


class InstanceNorm1d(nn.Module):
    """The forward of nn.InstanceNorm1d, on (N, C, L) or (C, L)."""

    has_backward = True
    can_torch_compile = True

    def forward(self, input: Tensor) -> Tensor:
        return _forward(self, input, 3)


class InstanceNorm2d(nn.Module):
    """The forward of nn.InstanceNorm2d, on (N, C, H, W) or (C, H, W)."""

    has_backward = True
    can_torch_compile = True

    def forward(self, input: Tensor) -> Tensor:
        return _forward(self, input, 4)


class InstanceNorm3d(nn.Module):
    """The forward of nn.InstanceNorm3d, on (N, C, D, H, W) or (C, D, H, W)."""

    has_backward = True
    can_torch_compile = True

    def forward(self, input: Tensor) -> Tensor:
        return _forward(self, input, 5)
