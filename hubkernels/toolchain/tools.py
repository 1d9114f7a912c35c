"""Everything that a compile step can depend on, as values that can be named before they are installed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from hubkernels import bridge
from hubkernels.progress import Progress
from hubkernels.release.digest import hash_file
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version
from hubkernels.toolchain import cutlass, host
from hubkernels.toolchain.conda import install_lock
from hubkernels.toolchain.cuda import cuda_toolkit
from hubkernels.toolchain.locks import lock_file
from hubkernels.toolchain.store import installed
from hubkernels.toolchain.torch import stable_abi_headers, torch_headers
from hubkernels.toolchain.wheels import install_from_wheel, locked_wheel

_hash_lock = cache(hash_file)  # Every step of a plan asks.


@dataclass(frozen=True, order=True)
class Tool:
    name: str
    pin: str  # Changes when its content does.
    install: Callable[[Progress], Path] = field(compare=False, repr=False)


def compiler(machine: str) -> Tool:
    return _locked(host.compiler_lock(machine), lambda progress: host.host_compiler(machine, progress).root)


def python() -> Tool:
    """The headers of the oldest Python that a variant serves."""
    install = partial(install_lock, "python-headers", finish=host.keep_only_headers)
    return _locked("python-headers", lambda progress: install(progress) / "include" / "python3.9")


def cuda(version: Version) -> Tool:
    return _locked(f"cuda-{version}")


def cuda_extras(version: Version) -> Tool:
    """cuFFT, NVTX and the profiler's API, which few kernels use."""
    return _locked(f"cuda-extras-{version}")


def cuda_libraries(version: Version, machine: str) -> Tool:
    pin = cuda(version).pin + str(locked_wheel("nvidia-cuda-runtime", str(version), machine))
    return Tool(f"cudart-{version}-{machine}", pin, lambda p: cuda_toolkit(version, machine, p).libraries)


def torch(version: Version, machine: str, *, stable_abi: bool) -> Tool:
    if stable_abi and version <= load_matrix().stable_abi_headers:
        return _locked("torch-stable-abi", stable_abi_headers)
    pin = str(locked_wheel("torch", str(version), machine))
    return Tool(f"torch-{version}-{machine}", pin, lambda progress: torch_headers(version, machine, progress))


def bridge_headers() -> Tool:
    def install(progress: Progress) -> Path:
        return installed("bridge", bridge.digest(), lambda folder, _: bridge.write_headers(folder), progress)

    return Tool("bridge", bridge.digest(), install)


def tvm_ffi(machine: str) -> Tool:
    """A folder with the include/ and lib/ that a [tvm-ffi] kernel is built against."""
    name, wheel = f"tvm-ffi-{machine}", locked_wheel("apache-tvm-ffi", load_matrix().tvm_ffi, machine)
    assert wheel, "the lock has it for every machine"
    install = partial(install_from_wheel, name, wheel, "tvm_ffi/", "^tvm_ffi/(include|lib)/")
    return Tool(name, str(wheel), install)


def cutlass_release(name: str, local: Path | None) -> Tool:
    if local:
        return Tool(name, cutlass.hash_headers(local), partial(cutlass.local_copy, name, local))
    return Tool(name, cutlass.release(name).sha256, partial(cutlass.cutlass_headers, name))


def _locked(name: str, install: Callable[[Progress], Path] | None = None) -> Tool:
    return Tool(name, _hash_lock(lock_file(name)).hex(), install or partial(install_lock, name))
