"""Applies every rule to each variant of a folder."""

from pathlib import Path

from hubkernels.audit.binaries import binary_findings, read_binaries
from hubkernels.audit.gpu_code import check_cuda_version, check_gpu_code
from hubkernels.audit.imports import import_findings
from hubkernels.audit.layers import layer_findings
from hubkernels.audit.metadata import metadata_findings, read_as_the_client
from hubkernels.audit.package import read_package
from hubkernels.audit.report import CheckReport, Finding, VariantReport
from hubkernels.audit.staleness import stale_variants
from hubkernels.audit.symbols import symbol_findings
from hubkernels.errors import UsageError
from hubkernels.progress import SILENT, Progress
from hubkernels.release.folder import VariantFolder, find_variants
from hubkernels.release.ported import Ported


def check_folder(folder: Path, progress: Progress = SILENT) -> CheckReport:
    """Checks a project or release, its build folder, or one variant. Faults are findings, not exceptions."""
    variants = find_variants(folder.resolve())
    if not variants:
        raise UsageError(
            f"{folder} holds no variant.", "Run `hubkernels build`, or name a folder with build/."
        )
    stale = stale_variants(variants)
    reports = []
    for each in variants:
        progress.activity(f"Checking {each.name}")
        findings = [Finding("stale", "", stale[each.name])] if each.name in stale else []
        report = VariantReport(each.name, each.path, [], [], findings, each.variant)
        try:
            _check_variant(each, report, progress)
        except OSError as error:
            findings.append(Finding("layout", "", f"{error.filename} cannot be read: {error.strerror}"))
        reports.append(report)
    progress.activity("")
    return CheckReport(reports)


def _check_variant(folder: VariantFolder, report: VariantReport, progress: Progress) -> None:
    variant, findings = folder.variant, report.findings
    if variant is None:
        findings.append(Finding("layout", "", "no client picks a folder of this name, so it was not checked"))
        return
    metadata = read_as_the_client(folder, findings)
    if metadata:
        findings += metadata_findings(folder.path, variant, metadata)

    libraries = read_binaries(folder.path, variant, findings)
    findings += binary_findings(variant, libraries)
    findings += symbol_findings(variant, libraries, progress)
    check_gpu_code(folder.path, variant, metadata, list(libraries), report)
    check_cuda_version(folder.path, variant, list(libraries), findings)

    package = read_package(folder, variant, findings)
    findings += import_findings(package, variant, metadata)
    if not Ported.of(folder):  # Such a package's `layers` are ordinary modules, and not for `kernelize`.
        findings += layer_findings(package)
