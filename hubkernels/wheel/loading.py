"""For a Space's start: build an extension for this machine once, keep it, and import it."""

import importlib
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from typing_extensions import Unpack

from hubkernels.errors import LoadError, UsageError, os_errors_as
from hubkernels.options import AbiOptions, LimitOptions, RecipeOptions, StrPath, Texts, refuse_unknown
from hubkernels.progress import SILENT, Progress
from hubkernels.project.settings import read_settings
from hubkernels.sources.package import PackageFolder, Source, open_source
from hubkernels.targets.extension import Target, extension_target
from hubkernels.targets.here import request_here
from hubkernels.targets.machine import this_machine
from hubkernels.targets.request import Request
from hubkernels.wheel.current import current_build, recipe_of


class LoadOptions(AbiOptions, RecipeOptions, LimitOptions, total=False):
    build_requirements: Texts


def load_extension(
    path: StrPath | Sequence[StrPath],
    module: str | None = None,
    *,
    hardware: Texts = None,
    rebuild: bool = False,
    progress: Progress = SILENT,
    **options: Unpack[LoadOptions],
) -> ModuleType:
    """Build a torch extension for this machine, unless that is done, and import it. CUDA is not initialized.

    Args:
        path: A folder with a setup.py or a pyproject.toml, or the files of one module. It is only read.
        module: What to import, where the package has several modules. Plain `import` finds all afterwards.
        hardware: Names as for `--for`, whose GPUs to build for in place of the visible ones.
        rebuild: Build even if no file has changed.
    """
    refuse_unknown(options, LoadOptions)
    settings = read_settings().override(**options)
    with os_errors_as(UsageError, "Cannot read the extension's source", "Check its rights."):
        source = open_source(path)
        if isinstance(source, PackageFolder) and not source.has_backend:
            raise UsageError(f"{source.name} is a kernel project.", "Load it with `get_local_kernel`.")
        target = _target(source, hardware)
        pins = repr([source.fingerprint, target, this_machine().torch, recipe_of(settings)])

    def fill(folder: Path, downloads: Path) -> None:
        # A start that builds nothing is spared these imports.
        from hubkernels.wheel.abi import widest
        from hubkernels.wheel.backend import build_into

        targets = widest(settings.abi, source, target, progress, keeps_toolkit=True), target
        build_into(folder, source, targets, settings, progress, is_for_others=False)

    folder, _ = current_build("extension", pins, source, fill, progress, rebuild=rebuild)
    return _import(folder, module, source)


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
