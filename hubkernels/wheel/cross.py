"""What a package's build needs besides the compilers when it is for another machine than this one."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from hubkernels.binaries.elf import machine_of
from hubkernels.errors import CompileError, explained
from hubkernels.release.layout import files_below
from hubkernels.targets.extension import Target
from hubkernels.targets.processors import own_machine
from hubkernels.text import abridged


def pointing_to_native(target: Target) -> AbstractContextManager[None]:
    """Any failure of a cross build may be one that a build on that machine does not have."""
    remedy = f"If the package builds for {own_machine()}, it cannot be cross-built. {target.native_remedy}"
    return explained("", remedy, CompileError) if target.is_cross else nullcontext()


def refuse_foreign_binaries(folder: Path, target: Target) -> None:
    """A package may ship some, download them, or run a compiler other than ours, such as Rust's."""
    allowed = (None, target.machine, "cuda")  # A cubin is an ELF file too.
    if foreign := [name for name, file in files_below(folder).items() if machine_of(file) not in allowed]:
        raise CompileError(
            f"The wheel for {target.machine} holds binaries for another machine: {abridged(foreign)}.",
            "They do not come from our compilers.",
        )


def twin_of(target: Target) -> Target:
    """The same build for this machine, which can import it. One architecture is enough for that."""
    archs = tuple(replace(arch, ptx=False) for arch in target.archs[-1:])
    return replace(target, machine=own_machine(), archs=archs, archs_named=True)
