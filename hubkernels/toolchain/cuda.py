"""nvcc, the CUDA headers, the static runtime and the stubs of CUDA's libraries."""

from pathlib import Path
from typing import NamedTuple

from hubkernels.progress import SILENT, Progress
from hubkernels.targets.processors import X86_64, own_machine
from hubkernels.targets.version import Version
from hubkernels.toolchain.conda import install_lock
from hubkernels.toolchain.host import host_compiler
from hubkernels.toolchain.locks import lock_file
from hubkernels.toolchain.store import installed
from hubkernels.toolchain.wheels import download_wheel, extract_folder, locked_wheel

TARGET = "targets/x86_64-linux"  # Its headers serve aarch64 too.
TARGET_FLAG = f"--target-directory={TARGET.removeprefix('targets/')}"


class CudaToolkit(NamedTuple):
    root: Path
    libraries: Path  # Holds libcudart_static.a and stubs/, for the machine that was asked for.

    @property
    def nvcc(self) -> Path:
        return self.root / "bin" / "nvcc"


def cuda_toolkit(version: Version, machine: str | None = None, progress: Progress = SILENT) -> CudaToolkit:
    """It runs here, and makes code for `machine`. Default: this one."""
    root, machine = install_lock(f"cuda-{version}", progress), machine or own_machine()
    if machine == X86_64:
        return CudaToolkit(root, root / TARGET / "lib")
    return CudaToolkit(root, _libraries_for(machine, version, root, progress))


def _libraries_for(machine: str, version: Version, root: Path, progress: Progress) -> Path:
    """The runtime comes from NVIDIA's wheel. That has no stubs, so we make them from those for x86_64."""
    wheel, extras = locked_wheel("nvidia-cuda-runtime", str(version), machine), f"cuda-extras-{version}"
    assert wheel, "the matrix offers a machine only with its runtime"

    def fill(folder: Path, downloads: Path) -> None:
        from hubkernels.binaries.elf import read_library  # Slow to import, and seldom needed.

        with download_wheel(wheel, downloads, progress) as archive:
            extract_folder(archive, f"nvidia/cu{version.major}/lib/", folder, r"\.a$")
        compiler = host_compiler(machine, progress)
        (folder / "stubs").mkdir()
        for package in (root, install_lock(extras, progress)):
            for stub in package.glob(f"{TARGET}/lib/stubs/*.so"):
                library = read_library(stub)
                compiler.write_stub(folder / "stubs" / stub.name, library.soname, library.definitions)

    pins = f"{wheel} {root.name} {lock_file(extras).read_text()}"
    return installed(f"cudart-{version}-{machine}", pins, fill, progress)
