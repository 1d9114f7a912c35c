"""`check` of a Space. It downloads what the requirements name, and builds and runs none of it."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from hubkernels.audit.report import CheckReport, Finding, Severity, VariantReport
from hubkernels.errors import CheckError, ToolchainError, UsageError
from hubkernels.progress import Progress
from hubkernels.redaction import without_secrets
from hubkernels.sources.runtime import Runtime
from hubkernels.spaces import findings as rules
from hubkernels.spaces.app_findings import app_findings
from hubkernels.spaces.checkout import REQUIREMENTS, read_checkout
from hubkernels.spaces.startup import App, read_app
from hubkernels.spaces.survey import Survey, open_survey
from hubkernels.targets.hardware import Hardware
from hubkernels.text import printable

LIMITS = "Not checked: what these packages depend on in turn, and whether pip can reconcile their versions."


@dataclass(frozen=True)
class SpaceReport(CheckReport):
    """Its one variant is the Space, and the `file` of a finding is a file and line of that."""

    runtime: str = ""  # The hardware, Python, torch and CUDA that it was checked for.
    limits: str = LIMITS

    def describe(self, *severities: Severity) -> str:
        return describe_findings([each for each in self.findings if each.severity in severities])

    def raise_for_errors(self, *, listed: bool = True) -> None:
        if not self.passed:
            count = sum(each.severity == "error" for each in self.findings)
            cause = f"The check of the Space found {count} {'error' if count == 1 else 'errors'}."
            raise CheckError(cause, self.describe("error") if listed else "")


def check_space(
    folder: Path, hardware: list[Hardware], variables: list[str], progress: Progress
) -> SpaceReport:
    require_hardware(hardware)
    checkout = read_checkout(folder, variables)
    with open_survey(checkout, progress) as survey:
        app = read_app(checkout, survey.folders)
        try:
            runtime = survey.runtime(hardware)
        except ToolchainError as error:
            found = [Finding("unchecked", REQUIREMENTS, f"{error.cause} No wheel is judged. {error.remedy}")]
            found += all_findings(survey, hardware, None, app)
            described = f"Python {checkout.python}, an unknown torch"
        else:
            found, described = all_findings(survey, hardware, runtime, app), str(runtime)
    return SpaceReport(
        [VariantReport(checkout.folder.name, checkout.folder, [], [], found)], runtime=described
    )


def require_hardware(hardware: list[Hardware]) -> None:
    if not hardware:
        raise UsageError("A Space's files do not say what it runs on.", "Name that, as in `--for zerogpu`.")


def all_findings(
    survey: Survey, hardware: list[Hardware], runtime: Runtime | None, app: App
) -> list[Finding]:
    """In the order of their files and lines."""
    found = [*rules.front_matter_findings(survey.checkout, hardware), *rules.file_findings(survey.checkout)]
    if runtime:
        found += [*rules.pin_findings(survey, runtime), *rules.cuda_findings(survey, runtime)]
    for package in survey.packages:
        found += rules.package_findings(package, survey, runtime, app)
    found += app_findings(app, survey, runtime)
    return [replace(each, message=without_secrets(each.message)) for each in sorted(found, key=_position)]


def describe_findings(findings: list[Finding]) -> str:
    """Each of them, and then the remedy for each rule."""
    lines = list(map(str, findings))
    broken = {each.rule for each in findings}
    lines += [f"  [{rule}] {remedy}" for rule, remedy in rules.REMEDIES.items() if rule in broken]
    return "\n".join(printable(line).replace("\n", "\\n") for line in lines)


def _position(finding: Finding) -> tuple[str, int]:
    found = re.fullmatch(r"(.*):([0-9]+)", finding.file)
    return (found[1], int(found[2])) if found else (finding.file, 0)
