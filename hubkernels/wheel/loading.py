"""For a Space's start: build an extension for this machine once, keep it, and import it."""

import importlib
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from hubkernels.errors import LoadError, UsageError
from hubkernels.options import Abi, StrPath, Texts
from hubkernels.progress import SILENT, Progress
from hubkernels.project.settings import read_settings
from hubkernels.release.digest import hash_file
from hubkernels.sources.package import PackageFolder, Source, open_source
from hubkernels.targets.extension import Target, extension_target
from hubkernels.targets.here import request_here
from hubkernels.targets.machine import this_machine
from hubkernels.targets.request import Request
from hubkernels.toolchain.store import installed, keep
from hubkernels.wheel.inputs import INPUTS_FILE, Inputs


def load_extension(
    path: StrPath | Sequence[StrPath],
    module: str | None = None,
    *,
    hardware: Texts = None,
    include: Sequence[StrPath] | None = None,
    build_requirements: Texts = None,
    abi: Abi | None = None,
    headers: Texts = None,
    cxx_flags: str | Sequence[str] | None = None,
    cuda_flags: str | Sequence[str] | None = None,
    link_flags: str | Sequence[str] | None = None,
    patch: StrPath | Sequence[StrPath] | None = None,
    jobs: int | None = None,
    memory: str | None = None,
    time_limit: int | None = None,
    rebuild: bool = False,
    progress: Progress = SILENT,
) -> ModuleType:
    """Build a torch extension for this machine, unless that is done, and import it. CUDA is not initialized.

    Args:
        path: A folder with a setup.py or a pyproject.toml, or the files of one module. It is only read.
        module: What to import, where the package has several modules. Plain `import` finds all afterwards.
        hardware: Names as for `--for`, whose GPUs to build for in place of the visible ones.
        rebuild: Build even if no file has changed, as after a change to a variable that setup.py reads.
    """
    settings = read_settings().override(jobs=jobs, memory=memory, time_limit=time_limit, include=include)
    recipe = {"cxx_flags": cxx_flags, "cuda_flags": cuda_flags, "link_flags": link_flags}
    settings = settings.override(abi=abi, headers=headers, patch=patch, **recipe)
    try:
        source = open_source(path)
        if isinstance(source, PackageFolder) and not source.has_backend:
            raise UsageError(f"{source.name} is a kernel project.", "Load it with `get_local_kernel`.")
        target = _target(source, hardware)
        pins = repr([source.fingerprint, target, this_machine().torch, settings.include, build_requirements])
        flags = settings.cxx_flags, settings.cuda_flags, settings.link_flags
        pins += repr([settings.abi, settings.headers, flags, [hash_file(file) for file in settings.patch]])
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.", "Check its rights.") from None

    built: list[Path] = []

    def fill(folder: Path, downloads: Path) -> None:
        from hubkernels.wheel.backend import build_into  # A start that builds nothing is spared this import.

        build_into(folder, source, target, settings, build_requirements, progress, is_for_others=False)
        built.append(folder)

    # Only a build shows which other files it reads. A stale entry may be in use, so the next gets a new key.
    while True:
        folder = installed("extension", pins, fill, progress, local=True)
        if built or _is_current(folder, source, is_to_go=rebuild):
            break
        pins += folder.name
    keep(folder)
    return _import(folder, module, source)


def _is_current(folder: Path, source: Source, *, is_to_go: bool) -> bool:
    for record in folder.glob(f"*.dist-info/{INPUTS_FILE}"):
        if is_to_go:
            record.unlink(missing_ok=True)
        else:
            inputs = Inputs.parse(record.read_bytes())
            return not inputs.has_old_bridge and not inputs.changed_file(source.path)
    return False


def _target(source: Source, hardware: Texts) -> Target:
    here = this_machine()
    if not here.python_version:
        raise LoadError("We cannot build for a free-threaded Python.", "Use one with the GIL.")
    if here.cuda and source.may_use_cuda:
        return extension_target(request_here(here, hardware))
    if source.needs_cuda:
        raise LoadError(
            f"{source.name} is CUDA code, and torch {here.torch} has no CUDA to load it with.",
            "Install a CUDA build of torch. `hubkernels wheel` builds for another machine.",
        )
    return extension_target(Request(no_cuda=True))


def _import(folder: Path, module: str | None, source: Source) -> ModuleType:
    import torch  # noqa: F401 (The extension needs torch's libraries to be loaded.)

    names = [found.name for found in pkgutil.iter_modules([str(folder)])]
    if not module and len(names) != 1:
        raise UsageError(
            f"{source.name} has the modules {', '.join(names) or 'of a namespace package'}.",
            "Name one, as in `load_extension(path, module)`.",
        )
    module = module or names[0]
    other = getattr(sys.modules.get(module.partition(".")[0]), "__file__", None)
    if other and not Path(other).is_relative_to(folder):
        raise LoadError(
            f"This process has already imported another {module}, from {other}.",
            "Call load_extension before any import of it, and restart Python after you change its source.",
        )
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))  # Before the app's own folder, which may hold the package's source.
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise LoadError(
            f"{source.name} was built, but {module} cannot be imported: {error}",
            "Install what the package requires: only its build is done for you.",
        ) from error
