"""From anything that `wheel` takes to the folder of a kernel project."""

import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hubkernels.errors import UsageError, file_errors
from hubkernels.git import checkout_of
from hubkernels.options import PackageOptions, Sources, WheelOptions, as_list
from hubkernels.porting.conversion import Conversion, public_name
from hubkernels.porting.layout import Files
from hubkernels.porting.suitability import (
    has_own_licence,
    may_name_licence,
    no_licence,
    notices_of,
    refuse_application,
)
from hubkernels.porting.variants import possible_variants
from hubkernels.progress import Progress
from hubkernels.project.ignored import ignored_files, outside_link
from hubkernels.project.selection import SharedBinary, Target
from hubkernels.project.settings import Settings, read_settings
from hubkernels.redaction import without_secrets
from hubkernels.release.digest import hash_file
from hubkernels.release.folder import find_variants
from hubkernels.release.layout import CASES_FOLDER, files_below
from hubkernels.release.ported import Ported
from hubkernels.sources.fetch import Origin, fetch
from hubkernels.sources.index import Index
from hubkernels.sources.package import PackageFolder, Source
from hubkernels.sources.requirement import Wanted
from hubkernels.targets.extension import extension_python
from hubkernels.targets.here import request_here
from hubkernels.targets.machine import this_machine
from hubkernels.targets.processors import own_machine
from hubkernels.targets.version import Version
from hubkernels.toolchain.store import installed, keep
from hubkernels.wheel.abi import OLDEST_TORCH, widest
from hubkernels.wheel.building import Order, package_target, read_argument
from hubkernels.wheel.current import current_build, recipe_of
from hubkernels.wheel.privacy import refuse_private_headers


@dataclass(frozen=True)
class Opened:
    source: Source
    origin: Origin
    settings: Settings

    @property
    def fetched_from(self) -> Ported | None:
        """For the card of a kernel project."""
        return Ported(origin=public_name(self.origin), commit=self.origin.commit) if self.source.top else None

    @property
    def kernel_project(self) -> Path | None:
        """For one that was fetched, a copy in the cache that can take a build/."""
        source = self.source
        if not isinstance(source, PackageFolder) or not source.is_kernel_project:
            return None

        def fill(folder: Path, downloads: Path) -> None:
            shutil.copytree(source.path, folder / "project", symlinks=True)
            for name, content in notices_of(source).items():  # Its licence may lie further up.
                if "/" not in name and not os.path.lexists(folder / "project" / name):
                    (folder / "project" / name).write_bytes(content)

        folder = installed("checkout", repr(self.origin), fill, Progress(), local=True)
        keep(folder)
        return folder / "project"


@contextmanager
def opened(
    named: Sources, options: Mapping[str, Any], progress: Progress, *, is_public: bool = False
) -> Iterator[Opened]:
    """With `is_public`, a source that needs a login is refused."""
    known = {name: value for name, value in options.items() if name in WheelOptions.__annotations__}
    settings = read_settings().override(build_requirements=options.get("build_requirements"), **known)
    if not settings.torch and this_machine().torch_version < OLDEST_TORCH:
        settings = replace(settings, torch=(OLDEST_TORCH,))
    if is_public:
        refuse_private_headers(settings)
    source = read_argument(named)
    if not isinstance(source, Wanted):
        yield Opened(source, Origin(source.name, ""), settings)
        return
    with fetch(source, Index(extension_python(settings), ()), progress) as fetched:
        if is_public:
            fetched.refuse_private()
        yield Opened(fetched.source, fetched.origin, settings)


@file_errors()
def port(
    found: Opened,
    named: Sources,
    options: Mapping[str, Any],
    progress: Progress,
    *,
    is_for_release: bool = False,
) -> tuple[Path, bool]:
    """The kernel project in the cache whose build/ has the package's variants, and whether it is new."""
    source, settings = found.source, _settings(found, options)
    source = source.for_publishing() if is_for_release else source
    command = f"hubkernels wheel {without_secrets(shlex.join(map(str, as_list(named))))}"
    others = _cases(options.get("cases"), progress)
    needs_licence = is_for_release and bool(source.top) and not options.get("license")
    if isinstance(source, PackageFolder):
        others |= _tests(source) if options.get("here") else {}
        if needs_licence and not has_own_licence(notices_of(source)) and not may_name_licence(source):
            raise no_licence(source.name)
        if not options.get("module"):
            refuse_application(source, command)
    elif options.get("module") not in (None, source.module):
        raise UsageError(f"{source.name} has only the module {source.module}.", "Leave out `--module`.")
    if settings.system_libs:
        raise UsageError(
            "A Hub kernel may need no library beyond those of torch, CUDA and every Linux.",
            f"`{command} --system-lib {settings.system_libs[0]}` serves it.",
        )

    order = Order(Path(), settings, progress)
    is_for_one_torch = options.get("here") or settings.cuda
    order = replace(order, keeps_toolkit=bool(settings.cuda), serves_every_cuda=not is_for_one_torch)
    version = 1 if options.get("version") is None else options["version"]
    module, licence = options.get("module"), options.get("license")
    conversion = Conversion(
        source, found.origin, order, module, version, licence, is_for_release, others, command
    )

    ourselves = [hash_file(file) for file in sorted(Path(__file__).parent.glob("*.py"))]
    state = found.origin if source.top else source.fingerprint
    gpus = {machine: settings.on(machine).all_archs for machine in settings.all_machines}
    targets = settings.torch, settings.cuda, settings.no_cuda, gpus, this_machine().torch, own_machine()
    choices = module, version, licence, is_for_release, order.serves_every_cuda
    pins = repr([ourselves, state, targets, recipe_of(settings), choices, others])
    rebuild = bool(options.get("rebuild"))
    root, is_new = current_build("kernel", pins, source, conversion.write, progress, rebuild=rebuild)
    if (is_new or is_for_release) and (ported := Ported.of(find_variants(root)[0])):
        for limit in ported.limits:
            progress.note(f"warning: {limit}")
    return root, is_new


def expected_targets(found: Opened, options: Mapping[str, Any], progress: Progress) -> list[Target]:
    """Only a build shows whether the package is tied to a CUDA or a torch."""
    settings = _settings(found, options)
    return [
        each for machine in settings.all_machines for each in _expected(found, settings.on(machine), progress)
    ]


def _expected(found: Opened, settings: Settings, progress: Progress) -> list[Target]:
    own = package_target(found.source, replace(settings, archs=tuple(settings.all_archs)), progress)
    wide = widest("stable", found.source, own, progress, keeps_toolkit=bool(settings.cuda))
    possible = possible_variants(OLDEST_TORCH, wide.machine)
    served = [each for each in possible if _may_serve(wide.cuda, each.backend_version)]
    cudas = tuple(each.backend_version for each in served if each.backend_version)
    shared = SharedBinary(wide.cuda, cudas, {}) if wide.cuda else None
    return [Target(each, {found.source.name: wide.archs}, bridged=True, shared=shared) for each in served]


def _may_serve(toolkit: Version | None, cuda: Version | None) -> bool:
    return not toolkit or not cuda or toolkit.major <= cuda.major


def _settings(found: Opened, options: Mapping[str, Any]) -> Settings:
    allowed = {
        *WheelOptions.__annotations__,
        *PackageOptions.__annotations__,
        "cases",
        "only",
        "here",
        "verbose",
    }
    for name in (name for name, value in options.items() if value and name not in allowed):
        raise UsageError(
            f"`{name}` is for kernel projects, and {found.source.name} has no build.toml.", "Drop it."
        )
    settings = found.settings
    if settings.abi == "aten" or settings.more_pythons:
        raise UsageError(
            "A package becomes a Hub kernel only as one binary for every torch and Python.",
            "Leave out `--abi aten` and any list of Pythons, or use `hubkernels wheel`.",
        )
    settings.check()
    if not options.get("here"):
        return replace(settings, abi="auto")
    if settings.machines:
        raise UsageError("`here` leaves no choice of `machines`.", "Pass only one of the two.")
    archs = (
        settings.all_archs or request_here(this_machine()).archs
    )  # Of other hardware, only the GPU counts.
    return replace(settings.on(own_machine()), abi="auto", archs=tuple(archs))


def _cases(path: str | os.PathLike[str] | None, progress: Progress) -> Files:
    if path is None:
        return {}
    given = Path(path).resolve()
    files = [given] if given.is_file() else sorted(given.glob("[!.]*.py"))
    if not files:
        raise UsageError(f"{path} has no cases.", "Give `--cases` a Python file or a folder of them.")
    top = checkout_of(given) or given
    for file in files:
        if file != given and not file.resolve().is_relative_to(top):
            raise outside_link(file)
    left_out = ignored_files(given).left_out(files, progress) if given.is_dir() else []
    return {f"{CASES_FOLDER}/{file.name}": file.read_bytes() for file in files if file not in left_out}


def _tests(package: PackageFolder) -> Files:
    """pytest runs in the cache, so that it writes nothing into the source."""
    files: Files = {}
    for folder in (package.path / name for name in ("tests", "test") if (package.path / name).is_dir()):
        found = files_below(folder).items()
        files |= {f"{folder.name}/{name}": file.read_bytes() for name, file in found if file.suffix != ".pyc"}
    return files
