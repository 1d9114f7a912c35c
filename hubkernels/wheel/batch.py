"""`wheel` for several sources and for requirements files, and the upload of what it built."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from packaging.specifiers import SpecifierSet
from typing_extensions import Unpack

from hubkernels.binaries.wheel import WheelFacts, read_wheel
from hubkernels.errors import HubkernelsError, UsageError
from hubkernels.hub.wheels import open_wheel_repo
from hubkernels.options import StrPath, Texts, WheelOptions, as_list, refuse_unknown
from hubkernels.progress import SILENT, Progress
from hubkernels.project.ignored import ignored_files
from hubkernels.project.settings import Settings, read_settings
from hubkernels.sources import access
from hubkernels.sources.fetch import Fetched, fetch
from hubkernels.sources.index import Index
from hubkernels.sources.package import PackageFolder, Source
from hubkernels.sources.requirement import Wanted
from hubkernels.sources.requirements_file import Requirements, read_requirements
from hubkernels.sources.runtime import TORCH_INDEX, cuda_of, find_runtime, is_firm
from hubkernels.sources.source_files import SourceFiles, is_source_file
from hubkernels.sources.torch_requirement import TORCH_FAMILY
from hubkernels.targets.extension import extension_python
from hubkernels.targets.machine import this_machine
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.request import NO_CUDA
from hubkernels.wheel.building import BuiltWheel, Order, check_writable, read_argument
from hubkernels.wheel.privacy import refuse_private_headers


def build_wheels(
    sources: StrPath | Sequence[StrPath] = (),
    *,
    requirements: StrPath | Sequence[StrPath] = (),
    out: StrPath = "dist",
    build_requirements: Texts = None,
    name: str | None = None,
    repo: str | None = None,
    hub: str | None = None,
    allow_private: bool = False,
    progress: Progress = SILENT,
    **options: Unpack[WheelOptions],
) -> list[BuiltWheel]:
    """Build a wheel of each source, as `build_wheel` does. The source files among them make one module.

    A package that is tied to one Python gets a wheel for each that `python` names. One that is tied to a
    major version of CUDA gets a wheel for each, unless a torch, a CUDA or hardware is named.
    Each of `machines` gets wheels of its own.

    Args:
        requirements: Files such as requirements.txt. Each line that pip would have to compile is built.
        name: For the module that source files make, as `cpp_extension.load` takes one.
        repo: A public model repo, OWNER/NAME, that gets all the wheels in one commit once all are built.
            They then hold no file that git ignores.
        allow_private: Upload even the wheel of a source that needs a login.
    """
    refuse_unknown(options, WheelOptions)
    named = [read_argument(group) for group in _group_files(as_list(sources))]
    if name:
        named = [_with_name(named, name)]
    lists = read_requirements(*map(Path, as_list(requirements)))
    if not named and not requirements:
        raise UsageError("There is nothing to build.", "Name a source or a requirements file.")
    if options.get("patch") and (len(named) > 1 or requirements):
        raise UsageError("A patch is for one source, and several are named.", "Build that one by itself.")
    if hub and not repo:
        raise UsageError("`--hub` says where `--repo` is, and there is no `--repo`.", "Add it.")
    settings = read_settings().override(build_requirements=build_requirements, **options)
    settings.check()
    given = cast(WheelOptions, {name: value for name, value in options.items() if value is not None})
    order = Order(Path(out).absolute(), settings, progress, given)
    if repo:
        order = replace(order, is_public=True, refuses_private=not allow_private)
    if order.refuses_private:
        refuse_private_headers(settings)
    check_writable(order.out)

    with ExitStack() as stack:
        destination = stack.enter_context(open_wheel_repo(repo, hub, progress)) if repo else None
        if destination:
            progress.note(f"The wheels go to {destination.description}.")
            destination.prepare()
        by_path: dict[Path, BuiltWheel] = {}  # A wheel of plain Python is the same for each machine.
        for machine in settings.all_machines:
            by_path |= {each.path: each for each in _build_for(machine, named, lists, order, stack)}
        built = list(by_path.values())
        if destination and built:
            urls = destination.upload({each.path.name: each.path for each in built})
            # The last line of each is its address.
            built = [
                replace(each, requirements=[*each.requirements[:-1], urls[each.path.name]]) for each in built
            ]
    return built if len(settings.all_machines) == 1 else list(map(_with_markers, built))


def _with_name(named: list[Source | Wanted], name: str) -> SourceFiles:
    if len(named) != 1 or not isinstance(named[0], SourceFiles):
        raise UsageError("`--name` is for source files, and a package has its own name.", "Leave it out.")
    files = replace(named[0], chosen_name=name)
    if files.module != name:
        raise UsageError(
            f"The module cannot be named {name}.",
            "Give a name that Python can import, and write PYBIND11_MODULE(TORCH_EXTENSION_NAME, m).",
        )
    return files


def _build_for(
    machine: str, named: list[Source | Wanted], lists: Requirements, order: Order, stack: ExitStack
) -> list[BuiltWheel]:
    settings, lists = order.settings.on(machine), replace(lists, machine=machine)
    index = Index(extension_python(settings), lists.index_options, machine)
    implied = _options_of(lists, index, settings, order.progress)
    options: WheelOptions = {**implied, **order.options}
    order = replace(order, settings=settings.override(**options).on(machine), options=options)
    is_for_one_torch = order.settings.torch or order.settings.cuda or order.settings.hardware
    order = replace(order, keeps_toolkit=bool(settings.cuda), serves_every_cuda=not is_for_one_torch)

    # All lines are fetched first, so that a bad one shows before the builds.
    listed = list(_sources_to_compile(lists, index, order, stack))
    for each in named[1:]:  # The first shows its faults at once anyway.
        if isinstance(each, PackageFolder) and not each.is_kernel_project:
            order.rehearse(each.for_publishing() if order.is_public else each)
    for fetched, own in listed if named else listed[1:]:
        own.rehearse(fetched.source)
    built = [wheel for each in named for wheel in order.build(each, index)]
    for fetched, own in listed:
        built += [wheel for wheel, _ in own.package(fetched.source, fetched.origin, fetched.is_from_index)]
    _refuse_same_name(built)
    return built


def _with_markers(wheel: BuiltWheel) -> BuiltWheel:
    """So that one requirements file can have the lines of both machines."""
    if not wheel.machine:
        return wheel
    lines = []
    for line in wheel.requirements:
        requirement, sign, comment = line.partition("  #")
        lines.append(f'{requirement} ; platform_machine == "{wheel.machine}"{sign}{comment}')
    return replace(wheel, requirements=lines)


def _group_files(sources: Sequence[StrPath]) -> list[StrPath | list[StrPath]]:
    files = [source for source in sources if is_source_file(os.fspath(source))]
    packages = [source for source in dict.fromkeys(sources) if source not in files]
    return [*packages, files] if files else [*packages]


def _options_of(lists: Requirements, index: Index, settings: Settings, progress: Progress) -> WheelOptions:
    """Those that make a wheel suit the torch and the CUDA which pip installs from the same file."""
    here, matrix = this_machine(), load_matrix()
    has_line = any(lists.lines_of(name, index.python) for name in TORCH_FAMILY)
    if not has_line and not any(map(TORCH_INDEX.search, index.options)):
        return {}
    if settings.torch:
        torch = max(settings.torch)
        cuda, is_cpu = cuda_of(torch, SpecifierSet(), index.options)
    else:
        runtime = find_runtime(lists, index, _firm_wheels(lists, index), settings.hardware)
        torch, cuda, is_cpu = runtime.torch, runtime.cuda, runtime.is_cpu
        progress.note(f"Building for torch {torch}, which pip installs from these requirements")
    # Naming a CUDA installs its toolkit even for a package with no GPU code, so the default stays unnamed.
    if is_cpu or (
        cuda
        and cuda != (here.cuda if here.cuda and torch == here.torch_version else matrix.usual_cuda(torch))
    ):
        return {"torch": str(torch), "cuda": str(cuda or NO_CUDA)}
    return {"torch": str(torch)}


def _firm_wheels(lists: Requirements, index: Index) -> Iterator[WheelFacts]:
    """A wheel that cannot be read rules no torch out."""
    with TemporaryDirectory(prefix="hubkernels-") as downloads:
        for _, wanted in lists.packages(index.python):
            with suppress(HubkernelsError):
                if is_firm(wanted) and (file := index.download_wheel(wanted, Path(downloads))):
                    yield read_wheel(file)


def _sources_to_compile(
    lists: Requirements, index: Index, order: Order, stack: ExitStack
) -> Iterator[tuple[Fetched, Order]]:
    """Each with its line's own options."""
    once = {str(wanted): (line, wanted) for line, wanted in lists.packages(index.python)}
    for line, wanted in once.values():
        if index.gives_wheel(wanted):
            continue
        fetched = stack.enter_context(fetch(wanted, index, order.progress, for_publishing=order.is_public))
        if not fetched.source.needs_compiler:
            order.progress.note(f"{wanted} needs no compiler")
            continue
        if line.has_build_options:
            raise UsageError(f"{line}: pip has removed `--global-option`.", "Write `--config-settings`.")
        if order.is_public and wanted.kind == "path":
            ignored_files(line.file.resolve().parent).refuse([Path(wanted.location)])
        if order.refuses_private:
            access.refuse_private_checkout(line.file.absolute(), f"{line.file} comes from")
            fetched.refuse_private()
        config = (*line.config_settings, *order.settings.config_settings)
        yield fetched, replace(order, settings=replace(order.settings, config_settings=config))


def _refuse_same_name(built: Sequence[BuiltWheel]) -> None:
    paths = [each.path for each in built]
    for path in paths:
        if paths.count(path) > 1:
            raise UsageError(
                f"Two of the sources make {path.name}, and the later has replaced the earlier.",
                "Build them one at a time, each with its own `--out`.",
            )
