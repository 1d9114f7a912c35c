"""`build --precompile I/N`: one machine's share of the files, compiled into a cache that all of them use."""

from collections import Counter
from collections.abc import Sequence

from hubkernels.builder.plan import Plan
from hubkernels.builder.workspace import Workspace
from hubkernels.compile.launcher import launcher_command
from hubkernels.compile.workspace import PRIVATE
from hubkernels.errors import CompileError, UsageError
from hubkernels.progress import Progress
from hubkernels.project.selection import parse_shard
from hubkernels.project.settings import Settings


def check_share(share: str, settings: Settings, progress: Progress) -> None:
    parse_shard(share)
    if not launcher_command(settings.launcher, progress):
        raise UsageError("`precompile` fills a compiler cache, and there is none.", "Pass --launcher ccache.")


def precompile_share(share: str, plans: Sequence[Plan], workspace: Workspace) -> None:
    part, parts = parse_shard(share)
    by_output = {step.output: step for plan in plans for step in plan.steps if not step.links}
    # Dealing them out from the largest down gives each machine about the same work.
    every = sorted(by_output.values(), key=lambda step: (-step.memory, step.label, step.output))
    steps = every[part - 1 :: parts]
    for step in steps:  # An object that only this machine has must still go through the cache.
        (workspace.folder / step.output).unlink(missing_ok=True)
    log = workspace.folder / PRIVATE / "ccache-results.log"
    log.write_text("")
    workspace.run(steps, variables={"CCACHE_RESHARE": "1", "CCACHE_STATSLOG": str(log)})

    # ccache carries on in silence when its storage is down, and the work would then be lost.
    results = Counter(log.read_text("utf-8", errors="replace").splitlines())
    if results["remote_storage_error"] or results["remote_storage_timeout"]:
        raise CompileError(
            "The files compiled, but ccache could not reach its remote storage.",
            "Check CCACHE_REMOTE_STORAGE and that server. A second run sends them without compiling.",
        )
    workspace.progress.note(f"Compiled {len(steps)} of {len(every)} files into the compiler cache")
    if results and not (results["remote_storage_write"] or results["remote_storage_hit"]):
        workspace.progress.note(
            "warning: ccache has sent nothing to a remote storage."
            " Set CCACHE_REMOTE_STORAGE, unless the machines share CCACHE_DIR."
        )
