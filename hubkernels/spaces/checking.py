"""`check` of a Space. Unless it is to try the app, it builds and runs none of its code."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from hubkernels.audit.report import CheckReport, Finding, Severity, VariantReport
from hubkernels.errors import CheckError, ToolchainError, UsageError
from hubkernels.progress import Progress
from hubkernels.redaction import without_secrets
from hubkernels.spaces import findings as rules
from hubkernels.spaces.app_findings import app_findings
from hubkernels.spaces.checkout import REQUIREMENTS, read_checkout
from hubkernels.spaces.import_findings import import_findings
from hubkernels.spaces.resolution import SpaceResolver
from hubkernels.spaces.startup import App, read_app
from hubkernels.spaces.survey import Survey, open_survey
from hubkernels.targets.hardware import Hardware
from hubkernels.text import listed, printable

_UNRESOLVED = (
    "Not checked: what these packages depend on in turn, and whether pip can reconcile their versions."
)
_UNTRIED = "Not checked: whether the app starts. `--try` finds that out, by running its code."


@dataclass(frozen=True)
class SpaceReport(CheckReport):
    """Its one variant is the Space, and the `file` of a finding is a file and line of that."""

    runtime: str = ""  # The hardware, Python, torch and CUDA that it was checked for.
    limits: str = _UNRESOLVED  # What was left unchecked, or how far a try has got.
    served_page: bool | None = None  # None if the app was not tried.

    def describe(self, *severities: Severity) -> str:
        return describe_findings([each for each in self.findings if each.severity in severities])

    def raise_for_errors(self, *, listed: bool = True) -> None:
        if not self.passed:
            count = sum(each.severity == "error" for each in self.findings)
            cause = f"The check of the Space found {count} {'error' if count == 1 else 'errors'}."
            raise CheckError(cause, self.describe("error") if listed else "")


def check_space(
    folder: Path,
    hardware: list[Hardware],
    variables: list[str],
    progress: Progress,
    try_seconds: int | None = None,
) -> SpaceReport:
    """With `try_seconds`, the app is tried too."""
    require_hardware(hardware)
    with open_survey(read_checkout(folder, variables), progress) as survey:
        return review(survey, hardware, read_app(survey.checkout, survey.folders), try_seconds)


def review(survey: Survey, hardware: list[Hardware], app: App, try_seconds: int | None) -> SpaceReport:
    checkout, resolution = survey.checkout, SpaceResolver(survey, hardware).resolution()
    found = [*rules.front_matter_findings(checkout, hardware), *rules.file_findings(checkout)]
    try:
        runtime = survey.runtime(hardware, resolved=resolution.torch)
        found += rules.torch_findings(survey, runtime)
    except ToolchainError as error:
        runtime, message = None, f"{error.cause.rstrip('.')}. No wheel is judged. {error.remedy}"
        found.append(Finding("unchecked", REQUIREMENTS, message))
    for package in survey.packages:
        found += rules.package_findings(package, survey, runtime, app)
    found += [*rules.resolution_findings(resolution, survey), *rules.python_findings(survey)]
    found += [*app_findings(app, survey, runtime), *import_findings(app, survey, resolution)]
    found.sort(key=_position)

    limits, served_page = _UNRESOLVED if resolution.failure else _UNTRIED, None
    if try_seconds:
        from hubkernels.spaces.trial import try_space  # A check that runs nothing is spared its imports.

        failure, log = try_space(survey, resolution, try_seconds)
        found += [failure] if failure else []
        outcome = "did not get as far as its page" if failure else "serves its page"
        limits, served_page = f"Tried with no compiler and no GPU, the app {outcome}. Log: {log}", not failure
    if resolution.left_out:
        limits += f"\nLeft out, since this machine's index lacks them: {listed(resolution.left_out)}."
    found = [replace(each, message=without_secrets(each.message)) for each in dict.fromkeys(found)]
    return SpaceReport(
        [VariantReport(checkout.folder.name, checkout.folder, [], [], found)],
        runtime=str(runtime or f"Python {checkout.python}, an unknown torch"),
        limits=limits,
        served_page=served_page,
    )


def require_hardware(hardware: list[Hardware]) -> None:
    if not hardware:
        raise UsageError("A Space's files do not say what it runs on.", "Name that, as in `--for zerogpu`.")
    for each in hardware:
        if not each.hosts_spaces:
            raise UsageError(
                f"No Space runs on {each.name}.", "`hubkernels wheel -r` builds for such a machine."
            )


def describe_findings(findings: list[Finding]) -> str:
    """Each of them, and then the remedy for each rule."""
    lines = list(map(str, findings))
    # Most Spaces have a package with a few CUDA sources that they never use, which needs no remedy.
    broken = {each.rule for each in findings if each.rule != "run-time" or each.severity == "error"}
    lines += [f"  [{rule}] {remedy}" for rule, remedy in rules.REMEDIES.items() if rule in broken]
    return "\n".join(printable(line).replace("\n", "\\n") for line in lines)


def _position(finding: Finding) -> tuple[str, int]:
    found = re.fullmatch(r"(.*):([0-9]+)", finding.file)
    return (found[1], int(found[2])) if found else (finding.file, 0)
