"""`check`: finds what to audit, applies the rules, and says on which hardware it runs."""

from pathlib import Path

from hubkernels.audit import CheckReport, check_folder
from hubkernels.audit.fit import fits
from hubkernels.audit.wheel import audit_wheel
from hubkernels.errors import UsageError, file_errors
from hubkernels.hub.locate import locate
from hubkernels.options import Texts, words
from hubkernels.paths import typed_path
from hubkernels.progress import SILENT, Progress
from hubkernels.spaces.checkout import TRY_SECONDS, is_space
from hubkernels.targets.hardware import find_hardware


@file_errors()
def check(
    target: str | Path = ".",
    *,
    hub: str | Path | None = None,
    version: int | None = None,
    hardware: Texts = None,
    strict: bool = False,
    variables: Texts = None,
    try_app: bool = False,
    try_limit: int = TRY_SECONDS,
    progress: Progress = SILENT,
) -> CheckReport:
    """Audits a wheel, a Space's checkout, or the variants of a folder or of ORG/NAME, without running them.

    A broken rule is a finding in the report. `report.raise_for_errors()` turns those into an exception.
    With `strict`, warnings count as errors. `hardware` names where it must run, such as ["zerogpu"].
    `variables` are the environment variables that a Space's lines may use as `${NAME}`.
    `try_app` also installs a Space and starts its app, which runs its code, for `try_limit` seconds each.
    """
    machines = find_hardware(hardware)
    path = typed_path(target)
    if hub is None and version is None and path.is_dir() and is_space(path):
        from hubkernels.spaces.checking import check_space  # Checking a kernel needs none of its imports.

        report: CheckReport = check_space(
            path, machines, words(variables, "variables"), progress, try_limit if try_app else None
        )
        return report.strictly() if strict else report
    if try_app:
        raise UsageError(f"`--try` starts a Space's app, and {target} is no Space.", "Leave it out.")
    if path.suffix == ".whl":
        report, _ = audit_wheel(path, progress)
    else:
        with locate(target, hub, version, progress) as folder:
            report = check_folder(folder, progress)
    for machine in machines:
        report.fits.extend(fits(report.variants, machine))
    return report.strictly() if strict else report
