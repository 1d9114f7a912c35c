"""`wheel`: build, state the truth about the result, audit it, and only then hand it over."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from typing_extensions import Unpack

from hubkernels import builder
from hubkernels.audit import CheckReport
from hubkernels.audit.wheel import audit_wheel
from hubkernels.binaries.wheel import WheelFacts
from hubkernels.errors import UsageError, file_error
from hubkernels.options import ExtensionOptions, StrPath, Texts, refuse_unknown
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
from hubkernels.wheel.backend import build_into
from hubkernels.wheel.contents import Contents, PlainPython
from hubkernels.wheel.failures import kept_if_refused
from hubkernels.wheel.packing import PLAIN_TAG, pack, restate, write_origin
from hubkernels.wheel.privacy import without_ignored

_OTHER_FOLDER = "Name another folder with `--out`."
_FOR_PACKAGES = ("include", "headers", "cxx_flags", "cuda_flags", "link_flags", "patch")


@dataclass(frozen=True)
class BuiltWheel:
    path: Path
    torch: str  # The requirement that it states. Empty if it needs no torch.
    cuda: str | None  # These two are None where it serves any, or several.
    python: str | None
    architectures: list[str]
    requirements: list[str]  # For a Space's requirements.txt.


def build_wheel(
    path: StrPath | Sequence[StrPath],
    *,
    out: StrPath = "dist",
    build_requirements: Texts = None,
    progress: Progress = SILENT,
    **options: Unpack[ExtensionOptions],
) -> BuiltWheel:
    """Build a torch extension package, the source files of one module, or a kernel project into a wheel.

    `path` may also be what pip takes: a git URL, an archive, or a name on the index. The source is not
    changed, a kernel project's build/ aside. A wheel that fails its audit is not written to `out`.
    """
    refuse_unknown(options, ExtensionOptions)
    settings = read_settings().override(**options)
    order = Order(Path(out).absolute(), build_requirements, settings, progress, options)
    check_writable(order.out)
    return order.build(read_argument(path), Index(extension_python(settings), ()))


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
    build_requirements: Texts
    settings: Settings
    progress: Progress
    # A kernel project has settings of its own, which only the options that the user gave override.
    options: ExtensionOptions = field(default_factory=ExtensionOptions)
    is_public: bool = False  # The wheels are to be uploaded.
    refuses_private: bool = False

    def build(self, source: Source | Wanted, index: Index) -> BuiltWheel:
        if isinstance(source, Wanted):
            with fetch(source, index, self.progress) as fetched:
                if self.refuses_private:
                    fetched.refuse_private()
                if fetched.source.is_kernel_project:
                    return self._kernel(fetched.source.path, fetched.origin)
                return self.package(fetched.source, fetched.origin)[0]
        if self.refuses_private:
            for path in [source.surroundings_in_git] if isinstance(source, PackageFolder) else source.paths:
                access.refuse_private_checkout(path)
        if isinstance(source, PackageFolder) and source.is_kernel_project:
            return self._kernel(source.path, None)
        try:
            source = source.for_publishing() if self.is_public else source
            state = source.wheel_fingerprint if isinstance(source, PackageFolder) else source.fingerprint
        except OSError as error:
            raise file_error(error) from error
        return self.package(source, Origin(source.name, state))[0]

    def package(
        self, source: Source, origin: Origin, may_be_plain: bool = False
    ) -> tuple[BuiltWheel, WheelFacts]:
        """The wheel, and what its audit has read from it.

        Some releases on the index, such as basicsr's, describe an extension and build it only on request. On
        a line of a requirements file nobody has asked for it, and `may_be_plain` then accepts plain Python.
        """
        settings, progress = self.settings, self.progress
        with _files_folder() as folder, without_ignored(source, progress):
            target = _target(source, settings, progress)
            try:
                contents = build_into(folder, source, target, settings, self.build_requirements, progress)
            except PlainPython:
                if not may_be_plain:
                    raise
                progress.note(
                    f"warning: {origin.source} builds no extension by default, so its wheel is plain Python."
                )
                contents = Contents(Target(target.torch, None, target.python), [PLAIN_TAG], "")
            identity = restate(folder, contents.target, contents.tags[0], contents.torch)
            write_origin(folder, origin)
            for tag in contents.tags:  # The first that the audit finds to be true.
                file = pack(folder, replace(identity, tag=tag), folder.parent)
                report, facts = audit_wheel(file, progress)
                if all(finding.rule != "python-api" for finding in report.findings):
                    break
            file = self._deliver(file, report, source.home)
        assert facts  # Or the audit would have failed.
        built = BuiltWheel(
            path=file,
            torch=contents.torch,
            cuda=str(contents.target.cuda) if contents.target.cuda else None,
            python=str(target.python) if "-cp" in tag else None,
            architectures=list(map(str, contents.target.archs)),
            requirements=[*_torch_lines(contents, settings), _address(file)],
        )
        return built, replace(facts, file=file)

    def _kernel(self, path: Path, origin: Origin | None) -> BuiltWheel:
        given = [name for name in _FOR_PACKAGES if self.options.get(name)]
        if given or self.build_requirements:
            raise UsageError(
                f"`--{[*given, 'with'][0].replace('_', '-')}` is for packages, and this is a kernel project.",
                "Name its headers and flags in build.toml.",
            )
        project = load_project(path).override(machines=["x86_64"], **self.options)
        if self.is_public:
            SourceTree(project).check_publishable(self.progress)
        result = builder.build(project, progress=self.progress)
        for skipped in result.skipped:
            self.progress.note(f"{skipped.name} is not in the wheel: {skipped.reason}")
        with _files_folder() as folder:
            identity = kernel.lay_out(project, result.variants, folder)
            # A local project's variants hold the hash of its source, which leaves out build/.
            source_hash = VariantFolder(result.variants[0].path).metadata.source
            write_origin(folder, origin or Origin(project.root.name, source_hash or ""))
            file = pack(folder, identity, folder.parent)
            report, facts = audit_wheel(file, self.progress)
            file = self._deliver(file, report, project.root)
        assert facts
        needs = kernel.torch_requirement([Variant.parse(variant.name) for variant in result.variants])
        return BuiltWheel(file, needs, None, None, list(map(str, facts.archs)), [_address(file)])

    def _deliver(self, file: Path, report: CheckReport, home: Path) -> Path:
        with kept_if_refused(file, home, self.progress):
            report.raise_for_errors()
        if warnings := report.describe("warning"):
            self.progress.note(warnings)
        partial = self.out / f".{file.name}.{os.getpid()}"
        try:
            self.out.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, partial)
            return partial.replace(self.out / file.name)
        except OSError as error:
            partial.unlink(missing_ok=True)
            raise UsageError(f"Cannot write to {self.out}: {error.strerror}.", _OTHER_FOLDER) from None


@contextmanager
def _files_folder() -> Iterator[Path]:
    """A place for a wheel's files. It is packed beside them."""
    try:
        with tempfile.TemporaryDirectory(prefix="hubkernels-") as temporary:
            yield Path(temporary, "files")
    except OSError as error:
        raise file_error(error) from error


def _target(source: Source, settings: Settings, progress: Progress) -> Target:
    target = extension_target(settings, progress)
    if source.needs_cuda and not target.cuda:
        raise UsageError(f"{source.name} is CUDA code.", f"Leave out `--cuda {NO_CUDA}`.")
    if not source.may_use_cuda and not settings.cuda:  # Then no toolkit needs to be installed.
        return Target(target.torch, None, target.python)
    return target


def _torch_lines(contents: Contents, settings: Settings) -> list[str]:
    """The pin that a Space needs beside the wheel, if it needs one."""
    target, matrix = contents.target, load_matrix()
    newest = matrix.usual_cuda(max(matrix.torch))
    # With no pin, pip installs the newest torch. That suits a bridged wheel unless it has another CUDA.
    suits_newest = target.bridged and (not target.cuda or target.cuda.major == newest.major)
    if suits_newest or contents.tags == [PLAIN_TAG]:
        return []
    line = torch_pin(target.torch, settings.hardware)
    if target.cuda and target.cuda.major != matrix.usual_cuda(target.torch).major:
        line += f"  # Its build for CUDA {target.cuda}: add the index that has it."
    return [line]


def _address(file: Path) -> str:
    return f"https://huggingface.co/OWNER/REPO/resolve/main/{quote(file.name)}"


def check_writable(out: Path) -> None:
    """Before the build, which takes minutes."""
    nearest = next(folder for folder in (out, *out.parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"Cannot write to {out}.", _OTHER_FOLDER)
