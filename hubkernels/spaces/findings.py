"""The rules: each line of a Space that will fail there, that may, or that we could not judge."""

import re
from collections.abc import Iterator
from pathlib import Path

from hubkernels.audit.report import Finding, Severity
from hubkernels.binaries.run_time import Extent, compiled_at_run_time
from hubkernels.binaries.wheel import WheelFacts
from hubkernels.errors import ToolchainError, UsageError
from hubkernels.sources.index import NoRelease
from hubkernels.sources.package import PackageFolder
from hubkernels.sources.runtime import Runtime, is_firm, unsuitable_companions
from hubkernels.sources.target_python import installs_on
from hubkernels.spaces import fit
from hubkernels.spaces.build_key import BuildKey, changed_input, doubt_about, source_hash
from hubkernels.spaces.checkout import README, REQUIREMENTS, Checkout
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
    "unchecked": "We could not tell whether this works there.",
}
_BUILD_FILES = ("setup.py", "pyproject.toml", "CMakeLists.txt")


def front_matter_findings(checkout: Checkout, hardware: list[Hardware]) -> Iterator[Finding]:
    def place(name: str) -> str:
        return f"{README}:{checkout.settings[name].number}" if name in checkout.settings else README

    python = checkout.settings.get("python_version")
    if python and not python.is_quoted and re.fullmatch(r"3\.[0-9]0", python.text):
        message = f'YAML reads {python.text} as the number {float(python.text)}, so write "{python.text}"'
        yield Finding("front-matter", place("python_version"), message, "warning")
    for machine in hardware:
        if machine.python and checkout.python not in machine.python:
            message = f"{machine.name} has Python {listed(machine.python)}, and not {checkout.python}"
            yield Finding("front-matter", place("python_version"), message)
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
    for place, name in requirements.local_files.items():
        if place not in requirements.faults:
            message = f"pip will not find {name}: a Space installs its requirements before it has its files"
            yield Finding("local-path", checkout.label(place), message)


def pin_findings(survey: Survey, runtime: Runtime) -> Iterator[Finding]:
    checkout, lines = survey.checkout, survey.lines_of("torch")
    place = checkout.label(lines[-1]) if lines else REQUIREMENTS
    if runtime.refusal:
        yield Finding("pin", place, f"{listed(line.wanted for line in lines)} is refused: {runtime.refusal}")
    elif runtime.doubt:
        yield Finding("pin", place, f"{lines[-1].wanted} may be refused: {runtime.doubt}", "warning")
    elif runtime.is_moved:
        yield Finding("pin", place, f"other lines need torch {runtime.torch}, and none pins it", "warning")
    for line, series in unsuitable_companions(checkout.requirements, survey.index, runtime):
        message = f"torch {runtime.torch} needs {line.wanted.name} {series}, and `{line.wanted}` gets another"
        yield Finding("pin", checkout.label(line), message)


def cuda_findings(survey: Survey, runtime: Runtime) -> Iterator[Finding]:
    lines = survey.lines_of("torch")
    place = survey.checkout.label(lines[-1]) if lines else REQUIREMENTS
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


def package_findings(
    package: Package, survey: Survey, runtime: Runtime | None, app: App
) -> Iterator[Finding]:
    """With no `runtime`, what a wheel holds is not judged."""
    wanted, label = package.wanted, package.label
    if isinstance(package.failure, NoRelease):
        yield Finding("requirements", label, package.failure.cause)
    elif package.failure:
        # The remedy of a refusal on our side says which option lifts it.
        said = package.failure if isinstance(package.failure, UsageError) else package.failure.cause
        cause = " ".join(str(said).split())
        yield Finding("unchecked", label, f"{wanted}: {cause}")
    elif wanted.is_wheel and not installs_on(survey.checkout.python, wanted.file_name):
        message = f"{wanted.file_name} does not install on x86_64 Linux with Python {survey.checkout.python}"
        yield Finding("wheel", label, message)
    elif package.fetched:
        yield from _source_findings(package, package.fetched.source, survey, app)
    elif package.wheel:
        yield from _run_time_findings(package, package.wheel.run_time)
        if runtime:
            yield from _wheel_findings(package, package.wheel, survey, runtime)
            yield from _own_wheel_findings(package, package.wheel, survey, runtime)
    if package.line and wanted.kind == "path" and not package.needs_compiler:
        message = f"pip will not find {wanted}: a Space installs its requirements before it has its files"
        yield Finding("local-path", label, message)


def _source_findings(package: Package, source: PackageFolder, survey: Survey, app: App) -> Iterator[Finding]:
    wanted, label = package.wanted, package.label
    if not source.needs_compiler:
        files = {name: source.path / name for name in source.files}
        sizes = {name: file.stat().st_size for name, file in files.items() if file.is_file()}
        extent = compiled_at_run_time(sizes, lambda name: files[name].read_bytes(), is_wheel=False)
        yield from _run_time_findings(package, extent)
        return
    tool = "nvcc" if source.has_cuda_files else "a compiler"
    if not package.line:
        modules = {Path(name).parent.name for name in source.files if name.endswith("/__init__.py")}
        is_used = app.imports & {*(name.replace("-", "_") for name in package.names), *modules}
        message = f"it is an extension that needs {tool}, and no requirement installs it"
        if source.path in survey.checkout.ignored:
            message += ". git ignores it, so `space` leaves it out"
        yield Finding("source", label, message, "error" if is_used else "warning")
    elif wanted.kind == "path":
        message = f"{wanted} needs {tool}, and a Space installs its requirements before it has its files"
        yield Finding("source", label, message)
    elif source.has_cuda_files:
        yield Finding(
            "source", label, f"{wanted} is a source with CUDA code, and a Space's build has no nvcc"
        )
    elif _builds_against_torch(source):
        message = f"{wanted} is a source that compiles against torch, and pip builds it without the Space's"
        yield Finding("source", label, message)
    else:
        message = f"{wanted} has no wheel for the Space, which would compile it. We did not try that"
        yield Finding("source", label, message, "warning")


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
    elif not fit.names_its_torch(wheel, runtime):
        yield finding(*_unlabelled(wheel, survey, runtime))
    if not misfit and wheel.cxx_symbols and not runtime.is_pinned and not fit.holds_torch(wheel, runtime):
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
    for module in sorted(wheel.modules):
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
