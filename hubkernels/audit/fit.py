"""Whether a release or a wheel will run on named hardware, with each torch and CUDA that it can have."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product

from hubkernels.audit.policy import WheelPromise
from hubkernels.audit.report import Fit, VariantReport
from hubkernels.release.choice import Installation, predict_choice
from hubkernels.release.variant import Variant
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.hardware import Hardware
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version

_ONLY_CXX11_ABI = Version(2, 7)  # Earlier releases of torch came with either C++ ABI.


def fits(reports: list[VariantReport], hardware: Hardware) -> list[Fit]:
    """One for each variant that gets picked there, or a single one that says why none does."""
    by_promise = {report.promise: report for report in reports if report.promise}
    promises = list(by_promise)
    picked: dict[Variant, dict[Version, set[Version]]] = defaultdict(lambda: defaultdict(set))
    for installation in _installations(hardware, promises):
        assert installation.torch and installation.backend_version
        if promise := _pick(promises, installation):
            picked[promise][installation.backend_version].add(installation.torch)
    if not picked:
        return [Fit(hardware.name, False, "", "", f"nothing is built for {_offer(hardware)}")]

    has_gpu_build = any(each.compiled and each.backend == "cuda" for each in promises)
    found = []
    for promise, versions in picked.items():
        runs, detail = _verdict(promise, by_promise[promise], hardware)
        if runs and has_gpu_build and not promise.compiled:
            runs, detail = False, "only the Python fallback loads"
        found.append(Fit(hardware.name, runs, promise.name, _describe(versions), detail))
    return sorted(found, key=lambda fit: (not fit.runs, fit.variant))


def _installations(hardware: Hardware, promises: list[Variant]) -> Iterator[Installation]:
    """Those that the hardware can have. Where its user chooses, they choose what the variants need."""
    builds: set[tuple[Version, Version]] = set()
    for torch, cudas in load_matrix().torch.items():
        builds.update((torch, cuda) for cuda in cudas)
    tvm_ffi = None
    for each in promises:
        wanted = each.framework_version
        if each.framework == "tvm-ffi":
            tvm_ffi = wanted
        elif (each.framework, each.backend) == ("torch", "cuda") and wanted and each.backend_version:
            builds.add((wanted, each.backend_version))
    pythons = hardware.python or [max((each.python for each in promises), default=Installation.python)]

    for (torch, cuda), python in product(sorted(builds), pythons):
        is_offered = torch in (hardware.torch or [torch]) and cuda in (hardware.cuda or [cuda])
        if is_offered and not load_matrix().predates(cuda, hardware.gpu):
            installation = Installation(torch, "cuda", cuda, hardware.machine, python=python, tvm_ffi=tvm_ffi)
            yield installation
            if torch < _ONLY_CXX11_ABI:
                yield replace(installation, cxx11_abi=False)


def _pick(promises: list[Variant], installation: Installation) -> Variant | None:
    for wheel in promises:
        if isinstance(wheel, WheelPromise):  # It is the only one.
            if not wheel.limited_api and wheel.python != installation.python:
                return None
            # A CUDA build of torch never picks a CPU variant, but pip installs a CPU wheel beside it.
            as_variant = replace(wheel, backend="universal") if wheel.backend == "cpu" else wheel
            return wheel if installation.accepts(as_variant) else None
    return next(iter(predict_choice(promises, installation)), None)


def _verdict(promise: Variant, report: VariantReport, hardware: Hardware) -> tuple[bool, str]:
    if not report.passed:
        return False, "it fails the check"
    if report.needs_compiler:
        return False, "it compiles its CUDA code at run time"
    archs = []
    for text in report.architectures:
        with suppress(ValueError):
            archs.append(Architecture.parse(text))
    if not archs:
        return True, "it holds no GPU code"
    holds = f"it is built for {' '.join(report.architectures)}"
    if not any(arch.runs_on(hardware.gpu) for arch in archs):
        return False, f"the GPU is {hardware.gpu}, and {holds}"
    if not isinstance(promise, WheelPromise):
        for reported in hardware.archs:
            if not any(arch.runs_on(reported.capability) for arch in archs):
                return False, f"the client can see a GPU of {reported} there, and {holds}"
    if any(arch.runs_natively_on(hardware.gpu) for arch in archs):
        return True, f"machine code for {hardware.gpu}"
    return True, f"the driver compiles PTX for {hardware.gpu} at first use"


def _describe(torches: dict[Version, set[Version]]) -> str:
    return "; ".join(f"CUDA {cuda}, torch {_span(sorted(torches[cuda]))}" for cuda in sorted(torches))


def _span(releases: list[Version]) -> str:
    unbroken = len(releases) > 2 and releases[-1].minor - releases[0].minor == len(releases) - 1
    return f"{releases[0]} to {releases[-1]}" if unbroken else " or ".join(map(str, releases))


def _offer(hardware: Hardware) -> str:
    offers = {"torch": hardware.torch, "CUDA": hardware.cuda, "Python": hardware.python}
    named = [f"{name} {_span(list(versions))}" for name, versions in offers.items() if versions]
    return f"{hardware.machine} Linux with {', '.join(named) or 'a CUDA build of torch'}"
