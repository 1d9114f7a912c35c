"""The lines that we write into the requirements: a wheel's, and the pins that are needed."""

from collections.abc import Sequence

from hubkernels.errors import ProjectError
from hubkernels.sources.metadata import declared_metadata
from hubkernels.sources.requirements_file import Line
from hubkernels.sources.runtime import Runtime, unsuitable_companions
from hubkernels.spaces.comments import read_recipe, split_comment, write_source
from hubkernels.spaces.fit import outlives_torch, tied_to_python, torch_misfit
from hubkernels.spaces.moving import Pins
from hubkernels.spaces.plan import Task
from hubkernels.spaces.rewrite import Rewrite
from hubkernels.spaces.survey import Survey
from hubkernels.targets.hardware import torch_pin


def write_wheel_line(rewrite: Rewrite, task: Task) -> None:
    """Its comment keeps the source, from which the next run can build it again."""
    line = task.package.line
    options = str(task.recipe) if task.recipe.folder else ""
    if task.action == "keep" and options in ("", str(read_recipe(line, rewrite.checkout.folder))):
        return
    if task.action == "restore":
        text = _completed(task.source.as_line, line)
    else:
        name = task.wheel.name if task.wheel else task.source.name or _likely_name(task)
        extras = f"[{','.join(sorted(task.source.extras))}]" if task.source.extras else ""
        record = f"{write_source(task.source, rewrite.checkout.folder)} {options}".strip()
        wheel = f"{name}{extras} @ {task.url or '<its wheel>'}"
        text = _completed(task.package.wanted.as_line if task.action == "keep" else wheel, line, record)
    if line:
        rewrite.replace(line, text)
    else:
        rewrite.append(text)


def write_pins(rewrite: Rewrite, survey: Survey, runtime: Runtime, pins: Pins, tasks: Sequence[Task]) -> None:
    """torch is pinned only if a wheel is tied to its release, or if the Space would not get it otherwise."""
    replaced = [task.package for task in tasks]
    wheels = [task.wheel for task in tasks]
    for package in survey.packages:
        if package.wanted.is_wheel and package not in replaced and not survey.source_of(package):
            wheels.append(package.wheel)
    is_tied = any(
        wheel and not torch_misfit(wheel, runtime) and not outlives_torch(wheel, runtime) for wheel in wheels
    )

    names = [wheel.file.name for wheel in wheels if wheel]
    if "python_version" not in survey.checkout.settings and tied_to_python(names, runtime.python):
        rewrite.set_python(runtime.python)

    lines = survey.lines_of("torch")
    # A pin such as 2.8.0+cu128 also chooses the CUDA, so it is not ours to shorten.
    is_special = any("+" in str(line.wanted) or line.wanted.location for line in lines)
    is_loose = bool(runtime.doubt) and not is_special and not runtime.is_beyond
    if runtime.refusal or is_loose or runtime.is_moved or (is_tied and not runtime.is_pinned):
        pin = torch_pin(runtime.torch, runtime.hardware)
        for line in lines:
            _repin(rewrite, survey, line, pin)
        if not lines:
            _refuse_without_hashes(survey, f"The requirements need `{pin}`")
            rewrite.append(pin)
    for line, series in unsuitable_companions(survey.checkout.requirements, survey.index, runtime):
        _repin(rewrite, survey, line, f"{line.wanted.name}=={series}.*")
    for line, pin in pins.items():
        _repin(rewrite, survey, line, pin)


def _likely_name(task: Task) -> str:
    """For a dry run."""
    return (task.fetched and declared_metadata(task.fetched.source).name) or "<its name>"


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
