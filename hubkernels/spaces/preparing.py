"""`space`: builds what a Space cannot, uploads it, and only then points its requirements at the wheels."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from typing_extensions import Unpack

from hubkernels import bridge
from hubkernels.audit.report import Finding
from hubkernels.errors import CheckError, HubkernelsError, ProjectError, UsageError, explained, file_error
from hubkernels.hub.wheels import WheelRepo, open_wheel_repo
from hubkernels.options import ExtensionOptions, StrPath, Texts, as_list, refuse_unknown, words
from hubkernels.paths import typed_path
from hubkernels.progress import SILENT, Progress
from hubkernels.project.settings import Settings, read_settings
from hubkernels.redaction import without_secrets
from hubkernels.sources.package import PackageFolder
from hubkernels.sources.requirement import parse_wanted
from hubkernels.sources.runtime import Runtime
from hubkernels.spaces import fit
from hubkernels.spaces.app_findings import removable_lines
from hubkernels.spaces.checking import require_hardware, review
from hubkernels.spaces.checkout import README, TRY_SECONDS, Checkout, read_checkout
from hubkernels.spaces.findings import front_matter_findings
from hubkernels.spaces.imports import undeclared_build_imports
from hubkernels.spaces.lines import write_pins, write_wheel_line
from hubkernels.spaces.moving import Pins, move_torch
from hubkernels.spaces.plan import SKIP_REMEDY, Action, Planner, Task
from hubkernels.spaces.privacy import refuse_private
from hubkernels.spaces.recipe import FLAGS, Recipe
from hubkernels.spaces.resolution import SpaceResolver
from hubkernels.spaces.rewrite import Rewrite
from hubkernels.spaces.startup import read_app
from hubkernels.spaces.survey import Package, Survey, open_survey
from hubkernels.targets.matrix import load_matrix
from hubkernels.text import listed
from hubkernels.wheel.building import Order

_IN_EVERY_BUILD = {"numpy", "packaging", "pip", "psutil", "setuptools", "wheel"}


@dataclass(frozen=True)
class SpaceWheel:
    source: str
    action: Action
    url: str  # Empty if it has none, or in a dry run none yet.
    is_compared: bool = True  # False if it stays only because its source cannot be fetched.
    files: list[str] = field(default_factory=list)  # In a dry run, those that a local source would use.


@dataclass(frozen=True)
class SpaceResult:
    runtime: str  # The hardware, Python, torch and CUDA that the wheels are for.
    wheels: list[SpaceWheel]
    diff: str  # Empty if the requirements are up to date.
    dry_run: bool
    removable: list[str] = field(default_factory=list)  # Start-up lines of the app, each as "FILE:LINE: ...".
    remaining: list[Finding] = field(default_factory=list)  # What `check` now finds, those lines aside.
    destination: str = ""  # Where the wheels go, and who can read them.
    limits: str = ""  # What was left unchecked, or how far a try has got.
    served_page: bool | None = None  # None if the app was not tried.


def prepare_space(
    folder: StrPath = ".",
    *,
    repo: str,
    hub: str | Path | None = None,
    skip: str | Sequence[str] | None = None,
    packages: str | Sequence[str] | None = None,
    build_requirements: Texts = None,
    dry_run: bool = False,
    rebuild: bool = False,
    allow_private: bool = False,
    variables: Texts = None,
    try_app: bool = False,
    try_limit: int = TRY_SECONDS,
    progress: Progress = SILENT,
    **options: Unpack[ExtensionOptions],
) -> SpaceResult:
    """Build the packages of a Space that need a compiler, and name their wheels in its requirements.

    The wheels go to the public model repo `repo`. `hardware` must be given. `torch` moves the Space to
    that torch. No file of the Space changes unless every build and the upload have succeeded.

    Args:
        packages: Those that alone get the options for a build, such as `patch`. Their lines keep them.
        rebuild: Build even what seems up to date.
        allow_private: Upload even for a private Space, or from a source that needs a login.
        variables: The environment variables that the Space's lines may use as `${NAME}`.
        try_app: Then install the Space and start its app, which runs its code, for `try_limit` seconds each.
    """
    refuse_unknown(options, ExtensionOptions)
    if dry_run and try_app:
        raise UsageError(
            "A dry run leaves nothing to try.", "`hubkernels check --try` tries the Space as it is."
        )
    settings = _settings(options)
    recipe = Recipe.of({**options, "with": build_requirements})
    common = cast(ExtensionOptions, {name: value for name, value in options.items() if name not in FLAGS})
    folder = typed_path(folder)
    checkout = read_checkout(folder, words(variables, "variables"))
    _refuse_unusable(checkout, settings)
    rewrite = Rewrite(checkout)
    with open_wheel_repo(repo, hub, progress) as wheel_repo, open_survey(checkout, progress) as survey:
        try:
            named = max(settings.torch, default=None)
            before = SpaceResolver(survey, settings.hardware).resolution()
            runtime = survey.runtime(settings.hardware, named, before.torch)
            runtime, pins = move_torch(survey, runtime, before, is_named=bool(named))
            progress.note(f"Preparing for {runtime}")
            pinned = Rewrite(checkout)  # What a dry run reviews, since its wheels have no address.
            # What cannot be written is refused before the builds.
            write_pins(pinned, survey, runtime, pins, [])
            _follow_pins(survey, pins)
            planner = Planner(survey, runtime, wheel_repo, recipe, rebuild)
            skipped, chosen = (list(map(str, as_list(each or ()))) for each in (skip, packages))
            tasks = list(planner.tasks(skipped, chosen))
            refuse_private(tasks, checkout, allow_private=allow_private)
            if not dry_run:
                _build_and_upload(tasks, planner, rewrite, _settings(common))
            elif any(task.action == "build" for task in tasks):
                _for_runtime(settings, runtime)  # A dry run refuses the same torch.
            for task in tasks:
                write_wheel_line(rewrite, task)
            for each in (rewrite, pinned):
                write_pins(each, survey, runtime, pins, tasks)
            if not dry_run:
                rewrite.write()
        except BaseException as error:
            _say_that_nothing_changed(error, rewrite, progress)
            raise
        wheels = [_described_wheel(task, progress, dry_run=dry_run) for task in tasks]
        result = SpaceResult(
            str(runtime), wheels, rewrite.diff(), dry_run, destination=wheel_repo.description
        )
        survey.read(read_checkout(checkout.folder, checkout.variables, pinned.texts if dry_run else None))
        return _reviewed(result, survey, settings, tasks if dry_run else [], try_limit if try_app else None)


def _follow_pins(survey: Survey, pins: Pins) -> None:
    """A line that moves with torch is planned for its new release."""
    for number, package in enumerate(survey.packages):
        if package.line in pins:
            wanted = parse_wanted(pins[package.line], survey.checkout.folder)
            survey.packages[number] = survey.look_at(Package(package.label, wanted, package.line))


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
    settings = read_settings().override(**options)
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


def _build_and_upload(tasks: list[Task], planner: Planner, rewrite: Rewrite, settings: Settings) -> None:
    survey, runtime, repo = planner.survey, planner.runtime, planner.repo
    changing = [task for task in tasks if task.action in ("build", "reuse")]
    for task in changing:
        rewrite.check_writable(task.package.line.file if task.package.line else rewrite.main)
    building = [task for task in changing if task.action == "build"]
    if building:
        settings = _for_runtime(settings, runtime)
        survey.progress.note(f"The wheels go to {repo.description}.")
        repo.prepare()
    for task in building[1:]:  # The first shows its faults at once anyway.
        assert task.fetched
        with explained(f"Cannot build {task}.\n", SKIP_REMEDY):
            _order(task, survey.downloads, settings, survey).rehearse(task.fetched.source)
    for task in building:
        assert task.fetched
        if not task.fetched.source.top:  # A folder may have changed while the others were built.
            task.fetched = survey.fetch(task.source)
            task.key = planner.key_of(task.source, task.fetched, task.recipe)
        fetched, out = task.fetched, Path(tempfile.mkdtemp(dir=survey.downloads))
        with explained(f"Cannot build {task}.\n", SKIP_REMEDY):
            order = _order(task, out, settings, survey)
            ((_, task.wheel),) = order.package(fetched.source, fetched.origin, fetched.is_from_index)
            if reasons := fit.misfits(task.wheel, runtime):
                raise CheckError(f"Its wheel would not work there: {'; '.join(reasons)}.")
    _refuse_twins(tasks, survey)
    _upload(changing, repo, survey)


def _order(task: Task, out: Path, settings: Settings, survey: Survey) -> Order:
    assert task.fetched
    requirements = [*task.recipe.values.get("with", ())]
    requirements += _imported_by_build(task.fetched.source, survey, requirements)
    settings = settings.override(build_requirements=requirements, **task.recipe.options)
    return Order(out, settings, survey.progress)


def _imported_by_build(source: PackageFolder, survey: Survey, given: list[str]) -> Iterator[str]:
    """Its author builds it where the Space's lines are installed, so setup.py may import them unasked."""
    imported = {each.top.lower() for each in undeclared_build_imports(source)}
    declared = " ".join(given).lower()
    for package in survey.packages:
        wanted, name = package.wanted, str(package.wanted.name)
        is_plain = wanted.kind == "index" and not package.failure and not package.needs_compiler
        if is_plain and name.replace("-", "_") in imported - _IN_EVERY_BUILD and name not in declared:
            # The build's pip does not know the Space's own indexes, and the name may be a stranger's on PyPI.
            is_elsewhere = bool(survey.index.options)
            yield (
                f"{name} @ {survey.index.choose(wanted).link.url}"
                if is_elsewhere
                else f"{name}{wanted.specifier}"
            )


def _for_runtime(settings: Settings, runtime: Runtime) -> Settings:
    matrix = load_matrix()
    if runtime.torch < min(matrix.torch):
        raise UsageError(
            f"The Space has torch {runtime.torch}, and we build for {min(matrix.torch)} and later.",
            f"`--torch {bridge.OLDEST_TORCH}` moves it there, with the packages that are tied to torch.",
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


def _reviewed(
    result: SpaceResult, survey: Survey, settings: Settings, undone: list[Task], try_seconds: int | None
) -> SpaceResult:
    """Checks the files as they now are. `undone` are the tasks of a dry run, which would mend their lines."""
    app = read_app(survey.checkout, survey.folders)
    mended = [task for task in undone if task.action != "keep"]
    removable = removable_lines(app, survey, [task.source for task in mended])
    others = replace(app, lines=[line for line in app.lines if line not in removable])
    report = review(survey, list(settings.hardware), others, try_seconds)
    labels = {task.package.label for task in mended}
    return replace(
        result,
        runtime=report.runtime,
        removable=[f"{line.label}: {line.command}{line.scope}" for line in removable],
        remaining=[each for each in report.findings if each.file not in labels or each.rule == "conflict"],
        limits=report.limits,
        served_page=report.served_page,
    )
