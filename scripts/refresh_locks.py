"""Rewrite hubkernels/data/locks/: the packages of each toolchain. Needs micromamba.

python scripts/refresh_locks.py [NAME]...      # such as x86_64/cuda-13.0, aarch64/gcc-aarch64 or headers-glm
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import astuple
from fnmatch import fnmatch

from refresh_matrix import pinned

from hubkernels.paths import DATA, read_data

HEADERS, MATRIX = read_data("headers"), read_data("matrix")
ARM_CUDA = [version for version, table in MATRIX["cuda"].items() if "aarch64" in table["machines"]]

# Run-time libraries and static archives are most of a toolkit's size, and a build needs none of them.
CUDA_KEPT = [
    "cuda-nvcc-*",
    "cuda-nvvm-tools",
    "cuda-nvvm-impl",
    "cuda-nvvm-dev_*",
    "cuda-crt-*",
    "cuda-cccl_*",
    "cuda-cudart-dev_*",
    "cuda-cudart-static_*",
    "cuda-driver-dev_*",
    "cuda-nvrtc-dev",
    "libcublas-dev",
    "libcurand-dev",
    "libcusolver-dev",
    "libcusparse-dev",
]
CUDA_WANTED = [
    "cuda-nvcc-impl",
    "cuda-cccl",
    "cuda-driver-dev",
    *(n for n in CUDA_KEPT if n.endswith("-dev")),
]
# What existing extension packages include beyond that.
CUDA_EXTRAS = ["cuda-profiler-api", "libcufft-dev", "cuda-nvtx-dev"]
NOT_PACKAGED = {"12.6": ["cuda-nvtx-dev"], "aarch64": ["3.15"]}
DISASSEMBLERS = ["cuda-cuobjdump", "cuda-nvdisasm"]
PYTHON_KEPT = ["python", "lib*", "bzip2", "ca-certificates", "ncurses", "openssl", "readline", "zstd"]
PYTHON_KEPT.append("icu")  # Some builds of SQLite need it.

# On Arm, NVIDIA's programs come from its wheels. Those of the compiler have the version of these packages.
ARM_WHEELS = {"cuda-nvcc-tools": "nvidia-cuda-nvcc", "cuda-nvvm-tools": "nvidia-nvvm"}
ARM_DISASSEMBLERS = "13.2.51"  # The first release that has wheels. It reads older code too.

# Name: what to solve for, and which packages of the solution to keep.
LOCKS: dict[str, tuple[list[str], list[str]]] = {
    "x86_64/gcc-x86_64": (["gxx_impl_linux-64=13", "sysroot_linux-64=2.28"], ["*"]),
    "x86_64/gcc-aarch64": (["gxx_impl_linux-aarch64=14", "sysroot_linux-aarch64=2.28", "libstdcxx"], ["*"]),
    "aarch64/gcc-aarch64": (["gxx_impl_linux-aarch64=13", "sysroot_linux-aarch64=2.28"], ["*"]),
    "x86_64/ccache": (["ccache"], ["*"]),
    "python-headers": (["python=3.9"], ["python"]),
    "torch-stable-abi": ([f"libtorch={MATRIX['stable-abi']['headers']}=cpu_generic*"], ["libtorch"]),
    **{
        f"x86_64/cuda-{version}": ([f"cuda-version={version}", *CUDA_WANTED], CUDA_KEPT)
        for version in MATRIX["cuda"]
    },
    **{
        f"cuda-extras-{version}": (
            [f"cuda-version={version}", *sorted(set(CUDA_EXTRAS) - set(NOT_PACKAGED.get(version, [])))],
            CUDA_EXTRAS,
        )
        for version in MATRIX["cuda"]
    },
    **{
        f"x86_64/cuda-disassemblers-{version}": ([f"cuda-version={version}", *DISASSEMBLERS], DISASSEMBLERS)
        for version in MATRIX["cuda"]
    },
    "x86_64/compute-sanitizer-12": (["cuda-sanitizer-api=12"], ["cuda-sanitizer-api"]),
    "x86_64/compute-sanitizer-13": (["cuda-sanitizer-api=13"], ["cuda-sanitizer-api"]),
    **{
        f"{machine}/python-{version}": ([f"python={version}"], PYTHON_KEPT)
        for machine in ("x86_64", "aarch64")
        for version in MATRIX["python"]
        if version not in NOT_PACKAGED.get(machine, [])
    },
    **{
        f"headers-{name}": ([table["package"]], [table["package"].partition("=")[0]])
        for name, table in HEADERS.items()
    },
}


def solve(specs: list[str], subdir: str) -> list[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        command = ["micromamba", "create", "--dry-run", "--json", "-y", "-p", f"{folder}/env"]
        command += ["--override-channels", "-c", "conda-forge", "--platform", subdir, *specs]
        packages: list[dict[str, str]] = json.loads(subprocess.check_output(command))["actions"]["LINK"]
        return packages


def solved_lines(name: str) -> list[str]:
    specs, kept = LOCKS[name]
    return [
        f"{package['subdir']}/{package['fn']} {package['sha256']} {package['size']}"
        for package in solve(specs, "linux-aarch64" if name.startswith("aarch64/") else "linux-64")
        if any(fnmatch(package["name"], pattern) for pattern in kept)
    ]


def arm_toolkit_lines(name: str) -> list[str]:
    """The headers of the toolkit for x86_64, with programs for Arm in place of its own."""
    if "disassemblers" in name:
        return [wheel_line(f"nvidia-{package}", ARM_DISASSEMBLERS) for package in DISASSEMBLERS]
    lines = []
    for line in (DATA / "locks" / f"{name.replace('aarch64', 'x86_64')}.txt").read_text().splitlines():
        package, version, _ = line.split()[0].partition("/")[2].rsplit("-", 2)
        if package in ARM_WHEELS:
            lines.append(wheel_line(ARM_WHEELS[package], version))
        elif package != "cuda-nvvm-impl":  # The wheel nvidia-nvvm has that too.
            lines.append(line)
    return lines


def wheel_line(name: str, version: str) -> str:
    return " ".join(astuple(pinned(name, version, "aarch64")))


def main() -> None:
    derived = [f"aarch64/{kind}-{version}" for kind in ("cuda", "cuda-disassemblers") for version in ARM_CUDA]
    for name in sys.argv[1:] or [*LOCKS, *derived]:
        lines = arm_toolkit_lines(name) if name in derived else solved_lines(name)
        (DATA / "locks" / f"{name}.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))
        print(f"{name}: {len(lines)} packages")


if __name__ == "__main__":
    main()
