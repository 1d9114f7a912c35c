"""What the user asks to build for, and what follows from that for every kind of build."""

import os
from dataclasses import dataclass, replace

from typing_extensions import Self

from hubkernels.errors import UsageError
from hubkernels.options import words
from hubkernels.targets.architecture import Architecture, merge_architectures
from hubkernels.targets.hardware import Hardware
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.processors import own_machine
from hubkernels.targets.version import Version
from hubkernels.text import listed

NO_CUDA = "none"
CPU_VARIANTS = ("*-cpu-*", "torch-cpu")


@dataclass(frozen=True)
class Request:
    """A kernel project gets every variant that fits this. A package is built once, for the best fit.

    An empty field leaves the choice to the hardware, and then to our defaults.
    """

    torch: tuple[Version, ...] = ()
    cuda: tuple[Version, ...] = ()
    no_cuda: bool = False
    python: Version | None = None
    archs: tuple[Architecture, ...] = ()
    hardware: tuple[Hardware, ...] = ()
    machines: tuple[str, ...] = ()
    only: tuple[str, ...] = ()  # Patterns for the variants' names.
    # `torch` and `cuda` describe the installed torch, so that pair exists even if nobody publishes it.
    is_installed: bool = False

    @property
    def all_archs(self) -> list[Architecture]:
        """Those that are named, and those of the hardware. A named "9.0a" takes the place of its "9.0"."""
        special = {arch.capability for arch in self.archs if arch.suffix}
        theirs = (arch for each in self.hardware for arch in each.archs if arch.capability not in special)
        return merge_architectures([*self.archs, *theirs])

    @property
    def wheel_archs(self) -> list[Architecture]:
        """Only `kernels` needs hardware's further architectures, so naming its own GPU leaves those out."""
        named = {arch.capability for arch in self.archs}
        return replace(
            self, hardware=tuple(each for each in self.hardware if each.gpu not in named)
        ).all_archs

    @property
    def all_machines(self) -> list[str]:
        """Those that are named, else those of the hardware, else this one."""
        return list(
            dict.fromkeys(self.machines or [each.machine for each in self.hardware] or [own_machine()])
        )

    def on(self, machine: str) -> Self:
        """The part for one machine. A GPU such as an H100 can also sit in an Arm server."""
        hardware = tuple(each for each in self.hardware if each.machine == machine)
        gpus = tuple(each for each in self.hardware if each.hosts_spaces)
        return replace(self, machines=(machine,), hardware=hardware or gpus)

    def versions(self, kind: str) -> list[Version]:
        """Of "torch" or "cuda": those that are named, else all that the hardware offers. Empty for any."""
        offers = [getattr(each, kind) for each in self.hardware]
        if getattr(self, kind) or not all(offers):
            return list(getattr(self, kind))
        return sorted({version for offer in offers for version in offer})

    def check(self) -> None:
        """Refuse what no toolkit or torch of ours can meet."""
        matrix = load_matrix()
        for cuda in self.cuda:
            if cuda not in matrix.toolkits:
                raise UsageError(f"We have no toolkit for CUDA {cuda}.", _toolkit_remedy(cuda))
        for each in self.hardware:
            if not each.hosts_spaces and each.machine not in self.all_machines:
                raise UsageError(
                    f"{each.name} is {each.machine}, and the build is for {listed(self.machines)}.",
                    "Leave out `--machine`.",
                )
        for torch in self.torch:
            if torch < min(matrix.torch):
                raise UsageError(
                    f"torch {torch} is too old.", f"Choose from {listed(matrix.torch)}, or a newer one."
                )
        toolkits = matrix.toolkits.values()
        for arch in self.archs:
            if not any(toolkit.can_build(arch) for toolkit in toolkits):
                known = sorted({gpu for toolkit in toolkits for gpu in toolkit.capabilities})
                raise UsageError(
                    f"No toolkit knows the architecture {arch}.",
                    f'Choose from {listed(known)}. The form "a" exists from 9.0 on, and "f" from 10.0.',
                )


def _toolkit_remedy(cuda: Version) -> str:
    matrix = load_matrix()
    nearest = matrix.toolkit_for(cuda)
    if nearest and nearest < cuda:
        return f"Pass `--cuda {nearest}`: what it builds also serves CUDA {cuda}."
    return f"Choose from {listed(matrix.toolkits)}."


def archs_of_environment() -> list[Architecture]:
    """TORCH_CUDA_ARCH_LIST, which counts where torch's own builder would read it, and never for a release."""
    text = os.environ.get("TORCH_CUDA_ARCH_LIST", "").strip()
    try:
        return merge_architectures(map(Architecture.parse, words(text or None, "TORCH_CUDA_ARCH_LIST")))
    except ValueError as error:
        raise UsageError(
            f"Cannot use this value of TORCH_CUDA_ARCH_LIST: {error}",
            "Correct it, or name GPUs with `--arch`.",
        ) from None
