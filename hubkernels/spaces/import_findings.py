"""Judges the app's imports against the modules that pip installs."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hubkernels.audit.report import Finding
from hubkernels.binaries.wheel import modules_in
from hubkernels.errors import HubkernelsError
from hubkernels.sources.index import IndexFile
from hubkernels.sources.metadata import compiled_modules, source_modules
from hubkernels.sources.package import PackageFolder
from hubkernels.spaces.imports import Import
from hubkernels.spaces.resolution import Resolution
from hubkernels.spaces.startup import App
from hubkernels.spaces.survey import LOOKUPS_AT_ONCE, Survey
from hubkernels.targets.version import Version
from hubkernels.text import abridged

# The image's own, and those of torch's wheel, whose list of files is not worth fetching.
_ALWAYS = {"pip", "pkg_resources", "setuptools", "distutils", "wheel", "__main__"}
_OF_TORCH = {"functorch", "torchgen", "nvidia"}
_WITH_TORCH = re.compile(r"torch|triton|nvidia-(cu|nc|nv).*")
# The standard library that we run on may differ from the Space's.
_ADDED = {Version(3, 11): "tomllib", Version(3, 14): "annotationlib compression"}
_REMOVED = {
    Version(3, 12): "asynchat asyncore imp smtpd",
    Version(3, 13): "aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap nntplib pipes sndhdr sunau"
    " telnetlib uu xdrlib",
}


def import_findings(app: App, survey: Survey, resolution: Resolution) -> Iterator[Finding]:
    checkout = survey.checkout
    if (
        checkout.setting("sdk", "") in ("gradio", "streamlit")
        and not (checkout.folder / checkout.app_file).is_file()
    ):
        message = f"the app {checkout.app_file} does not exist. Name it as `app_file`"
        yield Finding("front-matter", checkout.place_of("app_file"), message)
    for name in PackageFolder(checkout.folder, top=checkout.folder).empty_submodules:
        if (checkout.folder / name).is_dir():
            message = (
                "this submodule is empty. Run `git submodule update --init --recursive`, or add its files"
            )
            yield Finding("import", name, message)

    # What the app installs, builds or downloads first may be just what it then imports.
    is_certain = not app.reached.fetches_code and not any(line.kind == "pip" for line in app.running)
    for each in _worst_of_each(app.reached.too_high, lambda each: each.label):
        yield _finding(each, f"the relative import of `{each.module}` leads out of its package", True)
    installed = {name.replace("-", "_") for name in resolution.releases} | _standard(checkout.python)
    for each in _worst_of_each(app.reached.namespaces, lambda each: each.top):
        if each.top in installed:
            message = f"an installed `{each.top}` hides the Space's folder. Give the folder an __init__.py"
            yield _finding(each, message, True)

    in_place = list(_in_place_imports(app, survey))
    for each, folder, module in in_place:
        has_fallback = (folder / f"{module.replace('.', '/')}.py").is_file()
        loads = "the Python file of that name" if has_fallback else "nothing"
        message = (
            f"the import of `{each.module}` finds {loads} in the Space, and never the wheel of"
            f" ./{checkout.relative(folder)}. Change it to import `{module}`"
        )
        is_needed = not has_fallback and not each.timing.is_guarded
        yield Finding("import", each.label, message, "error" if is_needed else "warning")

    told = {each.label for each, _, _ in in_place}
    places = {each: place for each, place in app.reached.missing if each.label not in told}
    for each in _worst_of_each(places, lambda each: places[each]):
        message = f"`{each.module}` needs {checkout.relative(places[each])}, which the Space's files lack"
        yield _finding(each, message, is_certain and not any(line.kind == "build" for line in app.running))
    if resolution.releases or not (resolution.failure or resolution.conflicts):
        yield from _unprovided(app, survey, resolution, is_certain)


def _in_place_imports(app: App, survey: Survey) -> Iterator[tuple[Import, Path, str]]:
    """Those that look for a compiled module in its source's folder, each with that folder and module."""
    for folder in survey.folders:
        modules = {folder / name.replace(".", "/"): name for name in compiled_modules(PackageFolder(folder))}
        seen = {each.label: (each, place) for each, place in app.reached.inside if place in modules}
        for each, place in seen.values() if folder != survey.checkout.folder else ():
            yield each, folder, modules[place]


def _unprovided(app: App, survey: Survey, resolution: Resolution, is_certain: bool) -> Iterator[Finding]:
    provided = _standard(survey.checkout.python) | _ALWAYS | _known_modules(app, survey, resolution)
    imports = [each for each in app.reached.outside if not each.timing.is_guarded]
    imports = [each for each in imports if not _is_among(each, provided)]

    # A list of files costs a request or more, so those of the lines come first. They often settle it.
    unread = [*resolution.unknown, *(str(each.wanted) for each in survey.packages if each.failure)]
    names = [name for name in resolution.files if not _WITH_TORCH.fullmatch(name)]
    for is_line in (True, False):
        batch = [name for name in names if imports and bool(survey.lines_of(name)) == is_line]
        with ThreadPoolExecutor(LOOKUPS_AT_ONCE) as pool:
            lists = list(pool.map(lambda name: _modules(resolution.files[name], survey), batch))
        provided.update(*filter(None, lists))
        unread += [name for name, modules in zip(batch, lists, strict=True) if modules is None]
        imports = [each for each in imports if not _is_among(each, provided)]

    namespaces = {name.partition(".")[0] for name in provided}
    imports = [each for each in imports if _member(each) != each.top or each.top not in namespaces]
    missing = {each: _member(each) if each.top in namespaces else each.top for each in imports}
    doubt = f", unless it comes with {abridged(unread)}" if unread else ""
    # A line's own needs, if we cannot read them, are likely to hold what the app takes for granted.
    is_certain = is_certain and not any(each.names & set(resolution.unknown) for each in survey.packages)
    for each in _worst_of_each(missing, lambda each: missing[each]):
        yield _finding(each, f"no requirement provides `{missing[each]}`{doubt}", is_certain)


def _known_modules(app: App, survey: Survey, resolution: Resolution) -> set[str]:
    """Those that need no request. A package is taken to have a module of its name, unless others share it."""
    names, modules = {*resolution.releases, *resolution.left_out}, set[str]()
    names.update(*(re.findall(r"[\w-]+", target) for line in app.running for target in line.targets))
    for package in survey.packages:  # One that cannot be installed has a finding of its own.
        names |= package.names
        modules |= package.wheel.modules if package.wheel else set()
        modules |= source_modules(package.fetched.source) if package.fetched else set()
    modules |= _OF_TORCH if "torch" in names else set()
    return modules | {name.lower().replace("-", "_") for name in names} - {"google"}


def _is_among(wanted: Import, modules: set[str]) -> bool:
    return wanted.top in modules or _member(wanted) in modules


def _member(wanted: Import) -> str:
    """The first two parts of its name, which tell the package if the first is a namespace."""
    return ".".join([*wanted.module.split("."), *wanted.names][:2])


def _modules(file: IndexFile, survey: Survey) -> set[str] | None:
    try:
        if file.link.is_wheel:
            return modules_in(survey.files.names(file.wanted))
        return source_modules(survey.sdist(file))
    except HubkernelsError:
        return None


def _worst_of_each(imports: Iterable[Import], key: Callable[[Import], object]) -> list[Import]:
    """One for each module: the first that runs at the start, or else the first. Guarded ones do no harm."""
    worst: dict[object, Import] = {}
    for each in sorted(imports, key=lambda each: not each.timing.at_start):
        if not each.timing.is_guarded:
            worst.setdefault(key(each), each)
    return list(worst.values())


def _finding(wanted: Import, message: str, is_certain: bool) -> Finding:
    if not wanted.timing.at_start:
        return Finding("import", wanted.label, f"{message}. The app fails if it gets to this line", "warning")
    return Finding("import", wanted.label, message, "error" if is_certain else "warning")


def _standard(python: Version) -> set[str]:
    names = set(sys.stdlib_module_names)
    for changes, is_added in ((_ADDED, True), (_REMOVED, False)):
        for version, modules in changes.items():
            has_them = (python >= version) == is_added
            names = names | set(modules.split()) if has_them else names - set(modules.split())
    return names
