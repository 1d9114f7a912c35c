"""gcc with a manylinux_2_28 sysroot, and the stub libraries that we link against."""

import shutil
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hubkernels.errors import ToolchainError
from hubkernels.progress import SILENT, Progress
from hubkernels.toolchain.conda import install_lock

# Torch's libraries are not loaded globally, so a binary must name them. Empty ones do for that.
_TORCH_LIBRARIES = ("torch", "torch_cpu", "c10", "torch_cuda", "c10_cuda")


@dataclass(frozen=True)
class HostCompiler:
    root: Path
    machine: str

    @property
    def cxx(self) -> Path:
        return self.root / "bin" / f"{self.machine}-conda-linux-gnu-g++"

    @property
    def stubs(self) -> Path:
        """Holds libstdc++.so.6, streams.o and torch's libraries."""
        return self.root / "stubs"

    def run(self, folder: Path, *arguments: str, source: str = "") -> None:
        """For the small libraries that go into a toolchain. A failure is one of installing it."""
        command = [str(self.cxx), *arguments]
        done = subprocess.run(command, cwd=folder, input=source, text=True, capture_output=True, env={})
        if done.returncode:
            raise OSError(f"the compiler does not run: {done.stderr.strip()}")


def host_compiler(machine: str = "x86_64", progress: Progress = SILENT) -> HostCompiler:
    """The compiler that runs here and makes code for `machine`."""
    from hubkernels.targets.machine import this_platform  # A build with nothing to do is spared this import.

    if this_platform() != "x86_64-linux":
        raise ToolchainError(
            f"The compilers run on x86_64 Linux, and this is {this_platform()}.",
            "Build there, in CI for example. `--machine aarch64` cross-builds for Arm.",
        )
    root = install_lock(f"gcc-{machine}", progress, lambda folder: _finish(HostCompiler(folder, machine)))
    return HostCompiler(root, machine)


def python_headers(progress: Progress = SILENT) -> Path:
    """The include folder of the oldest Python that a variant serves."""
    return install_lock("python-headers", progress, keep_only_headers) / "include" / "python3.9"


def ccache(progress: Progress = SILENT) -> Path:
    return install_lock("ccache", progress) / "bin" / "ccache"


def keep_only_headers(root: Path) -> None:
    for folder in root.iterdir():
        if folder.name != "include":
            shutil.rmtree(folder)


def _finish(compiler: HostCompiler) -> None:
    from hubkernels.toolchain.libstdcxx import STREAMS_SHIM, stub_sources

    run = partial(compiler.run, compiler.stubs)
    (libraries,) = compiler.root.glob("lib/gcc/*/*.*.*")
    (libraries / "specs").unlink()  # conda's own, which puts an RPATH into every binary.
    compiler.stubs.mkdir()
    assembly, script = stub_sources(libraries / "libstdc++.so")
    (compiler.stubs / "libstdc++.map").write_text(script)
    library = ["-shared", "-nostdlib", "-xassembler", "-"]
    versions = "-Wl,--version-script=libstdc++.map"
    run(*library, versions, "-Wl,-soname,libstdc++.so.6", "-o", "libstdc++.so.6", source=assembly)
    run("-c", "-O2", "-fPIC", "-xc++", "-", "-o", "streams.o", source=STREAMS_SHIM)
    for name in _TORCH_LIBRARIES:
        run(*library, f"-Wl,-soname,lib{name}.so", "-Wa,--noexecstack", "-o", f"lib{name}.so")
