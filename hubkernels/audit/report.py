"""What a check found."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from hubkernels.errors import CheckError
from hubkernels.release.variant import Variant
from hubkernels.text import printable

Severity = Literal["error", "warning"]

# Every rule, and what to do about a finding of it.
RULES = {
    "layout": "A variant is a folder with a variant's name that holds __init__.py and metadata.json.",
    "metadata": "Build again: the builder writes metadata.json from build.toml.",
    "digest": "Build or download the variant again, and edit the sources instead of build/.",
    "stale": "Run `hubkernels build`. Delete a variant that it no longer makes.",
    "wheel": "Build it with `hubkernels wheel`, which tags it truthfully and pins its torch.",
    "run-time": "Build it from its sdist or its repository with `hubkernels wheel`.",
    "binary": "Build or download the variant again, for the machine that its name says.",
    "symbol-versions": "Build with `hubkernels build`, whose compilers target manylinux_2_28.",
    "needed-libraries": "List torch's libraries. Link others statically, or ship them beside the binary."
    " A wheel may also count on one with `--system-lib`.",
    "rpath": "Link with no RPATH, or with one below $ORIGIN.",
    "python-api": "Compile with Py_LIMITED_API=0x03090000, and bind through torch.library, not pybind11.",
    "torch-symbols": "Compile against the torch that the variant names, or raise `stable-abi` in build.toml.",
    "undefined-symbols": "Add the file that defines it to the sources, or link its library.",
    "device-link": "Link it with nvcc -dlink, as `hubkernels build` does, or compile it without -rdc=true.",
    "unique-symbols": "Compile with -fno-gnu-unique.",
    "gpu-code": "Build again: `hubkernels build` takes the architectures from the binary.",
    "cuda-version": "Compile it with the CUDA in the variant's name, as `hubkernels build --cuda X.Y` does.",
    "python-syntax": "Write Python that 3.9 reads.",
    "imports": "Import the variant's own files relatively, and others only if `python-depends` names them.",
    "op-namespace": "Name the op with add_op_namespace_prefix from ._ops.",
    "layers": "Export `layers` in __all__, and give a layer only forward and its two flags.",
}
_LISTED = 8  # Findings of one rule in one variant: a wrong compiler can give hundreds.


@dataclass(frozen=True)
class Finding:
    """An error breaks the variant for some of its users. A warning may, or says what was not checked."""

    rule: str
    file: str  # Within the variant, with the line for Python.
    message: str
    severity: Severity = "error"

    def __str__(self) -> str:
        return f"{self.severity} [{self.rule}] {self.file + ': ' if self.file else ''}{self.message}"


@dataclass(frozen=True)
class VariantReport:
    name: str
    path: Path
    architectures: list[str]  # Read from its binaries. A Python-only variant's are the declared ones.
    gpus: list[str]
    findings: list[Finding]
    promise: Variant | None = None  # Where its name says that it loads.
    needs_compiler: bool = False  # Its CUDA code is compiled at run time.

    @property
    def passed(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)


@dataclass(frozen=True)
class Fit:
    """How one variant fares on named hardware."""

    hardware: str
    runs: bool
    variant: str
    versions: str  # Those of CUDA and torch with which it gets picked there.
    detail: str


@dataclass(frozen=True)
class CheckReport:
    variants: list[VariantReport]
    fits: list[Fit] = field(default_factory=list)

    @property
    def unserved(self) -> list[str]:
        """The named hardware on which nothing runs."""
        served = {fit.hardware for fit in self.fits if fit.runs}
        return list(dict.fromkeys(fit.hardware for fit in self.fits if fit.hardware not in served))

    @property
    def findings(self) -> list[Finding]:
        return [finding for variant in self.variants for finding in variant.findings]

    @property
    def passed(self) -> bool:
        return all(variant.passed for variant in self.variants) and not self.unserved

    def describe(self, *severities: Severity) -> str:
        """The findings of each variant, with remedies. Variants that fare alike share an entry."""
        alike = defaultdict(list)
        for variant in self.variants:
            findings = tuple(each for each in variant.findings if each.severity in severities)
            if findings:
                alike[findings].append(variant.name)
        lines = []
        for findings, names in alike.items():
            lines += names + _describe(findings)
        # Names come from other people's files. They must not drive the terminal, or pass for a line of ours.
        return "\n".join(printable(line).replace("\n", "\\n") for line in lines)

    def strictly(self) -> "CheckReport":
        """With every warning as an error."""
        variants = []
        for variant in self.variants:
            errors = [replace(each, severity="error") for each in variant.findings]
            variants.append(replace(variant, findings=errors))
        return replace(self, variants=variants)

    def raise_for_errors(self, *, listed: bool = True) -> None:
        """`listed` puts the errors into the message."""
        if failed := sum(not variant.passed for variant in self.variants):
            cause = f"The check failed for {failed} of {len(self.variants)} variants."
            raise CheckError(cause, self.describe("error") if listed else "")
        if self.unserved:
            reasons = [
                f"  {fit.hardware}: {fit.detail}" for fit in self.fits if fit.hardware in self.unserved
            ]
            raise CheckError(
                "\n".join([f"It does not run on {', '.join(self.unserved)}.", *dict.fromkeys(reasons)]),
                f"Build it with {' '.join(f'--for {name}' for name in self.unserved)}.",
            )


def _describe(findings: tuple[Finding, ...]) -> list[str]:
    lines = []
    for rule, remedy in RULES.items():
        found = [each for each in findings if each.rule == rule]
        if not found:
            continue
        found.sort(key=lambda each: each.severity)  # Errors first.
        lines += [f"  {finding}" for finding in found[:_LISTED]]
        if len(found) > _LISTED:
            lines.append(f"  and {len(found) - _LISTED} more of [{rule}], which `check --json` lists")
        lines.append(f"    {remedy}")
    return lines
