"""The sanitizers and debuggers that the tests can run under."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from hubkernels.builder.sanitizers import sanitizer_environment
from hubkernels.errors import UsageError
from hubkernels.options import ComputeSanitizerTool, DevelopOptions
from hubkernels.progress import Progress
from hubkernels.targets.machine import this_machine
from hubkernels.targets.matrix import load_matrix
from hubkernels.text import suggest
from hubkernels.toolchain.conda import install_lock

_FOUND_ERRORS = 86  # An exit code that neither pytest nor a signal gives.


@dataclass(frozen=True)
class Tools:
    name: str  # Of what may end the process with a report.
    command: list[str]  # It goes in front of Python.
    environment: dict[str, str]
    reports_natively: bool  # Native code may write to stderr, and abort.


def choose_tools(
    options: DevelopOptions, compute_sanitizer: str | None, under: str | None, progress: Progress
) -> Tools:
    sanitize = options.get("sanitize")
    if compute_sanitizer and (under or sanitize):
        raise UsageError("compute-sanitizer works with no other tool.", "Leave out --under and --sanitize.")
    if compute_sanitizer:
        command = [str(_compute_sanitizer(compute_sanitizer, progress)), *sanitizer_flags(compute_sanitizer)]
        # torch's allocator cuts tensors from large blocks, within which an overrun would go unseen.
        caching = os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING", "1")
        return Tools("compute-sanitizer", command, {"PYTORCH_NO_CUDA_MEMORY_CACHING": caching}, True)

    try:
        command = shlex.split(under or "")
    except ValueError as error:
        raise UsageError(f"Cannot read the command {under!r}: {error}.") from None
    environment = sanitizer_environment(sanitize, progress) if sanitize else {}
    name = command[0] if command else "Python"
    return Tools(name, command, environment, bool(command or sanitize or options.get("debug")))


def sanitizer_flags(tool: str) -> list[str]:
    flags = [f"--tool={tool}", f"--error-exitcode={_FOUND_ERRORS}", "--print-limit=10"]
    # torch and NVIDIA's libraries make calls that they expect to fail.
    flags += ["--report-api-errors=no", "--show-backtrace=device"]
    if tool == "memcheck":
        flags.append("--padding=256")  # So that an overrun does not land in the next tensor.
    return flags


def _compute_sanitizer(tool: str, progress: Progress) -> Path:
    """The newest for the major version of torch's CUDA, which the driver is known to serve."""
    if tool not in get_args(ComputeSanitizerTool):
        raise UsageError(
            f"compute-sanitizer has no tool {tool!r}.", suggest(tool, get_args(ComputeSanitizerTool))
        )
    machine = this_machine()
    version = load_matrix().toolkit_for(machine.cuda) if machine.cuda else None
    if not version or not machine.gpus:
        raise UsageError(
            "compute-sanitizer needs an NVIDIA GPU, and a torch that is built for CUDA 12 or later.",
            "For CPU code, use `--sanitize address`.",
        )
    root = install_lock(f"compute-sanitizer-{version.major}", progress)
    return root / "compute-sanitizer" / "compute-sanitizer"
