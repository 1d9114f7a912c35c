"""`wheel`: build, state the truth about the result, audit it, and only then hand it over."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from urllib.parse import quote

from typing_extensions import Unpack

from hubkernels import builder
from hubkernels.audit import CheckReport
from hubkernels.audit.wheel import audit_wheel
from hubkernels.binaries.wheel import WheelFacts
from hubkernels.errors import ProjectError, UsageError, file_errors
from hubkernels.options import (
    MatrixOptions,
    RecipeOptions,
    StrPath,
    Texts,
    WheelOptions,
    flag_of,
    refuse_unknown,
)
from hubkernels.progress import SILENT, Progress
from hubkernels.project.project import load_project
from hubkernels.project.settings import Settings, read_settings
from hubkernels.project.sources import SourceTree
from hubkernels.release.folder import VariantFolder
from hubkernels.release.variant import Variant
from hubkernels.sources import access
from hubkernels.sources.fetch import Origin, fetch
from hubkernels.sources.index import Index
from hubkernels.sources.package import PackageFolder, Source, open_source
from hubkernels.sources.requirement import Wanted, parse_wanted
from hubkernels.sources.source_files import SOURCE_SUFFIXES, is_source_file
from hubkernels.targets.extension import Target, extension_python, extension_target
from hubkernels.targets.hardware import torch_pin
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.request import NO_CUDA
from hubkernels.wheel import kernel
from hubkernels.wheel.abi import bridged, widest
from hubkernels.wheel.backend import Rehearsed, build_into, run_backend
from hubkernels.wheel.contents import Contents, PlainPython
from hubkernels.wheel.coverage import Coverage, Delivered
from hubkernels.wheel.failures import kept_if_refused
from hubkernels.wheel.packing import PLAIN_TAG, add_field, pack, restate, write_record
from hubkernels.wheel.privacy import without_ignored

_ORIGIN_FILE = "origin.json"
_OTHER_FOLDER = "Name another folder with `--out`."
_SELECT_VARIANTS = MatrixOptions.__annotations__.keys() - {"machines"}


@dataclass(frozen=True)
class BuiltWheel:
    path: Path
    torch: str  # The requirement that it states. Empty if it needs no torch.
    cuda: str | None  # These two are None where it serves any, or several.
    python: str | None
    architectures: list[str]
    requirements: list[str]  # For a Space's requirements.txt.
    machine: str | None = None  # None for plain Python.


def build_wheel(
    path: StrPath | Sequence[StrPath],
    *,
    out: StrPath = "dist",
    build_requirements: Texts = None,
    progress: Progress = SILENT,
    **options: Unpack[WheelOptions],
) -> BuiltWheel:
    """Build a torch extension package, the source files of one module, or a kernel project into a wheel.

    `path` may also be what pip takes: a git URL, an archive, or a name on the index. The source is not
    changed, a kernel project's build/ aside. A wheel that fails its audit is not written to `out`.
    """
    refuse_unknown(options, WheelOptions)
    settings = read_settings().override(build_requirements=build_requirements, **options)
    order = Order(Path(out).absolute(), settings, progress, options, keeps_toolkit=bool(settings.cuda))
    check_writable(order.out)
    machine, *more_machines = settings.all_machines
    if settings.more_pythons or more_machines:
        raise UsageError(
            "`build_wheel` makes one wheel, for one Python and machine.", "Give the list to `build_wheels`."
        )
    return order.build(read_argument(path), Index(extension_python(settings), (), machine))[0]


def read_argument(named: StrPath | Sequence[StrPath]) -> Source | Wanted:
    """What exists on this disk is taken for that, though pip would read a bare name as one on the index."""
    if not isinstance(named, str | os.PathLike):
        return open_source(named)
    path = Path(named)
    if isinstance(named, str) and not os.path.lexists(path) and not is_source_file(named):
        wanted = parse_wanted(named, Path.cwd())
    elif os.path.isfile(path) and path.suffix not in (*SOURCE_SUFFIXES, ".py", ".toml"):  # noqa: PTH113
        if path.suffix == ".txt":
            raise UsageError(f"{path} is no source.", f"For a list of requirements, write `-r {path}`.")
        wanted = parse_wanted(path.absolute().as_uri(), Path.cwd())
    else:
        return open_source(path)
    if wanted.kind == "path" and not os.path.isfile(wanted.location):  # noqa: PTH113 (never raises)
        return open_source(Path(wanted.location, wanted.subdirectory or ""))
    return wanted


@dataclass(frozen=True)
class Order:
    """What holds for all the wheels of one command."""

    out: Path
    settings: Settings
    progress: Progress
    # A kernel project has settings of its own, which only the options that the user gave override.
    options: WheelOptions = field(default_factory=WheelOptions)
    is_public: bool = False  # The wheels are to be uploaded.
    refuses_private: bool = False
    keeps_toolkit: bool = False  # The user has named it. Otherwise `settings.cuda` only describes the torch.
    serves_every_cuda: bool = False  # A package that is tied to one major version gets a wheel for each.
    needs_one_binary: bool = False  # A build that would be tied to one torch or Python fails instead.

    def build(self, source: Source | Wanted, index: Index) -> list[BuiltWheel]:
        if isinstance(source, Wanted):
            with fetch(source, index, self.progress) as fetched:
                if self.refuses_private:
                    fetched.refuse_private()
                if fetched.source.is_kernel_project:
                    return [self._kernel(fetched.source.path, fetched.origin)]
                return [built for built, _ in self.package(fetched.source, fetched.origin)]
        if self.refuses_private:
            for path in [source.surroundings_in_git] if isinstance(source, PackageFolder) else source.paths:
                access.refuse_private_checkout(path)
        if isinstance(source, PackageFolder) and source.is_kernel_project:
            return [self._kernel(source.path, None)]
        with file_errors():
            source = source.for_publishing() if self.is_public else source
            state = source.wheel_fingerprint if isinstance(source, PackageFolder) else source.fingerprint
        return [built for built, _ in self.package(source, Origin(source.name, state))]

    def rehearse(self, source: PackageFolder) -> None:
        """Takes a build as far as its metadata, so that a fault there shows before any compile."""
        settings, progress = self.settings, self.progress
        progress.note(f"Reading the metadata of {source.name}")
        with without_ignored(source, SILENT), suppress(Rehearsed), ExitStack() as stack:
            own = package_target(source, settings, SILENT)
            target = widest(settings.abi, source, own, SILENT, keeps_toolkit=self.keeps_toolkit)
            stack.enter_context(run_backend(source, target, settings, progress, rehearses=True))

    def package(
        self, source: Source, origin: Origin, may_be_plain: bool = False
    ) -> list[tuple[BuiltWheel, WheelFacts]]:
        """The fewest wheels that serve what was asked for, each with what its audit has read from it.

        Some releases on the index, such as basicsr's, describe an extension and build it only on request. On
        a line of a requirements file nobody has asked for it, and `may_be_plain` then accepts plain Python.
        """
        settings, progress = self.settings, self.progress
        with _files_folder() as folder, without_ignored(source, progress):
            own = package_target(source, settings, progress)
            if self.needs_one_binary:
                own = replace(bridged(own), limited_api=True)

            def build(targets: tuple[Target, Target]) -> Contents:
                try:
                    return build_into(folder, source, targets, settings, progress)
                except PlainPython:
                    if not may_be_plain:
                        raise
                    outcome = "builds no extension by default, so its wheel is plain Python."
                    progress.note(f"warning: {origin.source} {outcome}")
                    return Contents(Target(own.torch, None, own.python, machine=own.machine), [PLAIN_TAG], "")

            deliver = partial(self._finish, folder, origin, source.home)
            coverage = Coverage(own, settings.more_pythons, self.serves_every_cuda, build, deliver, progress)
            wheels = coverage.wheels(
                widest(settings.abi, source, own, progress, keeps_toolkit=self.keeps_toolkit)
            )
        return [(_described(contents, facts.file, settings), facts) for contents, facts in wheels]

    def _finish(self, folder: Path, origin: Origin, home: Path, contents: Contents) -> Delivered:
        """Packs, audits and delivers the wheel that is unpacked in `folder`."""
        target = contents.target
        identity = restate(folder, target, contents.tags[0], contents.torch, contents.label)
        for library in self.settings.system_libs:  # pip only shows this field. `check` reads it.
            add_field(folder, "Requires-External", library)
        write_record(folder, _ORIGIN_FILE, origin)
        for tag in contents.tags:  # The first that the audit finds to be true.
            file = pack(folder, replace(identity, tag=tag), folder.parent)
            report, facts = audit_wheel(file, self.progress)
            if not (objections := [each for each in report.findings if each.rule == "python-api"]):
                break
            if [tag] == contents.tags[-2:-1]:
                reason = f"{objections[0].file}: {objections[0].message}"
                self.progress.note(f"The wheel is for Python {target.python} alone: {reason}")
        report.variants[0].findings.extend(contents.findings)
        return contents, self._deliver(file, report, facts, home)

    def _kernel(self, path: Path, origin: Origin | None) -> BuiltWheel:
        for name in (*RecipeOptions.__annotations__, "build_requirements"):
            if getattr(self.settings, name):
                raise UsageError(
                    f"`{flag_of(name)}` is for packages, and this is a kernel project.",
                    "Name its headers and flags in build.toml.",
                )
        project, (machine,) = load_project(path).override(**self.options), self.settings.all_machines
        project = replace(project, settings=project.settings.on(machine))
        is_for_pypi = not any(self.options.get(name) for name in _SELECT_VARIANTS)
        try:
            SourceTree(project).check_publishable(self.progress if self.is_public else SILENT)
        except (ProjectError, UsageError) as error:
            if self.is_public:
                raise
            is_for_pypi = False
            self.progress.note(f"warning: the wheel gets a local version, which PyPI refuses. {error.cause}")
        result = builder.build(project, progress=self.progress)
        for skipped in result.skipped:
            self.progress.note(f"{skipped.name} is not in the wheel: {skipped.reason}")
        with _files_folder() as folder:
            identity = kernel.lay_out(project, result.variants, folder, is_for_pypi=is_for_pypi)
            # A local project's variants hold the hash of its source, which leaves out build/.
            source_hash = VariantFolder(result.variants[0].path).metadata.source
            write_record(folder, _ORIGIN_FILE, origin or Origin(project.root.name, source_hash or ""))
            file = pack(folder, identity, folder.parent)
            report, facts = audit_wheel(file, self.progress)
            facts = self._deliver(file, report, facts, project.root)
        needs = kernel.torch_requirement([Variant.parse(variant.name) for variant in result.variants])
        archs, compiled_for = list(map(str, facts.archs)), machine if identity.tag != PLAIN_TAG else None
        return BuiltWheel(facts.file, needs, None, None, archs, [_address(facts.file)], compiled_for)

    def _deliver(self, file: Path, report: CheckReport, facts: WheelFacts | None, home: Path) -> WheelFacts:
        with kept_if_refused(file, home, self.progress):
            report.raise_for_errors()
        assert facts  # Or the audit would have failed.
        if warnings := report.describe("warning"):
            self.progress.note(warnings)
        unfinished = self.out / f".{file.name}.{os.getpid()}"
        try:
            self.out.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, unfinished)
            return replace(facts, file=unfinished.replace(self.out / file.name))
        except OSError as error:
            unfinished.unlink(missing_ok=True)
            raise UsageError(f"Cannot write to {self.out}: {error.strerror}.", _OTHER_FOLDER) from None


@contextmanager
def _files_folder() -> Iterator[Path]:
    """A place for a wheel's files. It is packed beside them."""
    with file_errors(), tempfile.TemporaryDirectory(prefix="hubkernels-") as temporary:
        yield Path(temporary, "files")


def package_target(source: Source, settings: Settings, progress: Progress) -> Target:
    target = extension_target(settings, progress)
    if source.needs_cuda and not target.cuda:
        raise UsageError(f"{source.name} is CUDA code.", f"Leave out `--cuda {NO_CUDA}`.")
    if not source.may_use_cuda and not settings.cuda:  # Then no toolkit needs to be installed.
        return Target(target.torch, None, target.python, machine=target.machine)
    return target


def _described(contents: Contents, file: Path, settings: Settings) -> BuiltWheel:
    target, abi = contents.target, file.name.split("-")[-2]
    return BuiltWheel(
        path=file,
        torch=contents.torch,
        cuda=str(target.cuda) if contents.cuda_tie else None,
        python=str(target.python) if abi.startswith("cp") else None,
        architectures=list(map(str, target.archs)),
        requirements=[*_torch_lines(contents, settings), _address(file)],
        machine=None if contents.tags == [PLAIN_TAG] else target.machine,
    )


def _torch_lines(contents: Contents, settings: Settings) -> list[str]:
    """The pin that a Space needs beside the wheel, if it needs one."""
    target, matrix = contents.target, load_matrix()
    newest = matrix.usual_cuda(max(matrix.torch))
    # With no pin, pip installs the newest torch. That suits a bridged wheel unless it has another CUDA.
    suits_newest = target.bridged and contents.serves(newest) and not contents.has_last_torch
    if suits_newest or contents.tags == [PLAIN_TAG]:
        return []
    line = torch_pin(target.torch, settings.hardware)
    if not contents.serves(matrix.usual_cuda(target.torch)):
        line += f"  # Its build for CUDA {target.cuda}: add the index that has it."
    return [line]


def _address(file: Path) -> str:
    return f"https://huggingface.co/OWNER/REPO/resolve/main/{quote(file.name)}"


def check_writable(out: Path) -> None:
    """Before the build, which takes minutes."""
    nearest = next(folder for folder in (out, *out.parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"Cannot write to {out}.", _OTHER_FOLDER)
