"""Public functions that join several parts. They return values and print nothing."""

from pathlib import Path

from hubkernels.audit import CheckReport, check_folder
from hubkernels.progress import SILENT, Progress
from hubkernels.remote import locate


def check(
    target: str | Path = ".",
    *,
    hub: str | Path | None = None,
    version: int | None = None,
    strict: bool = False,
    progress: Progress = SILENT,
) -> CheckReport:
    """Audits the variants of a folder or of ORG/NAME on a hub, without running them.

    A broken rule is a finding in the report. `report.raise_for_errors()` turns those into an exception.
    With `strict`, warnings count as errors.
    """
    with locate(target, hub, version, progress) as folder:
        report = check_folder(folder, progress)
    return report.strictly() if strict else report
