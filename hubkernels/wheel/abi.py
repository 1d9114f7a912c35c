"""`--abi` for a package: build it through the bridge, and say what stands in the way if that fails."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from hubkernels import bridge
from hubkernels.errors import CompileError, UsageError
from hubkernels.options import Abi
from hubkernels.progress import Progress
from hubkernels.targets.extension import Target
from hubkernels.targets.version import Version

OLDEST_TORCH = Version.parse(bridge.OLDEST_TORCH)

Result = TypeVar("Result")


class BridgeFailure(CompileError):
    """A bridged build failed in a way that one against ATen may not."""

    def __init__(self, reason: str, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.reason = reason  # In one line.
        self.gaps: list[bridge.Gap] = []


def lacking(things: Sequence[object], remedy: str = "") -> BridgeFailure:
    """Each thing is a gap with its file and line, or a symbol that a binary needs."""
    gaps = bridge.first_uses(thing for thing in things if isinstance(thing, bridge.Gap))
    lines = [f"  {thing}" for thing in gaps or things]
    failure = BridgeFailure(
        f"the bridge lacks {things[0]}",
        "\n".join(["The bridge to the stable ABI lacks what this code uses:", *lines]),
        f"Build for one torch with `--abi aten` or `--abi auto`, or change the code. {remedy}".strip(),
    )
    failure.gaps = gaps
    return failure


def bridged(target: Target) -> Target:
    if target.torch < OLDEST_TORCH:
        raise UsageError(
            f"The stable ABI starts with torch {OLDEST_TORCH}, and the target has {target.torch}.",
            "Choose a newer torch, or `--abi aten`.",
        )
    return replace(target, bridged=True)


def build_with_abi(abi: Abi, target: Target, build: Callable[[Target], Result], progress: Progress) -> Result:
    """Calls `build` for the target, through the bridge or not, or one after the other."""
    if abi == "stable":
        return build(bridged(target))
    if abi == "auto":
        reason = f"the stable ABI starts with torch {OLDEST_TORCH}"
        if target.torch >= OLDEST_TORCH:
            try:
                return build(bridged(target))
            except BridgeFailure as failure:
                reason = failure.reason
        progress.note(f"Building against ATen, for torch {target.torch} alone: {reason}")
    return build(target)
