"""What a file costs to compile through the bridge, with the stand-ins for pybind11 and with real pybind11.

    python benchmarks/pybind_build.py sam2/csrc/connected_components.cu [--rounds N] [-- MORE FLAGS]

A .cu file is compiled with CUDA 13.0 for 9.0, and with the flags of torch's CUDAExtension. Any other file
is compiled with -O3. The two builds take turns, and each figure is the least CPU time of its rounds.
"""

import argparse
import resource
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import torch

from hubkernels import bridge
from hubkernels.targets.version import Version
from hubkernels.toolchain.cuda import TARGET, cuda_toolkit
from hubkernels.toolchain.host import host_compiler

BUILDS = {"real pybind11": [], "stand-ins": ["-DPy_LIMITED_API=0x030A0000"]}


def compile_command(source: Path, folder: Path) -> list[str]:
    gcc, cuda = host_compiler().cxx, cuda_toolkit(Version(13, 0)).root
    command = [str(gcc), "-O3", "-fPIC"]
    if source.suffix == ".cu":
        command = [str(cuda / "bin/nvcc"), f"-ccbin={gcc}", "-Xcompiler=-fPIC", "--expt-relaxed-constexpr"]
        command.append("-gencode=arch=compute_90,code=sm_90")
    headers = [folder / "include", Path(torch.__file__).parent / "include", sysconfig.get_path("include")]
    headers += [cuda / TARGET / "include", cuda / TARGET / "include/cccl"]
    command += ["-std=c++20", "-w", *bridge.COMPILE_FLAGS, *(f"-I{path}" for path in headers)]
    command += ["-DTORCH_API_INCLUDE_EXTENSION_H", "-DTORCH_EXTENSION_NAME=extension"]
    return [*command, "-c", str(source), "-o", str(folder / "object.o")]


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_intermixed_args()

    with tempfile.TemporaryDirectory() as temporary:
        bridge.write_headers(Path(temporary, "include"))
        command = [*compile_command(options.source, Path(temporary)), *options.flags]
        rounds = [
            [cpu_seconds([*command, *flags]) for flags in BUILDS.values()] for _ in range(options.rounds)
        ]

    real, ours = (min(times) for times in zip(*rounds, strict=True))
    print(f"real pybind11 {real:.1f} CPU s, stand-ins {ours:.1f} CPU s, ratio {ours / real:.2f}")


if __name__ == "__main__":
    main()
