"""The rules that a variant's metadata and name tell the truth about its GPU code.

The client trusts the metadata, and a launch on a GPU that the binary lacks can end the user's process.
"""

from collections.abc import Iterator
from pathlib import Path

from kernels import Metadata

from hubkernels.audit.report import Finding, Severity, VariantReport
from hubkernels.binaries.cuda_needs import cuda_faults
from hubkernels.binaries.elf import DamagedBinary
from hubkernels.binaries.gpu_code import read_architectures, read_rocm_architectures
from hubkernels.release.layout import METADATA_FILE
from hubkernels.release.variant import Variant
from hubkernels.targets.architecture import Architecture, merge_architectures
from hubkernels.targets.gpus import FUTURE_GPU, lost_gpus, supported_gpus


def check_gpu_code(
    folder: Path, variant: Variant, metadata: Metadata | None, binaries: list[str], report: VariantReport
) -> None:
    """Also reports what the binaries run on or, where they hold no GPU code, what the metadata says."""
    findings = report.findings
    declared = (metadata and metadata.backend.archs) or []
    cuda: list[Architecture] = []
    rocm: set[str] = set()
    for name in binaries:
        try:
            # One binary may hold 9.0 and another 9.0+PTX, which covers it.
            cuda = merge_architectures([*cuda, *read_architectures(folder / name)])
            rocm.update(read_rocm_architectures(folder / name))
        except DamagedBinary as error:
            findings.append(Finding("binary", name, error.reason))
            return

    held = list(map(str, cuda)) if variant.backend == "cuda" else sorted(rocm)
    report.architectures.extend(held or declared)
    if binaries and declared and not held:
        findings.append(
            _finding("declares architectures, but no GPU code can be read in a binary", "warning")
        )
    if metadata and held and not declared:
        findings.append(_finding(f"declares no architecture, and the binary holds only {' '.join(held)}"))
    if variant.backend == "cuda":
        claimed = list(_parsed(declared, findings))
        if cuda and claimed:
            findings += _cuda_findings(claimed, cuda, variant.machine)
        report.gpus.extend(supported_gpus(cuda or claimed, variant.machine))
    else:
        for arch in declared:
            if held and arch.partition(":")[0] not in held:  # ROCm adds features, as in gfx90a:xnack-.
                findings.append(_finding(f"declares {arch}, but the binary holds only {' '.join(held)}"))
        report.gpus.extend(held or declared)


def check_cuda_version(folder: Path, variant: Variant, binaries: list[str], findings: list[Finding]) -> None:
    """A binary may come from another toolkit than the variant is named for, if it runs with that CUDA."""
    if variant.backend != "cuda" or not variant.backend_version:
        return
    if any(each.rule in ("binary", "needed-libraries") and each.severity == "error" for each in findings):
        return  # These name the fault already, or a file that cannot be read.
    # A variant of several binaries may bring its own copy of a library, or choose among them as it loads.
    severity: Severity = "error" if len(binaries) == 1 else "warning"
    for name in binaries:
        for fault in cuda_faults(folder / name, variant.backend_version):
            findings.append(Finding("cuda-version", name, fault, severity))


def _finding(message: str, severity: Severity = "error") -> Finding:
    return Finding("gpu-code", METADATA_FILE, message, severity)


def _parsed(declared: list[str], findings: list[Finding]) -> Iterator[Architecture]:
    for text in declared:
        try:
            yield Architecture.parse(text)
        except ValueError as error:
            findings.append(_finding(str(error)))


def _cuda_findings(
    declared: list[Architecture], held: list[Architecture], machine: str | None
) -> Iterator[Finding]:
    holds = f"the binary holds only {' '.join(map(str, held))}"
    for arch in declared:
        lost = lost_gpus([arch], held, machine)
        if lost:
            where = "later GPUs" if lost[0] == FUTURE_GPU else lost[0]
            yield _finding(f"declares {arch}, but {holds}, which does not run on {where}")
        elif not any(each.runs_natively_on(arch.capability) for each in held):
            yield _finding(f"declares {arch}, but {holds}, so the driver must compile PTX there", "warning")
    for arch in held:
        if not any(each.runs_on(arch.capability) for each in declared):
            yield _finding(
                f"leaves out {arch}, so the client refuses GPUs that the binary runs on", "warning"
            )
