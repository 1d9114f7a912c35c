"""A torch for setup.py to import: the real release, without its gigabytes of NVIDIA libraries."""

import importlib.metadata
import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

from hubkernels.binaries.elf import read_library
from hubkernels.progress import Progress
from hubkernels.targets.processors import own_machine
from hubkernels.targets.version import Version
from hubkernels.toolchain.host import HostCompiler, host_compiler
from hubkernels.toolchain.store import installed
from hubkernels.toolchain.wheels import Wheel, download_wheel, locked_wheel

_GPU_REQUIREMENT = re.compile(r"(?m)^Requires-Dist: (nvidia|cuda|(pytorch.)?triton).*\n")
_NVIDIA_LIBRARY = re.compile(r"lib(cu|nv|nccl)")
_NVIDIA_SYMBOL = re.compile(r"(__)?(cu|nv|nccl)")
_NO_DEVICE = 100  # What CUDA's runtime and driver both answer where there is no GPU.
_HASHED_FOR = "3.12"  # The Python of the wheels in the lock. Those for others are pinned by version alone.


@dataclass(frozen=True)
class _WheelForPython(Wheel):
    python: str = ""

    @property
    def pip_options(self) -> list[str]:
        return [*super().pip_options, f"--python-version={self.python}"]  # The last one counts.


def downloaded_torch(version: Version, python: Version, progress: Progress) -> Path:
    """A folder for `sys.path`. Its torch computes on the CPU, and sees no GPU."""
    machine = own_machine()
    locked = locked_wheel("torch", str(version), machine) or Wheel("torch", f"{version}.*", machine)
    sha256 = locked.sha256 if str(python) == _HASHED_FOR else ""
    wheel = _WheelForPython("torch", locked.version, machine, sha256, str(python))
    compiler = host_compiler(progress=progress)

    def fill(folder: Path, downloads: Path) -> None:
        with download_wheel(wheel, downloads, progress) as archive:
            progress.activity(f"Unpacking torch {version}")
            archive.extractall(folder, [name for name in archive.namelist() if "torch/test/" not in name])
        (metadata,) = folder.glob("torch-*.dist-info/METADATA")
        metadata.write_text(_GPU_REQUIREMENT.sub("", metadata.read_text("utf-8")), "utf-8")
        _stand_in_for_nvidia(folder / "torch" / "lib", compiler)

    return installed(f"torch-{version}-python-{python}", str(wheel), fill, progress)


def linked_torch(progress: Progress) -> Path:
    """A folder for `sys.path` that has this process's torch, and none of its other packages."""
    spec, distribution = importlib.util.find_spec("torch"), importlib.metadata.distribution("torch")
    assert spec and spec.origin
    site = Path(spec.origin).parent.parent

    def fill(folder: Path, downloads: Path) -> None:
        for name in ("torch", "torchgen", "functorch"):
            (folder / name).symlink_to(site / name)
        record = folder / f"torch-{distribution.version}.dist-info"
        record.mkdir()
        metadata = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
        (record / "METADATA").write_text(_GPU_REQUIREMENT.sub("", metadata), "utf-8")

    return installed("torch-linked", f"{site} {distribution.version}", fill, progress, local=True)


def _stand_in_for_nvidia(folder: Path, compiler: HostCompiler) -> None:
    """Empty libraries under NVIDIA's names, which all load one that answers "no device" to every call."""
    needed, imported, exported = set[str](), set[str](), set[str]()
    for library in map(read_library, folder.glob("*.so")):
        needed.update(library.needed)
        imported.update(symbol.name for symbol in library.imports)
        exported.update(library.exports)

    source = ""
    for name in sorted(filter(_NVIDIA_SYMBOL.match, imported - exported)):
        if name.endswith(("String", "Name")):  # Such as cudaGetErrorString.
            source += f'const char* {name}() {{ return "this torch is for building, and sees no GPU"; }}\n'
        else:
            source += f"int {name}() {{ return {_NO_DEVICE}; }}\n"

    shared = ["-shared", "-fPIC", "-nostdlib", "-xc", "-"]
    compiler.run(folder, *shared, "-o", "libno_gpu.so", source=source)
    for name in filter(_NVIDIA_LIBRARY.match, needed):
        if not (folder / name).exists():
            load_no_gpu = [f"-Wl,-soname,{name},-rpath,$ORIGIN,--no-as-needed", "-L.", "-lno_gpu"]
            compiler.run(folder, *shared, "-o", name, *load_no_gpu)
