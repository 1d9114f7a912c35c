"""Headers that stand in for ATen's over torch's stable C ABI, so that one binary serves every torch."""

from hubkernels.bridge.folder import COMPILE_FLAGS, LINK_FLAGS, OLDEST_TORCH, digest, headers, write_headers
from hubkernels.bridge.gaps import NVCC_FRONT_END, Gap, find_gaps, first_uses, write_placeholders

__all__ = [
    "COMPILE_FLAGS",
    "LINK_FLAGS",
    "NVCC_FRONT_END",
    "OLDEST_TORCH",
    "Gap",
    "digest",
    "find_gaps",
    "first_uses",
    "headers",
    "write_headers",
    "write_placeholders",
]
