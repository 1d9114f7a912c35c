"""The rules: each line of a Space that will fail there, that may, or that we could not judge."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from hubkernels.audit.report import Finding, Severity
from hubkernels.binaries.run_time import Extent, compiled_at_run_time
from hubkernels.binaries.wheel import WheelFacts
from hubkernels.errors import HubkernelsError, ToolchainError, UsageError
from hubkernels.sources.index import NoRelease
from hubkernels.sources.metadata import declared_metadata, source_modules
from hubkernels.sources.package import PackageFolder
from hubkernels.sources.runtime import Runtime, is_firm, unsuitable_companions
from hubkernels.sources.target_python import installs_on
from hubkernels.spaces import fit
from hubkernels.spaces.build_key import BuildKey, changed_input, doubt_about, source_hash
from hubkernels.spaces.checkout import README, REQUIREMENTS, Checkout
from hubkernels.spaces.imports import undeclared_build_imports
from hubkernels.spaces.resolution import Resolution
from hubkernels.spaces.startup import App
from hubkernels.spaces.survey import Package, Survey
from hubkernels.targets.hardware import Hardware
from hubkernels.text import listed
from hubkernels.wheel.inputs import UNKNOWN_FILE

_RUN_SPACE = "`hubkernels space DIR --for HARDWARE --repo OWNER/NAME`"
REMEDIES = {
    "front-matter": f"Correct it in {README}.",
    "requirements": "Correct the line.",
    "pin": f"{_RUN_SPACE} writes pins that fit.",
    "source": f"{_RUN_SPACE} builds a wheel for it.",
    "local-path": "Put an included file's lines into requirements.txt, and name a package by URL.",
    "wheel": "Name another wheel, or its source, which `hubkernels space` builds. That also renews its own.",
    "run-time": "`hubkernels space` builds it ahead if its sdist can. Else name a source that does.",
    "start-up": "Name what it installs in requirements.txt, run `hubkernels space`, and delete the line.",
    "conflict": "Change or remove a pin, or change `sdk_version`. The platform adds Gradio and limits torch.",
    "import": "Name a package that is missing in requirements.txt. `hubkernels space` builds it if need be.",
    "unchecked": "We could not tell whether this works there.",
}
_BUILD_FILES = ("setup.py", "pyproject.toml", "CMakeLists.txt")


def front_matter_findings(checkout: Checkout, hardware: list[Hardware]) -> Iterator[Finding]:
    place = checkout.place_of
    python = checkout.settings.get("python_version")
    if python and not python.style and re.fullmatch(r"3\.[0-9]0", python.value):
        message = f'YAML reads {python.value} as the number {float(python.value)}, so write "{python.value}"'
        yield Finding("front-matter", place("python_version"), message, "warning")
    for machine in hardware:
        if machine.python and checkout.python not in machine.python:
            message = f"{machine.name} has Python {listed(machine.python)}, and not {checkout.python}"
            yield Finding("front-matter", place("python_version"), message)
    if "sdk_version" in checkout.settings and not checkout.sdk_version:
        yield Finding("front-matter", place("sdk_version"), "`sdk_version` is no version", "warning")
    sdk = checkout.setting("sdk", "")
    if not sdk:
        message = f"it names no `sdk`, so this is taken for a Gradio Space with Python {checkout.python}"
        yield Finding("front-matter", README, message, "warning")
    elif sdk not in ("gradio", "streamlit"):
        message = f"we do not know what a Space with `sdk: {sdk[:30]}` installs, nor its Python"
        yield Finding("unchecked", place("sdk"), message)


def file_findings(checkout: Checkout) -> Iterator[Finding]:
    requirements = checkout.requirements
    for place, error in requirements.faults.items():
        yield Finding("requirements", checkout.label(place), f"{error.cause} {error.remedy}")
    for place, name in requirements.ignored_options.items():
        message = f"pip ignores {name} after a package. Give the option a line of its own"
        yield Finding("requirements", checkout.label(place), message, "warning")
    if requirements.needs_hashes:
        message = "with hashes, pip may refuse the packages that the platform adds, which have none"
        yield Finding("requirements", REQUIREMENTS, message, "warning")
    for place, name in requirements.local_files.items():
        if place not in requirements.faults:
            message = f"pip will not find {name}: a Space installs its requirements before it has its files"
            yield Finding("local-path", checkout.label(place), message)


def torch_findings(survey: Survey, runtime: Runtime) -> Iterator[Finding]:
    """About its pin, its companions and its CUDA."""
    checkout, lines = survey.checkout, survey.lines_of("torch")
    place = checkout.label(lines[-1]) if lines else REQUIREMENTS
    if runtime.refusal:
        pins = [line.wanted for line in lines if line.wanted.specifier or line.wanted.location]
        subject = listed(pins) or "the torch that the other lines need"
        yield Finding("pin", place, f"{subject} is refused: {runtime.refusal}")
    elif runtime.doubt:
        yield Finding("pin", place, f"{lines[-1].wanted} may be refused: {runtime.doubt}", "warning")
    elif runtime.is_moved:
        yield Finding("pin", place, f"other lines need torch {runtime.torch}, and none pins it", "warning")
    for line, series in unsuitable_companions(checkout.requirements, survey.index, runtime):
        message = f"torch {runtime.torch} needs {line.wanted.name} {series}, and `{line.wanted}` gets another"
        yield Finding("pin", checkout.label(line), message)
    if runtime.is_cpu:
        yield Finding("requirements", place, "pip installs a CPU build of torch, which uses no GPU")
    elif not runtime.cuda:
        yield Finding("unchecked", place, f"we do not know the CUDA of torch {runtime.torch}", "warning")
    for machine in runtime.hardware:
        if runtime.cuda and machine.cuda and runtime.cuda not in machine.cuda:
            message = (
                f"pip installs torch for CUDA {runtime.cuda}, and {machine.name} has {listed(machine.cuda)}"
            )
            yield Finding("requirements", place, message)


def resolution_findings(resolution: Resolution, survey: Survey) -> Iterator[Finding]:
    checkout = survey.checkout

    def place(names: Collection[str]) -> str:
        lines = [line for name in names for line in survey.lines_of(name)]
        pinned = [line for line in lines if line.wanted.specifier or line.wanted.location] or lines
        if pinned:
            return checkout.label(min(pinned, key=lambda line: line.number))
        labels = (each.label for each in survey.packages if each.names & set(names))
        return next(
            labels, checkout.place_of("sdk_version") if {"gradio", "streamlit"} & set(names) else REQUIREMENTS
        )

    if resolution.failure:
        yield Finding("unchecked", REQUIREMENTS, f"the lines cannot be resolved. {resolution.failure.cause}")
    for conflict in resolution.conflicts:
        message = f"pip cannot install these together with Python {checkout.python}. {conflict.cause}"
        yield Finding("conflict", place(conflict.names), message)
    for name, reason in resolution.unknown.items():
        yield Finding("unchecked", place([name]), f"{name} is not resolved in full: {reason}", "warning")
    for name, file in resolution.files.items():
        if not file.link.is_wheel and not survey.lines_of(name):
            with suppress(HubkernelsError):  # Then it is among the unknown.
                if (source := survey.sdist(file)).needs_compiler:
                    found = _compiled_there(f"{name}, which another package needs,", REQUIREMENTS, source)
                    yield replace(
                        found, message=f"{found.message}. Give it a line, so that `space` builds it"
                    )


def python_findings(survey: Survey) -> Iterator[Finding]:
    checkout = survey.checkout
    names = [each.wanted.file_name for each in survey.packages if each.wanted.is_wheel]
    if "python_version" not in checkout.settings and (name := fit.tied_to_python(names, checkout.python)):
        message = f'{name} needs Python {checkout.python}, so write `python_version: "{checkout.python}"`'
        yield Finding("front-matter", README, message, "warning")


def package_findings(
    package: Package, survey: Survey, runtime: Runtime | None, app: App
) -> Iterator[Finding]:
    """With no `runtime`, what a wheel holds is not judged."""
    wanted, label = package.wanted, package.label
    if isinstance(package.failure, NoRelease):
        lines = [line for line in survey.lines_of(str(wanted.name)) if line.wanted.specifier]
        because = f" The lines {listed(line.number for line in lines)} all limit it." if lines[1:] else ""
        yield Finding("requirements", label, package.failure.cause + because)
    elif package.failure:
        # The remedy of a refusal on our side says which option lifts it.
        said = package.failure if isinstance(package.failure, UsageError) else package.failure.cause
        cause = " ".join(str(said).split())
        yield Finding("unchecked", label, f"{wanted}: {cause}")
    elif wanted.is_wheel and not installs_on(survey.checkout.python, wanted.file_name):
        message = f"{wanted.file_name} does not install on x86_64 Linux with Python {survey.checkout.python}"
        yield Finding("wheel", label, message)
    elif package.fetched:
        yield from _name_findings(package, package.fetched.source)
        yield from _source_findings(package, package.fetched.source, survey, app)
    elif package.wheel:
        yield from _run_time_findings(package, package.wheel.run_time)
        if runtime:
            yield from _wheel_findings(package, package.wheel, survey, runtime)
            yield from _own_wheel_findings(package, package.wheel, survey, runtime)
    if package.line and wanted.kind == "path" and not package.needs_compiler:
        message = f"pip will not find {wanted}: a Space installs its requirements before it has its files"
        yield Finding("local-path", label, message)


def _name_findings(package: Package, source: PackageFolder) -> Iterator[Finding]:
    wanted, name = package.wanted, declared_metadata(source).name
    if wanted.kind != "index" and wanted.name and name and canonicalize_name(name) != wanted.name:
        yield Finding("requirements", package.label, f"pip refuses {wanted}, whose package is named {name}")
    elif wanted.kind == "vcs" and wanted.editable and not wanted.name:
        yield Finding("requirements", package.label, f"with -e, pip needs {wanted}#egg={name or 'NAME'}")


def _source_findings(package: Package, source: PackageFolder, survey: Survey, app: App) -> Iterator[Finding]:
    wanted, label = package.wanted, package.label
    if not source.needs_compiler:
        lacking = {each.top for each in undeclared_build_imports(source) if each.timing.at_start}
        if lacking and package.line:
            message = (
                f"the setup.py of {wanted} imports {listed(sorted(lacking))}, which pip's isolated build"
                " lacks. Name a wheel of it, or copy its package into the Space"
            )
            yield Finding("requirements", label, message)
        files = {name: source.path / name for name in source.files}
        sizes = {name: file.stat().st_size for name, file in files.items() if file.is_file()}
        extent = compiled_at_run_time(sizes, lambda name: files[name].read_bytes(), is_wheel=False)
        yield from _run_time_findings(package, extent)
        return
    tool = "nvcc" if source.has_cuda_files else "a compiler"
    if not package.line:
        modules = {*(name.replace("-", "_") for name in package.names), *source_modules(source)}
        local = {each.label for each, _ in app.reached.inside if source.path != survey.checkout.folder}
        imports = [each for each in (*app.reached.outside, *app.imports) if each.label not in local]
        is_used = any(each.top in modules and not each.timing.is_guarded for each in imports)
        message = f"it is an extension that needs {tool}, and no requirement installs it"
        if source.path in survey.checkout.ignored:
            message += ". git ignores it, so `space` leaves it out"
        yield Finding("source", label, message, "error" if is_used else "warning")
    elif wanted.kind == "path":
        message = f"{wanted} needs {tool}, and a Space installs its requirements before it has its files"
        yield Finding("source", label, message)
    else:
        yield _compiled_there(str(wanted), label, source)


def _compiled_there(name: str, label: str, source: PackageFolder) -> Finding:
    if source.has_cuda_files:
        return Finding("source", label, f"{name} is a source with CUDA code, and a Space's build has no nvcc")
    if _builds_against_torch(source):
        message = f"{name} is a source that compiles against torch, and pip builds it without the Space's"
        return Finding("source", label, message)
    message = f"{name} has no wheel for the Space, which would compile it. We did not try that"
    return Finding("source", label, message, "warning")


def _builds_against_torch(source: PackageFolder) -> bool:
    scripts = [source.path / name for name in _BUILD_FILES if name in source.files]
    return any(re.search(rb"cpp_extension|find_package\s*\(\s*Torch", file.read_bytes()) for file in scripts)


def _run_time_findings(package: Package, extent: Extent) -> Iterator[Finding]:
    name = package.wanted.name or package.wanted
    if extent == "its core":
        yield Finding(
            "run-time", package.label, f"{name} has CUDA sources and no binary, so it compiles at run time"
        )
    elif extent == "parts":
        message = f"{name} has a few CUDA sources, which it compiles at run time if the app uses those parts"
        yield Finding("run-time", package.label, message, "warning")


def _wheel_findings(
    package: Package, wheel: WheelFacts, survey: Survey, runtime: Runtime
) -> Iterator[Finding]:
    def finding(rule: str, message: str, severity: Severity = "error") -> Finding:
        return Finding(rule, package.label, f"{wheel.file.name}: {message}", severity)

    misfit = fit.torch_misfit(wheel, runtime)
    if misfit and not is_firm(package.wanted) and not fit.admits_torch(wheel, runtime):
        yield finding("unchecked", f"{misfit}, so pip will look for an older release. Pin one that fits")
        return
    if misfit:
        yield finding("wheel", misfit)
    elif wheel.cxx_symbols and not fit.holds_torch(wheel, runtime):
        # A wheel with torch's C++ symbols is for one release, and many do not say which.
        if not wheel.named_torch:
            yield finding(*_unlabelled(wheel, survey, runtime))
        if not runtime.is_pinned:
            yield finding("pin", "it works with one release of torch, and no line pins that", "warning")
    for reason in fit.gpu_misfits(wheel, runtime):
        # A library with no tie to torch may well use its GPU code only where it can.
        yield finding("wheel", reason, "error" if wheel.links_torch or package.wanted.is_wheel else "warning")


def _own_wheel_findings(
    package: Package, wheel: WheelFacts, survey: Survey, runtime: Runtime
) -> Iterator[Finding]:
    source, folder = survey.source_of(package), survey.checkout.folder
    if not source:
        return
    debian = folder / "packages.txt"
    named = debian.read_text("latin-1").lower() if debian.is_file() else ""
    for library in wheel.system_libraries:
        if library.lower().removeprefix("lib").partition(".")[0] not in named:
            message = f"it needs the system's {library}. Name the Debian package that has it in packages.txt"
            yield Finding("system-library", package.label, message, "warning")
    for module in sorted({name.partition(".")[0] for name in wheel.modules}):
        if (folder / module / "__init__.py").is_file() or (folder / f"{module}.py").is_file():
            message = (
                f"`import {module}` finds the Space's own copy before the wheel's. Move or remove that copy"
            )
            yield Finding("source", package.label, message)
    found = Package(package.label, source)
    if source.kind == "path" and Path(source.location).exists():
        found = survey.look_at(found)
    key = BuildKey.in_path(package.wanted.location)
    if doubt := doubt_about(wheel, key, source):
        yield Finding("wheel", package.label, f"{wheel.file.name} may be out of date: {doubt}", "warning")
    elif found.failure:
        yield Finding("unchecked", package.label, f"{source}: {' '.join(found.failure.cause.split())}")
    elif found.fetched and source_hash(source, found.fetched, survey, runtime.is_cpu) != key.source:
        yield Finding("source", package.label, f"{source} has changed since this wheel was built")
    elif (recipe := survey.recipe_of(package)).values and recipe.hash != key.options:
        yield Finding(
            "source", package.label, f"the options of {source} have changed since this wheel was built"
        )
    elif (name := changed_input(wheel, source, survey.checkout)) == UNKNOWN_FILE:
        yield Finding(
            "unchecked", package.label, f"{name} went into this wheel, and may have changed", "warning"
        )
    elif name:
        yield Finding("source", package.label, f"{name} has changed since this wheel of {source} was built")


def _unlabelled(wheel: WheelFacts, survey: Survey, runtime: Runtime) -> tuple[str, str, Severity]:
    """The finding for a wheel that is tied to one torch, and does not say which."""
    try:
        symbol = fit.missing_symbol(wheel, runtime, survey.progress)
    except ToolchainError as error:
        return "unchecked", f"it does not say which torch it is for. {error.cause}", "error"
    if symbol:
        return "wheel", f"it is for another torch: {runtime.torch} lacks {symbol}", "error"
    return "unchecked", f"it works with one release of torch, and may not be for {runtime.torch}", "warning"
