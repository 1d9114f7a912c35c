"""`build --here`: narrows a project's matrix to the variant that this machine would load."""

from collections.abc import Mapping
from dataclasses import replace

from hubkernels.errors import UsageError
from hubkernels.project.project import Project
from hubkernels.targets.here import request_here
from hubkernels.targets.machine import this_machine

_DECIDED_BY_THE_MACHINE = ("only", "torch", "cuda", "machines", "shard")


def for_this_machine(project: Project, options: Mapping[str, object]) -> Project:
    """`options` are the caller's own. GPUs that they name take the place of the visible ones."""
    for name in _DECIDED_BY_THE_MACHINE:
        if options.get(name):
            raise UsageError(f"`here` leaves no choice of `{name}`.", "Pass only one of the two.")
    machine, backends = this_machine(), project.manifest.general.backends
    if machine.backend not in backends and "cpu" in backends:  # Every torch runs code for the CPU.
        machine = replace(machine, backend="cpu", backend_version=None)
    if machine.backend not in backends:
        raise UsageError(
            f"This machine's torch is built for {machine.backend}, which is not among general.backends.",
            "Install a torch for one of those. To only compile and edit here, run"
            " `hubkernels build --debug` with --torch, --cuda and --arch.",
        )
    request = request_here(machine)
    if options.get("archs") or options.get("hardware") or not request.archs:
        request = replace(request, archs=tuple(project.settings.all_archs))
    return replace(project, settings=replace(project.settings.for_request(request), here=True))
