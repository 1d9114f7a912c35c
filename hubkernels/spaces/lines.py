"""The lines that we write into the requirements: a wheel's, and the pins that are needed."""

from collections.abc import Sequence

from hubkernels.errors import ProjectError
from hubkernels.sources.requirements_file import Line
from hubkernels.sources.runtime import Runtime, unsuitable_companions
from hubkernels.spaces.comments import split_comment, write_source
from hubkernels.spaces.fit import outlives_torch, torch_misfit
from hubkernels.spaces.plan import Task
from hubkernels.spaces.rewrite import Rewrite
from hubkernels.spaces.survey import Survey
from hubkernels.targets.hardware import torch_pin


def write_wheel_line(rewrite: Rewrite, task: Task) -> None:
    """Its comment keeps the source, from which the next run can build it again."""
    line = task.package.line
    if task.action == "keep":
        return
    if task.action == "restore":
        text = _completed(task.source.as_line, line)
    else:
        name = task.wheel.name if task.wheel else task.source.name or "<its name>"
        extras = f"[{','.join(sorted(task.source.extras))}]" if task.source.extras else ""
        record = write_source(task.source, rewrite.checkout.folder)
        text = _completed(f"{name}{extras} @ {task.url or '<its wheel>'}", line, record)
    if line:
        rewrite.replace(line, text)
    else:
        rewrite.append(text)


def write_pins(rewrite: Rewrite, survey: Survey, runtime: Runtime, tasks: Sequence[Task]) -> None:
    """torch is pinned only if a wheel is tied to its release, or if the Space would not get it otherwise."""
    replaced = [task.package for task in tasks]
    wheels = [task.wheel for task in tasks]
    for package in survey.packages:
        if package.wanted.is_wheel and package not in replaced and not survey.source_of(package):
            wheels.append(package.wheel)
    is_tied = any(
        wheel and not torch_misfit(wheel, runtime) and not outlives_torch(wheel, runtime) for wheel in wheels
    )

    lines = survey.lines_of("torch")
    # A pin such as 2.8.0+cu128 also chooses the CUDA, so it is not ours to shorten.
    is_loose = bool(runtime.doubt) and not any(
        "+" in str(line.wanted) or line.wanted.location for line in lines
    )
    if runtime.refusal or is_loose or runtime.is_moved or (is_tied and not runtime.is_pinned):
        pin = torch_pin(runtime.torch, runtime.hardware)
        for line in lines:
            _repin(rewrite, survey, line, pin)
        if not lines:
            _refuse_without_hashes(survey, f"The requirements need `{pin}`")
            rewrite.append(pin)
    for line, series in unsuitable_companions(survey.checkout.requirements, survey.index, runtime):
        _repin(rewrite, survey, line, f"{line.wanted.name}=={series}.*")


def _repin(rewrite: Rewrite, survey: Survey, line: Line, pin: str) -> None:
    _refuse_without_hashes(survey, f"{survey.checkout.label(line)} must become `{pin}`")
    rewrite.replace(line, _completed(pin, line))


def _refuse_without_hashes(survey: Survey, need: str) -> None:
    if survey.checkout.requirements.needs_hashes:
        raise ProjectError(
            f"{need}, and pip wants its hashes.",
            "Change it with the tool that made this file, and run this again.",
        )


def _completed(requirement: str, line: Line | None, record: str = "") -> str:
    """With the marker and the user's comment of the line that it replaces."""
    if line and line.wanted.marker:
        package, *hashes = requirement.split(" --hash")  # pip wants the marker before the options.
        requirement = " --hash".join([f"{package} ; {line.wanted.marker}", *hashes])
    comments = [record, split_comment(line.comment)[1] if line else ""]
    return "  # ".join([requirement, *filter(None, comments)])
