"""Load the activation kernel from the hub that HF_ENDPOINT and HF_TOKEN name, and check its results."""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import kernels
import torch
import torch.nn.functional as F


def results(kernel: ModuleType, device: str) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
    """Each call's name and result, and what float64 gives."""
    torch.manual_seed(0)
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        x = torch.randn(37, 2 * 515).to(dtype)
        gate, up = x.double().chunk(2, dim=-1)
        yield f"gelu_and_mul in {dtype}", kernel.gelu_and_mul(x.to(device)), F.gelu(gate) * up

        image = (torch.randn(2, 5, 33, 47) * 3 + 1).to(dtype)
        weight, bias = torch.randn(2, 5).to(dtype)
        normed = kernel.instance_norm(image.to(device), weight=weight.to(device), bias=bias.to(device))
        expected = F.instance_norm(image.double(), weight=weight.double(), bias=bias.double())
        yield f"instance_norm in {dtype}", normed, expected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "repo", nargs="?", default=os.environ.get("KERNEL_REPO"), help="ORG/NAME, or set KERNEL_REPO"
    )
    parser.add_argument("--version", type=int, default=1)
    parser.add_argument("--require-gpu", action="store_true", help="fail if there is no GPU")
    arguments = parser.parse_args()
    if not arguments.repo:  # It is trusted to run code, so there is no default.
        parser.error("name the kernel's repo, such as org/activation")
    on_gpu = torch.cuda.is_available()
    if arguments.require_gpu and not on_gpu:
        sys.exit("error: torch sees no GPU. Pass `--device nvidia.com/gpu=all` to `podman run`.")

    try:
        kernel = kernels.get_kernel(arguments.repo, version=arguments.version, trust_remote_code=True)
    except Exception as error:
        sys.exit(f"error: cannot load {arguments.repo}: {error}\nCheck the name, HF_ENDPOINT and HF_TOKEN.")
    print(f"Variant: {Path(kernel.__path__[0]).name}")
    print(f"Device: {torch.cuda.get_device_name() if on_gpu else 'CPU'}")
    for name, actual, expected in results(kernel, "cuda" if on_gpu else "cpu"):
        tolerance = max(4 * torch.finfo(actual.dtype).eps, 1e-5)
        try:
            torch.testing.assert_close(actual.cpu().double(), expected, rtol=tolerance, atol=tolerance)
        except AssertionError as error:
            sys.exit(f"error: {name} is wrong. {error}")
    print("Success!")


if __name__ == "__main__":
    main()
