"""`--abi` for a package: try the build that serves the most users, and give up only what stands in its way.

The widest build uses the bridge, Python's limited API and the oldest toolkit. The narrowest uses ATen, all of
Python's API and the toolkit of one torch.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, TypeVar

from hubkernels import bridge
from hubkernels.errors import CompileError, UsageError
from hubkernels.options import Abi
from hubkernels.progress import Progress
from hubkernels.sources.package import Source
from hubkernels.targets.extension import Target
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version
from hubkernels.wheel.source_needs import python_in_openmp, with_all_features

OLDEST_TORCH = Version.parse(bridge.OLDEST_TORCH)

Result = TypeVar("Result")
# "newer toolkit" is for an error that asks for one. "toolkit" is for any error in a file that uses CUDA.
Suspect = Literal["newer toolkit", "toolkit", "limited API", "bridge"]


class Obstacle(CompileError):
    """A build failed in a way that a narrower one may not."""

    def __init__(self, suspects: set[Suspect], reason: str, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.suspects = suspects
        self.reason = reason  # In one line.
        self.gaps: list[bridge.Gap] = []


def lacking(things: Sequence[object], remedy: str = "") -> Obstacle:
    """Each thing is a gap with its file and line, or a symbol that a binary needs."""
    gaps = bridge.first_uses(thing for thing in things if isinstance(thing, bridge.Gap))
    of_torch = [thing for thing in things if not (isinstance(thing, bridge.Gap) and thing.needs_python)]
    lines = [f"  {thing}" for thing in gaps or things]
    obstacle = Obstacle(
        {"bridge"} if of_torch else {"limited API"},
        f"the bridge lacks {(of_torch or things)[0]}",
        "\n".join(["The bridge to the stable ABI lacks what this code uses:", *lines]),
        f"Build for one torch with `--abi aten` or `--abi auto`, or change the code. {remedy}".strip(),
    )
    obstacle.gaps = gaps
    return obstacle


def bridged(target: Target) -> Target:
    if target.torch < OLDEST_TORCH:
        raise UsageError(
            f"The stable ABI starts with torch {OLDEST_TORCH}, and the target has {target.torch}.",
            "Choose a newer torch, or `--abi aten`.",
        )
    return replace(target, bridged=True)


def widest(abi: Abi, source: Source, target: Target, progress: Progress, *, keeps_toolkit: bool) -> Target:
    """The build to try first. `target` is the narrowest."""
    if abi == "aten":
        return target
    if abi == "auto" and target.torch < OLDEST_TORCH:
        progress.note(_against_aten(target, f"the stable ABI starts with torch {OLDEST_TORCH}"))
        return target
    if abi == "auto" and not target.bridged and (file := python_in_openmp(source)):
        progress.note(_against_aten(target, f"{file} may use Python in the first thread of an OpenMP loop"))
        return target
    wide = replace(bridged(target), limited_api=True)
    return wide if keeps_toolkit else with_all_features(wide.with_oldest_toolkit(), source, progress)


def build_narrowing(
    abi: Abi, attempt: Target, narrowest: Target, build: Callable[[Target], Result], progress: Progress
) -> Result:
    """Calls `build` for `attempt`, and after each obstacle for a narrower target."""
    toolkits = _later_toolkits(attempt, narrowest)
    while True:
        attempt.check()
        try:
            return build(attempt)
        except Obstacle as obstacle:
            narrower = _within_the_bridge(attempt, narrowest, toolkits, obstacle.suspects)
            if narrower != attempt:
                progress.note(f"Building {_difference(attempt, narrower)}: {obstacle.reason}")
            elif attempt.is_cross and obstacle.suspects == {"bridge"} and obstacle.gaps:
                obstacle.reword(obstacle.cause, "Only a build on that machine can use ATen in its place.")
                raise
            elif (
                abi == "auto"
                and attempt.bridged
                and not (narrowest.bridged or attempt.is_cross)
                and "bridge" in obstacle.suspects
            ):
                narrower = narrowest
                progress.note(_against_aten(narrowest, obstacle.reason))
            else:
                raise
            attempt = narrower


def _later_toolkits(attempt: Target, narrowest: Target) -> list[Version]:
    """The newest of the same major version still serves every CUDA. The last is the one of the torch."""
    if not attempt.cuda or not narrowest.cuda or attempt.cuda == narrowest.cuda:
        return []
    newest = max(each for each in load_matrix().toolkits if each.major == attempt.cuda.major)
    return list(dict.fromkeys(each for each in (newest, narrowest.cuda) if each != attempt.cuda))


def _within_the_bridge(
    attempt: Target, narrowest: Target, toolkits: list[Version], suspects: set[Suspect]
) -> Target:
    """Takes what it uses up out of `toolkits`. For an error of unknown cause, all its suspects go at once."""
    if not attempt.bridged:
        return attempt
    if "newer toolkit" in suspects and toolkits:
        return attempt.with_toolkit(toolkits.pop(0))
    if "toolkit" in suspects and toolkits:
        attempt = attempt.with_toolkit(toolkits[-1])
        toolkits.clear()
    return replace(attempt, limited_api=narrowest.limited_api) if "limited API" in suspects else attempt


def _difference(wide: Target, narrow: Target) -> str:
    changes = [f"for Python {narrow.python} alone"] if narrow.limited_api != wide.limited_api else []
    if narrow.cuda != wide.cuda:
        changes.append(f"with CUDA {narrow.cuda}")
    return ", ".join(changes)


def _against_aten(target: Target, reason: str) -> str:
    return f"Building against ATen, for torch {target.torch} alone: {reason}"
