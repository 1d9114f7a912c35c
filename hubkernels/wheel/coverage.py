"""The further wheels that a package needs if its first is tied to one CUDA or one Python."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from hubkernels.binaries.wheel import WheelFacts
from hubkernels.errors import CompileError, UsageError
from hubkernels.progress import Progress
from hubkernels.sources.target_python import installs_on
from hubkernels.targets.extension import Target
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version
from hubkernels.wheel.contents import Contents

Delivered = tuple[Contents, WheelFacts]


@dataclass(frozen=True)
class Coverage:
    own: Target  # The torch, CUDA and Python that must be served.
    more_pythons: Sequence[Version]
    every_cuda: bool
    build: Callable[[tuple[Target, Target]], Contents]  # From the widest and the narrowest target.
    deliver: Callable[[Contents], Delivered]  # The latest build.
    progress: Progress

    def wheels(self, widest: Target) -> list[Delivered]:
        """The first is the one for `own`."""
        delivered = self._for_each_cuda(widest)
        for contents, wheel in list(delivered):
            for python in self.more_pythons:
                if not installs_on(python, wheel.file.name, self.own.machine):
                    same = replace(self._like(contents, contents.target.cuda), python=python)
                    delivered.append(self.deliver(self.build((same, replace(same, limited_api=False)))))
        return delivered

    def _for_each_cuda(self, widest: Target) -> list[Delivered]:
        own, first = self.own, self.build((widest, self.own))
        cuda = first.target.cuda
        if not cuda or not own.cuda or not first.cuda_tie or not first.target.bridged:
            return [self.deliver(first)]
        self.progress.note(f"This build is for CUDA {cuda.major} alone: {first.cuda_tie}")
        if cuda != own.cuda and not first.serves(own.cuda):
            others = [self.deliver(first)] if self.every_cuda and first.serves(cuda) else []
            return [self.deliver(self.build((self._like(first, own.cuda), own))), *others]

        delivered = [self.deliver(first)]
        later = [each for each in load_matrix().toolkits if each.major > cuda.major]
        if self.every_cuda and later:
            target = self._like(first, min(later))
            try:
                delivered.append(self.deliver(self.build((target, target))))
            except (CompileError, UsageError) as error:  # The wheel for the installed torch is still good.
                self.progress.note(f"warning: there is no wheel for CUDA {min(later)}. {error.cause}")
        return delivered

    def _like(self, contents: Contents, cuda: Version | None) -> Target:
        """A target that has given up as much as that build had to."""
        target = replace(self.own, bridged=contents.target.bridged, limited_api=contents.target.limited_api)
        return target.with_toolkit(cuda) if cuda else target
