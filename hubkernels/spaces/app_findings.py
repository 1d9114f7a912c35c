"""Judges the lines of an app that install or compile at start-up against what its requirements provide."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hubkernels.audit.report import Finding
from hubkernels.errors import UsageError
from hubkernels.redaction import without_secrets
from hubkernels.sources.requirement import Wanted, parse_wanted
from hubkernels.sources.runtime import Runtime
from hubkernels.sources.torch_requirement import TORCH_FAMILY
from hubkernels.spaces.findings import package_findings
from hubkernels.spaces.jit import ways_out
from hubkernels.spaces.startup import UNKNOWN, App, StartupLine
from hubkernels.spaces.survey import Package, Survey


def removable_lines(app: App, survey: Survey, planned: Sequence[Wanted] = ()) -> list[StartupLine]:
    """Those whose every target now comes as a wheel of ours, or is `planned` to."""
    # Each with the extras that it comes with.
    provided = {identity: each.extras for each in planned for identity in _identities(each)}
    for package in survey.packages:
        if source := survey.source_of(package):
            provided |= dict.fromkeys(
                _identities(source) | _identities(package.wanted), package.wanted.extras
            )
    if not provided:
        return []

    def is_provided(target: str) -> bool:
        wanted = _parsed(target, survey)
        return bool(
            wanted and any(wanted.extras <= provided[each] for each in _identities(wanted) & set(provided))
        )

    removable = [line for line in app.lines if line.targets and all(map(is_provided, line.targets))]
    # Whatever else is installed or built there may still need the toolkit.
    if all(line in removable or line.kind == "toolkit" for line in app.lines):
        return app.lines
    return removable


def app_findings(app: App, survey: Survey, runtime: Runtime | None) -> Iterator[Finding]:
    removable = removable_lines(app, survey)
    is_our_syntax = survey.checkout.python <= sys.version_info[:2]  # A later Python has more.
    for name, error in app.unread.items():
        if is_our_syntax and isinstance(error, SyntaxError) and name in app.reached.at_start:
            yield Finding("syntax", f"{name}:{error.lineno}", f"Python cannot read this line: {error.msg}")
        else:
            message = "we cannot read it as Python, so what it starts is unknown"
            yield Finding("unchecked", name, message, "warning")
    for line in app.lines:
        command, runs = f"`{line.command}`", line in app.running
        if line.call:
            for label, message in ways_out(line.call, survey.checkout, runtime):
                yield Finding("jit", label, message, "error" if runs and not line.is_guarded else "warning")
            continue
        if line in removable:
            message, is_certain = f"{command}{line.scope} can go: the requirements now have its wheel", True
        elif line.kind == "toolkit":
            message, is_certain = f"{command} installs CUDA at each start", False
        elif line.kind == "build" or any(_is_extension(each, survey) for each in _installed(line, survey)):
            message, is_certain = f"{command} compiles at each start", True
        else:
            message, is_certain = (
                f"{command} installs at each start, and we did not check that it works",
                False,
            )
        yield Finding("start-up", line.label, message, "error" if runs and is_certain else "warning")
        if line not in removable:
            for finding in _wheel_findings(line, app, survey, runtime):
                yield finding if runs else replace(finding, severity="warning")


def _wheel_findings(
    line: StartupLine, app: App, survey: Survey, runtime: Runtime | None
) -> Iterator[Finding]:
    """Many Spaces keep a wheel among their files and install it at start-up. It ages like any other."""
    for wanted in _installed(line, survey):
        if not wanted.is_wheel:
            continue
        if wanted.kind == "path":
            if not os.path.isfile(wanted.location):  # noqa: PTH113 (It never raises.)
                continue  # The app may download it first.
            wanted = replace(wanted, written=survey.checkout.relative(Path(wanted.location)))
        yield from package_findings(survey.look_at(Package(line.label, wanted)), survey, runtime, app)


def _installed(line: StartupLine, survey: Survey) -> list[Wanted]:
    """The targets that we can read, without torch's family."""
    parsed = (_parsed(target, survey) for target in line.targets)
    return [each for each in parsed if each and each.name not in TORCH_FAMILY]


def _is_extension(wanted: Wanted, survey: Survey) -> bool:
    return not wanted.is_wheel and survey.look_at(Package("", wanted)).needs_compiler


def _parsed(target: str, survey: Survey) -> Wanted | None:
    with suppress(UsageError):
        if UNKNOWN not in target:
            return parse_wanted(target, survey.checkout.folder, variables=survey.checkout.variables)
    return None


def _identities(wanted: Wanted) -> set[str]:
    """What tells one package from another, whatever its version."""
    identities = {wanted.name} if wanted.name else set()
    if wanted.location:
        place = without_secrets(wanted.location).rstrip("/").removesuffix(".git")
        identities.add(f"{place}#{wanted.subdirectory or ''}")
    return identities
