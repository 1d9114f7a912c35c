"""What this machine would load, or why nothing fits. It downloads, and runs none of the kernel's code."""

from dataclasses import dataclass, field
from pathlib import Path

from hubkernels.client.advice import remedies
from hubkernels.client.choice import Chooser
from hubkernels.client.resolve import LoadRequest
from hubkernels.hub.connection import Hub, open_hub
from hubkernels.hub.names import choose_version, split_revision
from hubkernels.progress import SILENT, Progress
from hubkernels.targets.machine import Machine, this_machine
from hubkernels.targets.version import Version


@dataclass(frozen=True)
class Diagnosis:
    machine: Machine
    warnings: list[str]
    repo_id: str | None = None
    branch: str | None = None
    commit: str | None = None
    trusted_publisher: bool | None = None
    variant: str | None = None  # What `get_kernel` would load.
    variants: dict[str, str] = field(default_factory=dict)  # The verdict on each.
    remedies: list[str] = field(default_factory=list)


def doctor(
    repo: str | None = None,
    *,
    hub: str | Path | None = None,
    version: int | None = None,
    progress: Progress = SILENT,
) -> Diagnosis:
    """What this machine is and, for ORG/NAME[@REVISION], which variant it would load or why none fits."""
    machine = this_machine()
    if not repo:
        return Diagnosis(machine, machine_warnings(machine))
    repo_id, revision = split_revision(repo, version)
    progress.activity(f"Finding the variant of {repo} for this machine")
    with open_hub(hub, progress=progress) as connection:
        return _diagnose(connection, LoadRequest(repo_id, version, revision), machine)


def _diagnose(hub: Hub, request: LoadRequest, machine: Machine) -> Diagnosis:
    repo_id, chooser = request.repo_id, Chooser(request.repo_id, machine)
    heads = request.ask_heads(hub)
    if request.revision is None:
        choose_version(repo_id, heads, request.version)
    trusted = hub.trusts_publisher(repo_id)
    choices = {}
    for name, commit in request.candidates(heads):
        choices[name] = chooser.choose(hub, commit)
        if choices[name].variant:
            break
    # The branch that would load or, if none would, the newest.
    branch = next((name for name, each in choices.items() if each.variant), next(iter(choices)))
    choice = choices[branch]
    variant = choice.variant.name if choice.variant else None
    verdicts = {variant: "fits, and would load"} if variant else {}
    verdicts |= dict.fromkeys(choice.others, "fits, but is not preferred") | choice.rejected
    warnings = machine_warnings(machine) + choice.caveats()
    steps = [] if variant else remedies(hub, chooser, heads[branch], choice, choices)
    return Diagnosis(machine, warnings, repo_id, branch, heads[branch], trusted, variant, verdicts, steps)


def machine_warnings(machine: Machine) -> list[str]:
    if machine.backend == "cpu" and machine.gpus:
        return ["This torch is built for the CPU and cannot use the GPU. Install a torch built for CUDA."]
    if not machine.cuda:
        return []
    if not machine.gpus:
        return ["torch is built for CUDA and so selects CUDA variants, but no GPU is visible."]
    needed = machine.cuda.major
    if machine.driver_cuda and Version.parse(machine.driver_cuda).major < needed:
        return [
            f"torch needs a driver for CUDA {needed}, and this one ends at {machine.driver_cuda}."
            " Update the driver, or install a torch built for an older CUDA."
        ]
    return []
