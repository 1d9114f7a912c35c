"""Public functions that join several parts. They return values and print nothing."""

from collections.abc import Sequence
from pathlib import Path

from hubkernels.audit import CheckReport, check_folder, check_wheel
from hubkernels.audit.fit import fits
from hubkernels.progress import SILENT, Progress
from hubkernels.project.hardware import find_hardware
from hubkernels.remote import locate


def check(
    target: str | Path = ".",
    *,
    hub: str | Path | None = None,
    version: int | None = None,
    hardware: Sequence[str] = (),
    strict: bool = False,
    progress: Progress = SILENT,
) -> CheckReport:
    """Audits a wheel, or the variants of a folder or of ORG/NAME on a hub, without running them.

    A broken rule is a finding in the report. `report.raise_for_errors()` turns those into an exception.
    With `strict`, warnings count as errors. `hardware` names where it must run, such as ["zerogpu"].
    """
    machines = find_hardware([hardware] if isinstance(hardware, str) else hardware)
    if Path(target).suffix == ".whl":
        report = check_wheel(Path(target).expanduser(), progress)
    else:
        with locate(target, hub, version, progress) as folder:
            report = check_folder(folder, progress)
    report = CheckReport(report.variants, [fit for each in machines for fit in fits(report.variants, each)])
    return report.strictly() if strict else report
