"""`wheel`: build, state the truth about the result, audit it, and only then hand it over."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from typing_extensions import Unpack

from hubkernels import builder
from hubkernels.audit import CheckReport, check_wheel
from hubkernels.errors import UsageError, file_error
from hubkernels.options import ExtensionOptions, StrPath, Texts, refuse_unknown
from hubkernels.progress import SILENT, Progress
from hubkernels.project.project import Project, load_project
from hubkernels.project.settings import Settings, read_settings
from hubkernels.project.sources import SourceTree
from hubkernels.release.folder import VariantFolder
from hubkernels.release.variant import Variant
from hubkernels.sources.fetch import Fetched, fetch
from hubkernels.sources.index import Index
from hubkernels.sources.origin import Origin, write_origin
from hubkernels.sources.package import PackageFolder, Source, open_source
from hubkernels.sources.requirement import Wanted, parse_wanted
from hubkernels.sources.source_files import SOURCE_SUFFIXES, is_source_file
from hubkernels.targets.architecture import Architecture, merge_architectures
from hubkernels.targets.extension import Target, extension_python, extension_target
from hubkernels.targets.hardware import torch_pin
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.request import NO_CUDA
from hubkernels.targets.version import Version
from hubkernels.wheel import kernel
from hubkernels.wheel.backend import build_into
from hubkernels.wheel.contents import Contents, PlainPython
from hubkernels.wheel.left_out import without_ignored
from hubkernels.wheel.packing import keep_as_plain, pack, restate
from hubkernels.wheel.refused import kept_if_refused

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
    order = Order(Path(out).absolute(), build_requirements, options, progress)
    check_writable(order.out)
    return order.build(read_argument(path))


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
    options: ExtensionOptions
    progress: Progress
    is_public: bool = False  # The wheels are to be uploaded.
    allow_private: bool = False

    @property
    def settings(self) -> Settings:
        return read_settings().override(**self.options)

    @property
    def python(self) -> Version:
        return extension_python(self.settings)

    def build(self, source: Source | Wanted, index: Index | None = None) -> BuiltWheel:
        if isinstance(source, Wanted):
            with fetch(source, index or Index(self.python, ()), self.progress) as fetched:
                self.check_access(fetched)
                if fetched.source.is_kernel_project:
                    return self._kernel(fetched.source.path, fetched.origin)
                return self.package(fetched.source, fetched.origin)
        if isinstance(source, PackageFolder):
            self.check_access(Fetched(source, Origin(source.name, "")))
            if source.is_kernel_project:
                return self._kernel(source.path, None)
        try:
            source = source.for_publishing() if self.is_public else source
            state = source.wheel_fingerprint if isinstance(source, PackageFolder) else source.fingerprint
        except OSError as error:
            raise file_error(error) from error
        return self.package(source, Origin(source.name, state))

    def check_access(self, fetched: Fetched) -> None:
        if self.is_public and not self.allow_private:
            fetched.refuse_private()

    def package(self, source: Source, origin: Origin) -> BuiltWheel:
        return _package_wheel(source, origin, self.settings, self.out, self.build_requirements, self.progress)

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
        with _files_folder() as folder:
            return _kernel_wheel(folder, project, origin, self.out, self.progress)


def build_fetched(
    fetched: Fetched, settings: Settings, out: Path, build_requirements: Texts, progress: Progress
) -> BuiltWheel:
    """A line of a requirements file, as pip would build it, for the target that `settings` name.

    Some releases on the index, such as basicsr's, describe an extension and build it only on request.
    Nobody asked for it here, so their wheel may be plain Python.
    """
    source, origin = fetched.source, fetched.origin
    return _package_wheel(
        source, origin, settings, out, build_requirements, progress, may_be_plain=fetched.is_from_index
    )


@contextmanager
def _files_folder() -> Iterator[Path]:
    """A place for a wheel's files. It is packed beside them."""
    try:
        with tempfile.TemporaryDirectory(prefix="hubkernels-") as temporary:
            yield Path(temporary, "files")
    except OSError as error:
        raise file_error(error) from error


def _package_wheel(
    source: Source,
    origin: Origin,
    settings: Settings,
    out: Path,
    requirements: Texts,
    progress: Progress,
    *,
    may_be_plain: bool = False,
) -> BuiltWheel:
    with _files_folder() as folder, without_ignored(source, progress):
        target = _target(source, settings, progress)
        try:
            contents = build_into(
                folder, source, target, settings, requirements, progress, is_for_others=True
            )
        except PlainPython:
            if not may_be_plain:
                raise
            return _plain_wheel(folder, origin, out, progress)
        identity = restate(folder, contents.target, contents.tags[0], contents.torch)
        write_origin(folder, origin)
        for tag in contents.tags:  # The first that the audit finds to be true.
            file = pack(folder, replace(identity, tag=tag), folder.parent)
            report = check_wheel(file, progress)
            if all(finding.rule != "python-api" for finding in report.findings):
                break
        with kept_if_refused(file, source.home, progress):
            file = _deliver(file, report, out, progress)
    return BuiltWheel(
        path=file,
        torch=contents.torch,
        cuda=str(contents.target.cuda) if contents.target.cuda else None,
        python=str(target.python) if tag == contents.tags[-1] else None,
        architectures=list(map(str, contents.target.archs)),
        requirements=[*_torch_lines(contents, settings), _address(file)],
    )


def _plain_wheel(folder: Path, origin: Origin, out: Path, progress: Progress) -> BuiltWheel:
    progress.note(f"warning: {origin.source} builds no extension by default, so its wheel is plain Python.")
    identity = keep_as_plain(folder)
    write_origin(folder, origin)
    file = _copy_out(pack(folder, identity, folder.parent), out)
    return BuiltWheel(file, "", None, None, [], [_address(file)])


def _target(source: Source, settings: Settings, progress: Progress) -> Target:
    target = extension_target(settings, progress)
    if source.needs_cuda and not target.cuda:
        raise UsageError(f"{source.name} is CUDA code.", f"Leave out `--cuda {NO_CUDA}`.")
    if not source.may_use_cuda and not settings.cuda:  # Then no toolkit needs to be installed.
        return Target(target.torch, None, target.python)
    return target


def _kernel_wheel(
    folder: Path, project: Project, origin: Origin | None, out: Path, progress: Progress
) -> BuiltWheel:
    result = builder.build(project, progress=progress)
    for skipped in result.skipped:
        progress.note(f"{skipped.name} is not in the wheel: {skipped.reason}")
    identity = kernel.lay_out(project, result.variants, folder)
    # A local project's variants hold the hash of its source, which unlike its folder leaves out build/.
    source_hash = VariantFolder(result.variants[0].path).metadata.source
    write_origin(folder, origin or Origin(project.root.name, source_hash or ""))
    file = pack(folder, identity, folder.parent)
    report = check_wheel(file, progress)
    needs = kernel.torch_requirement([Variant.parse(variant.name) for variant in result.variants])
    names = [name for variant in report.variants for name in variant.architectures]
    archs = merge_architectures(map(Architecture.parse, names))
    with kept_if_refused(file, project.root, progress):
        file = _deliver(file, report, out, progress)
    return BuiltWheel(file, needs, None, None, list(map(str, archs)), [_address(file)])


def _torch_lines(contents: Contents, settings: Settings) -> list[str]:
    """The pin that a Space needs beside the wheel, if it needs one."""
    target, matrix = contents.target, load_matrix()
    newest = matrix.usual_cuda(max(matrix.torch))
    # With no pin, pip installs the newest torch. That suits a bridged wheel unless it has another CUDA.
    if target.bridged and (not target.cuda or target.cuda.major == newest.major):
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
        raise UsageError(f"Cannot write to {out}.", "Name another folder with `--out`.")


def _deliver(file: Path, report: CheckReport, out: Path, progress: Progress) -> Path:
    report.raise_for_errors()
    if warnings := report.describe("warning"):
        progress.note(warnings)
    return _copy_out(file, out)


def _copy_out(file: Path, out: Path) -> Path:
    partial = out / f".{file.name}.{os.getpid()}"
    try:
        out.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, partial)
        return partial.replace(out / file.name)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise UsageError(f"Cannot write to {out}: {error.strerror}.", "Name another with `--out`.") from None
