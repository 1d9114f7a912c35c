"""`space`: builds what a Space cannot, uploads it, and only then points its requirements at the wheels."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from typing_extensions import Unpack

from hubkernels.audit.report import Finding
from hubkernels.compile.workspace import short_hash
from hubkernels.errors import CheckError, HubkernelsError, ProjectError, UsageError, explained, file_error
from hubkernels.hub.wheels import WheelRepo, open_wheel_repo
from hubkernels.options import ExtensionOptions, LimitOptions, StrPath, Texts, refuse_unknown, words
from hubkernels.progress import SILENT, Progress
from hubkernels.project.settings import Settings, read_settings
from hubkernels.redaction import without_secrets
from hubkernels.release.digest import hash_file
from hubkernels.sources.runtime import Runtime
from hubkernels.spaces import fit
from hubkernels.spaces.app_findings import removable_lines
from hubkernels.spaces.checking import all_findings, require_hardware
from hubkernels.spaces.checkout import README, Checkout, read_checkout
from hubkernels.spaces.findings import front_matter_findings
from hubkernels.spaces.lines import write_pins, write_wheel_line
from hubkernels.spaces.plan import SKIP_REMEDY, Action, Planner, Task
from hubkernels.spaces.privacy import refuse_private
from hubkernels.spaces.rewrite import Rewrite
from hubkernels.spaces.startup import read_app
from hubkernels.spaces.survey import Survey, open_survey
from hubkernels.targets.matrix import load_matrix
from hubkernels.text import listed
from hubkernels.wheel.building import Order


@dataclass(frozen=True)
class SpaceWheel:
    source: str
    action: Action
    url: str  # Empty if it has none, or in a dry run none yet.
    is_compared: bool = True  # False if it stays only because its source cannot be fetched.
    files: list[str] = field(
        default_factory=list
    )  # In a dry run, those of a local source that would be used.


@dataclass(frozen=True)
class SpaceResult:
    runtime: str  # The hardware, Python, torch and CUDA that the wheels are for.
    wheels: list[SpaceWheel]
    diff: str  # Empty if the requirements are up to date.
    dry_run: bool
    # A dry run leaves these two empty.
    removable: list[str] = field(default_factory=list)  # Start-up lines of the app, each as "FILE:LINE: ...".
    remaining: list[Finding] = field(default_factory=list)  # What `check` now finds, those lines aside.
    destination: str = ""  # Where the wheels go, and who can read them.


def prepare_space(
    folder: StrPath = ".",
    *,
    repo: str,
    hub: str | Path | None = None,
    skip: str | Sequence[str] | None = None,
    build_requirements: Texts = None,
    dry_run: bool = False,
    rebuild: bool = False,
    allow_private: bool = False,
    variables: Texts = None,
    progress: Progress = SILENT,
    **options: Unpack[ExtensionOptions],
) -> SpaceResult:
    """Build the packages of a Space that need a compiler, and name their wheels in its requirements.

    The wheels go to the public model repo `repo`. `hardware` must be given. `torch` moves the Space to
    that torch. No file of the Space changes unless every build and the upload have succeeded.

    Args:
        rebuild: Build even what seems up to date, as after a change to a variable that a setup.py reads.
        allow_private: Upload even for a private Space, or from a source that needs a login.
        variables: The environment variables that the Space's lines may use as `${NAME}`.
    """
    refuse_unknown(options, ExtensionOptions)
    settings = _settings(options)
    folder = Path(os.path.expanduser(folder))  # noqa: PTH111 (Path's raises with no HOME.)
    checkout = read_checkout(folder, words(variables, "variables"))
    _refuse_unusable(checkout, settings)
    rewrite = Rewrite(checkout)
    with open_wheel_repo(repo, hub, progress) as wheel_repo, open_survey(checkout, progress) as survey:
        try:
            runtime = survey.runtime(settings.hardware, max(settings.torch, default=None))
            progress.note(f"The Space runs on {runtime}")
            planner = Planner(
                survey, runtime, wheel_repo, _options_hash(options, build_requirements), rebuild
            )
            tasks = list(planner.tasks([skip] if isinstance(skip, str) else skip or ()))
            refuse_private(tasks, checkout, allow_private=allow_private)
            write_pins(rewrite, survey, runtime, [])  # What cannot be written is refused before the builds.
            if not dry_run:
                _build_and_upload(tasks, planner, rewrite, settings, build_requirements)
            for task in tasks:
                write_wheel_line(rewrite, task)
            write_pins(rewrite, survey, runtime, tasks)
            if not dry_run:
                rewrite.write()
        except BaseException as error:
            _say_that_nothing_changed(error, rewrite, progress)
            raise
        wheels = [_described_wheel(task, progress, dry_run=dry_run) for task in tasks]
        result = SpaceResult(
            str(runtime), wheels, rewrite.diff(), dry_run, destination=wheel_repo.description
        )
        return result if dry_run else _reviewed(result, survey, runtime)


def _described_wheel(task: Task, progress: Progress, *, dry_run: bool) -> SpaceWheel:
    files = []
    if dry_run and task.action == "build" and task.fetched and not task.fetched.source.top:
        source = task.fetched.source
        source.ignored.left_out(source.left_out, progress)
        files = source.files
    url = without_secrets(task.url) if task.action == "keep" else task.url  # Its line may use a variable.
    return SpaceWheel(str(task.source), task.action, url, task.is_compared, files)


def _settings(options: ExtensionOptions) -> Settings:
    if options.get("python") or options.get("cuda"):
        raise UsageError(
            "A Space's own files decide its Python and CUDA.",
            f"Set `python_version` in its {README}. Its CUDA comes with its torch.",
        )
    settings = read_settings().override(abi="auto").override(**options)
    require_hardware(list(settings.hardware))
    if len(settings.torch) > 1:
        raise UsageError("A Space has one torch.", f"Name one of {listed(settings.torch)}.")
    return settings


def _refuse_unusable(checkout: Checkout, settings: Settings) -> None:
    """A line that we cannot read might be a pin, or a package that needs us."""
    for place, error in checkout.requirements.faults.items():
        raise ProjectError(f"{checkout.label(place)}: {error.cause}", error.remedy)
    for finding in front_matter_findings(checkout, list(settings.hardware)):
        if finding.rule == "front-matter" and finding.severity == "error":
            raise ProjectError(f"{finding.file}: {finding.message}.", "Correct its `python_version`.")
        if finding.rule == "unchecked" and "python_version" not in checkout.settings:
            raise ProjectError(
                f"{finding.file}: {finding.message}.",
                "Give its Python as `python_version` in the front matter, and pin its torch.",
            )


def _options_hash(options: Mapping[str, object], build_requirements: Texts) -> str:
    """Of the options that change what a build makes. A file counts by its content."""
    described = {}
    for name, value in {**options, "with": build_requirements}.items():
        is_neutral = name in ("torch", "hardware", *LimitOptions.__annotations__) or (name, value) == (
            "abi",
            "auto",
        )
        if value and not is_neutral:
            items = value if isinstance(value, list | tuple) else [value]
            described[name] = [_described(str(item)) for item in items]
    return short_hash(sorted(described.items()))[:8] if described else ""


def _described(item: str) -> str:
    if os.path.isfile(item):  # noqa: PTH113 (It never raises.)
        return hash_file(Path(item)).hex()
    real = os.path.realpath(item)  # A link to a folder of headers can be pointed at another.
    return item if real == os.path.abspath(item) else real  # noqa: PTH100


def _build_and_upload(
    tasks: list[Task], planner: Planner, rewrite: Rewrite, settings: Settings, build_requirements: Texts
) -> None:
    survey, runtime, repo = planner.survey, planner.runtime, planner.repo
    changing = [task for task in tasks if task.action in ("build", "reuse")]
    for task in changing:
        rewrite.check_writable(task.package.line.file if task.package.line else rewrite.main)
    building = [task for task in changing if task.action == "build"]
    if building:
        settings = _for_runtime(settings, runtime)
        survey.progress.note(f"The wheels go to {repo.description}.")
        repo.prepare()
    for task in building:
        assert task.fetched
        if not task.fetched.source.top:  # A folder may have changed while the others were built.
            task.fetched = survey.fetch(task.source)
            task.key = planner.key_of(task.source, task.fetched)
        fetched, out = task.fetched, Path(tempfile.mkdtemp(dir=survey.downloads))
        with explained(f"Cannot build {task}.\n", SKIP_REMEDY):
            order = Order(out, build_requirements, settings, survey.progress)
            _, task.wheel = order.package(fetched.source, fetched.origin, fetched.is_from_index)
            if reasons := fit.misfits(task.wheel, runtime):
                raise CheckError(f"Its wheel would not work there: {'; '.join(reasons)}.")
    _refuse_twins(tasks, survey)
    _upload(changing, repo, survey)


def _for_runtime(settings: Settings, runtime: Runtime) -> Settings:
    matrix = load_matrix()
    if runtime.torch < min(matrix.torch):
        raise UsageError(
            f"The Space has torch {runtime.torch}, and we build for {min(matrix.torch)} and later.",
            "`--torch X.Y` moves it to a later one.",
        )
    settings = replace(settings, torch=(runtime.torch,), python=runtime.python, no_cuda=runtime.is_cpu)
    return replace(settings, cuda=(runtime.cuda,) if runtime.cuda else ())


def _refuse_twins(tasks: list[Task], survey: Survey) -> None:
    """pip refuses two lines that name different files for one package."""
    owners = {each.wanted.name: each for each in survey.packages if each.wanted.is_wheel}
    for task in tasks:
        if task.wheel and (other := owners.setdefault(task.wheel.name, task.package)) is not task.package:
            raise ProjectError(
                f"{other.label} and {task.package.label} are both the package {task.wheel.name}.",
                f"Remove one of them. {SKIP_REMEDY}",
            )


def _upload(tasks: list[Task], repo: WheelRepo, survey: Survey) -> None:
    paths, files = [], {}
    for task in tasks:
        assert task.key and task.wheel
        paths.append(task.key.path_for(task.wheel.file))
        files[paths[-1]] = task.wheel.file
    urls = repo.upload(files) if files else {}
    for task, path in zip(tasks, paths, strict=True):
        assert task.wheel
        task.url = urls[path]
        survey.uploaded[task.url.partition("#")[0]] = task.wheel


def _say_that_nothing_changed(error: BaseException, rewrite: Rewrite, progress: Progress) -> None:
    if rewrite.has_written:
        return
    unchanged = f"Nothing in {rewrite.checkout.folder} has changed."
    if isinstance(error, OSError):
        failure = file_error(error)
        raise HubkernelsError(failure.cause, f"{failure.remedy}\n{unchanged}") from error
    if isinstance(error, HubkernelsError):
        error.reword(error.cause, f"{error.remedy}\n{unchanged}".strip())
    else:
        progress.note(f"Stopped. {unchanged}")


def _reviewed(result: SpaceResult, survey: Survey, runtime: Runtime) -> SpaceResult:
    """Checks the files as they now are."""
    survey.read(read_checkout(survey.checkout.folder, survey.checkout.variables))
    runtime = survey.runtime(runtime.hardware)
    app = read_app(survey.checkout, survey.folders)
    removable = removable_lines(app, survey)
    others = replace(app, lines=[line for line in app.lines if line not in removable])
    remaining = all_findings(survey, list(runtime.hardware), runtime, others)
    shown = [f"{line.label}: {line.command}{line.scope}" for line in removable]
    return replace(result, runtime=str(runtime), removable=shown, remaining=remaining)
