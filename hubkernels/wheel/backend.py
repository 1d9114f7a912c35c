"""Runs a package's own build backend in a workspace, and finds out whether it really built everything."""

import os
import re
import shutil
import subprocess
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from build import BuildBackendException, BuildException, ProjectBuilder

from hubkernels.binaries.wheel import WheelFacts, read_wheel
from hubkernels.compile.compilers import CUDA_FILE_MEMORY, Compilers, report_changes
from hubkernels.compile.jobs import Job
from hubkernels.compile.launcher import clean_environment
from hubkernels.compile.supervisor import Supervisor
from hubkernels.compile.workspace import PEAKS, TEMPORARY, open_workspace
from hubkernels.compile.wrappers import survey
from hubkernels.compile.wrappers.input_lists import inputs_of
from hubkernels.errors import CompileError, ProjectError, explained
from hubkernels.progress import Progress
from hubkernels.project.settings import Settings
from hubkernels.redaction import without_secrets
from hubkernels.sources.archives import unpack_zip
from hubkernels.sources.package import PackageFolder, Source
from hubkernels.sources.patches import apply_patches
from hubkernels.targets.extension import Target
from hubkernels.wheel.abi import build_narrowing, lacking
from hubkernels.wheel.backend_log import log_tail
from hubkernels.wheel.contents import Contents, judge_contents
from hubkernels.wheel.cross import pointing_to_native, refuse_foreign_binaries, twin_of
from hubkernels.wheel.environment import Base, Environment, install_base
from hubkernels.wheel.failures import (
    Attempt,
    backend_error,
    find_gaps,
    kept_if_refused,
    raise_for_failed_job,
)
from hubkernels.wheel.inputs import INPUTS_FILE, Inputs, Watch
from hubkernels.wheel.modules import import_torch_first, name_modules, tie_to_one_python
from hubkernels.wheel.packing import write_record
from hubkernels.wheel.privacy import refuse_outside_links, review_ignored
from hubkernels.wheel.trial import module_that_reads_versions, try_import

# Flags for this machine's own compiler and processor, which a conda environment sets unasked.
_HOST_FLAGS = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CUDAHOSTCXX", "CMAKE_ARGS", "CCACHE_DEPEND")
_HUB_TOKENS = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")  # They are for our upload, and no package's business.
# The variables that people set on purpose and that a build never sees, each with what to use in its place.
_OPTION_FOR = {
    **dict.fromkeys(("CFLAGS", "CXXFLAGS", "CPPFLAGS"), "`--cxx-flags`"),
    **dict.fromkeys(("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "PTXAS_FLAGS"), "`--cuda-flags`"),
    **dict.fromkeys(("LDFLAGS", "LIBRARY_PATH"), "`--link-flags`"),
    **dict.fromkeys(("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"), "`--include`"),
    **dict.fromkeys(("CC", "CXX", "CUDAHOSTCXX", "NVCC_CCBIN"), "our pinned compilers as they are"),
    "CMAKE_ARGS": "`--config-settings cmake.args=...`, or `--patch`",
}
_LEAST_PATIENCE = 120  # Seconds. A time limit that suits a small file can be too short to import torch.


class Rehearsed(Exception):
    """The patches apply, the build's requirements are installed, and setup.py has described the package."""


@dataclass(frozen=True)
class BackendRun:
    wheel: Path
    jobs: list[Job]
    log: Path
    read: dict[Path, int]  # The files that it read outside the source's copy and the toolchains.
    headers: set[str]  # All that its compilers read.
    folders: list[str]  # Those of the package that any of them lies in.
    base: Base


def build_into(
    folder: Path,
    source: Source,
    targets: tuple[Target, Target],
    settings: Settings,
    progress: Progress,
    *,
    is_for_others: bool = True,
) -> Contents:
    """Unpacks the package's wheel into `folder`. `targets` are the widest, tried first, and the narrowest."""
    for name, option in _OPTION_FOR.items():
        if os.environ.get(name):
            progress.note(f"warning: {name} is ignored, since it is meant for this machine. Use {option}.")

    def build(target: Target) -> Contents:
        progress.note(f"Building {source.name} for {target}")
        with run_backend(source, target, settings, progress) as run:
            shutil.rmtree(folder, ignore_errors=True)  # A wider attempt may have got this far.
            folder.mkdir()
            unpack_zip(run.wheel, folder)
            source.ignored.refuse(path for path in run.read if path.is_file())
            write_record(folder, INPUTS_FILE, Inputs.record(run.read, run.folders, source, target.bridged))
            if is_for_others and isinstance(source, PackageFolder):
                compiled = [Path(name) for job in run.jobs for name in job.request.sources]
                refuse_outside_links(source, folder, compiled)
                review_ignored(source, folder, progress)
            with kept_if_refused(run.wheel, source.home, progress):
                if target.is_cross:
                    refuse_foreign_binaries(folder, target)
                wheel = read_wheel(run.wheel, folder)
                contents = judge_contents(wheel, source, target, run.log, progress)
            if not run.jobs:
                raise CompileError(
                    "The package compiled nothing, so its wheel's binaries were made for something else.",
                    "Delete old binaries from it, or set what stops it from downloading some."
                    f" Full log: {run.log}",
                )
            if not is_for_others:
                return contents
            with kept_if_refused(run.wheel, source.home, progress):
                return _readied(contents, wheel, folder, run, progress)

    with pointing_to_native(targets[0]):
        contents = build_narrowing(settings.abi, *targets, build, progress)
    target = contents.target
    if not target.is_cross:
        return contents
    progress.note(f"The binaries are for {target.machine}, so they are checked but never loaded here")
    if not (module := module_that_reads_versions(folder)):
        return contents
    purpose = f"to see whether {module} refuses a torch or a CUDA"
    if not target.cuda:  # Its binaries need no CUDA, but its sources may.
        target = replace(target, cuda=targets[0].cuda, archs=targets[0].archs)
    with built_twin(source, target, settings, progress, purpose) as (_, twin):
        return replace(contents, torch=twin.torch or contents.torch, refused_cuda=twin.refused_cuda)


@contextmanager
def built_twin(
    source: Source, target: Target, settings: Settings, progress: Progress, purpose: str
) -> Iterator[tuple[Path, Contents]]:
    """The unpacked wheel of a second build, for this machine, which shows what only an import can."""
    twin = twin_of(target)
    progress.note(f"Building it for {twin.machine} too, {purpose}")
    with TemporaryDirectory(prefix="hubkernels-") as temporary:
        folder = Path(temporary, "files")
        with explained(f"The build for {twin.machine} failed. ", target.native_remedy, CompileError):
            contents = build_into(folder, source, (twin, twin), settings, progress)
        yield folder, contents


def _readied(
    contents: Contents, wheel: WheelFacts, folder: Path, run: BackendRun, progress: Progress
) -> Contents:
    """Readies the unpacked wheel for other machines, and finds out which of them it serves."""
    target = contents.target
    suffix = f".cpython-{target.python.compact}-{target.machine}-linux-gnu.so"
    if target.limited_api:
        if reason := tie_to_one_python(wheel, folder, run.jobs, run.headers):
            progress.note(f"The wheel is for Python {target.python} alone: {reason}")
        else:
            suffix, contents = ".abi3.so", contents.for_every_python()
    if suffix == ".abi3.so" or target.is_cross:
        wheel = name_modules(wheel, folder, suffix)
    import_torch_first(wheel, folder)
    return contents.within(try_import(wheel, folder, target, run.base, progress), progress)


@contextmanager
def run_backend(
    source: Source,
    target: Target,
    settings: Settings,
    progress: Progress,
    *,
    surveys: bool = False,
    rehearses: bool = False,
) -> Iterator[BackendRun]:
    """With `surveys`, the compilers only check the syntax. `rehearses` raises Rehearsed before the build."""
    base = install_base(target, progress)
    settings = replace(settings, include=(*settings.include, *base.headers))
    per_python = (base.python.root, base.torch, base.basics) if settings.more_pythons else ()
    compilers = Compilers(target, settings, portable=True, moved={}, per_python=per_python, progress=progress)
    with _workspace(source, progress) as workspace:
        work, session = workspace / "work", workspace / "work" / "session"
        progress.activity("Copying the source")
        root = source.stage(work / "source")
        apply_patches(settings.patch, root, source.top_of_copy(root))
        shipped = {file for file in root.rglob("*") if file.is_file()}
        environment = Environment(work / "python", base)
        environment.create()

        supervisor = _BackendSupervisor(settings, workspace, progress)
        variables = {**_force_build(root), **environment.variables(_inherited_variables(workspace))}
        session.mkdir()
        watch = Watch(session, source, work / "source", root, base.torch)
        variables |= watch.start() | _nvcc_threads(source, target, supervisor)
        supervisor.variables = compilers.start_session(session, root, supervisor, variables, "always")
        if surveys:
            survey.begin(session)
        jobs, log = supervisor.finished, supervisor.log
        attempt = Attempt(source, root, shipped, log, session, target)
        config = _config_settings(settings.config_settings)
        try:
            builder = ProjectBuilder(root, str(environment.python), supervisor.run_hook)
            environment.install([*builder.build_system_requires, *settings.build_requirements], progress)
            with _warnings_into(log):
                if isinstance(source, PackageFolder):  # Asking costs an import of torch.
                    environment.install(builder.get_requires_for_build("wheel", config), progress)
                if rehearses:
                    raise Rehearsed
                file = Path(builder.build("wheel", work / "wheel", config))
        except BuildBackendException as error:
            if isinstance(error.exception, CompileError):  # `build` has wrapped what the supervisor raised.
                raise error.exception from None
            raise_for_failed_job(jobs, attempt, swallowed=False)
            raise backend_error(error, attempt) from None
        except BuildException as error:
            raise ProjectError(f"{source.name}: {error}", "Correct its pyproject.toml.") from None
        raise_for_failed_job(jobs, attempt, swallowed=True)
        if survey.has_begun(session) and not surveys:  # Then the wheel's binaries are empty.
            raise lacking(find_gaps(jobs, target, attempt.as_known), f"Full log: {log}")
        report_changes(session, progress)
        headers = {name for job in jobs for name in inputs_of(session, job.request)}
        parents = {Path(os.path.normpath(name)).parent for name in headers}
        folders = sorted(str(each.relative_to(root)) for each in parents if each.is_relative_to(root))
        yield BackendRun(file, jobs, log, watch.files_read(), headers, folders, base)


class _BackendSupervisor(Supervisor):
    def __init__(self, settings: Settings, workspace: Path, progress: Progress) -> None:
        super().__init__(settings, workspace / PEAKS, progress)
        self.variables: dict[str, str] = {}
        self.log = workspace / "build.log"
        self.log.write_bytes(b"")

    def run_hook(
        self, cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        """The `build` library calls this to start the backend, and has chosen the parameters' names."""
        variables = {**self.variables, **(extra_environ or {}), "PYTHONUNBUFFERED": "1"}
        with self.log.open("ab") as output:
            code = self.run(cmd, variables, Path(cwd) if cwd else None, output)
        if code:
            raise subprocess.CalledProcessError(code, cmd)

    def on_idle(self, seconds: float) -> str:
        limit = max(self.time_limit, _LEAST_PATIENCE)
        if seconds > limit:
            raise CompileError(
                f"The package's build compiled nothing for {limit} s. It last said:\n{log_tail(self.log, 3)}",
                f"See what it waits for, or raise `--time-limit`. Full log: {self.log}",
            )
        return f"The package's build, {seconds:.0f} s: {log_tail(self.log, 1)[:80] or 'starting'}"


@contextmanager
def _warnings_into(log: Path) -> Iterator[None]:
    """`build` repeats each warning of the backend in this process. They are long, so they go to the log."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    with log.open("a", encoding="utf-8", errors="replace") as file:
        file.writelines(f"warning: {each.message}\n" for each in caught)


@contextmanager
def _workspace(source: Source, progress: Progress) -> Iterator[Path]:
    """Each build starts from a new copy in work/. Only the log and the peaks of memory stay."""
    with open_workspace("wheel", source.home, progress) as folder:
        shutil.rmtree(folder / "work", ignore_errors=True)  # A killed build leaves it.
        try:
            yield folder
        finally:
            for temporary in ("work", TEMPORARY):
                shutil.rmtree(folder / temporary, ignore_errors=True)
            for log in folder.glob("build.log"):
                log.write_text(without_secrets(log.read_text("utf-8", errors="replace")), "utf-8")


def _nvcc_threads(source: Source, target: Target, supervisor: Supervisor) -> dict[str, str]:
    """With fewer .cu files than cores, nvcc compiles several architectures at once, to the same bytes."""
    names = source.files if isinstance(source, PackageFolder) else [path.name for path in source.paths]
    files = sum(name.endswith(".cu") for name in names)
    threads = min(supervisor.jobs, supervisor.memory // CUDA_FILE_MEMORY) // max(files, 1)
    return {"NVCC_APPEND_FLAGS": f"--threads={threads}"} if target.bridged and files and threads > 1 else {}


def _config_settings(texts: Sequence[str]) -> dict[str, str | list[str]]:
    """As with pip, a key that is given again makes a list."""
    values: dict[str, list[str]] = {}
    for key, _, value in (text.partition("=") for text in texts):
        values.setdefault(key, []).append(value)
    return {key: each if len(each) > 1 else each[0] for key, each in values.items()}


def _force_build(root: Path) -> dict[str, str]:
    """flash-attn, and the many that took its setup.py, download a wheel unless such a variable is set."""
    script = root / "setup.py"
    if not script.is_file():
        return {}
    return dict.fromkeys(re.findall(r"\b[A-Z_0-9]+_FORCE_BUILD\b", script.read_text("latin-1")), "TRUE")


def _inherited_variables(workspace: Path) -> dict[str, str]:
    variables = clean_environment(workspace)
    # A header outside our copy can be edited while it is read, and ccache must not store such a result.
    variables["CCACHE_SLOPPINESS"] = os.environ.get("CCACHE_SLOPPINESS", "locale")
    return {name: value for name, value in variables.items() if name not in (*_HOST_FLAGS, *_HUB_TOKENS)}
