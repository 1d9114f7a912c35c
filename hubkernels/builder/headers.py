"""What a file that includes its framework's headers is compiled with."""

from dataclasses import dataclass

from hubkernels import bridge
from hubkernels.builder.step import tool_path
from hubkernels.compile.workspace import PRIVATE
from hubkernels.project.selection import Target
from hubkernels.targets.version import Version
from hubkernels.toolchain import tools
from hubkernels.toolchain.tools import Tool

_BINDING_OPTIONS = (f"-I{PRIVATE}/include", "-DPy_LIMITED_API=0x03090000")


@dataclass(frozen=True)
class Preprocessing:
    """Where a file's headers are, and which macros it gets."""

    framework: str | None = None  # For people: "torch 2.13".
    tools: tuple[Tool, ...] = ()
    options: tuple[str, ...] = ()
    standard: str = "20"  # Of C++.
    cuda: Version | None = None


def framework_headers(target: Target) -> Preprocessing:
    variant = target.variant
    assert variant.framework_version
    if variant.framework == "tvm-ffi":
        tvm_ffi = tools.tvm_ffi(target.machine)
        return Preprocessing("tvm-ffi", (tvm_ffi,), ("-isystem", f"{tool_path(tvm_ffi)}/include"))
    if target.bridged:
        return _bridged(target.machine)
    return _torch(variant.framework_version, target.machine, variant.stable_abi)


def _torch(version: Version, machine: str, stable_abi: bool) -> Preprocessing:
    headers, python = tools.torch(version, machine, stable_abi=stable_abi), tools.python()
    options = list(_BINDING_OPTIONS)
    if stable_abi:
        options.append(f"-DTORCH_TARGET_VERSION=0x{version.major:02x}{version.minor:02x}{0:012x}")
        # The headers come from a CPU build of torch, which has no such file.
        options.append("-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE")
    root = tool_path(headers)
    for folder in (root, f"{root}/torch/csrc/api/include", tool_path(python)):
        options += ["-isystem", folder]
    # The headers of older torch releases were written for C++17.
    standard = "17" if not stable_abi and version < Version(2, 12) else "20"
    return Preprocessing(f"torch {version}", (headers, python), tuple(options), standard)


def _bridged(machine: str) -> Preprocessing:
    stable = tools.torch(Version.parse(bridge.OLDEST_TORCH), machine, stable_abi=True)
    ours, python = tools.bridge_headers(), tools.python()
    options = [*_BINDING_OPTIONS, *bridge.COMPILE_FLAGS, f"-I{tool_path(ours)}", f"-I{tool_path(stable)}"]
    return Preprocessing("stable ABI", (ours, stable, python), (*options, "-isystem", tool_path(python)))
