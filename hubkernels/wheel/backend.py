"""Runs a package's own build backend in a workspace, and finds out whether it really built everything."""

import os
import re
import shutil
import subprocess
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder

from hubkernels.binaries.wheel import read_wheel
from hubkernels.compile.compilers import Compilers, report_changes
from hubkernels.compile.jobs import Job
from hubkernels.compile.launcher import clean_environment
from hubkernels.compile.supervisor import Supervisor
from hubkernels.compile.workspace import PEAKS, TEMPORARY, open_workspace
from hubkernels.compile.wrappers import survey
from hubkernels.errors import CompileError, ProjectError
from hubkernels.options import Texts
from hubkernels.progress import Progress
from hubkernels.project.settings import Settings
from hubkernels.redaction import without_secrets
from hubkernels.sources.archives import unpack_zip
from hubkernels.sources.package import PackageFolder, Source
from hubkernels.sources.patches import apply_patches
from hubkernels.targets.extension import Target
from hubkernels.wheel.abi import build_with_abi, lacking
from hubkernels.wheel.contents import Contents, judge_contents
from hubkernels.wheel.environment import Environment, install_base
from hubkernels.wheel.failures import (
    Attempt,
    backend_error,
    find_gaps,
    kept_if_refused,
    log_tail,
    raise_for_failed_job,
)
from hubkernels.wheel.inputs import Inputs, Watch
from hubkernels.wheel.privacy import refuse_outside_links, review_ignored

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
    "CMAKE_ARGS": "SKBUILD_CMAKE_DEFINE, or `--patch`",
}
_LEAST_PATIENCE = 120  # Seconds. A time limit that suits a small file can be too short to import torch.


def build_into(
    folder: Path,
    source: Source,
    target: Target,
    settings: Settings,
    requirements: Texts,
    progress: Progress,
    *,
    is_for_others: bool = True,
) -> Contents:
    """Unpacks the package's wheel into `folder`. `requirements` are those that its build does not declare."""
    for name, option in _OPTION_FOR.items():
        if os.environ.get(name):
            progress.note(f"warning: {name} is ignored, since it is meant for this machine. Use {option}.")

    def build(target: Target) -> Contents:
        progress.note(
            f"Building {source.name} for {target}" + (", on the stable ABI" if target.bridged else "")
        )
        with run_backend(source, target, settings, requirements, progress) as (file, jobs, log, read):
            shutil.rmtree(folder, ignore_errors=True)  # An attempt through the bridge may have got this far.
            folder.mkdir()
            unpack_zip(file, folder)
            source.ignored.refuse(path for path in read if path.is_file())
            Inputs.record(read, source, target.bridged).write(folder)
            if is_for_others and isinstance(source, PackageFolder):
                compiled = [Path(name) for job in jobs for name in job.request.sources]
                refuse_outside_links(source, folder, compiled)
                review_ignored(source, folder, progress)
            with kept_if_refused(file, source.home, progress):
                contents = judge_contents(read_wheel(file, folder), source, target, log, progress)
        if not jobs:
            raise CompileError(
                "The package compiled nothing, so the binaries in its wheel were made for something else.",
                f"Delete old binaries from it, or set what stops it from downloading some. Full log: {log}",
            )
        return contents

    return build_with_abi(settings.abi, target, build, progress)


@contextmanager
def run_backend(
    source: Source,
    target: Target,
    settings: Settings,
    requirements: Texts,
    progress: Progress,
    *,
    surveys: bool = False,
) -> Iterator[tuple[Path, list[Job], Path, dict[Path, int]]]:
    """The backend's wheel, its jobs, its log and the files that it read. `surveys` only checks syntax."""
    # A requirement may hold commas and spaces, so a text is one of them and is not split.
    extra = [requirements] if isinstance(requirements, str) else requirements or ()
    base = install_base(target, progress)
    settings = replace(settings, include=(*settings.include, *base.headers))
    compilers = Compilers(target, settings, portable=True, moved={}, progress=progress)
    with _workspace(source, progress) as workspace:
        work = workspace / "work"
        progress.activity("Copying the source")
        root = source.stage(work / "source")
        apply_patches(settings.patch, root, source.top_of_copy(root))
        shipped = {file for file in root.rglob("*") if file.is_file()}
        environment = Environment(work / "python", base)
        environment.create()

        supervisor = _BackendSupervisor(settings, workspace, progress)
        variables = {**_force_build(root), **environment.variables(_inherited_variables(workspace))}
        (work / "session").mkdir()
        watch = Watch(work / "session", source, work / "source", root, base.torch)
        variables |= watch.start()
        supervisor.variables = compilers.start_session(
            work / "session", root, supervisor, variables, "always"
        )
        if surveys:
            survey.begin(work / "session")
        jobs, log = supervisor.finished, supervisor.log
        attempt = Attempt(source, root, shipped, log, target.bridged)
        try:
            builder = ProjectBuilder(root, str(environment.python), supervisor.run_hook)
            environment.install([*builder.build_system_requires, *extra], progress)
            with _warnings_into(log):
                if isinstance(source, PackageFolder):  # Asking costs an import of torch.
                    environment.install(builder.get_requires_for_build("wheel"), progress)
                file = Path(builder.build("wheel", work / "wheel"))
        except BuildBackendException as error:
            if isinstance(error.exception, CompileError):  # `build` has wrapped what the supervisor raised.
                raise error.exception from None
            raise_for_failed_job(jobs, attempt, swallowed=False)
            raise backend_error(error, attempt) from None
        except BuildException as error:
            raise ProjectError(f"{source.name}: {error}", "Correct its pyproject.toml.") from None
        raise_for_failed_job(jobs, attempt, swallowed=True)
        if survey.has_begun(work / "session") and not surveys:  # Then the wheel's binaries are empty.
            raise lacking(find_gaps(jobs, attempt.as_known), f"Full log: {log}")
        report_changes(work / "session", progress)
        yield file, jobs, log, watch.files_read()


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
    try:
        with open_workspace("wheel", source.home, progress) as folder:
            shutil.rmtree(folder / "work", ignore_errors=True)  # A killed build leaves it.
            try:
                yield folder
            finally:
                for temporary in ("work", TEMPORARY):
                    shutil.rmtree(folder / temporary, ignore_errors=True)
                for log in folder.glob("build.log"):
                    log.write_text(without_secrets(log.read_text("utf-8", errors="replace")), "utf-8")
    except OSError as error:
        raise CompileError(
            f"Cannot build {source.home}: {error}.", "Check the free space and your rights there."
        ) from error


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
