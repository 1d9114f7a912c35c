"""gcc with a manylinux_2_28 sysroot, and the stub libraries that we link against."""

import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hubkernels.errors import ToolchainError
from hubkernels.progress import SILENT, Progress
from hubkernels.targets.processors import own_machine, this_platform
from hubkernels.toolchain.conda import install_lock
from hubkernels.toolchain.locks import find_lock

if TYPE_CHECKING:  # A build with nothing to do is spared pyelftools.
    from hubkernels.binaries.elf import Symbol

# Torch's libraries are not loaded globally, so a binary must name them. Empty ones do for that.
_TORCH_LIBRARIES = ("torch", "torch_cpu", "c10", "torch_cuda", "c10_cuda")


class HostCompiler(NamedTuple):
    root: Path
    machine: str

    def program(self, name: str) -> Path:
        return self.root / "bin" / f"{self.machine}-conda-linux-gnu-{name}"

    @property
    def cxx(self) -> Path:
        return self.program("g++")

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

    def write_stub(self, file: Path, soname: str, symbols: Iterable["Symbol"] = ()) -> None:
        """A library to link against, in place of the one that the user's machine has under `soname`."""
        from hubkernels.toolchain.stubs import stub_sources

        assembly, versions = stub_sources(symbols)
        script = file.with_suffix(".map")
        script.write_text(versions)
        flags = ["-shared", "-nostdlib", f"-Wl,-soname,{soname},--version-script={script.name}"]
        self.run(file.parent, *flags, "-xassembler", "-", "-o", file.name, source=assembly)
        script.unlink()


def host_compiler(machine: str | None = None, progress: Progress = SILENT) -> HostCompiler:
    """The compiler that runs here and makes code for `machine`. Default: this one."""
    if this_platform() != f"{own_machine()}-linux":
        raise ToolchainError(
            f"The compilers run on x86_64 and aarch64 Linux, and this is {this_platform()}.",
            "Build there, in CI or in the Containerfile's `builder` image for example.",
        )
    machine = machine or own_machine()
    root = install_lock(compiler_lock(machine), progress, lambda new: _finish(HostCompiler(new, machine)))
    return HostCompiler(root, machine)


def compiler_lock(machine: str) -> str:
    if not find_lock(f"gcc-{machine}"):
        raise ToolchainError(
            f"Code for {machine} cannot be built on {own_machine()}.",
            f"Build on {machine} Linux, which builds for both, or pass `--machine {own_machine()}`.",
        )
    return f"gcc-{machine}"


def keep_only_headers(root: Path) -> None:
    for folder in root.iterdir():
        if folder.name != "include":
            shutil.rmtree(folder)


def _finish(compiler: HostCompiler) -> None:
    from hubkernels.toolchain.stubs import STREAMS_SHIM, manylinux_symbols

    (libraries,) = compiler.root.glob("lib/gcc/*/*.*.*")
    (libraries / "specs").unlink()  # conda's own, which puts an RPATH into every binary.
    compiler.stubs.mkdir()
    symbols = manylinux_symbols(libraries / "libstdc++.so")
    compiler.write_stub(compiler.stubs / "libstdc++.so.6", "libstdc++.so.6", symbols)
    compiler.run(compiler.stubs, "-c", "-O2", "-fPIC", "-xc++", "-", "-o", "streams.o", source=STREAMS_SHIM)
    for name in _TORCH_LIBRARIES:
        compiler.write_stub(compiler.stubs / f"lib{name}.so", f"lib{name}.so")
