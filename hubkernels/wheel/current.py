"""Keeps what is made from a package's build in the cache, while all that went into it is unchanged."""

from collections.abc import Callable
from pathlib import Path

from hubkernels.progress import Progress
from hubkernels.project.settings import Settings
from hubkernels.release.digest import hash_file
from hubkernels.sources.build_variables import build_variables
from hubkernels.sources.package import Source
from hubkernels.toolchain.store import installed, keep
from hubkernels.wheel.inputs import INPUTS_FILE, Inputs


def recipe_of(settings: Settings) -> list[object]:
    """The options that change what a build makes, besides its target."""
    flags = settings.cxx_flags, settings.cuda_flags, settings.link_flags, settings.config_settings
    return [
        settings.abi,
        settings.include,
        settings.headers + settings.system_libs,
        settings.build_requirements,
        flags,
        [hash_file(file) for file in settings.patch],
    ]


def current_build(
    kind: str,
    pins: str,
    source: Source,
    fill: Callable[[Path, Path], None],
    progress: Progress,
    *,
    rebuild: bool,
) -> tuple[Path, bool]:
    """Its folder, and whether `fill` has just made it. `fill` leaves the wheel's .dist-info there."""
    built: list[Path] = []

    def build(folder: Path, scratch: Path) -> None:
        fill(folder, scratch)
        built.append(folder)

    pins += repr(build_variables(source))
    # Only a build shows which other files it reads. A stale entry may be in use, so the next gets a new key.
    while True:
        folder = installed(kind, pins, build, progress, local=True)
        if built or _is_current(folder, source, is_to_go=rebuild):
            break
        pins += folder.name
    keep(folder)
    return folder, bool(built)


def _is_current(folder: Path, source: Source, *, is_to_go: bool) -> bool:
    records = list(folder.glob(f"*.dist-info/{INPUTS_FILE}"))
    if is_to_go:
        for record in records:
            record.unlink(missing_ok=True)
        return False
    inputs = [Inputs.parse(record.read_bytes()) for record in records]
    return bool(inputs) and not any(each.has_old_bridge or each.changed_file(source.path) for each in inputs)
