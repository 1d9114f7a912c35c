"""`build`, `variants` and `get_local_kernel` for every way in: a kernel project, a package or source files.

A kernel project must not pay for the imports of the other two, so those come late.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from typing_extensions import Unpack

from hubkernels.builder import building
from hubkernels.errors import UsageError
from hubkernels.options import (
    Abi,
    PackageOptions,
    Sanitizer,
    SourceBuildOptions,
    SourceMatrixOptions,
    Sources,
    flag_of,
    refuse_unknown,
    words,
)
from hubkernels.paths import typed_path
from hubkernels.progress import SILENT, Progress
from hubkernels.project.selection import Selection, is_selected
from hubkernels.release.folder import find_variants
from hubkernels.release.ported import Ported

Audience = Literal["this machine", "the user", "private", "public"]
_FOR_PACKAGES = (*PackageOptions.__annotations__, "cases")


@dataclass(frozen=True)
class Reached:
    root: Path  # Of a kernel project.
    options: dict[str, Any]  # Those that are left for its build.
    is_built: bool  # It was ported from a package, so its build/ is current.
    is_new: bool = False  # That has happened just now.
    fetched_from: Ported | None = None  # The origin of a kernel project that is not the user's own.


def names_kernel_project(named: Sources) -> bool:
    """Also for a path that is nothing else, so that its error speaks of build.toml.

    A bare name is never one on the index: a typing error must not build a stranger's package.
    """
    if not isinstance(named, str | os.PathLike):
        return len(named) == 1 and names_kernel_project(named[0])
    path = typed_path(named)
    if not os.path.lexists(path):
        return not re.search(r"://|[=<>]=|\.(cu|cpp|cc|cxx)$", os.fspath(named))
    if path.name == "build.toml" or os.path.lexists(path / "build.toml"):
        return True
    if not path.is_dir():
        return False
    from hubkernels.sources.package import PackageFolder, packages_below

    return not ((path / "setup.py").is_file() or PackageFolder(path).needs_compiler or packages_below(path))


def reach(
    named: Sources, options: Mapping[str, Any], progress: Progress, audience: Audience = "the user"
) -> Reached:
    """`audience` says who will get the result."""
    named = named[0] if not isinstance(named, str | os.PathLike) and len(named) == 1 else named
    if names_kernel_project(named):
        assert isinstance(named, str | os.PathLike)
        return Reached(Path(named), _for_kernel_project(options), is_built=False)
    from hubkernels.porting.opening import opened, port

    with opened(named, options, progress, is_public=audience == "public") as found:
        if root := found.kernel_project:
            return Reached(root, _for_kernel_project(options), False, fetched_from=found.fetched_from)
        options = {**options, "here": options.get("here") or audience == "this machine"}
        root, is_new = port(found, named, options, progress, is_for_release=audience in ("private", "public"))
    return Reached(root, {"only": options.get("only")}, is_built=True, is_new=is_new)


def build(
    project: Sources = ".",
    *,
    here: bool | None = None,
    debug: bool | None = None,
    sanitize: Sanitizer | None = None,
    precompile: str | None = None,
    progress: Progress = SILENT,
    **options: Unpack[SourceBuildOptions],
) -> building.BuildResult:
    """Fill `build/<variant>/` of a kernel project. Nothing there changes unless every variant compiles.

    `project` may also be what `build_wheel` takes. Its variants then go into the cache.
    Each of `here`, `debug` and `sanitize` also writes compile_commands.json into a kernel project.

    Args:
        here: Build only for this machine's torch and GPUs.
        debug: Keep symbols, line information and assertions.
        sanitize: Build the CPU code with this sanitizer.
        precompile: "I/N" only compiles part I of N of the files into the compiler cache.
    """
    refuse_unknown(options, SourceBuildOptions)
    given = {**options, "here": here, "debug": debug, "sanitize": sanitize, "precompile": precompile}
    reached = reach(project, given, progress)
    if not reached.is_built:
        return building.build(reached.root, progress=progress, **reached.options)
    only = words(options.get("only"), "only")
    folders = [each for each in find_variants(reached.root) if is_selected(each.name, only)]
    built = (building.BuiltVariant(each.name, each.path, reached.is_new) for each in folders)
    return building.BuildResult(tuple(built), ())


def variants(
    project: Sources = ".", *, progress: Progress = SILENT, **options: Unpack[SourceMatrixOptions]
) -> Selection:
    """What `build` would make, and what it would skip. The compilers check a project that uses ATen.

    For a package these are the variants that it gets unless its build finds a tie to one CUDA or torch.
    """
    refuse_unknown(options, SourceMatrixOptions)
    if names_kernel_project(project):
        reached = reach(project, options, progress)
        return building.variants(reached.root, progress=progress, **reached.options)
    from hubkernels.porting.opening import expected_targets, opened

    with opened(project, options, progress) as found:
        if root := found.kernel_project:
            return building.variants(root, progress=progress, **_for_kernel_project(options))
        targets = expected_targets(found, options, progress)
    only = words(options.get("only"), "only")
    return Selection(tuple(each for each in targets if is_selected(each.variant.name, only)), ())


def get_local_kernel(
    project: Sources = ".",
    *,
    hardware: str | Sequence[str] | None = None,
    abi: Abi | None = None,
    trust_remote_code: bool | Sequence[str] = False,
    progress: Progress = SILENT,
    **options: Unpack[PackageOptions],
) -> ModuleType:
    """Build a kernel for this machine, unless that is done, and load it. Its source is only read.

    Args:
        project: The folder that holds build.toml, or what `build_wheel` takes.
        hardware: Names as for `--for`, whose GPUs to build for in place of the visible ones.
        abi: As for `--abi`. Default: the project's setting.
        trust_remote_code: For the kernels that it depends on, as in `get_kernel`.
    """
    from hubkernels.client.building import build_project_here
    from hubkernels.client.load import load_folder

    refuse_unknown(options, PackageOptions)
    reached = reach(project, {**options, "hardware": hardware, "abi": abi}, progress, "this machine")
    folder = reached.root if reached.is_built else build_project_here(reached.root, hardware, abi, progress)
    return load_folder(folder, trust_remote_code=trust_remote_code)


def _for_kernel_project(options: Mapping[str, Any]) -> dict[str, Any]:
    for name in _FOR_PACKAGES:
        if options.get(name) is not None:
            raise UsageError(
                f"`{flag_of(name)}` is for packages, and this is a kernel project.",
                "Its build.toml and its folders decide that.",
            )
    return {name: value for name, value in options.items() if name not in _FOR_PACKAGES}
