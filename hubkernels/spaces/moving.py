"""Moves a Space to another torch, together with the lines that are tied to the old one."""

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from hubkernels.errors import HubkernelsError
from hubkernels.sources.requirements_file import Line
from hubkernels.sources.resolver import Conflict
from hubkernels.sources.runtime import Runtime, companion_series
from hubkernels.sources.torch_requirement import TORCH_FAMILY
from hubkernels.spaces.resolution import Resolution, SpaceResolver
from hubkernels.spaces.survey import Survey
from hubkernels.targets.hardware import torch_pin
from hubkernels.targets.version import Version

Pins = dict[Line, str]  # The new text of each line that follows torch.


def move_torch(survey: Survey, runtime: Runtime, before: Resolution, is_named: bool) -> tuple[Runtime, Pins]:
    """The first torch that the other lines can follow. If none is, the first, and their conflict remains."""
    if runtime.refusal or runtime.is_moved:
        choices = [runtime.torch] if is_named else [runtime.torch, *runtime.alternatives]
        for torch in choices:
            pins = _following(survey, runtime, torch, before)
            if pins is not None:
                if torch != runtime.torch:
                    runtime = survey.runtime(runtime.hardware, torch)
                return runtime, pins
    return runtime, {}


def _following(survey: Survey, runtime: Runtime, torch: Version, before: Resolution) -> Pins | None:
    """Frees each line that a conflict with that torch names, and pins it to the release which then fits."""
    space = SpaceResolver(survey, runtime.hardware)
    resolver, changed = space.resolver, space.resolver.replaced
    was = before.releases.get("torch")
    is_upwards = not was or torch >= Version(was.major, was.minor)
    changed["torch"] = Requirement(torch_pin(torch, runtime.hardware)).specifier
    # Its later releases name no torch, so resolving cannot tell which of them fits.
    changed["torchaudio"] = SpecifierSet(f"=={companion_series('torchaudio', torch, survey.index)}.*")
    freed: set[str] = set()
    try:
        space.read()
        pinned = {each.name for each in (*space.lines, *resolver.constraints) if each.specifier}
        while True:
            try:
                releases = resolver.resolve([Requirement("torch"), *space.lines, *space.found.platform])
                break
            except Conflict as conflict:
                tied = conflict.names & pinned - {*resolver.fixed, *changed}
                if conflict.names.isdisjoint({*TORCH_FAMILY, *freed}) and conflict.names - resolver.loose:
                    resolver.loose |= conflict.names  # It has nothing to do with torch.
                elif not tied:
                    return None
                else:
                    # Not backwards, since a project's first releases often state no limit that is true.
                    for name in tied:
                        has_floor = is_upwards and name in before.releases
                        changed[name] = SpecifierSet(f">={before.releases[name].public}" if has_floor else "")
                    freed |= tied
    except HubkernelsError:  # The review at the end reports it.
        return None
    pins = {}
    for name in freed & set(releases):
        for line in survey.lines_of(name):
            if releases[name] not in line.wanted.specifier:
                extras = f"[{','.join(sorted(line.wanted.extras))}]" if line.wanted.extras else ""
                pins[line] = f"{name}{extras}=={releases[name].public}"
    return pins
