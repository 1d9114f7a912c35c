"""Add new torch releases to hubkernels/data/matrix.toml, and pin the wheels in data/locks/wheels.txt.

    python scripts/refresh_matrix.py

A new release starts with the CUDA versions of the one before it and the one that its wheel requires. Compare
that line with torch's release notes: an index does not tell which others were added or dropped.
"""

import json
import re
import subprocess
import sys
from dataclasses import astuple, replace
from typing import Any

from hubkernels.paths import DATA
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.processors import MACHINES
from hubkernels.targets.version import Version
from hubkernels.toolchain.wheels import LOCK, Wheel, locked_wheel, pip_environment


def pip(*arguments: str) -> Any:
    return json.loads(
        subprocess.check_output([sys.executable, "-m", "pip", *arguments], env=pip_environment())
    )


def releases(name: str, machine: str) -> dict[Version, str]:
    """The newest patch of each release."""
    options = [option for option in Wheel(name, "", machine).pip_options if option != "--no-deps"]
    versions = pip("index", "versions", "--json", name, *options)["versions"]
    return {Version.parse(text): text for text in reversed(versions) if re.fullmatch(r"\d+\.\d+\.\d+", text)}


def describe(wheel: Wheel) -> Any:
    options = ["--quiet", "--dry-run", "--ignore-installed", "--target=unused", "--report=-"]
    return pip("install", *options, *wheel.pip_options, wheel.requirement)["install"][0]


def pinned(name: str, version: str, machine: str) -> Wheel:
    if known := locked_wheel(name, version, machine):
        return known
    wheel = Wheel(name, version, machine)
    print(f"Pinning {name} {version} for {machine}", flush=True)
    return replace(wheel, sha256=describe(wheel)["download_info"]["archive_info"]["hashes"]["sha256"])


def add_release(release: Version, version: str) -> None:
    matrix = load_matrix()
    needs = " ".join(describe(Wheel("torch", version, "x86_64"))["metadata"]["requires_dist"])
    required = {Version.parse(text) for text in re.findall(r"cuda-toolkit\S*?==(\d+\.\d+)", needs)}
    for cuda in required - matrix.toolkits.keys():
        print(f"torch {release} has CUDA {cuda}: add a table for it, then run refresh_locks.py")
    cudas = sorted({*matrix.torch[max(matrix.torch)], *(required & matrix.toolkits.keys())})
    with (DATA / "matrix.toml").open("a") as file:
        file.write(f'"{release}" = {json.dumps([str(cuda) for cuda in cudas])}\n')
    load_matrix.cache_clear()


def main() -> None:
    for release, version in sorted(releases("torch", "x86_64").items()):
        if release > max(load_matrix().torch):
            add_release(release, version)
    matrix, wheels = load_matrix(), []
    for machine in MACHINES:
        versions = releases("torch", machine)
        wheels += [pinned("torch", versions[release], machine) for release in matrix.torch]
    runtimes = releases("nvidia-cuda-runtime", "aarch64")
    for cuda, toolkit in matrix.toolkits.items():
        if "aarch64" in toolkit.machines:
            wheels.append(pinned("nvidia-cuda-runtime", runtimes[cuda], "aarch64"))
    wheels += [pinned("apache-tvm-ffi", matrix.tvm_ffi, machine) for machine in MACHINES]
    LOCK.write_text("".join(" ".join(astuple(wheel)) + "\n" for wheel in wheels))


if __name__ == "__main__":
    main()
