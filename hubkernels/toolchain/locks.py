"""The files of data/locks/, which pin each part of a toolchain.

Programs are in the folder of the machine that runs them. Headers serve every machine, and are at the top.
"""

from pathlib import Path

from hubkernels.errors import ToolchainError
from hubkernels.paths import DATA
from hubkernels.targets.processors import own_machine


def find_lock(name: str) -> Path | None:
    folders = DATA / "locks" / own_machine(), DATA / "locks"
    return next(filter(Path.exists, (folder / f"{name}.txt" for folder in folders)), None)


def lock_file(name: str) -> Path:
    if lock := find_lock(name):
        return lock
    raise ToolchainError(
        f"We have no {name} that runs on {own_machine()}.",
        "x86_64 Linux has every tool, and builds for Arm with `--machine aarch64`. See also docs/arm.md.",
    )
