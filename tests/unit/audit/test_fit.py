import random
from pathlib import Path

import pytest
from kernels._internals import backends
from kernels._internals import variants as client
from packaging.version import Version

from hubkernels.audit import CheckReport, Finding, VariantReport
from hubkernels.audit.fit import fits
from hubkernels.release.variant import Variant
from hubkernels.targets.hardware import find_hardware
from hubkernels.targets.matrix import load_matrix

CU128, CU130 = (f"torch-stable-abi210-cu{cuda}-x86_64-linux" for cuda in (128, 130))


def report(hardware, variants, findings=()):
    reports = [
        VariantReport(name, Path(name), archs.split(), [], list(findings), Variant.parse(name))
        for name, archs in variants.items()
    ]
    return CheckReport(reports, fits(reports, *find_hardware([hardware])))


@pytest.mark.parametrize(
    ("hardware", "variants", "runs", "words"),
    [
        ("zerogpu", {CU130: "9.0 12.0"}, True, "machine code for 12.0"),
        ("zerogpu", {CU130: "9.0+PTX"}, True, "compiles PTX"),
        ("zerogpu", {CU130: "9.0a+PTX"}, False, "the GPU is 12.0"),
        ("zerogpu", {CU130: "12.0"}, False, "can see a GPU of 9.0"),
        ("zerogpu", {CU130: "8.0", "torch-universal": ""}, False, "built for 8.0"),
        ("zerogpu", {"torch214-cxx11-cu130-x86_64-linux": "9.0 12.0"}, False, "torch 2.8 to 2.13"),
        ("zerogpu", {"torch-cuda": ""}, True, "no GPU code"),
        ("a10g", {"torch27-cxx11-cu118-x86_64-linux": "8.0"}, True, "machine code for 8.6"),
        ("t4", {CU130: "8.0+PTX"}, False, "the GPU is 7.5"),
        ("h100", {CU130.replace("x86_64", "aarch64"): "9.0"}, False, "x86_64 Linux"),
        ("h100", {"torch-stable-abi210-cpu-x86_64-linux": ""}, False, "a CUDA build of torch"),
    ],
)
def test_verdicts(hardware, variants, runs, words):
    checked = report(hardware, variants)
    assert checked.passed == runs
    assert words in checked.fits[0].detail


def test_the_variant_that_the_client_picks_is_the_one_that_counts():
    older = "torch-stable-abi210-cu126-x86_64-linux"
    checked = report("zerogpu", {older: "9.0+PTX", CU128: "9.0", CU130: "9.0 12.0"})
    assert [(fit.variant, fit.runs, fit.versions) for fit in checked.fits] == [
        (CU130, True, "CUDA 13.0, torch 2.10 to 2.13"),
        (CU128, False, "CUDA 12.8, torch 2.10 or 2.11"),
    ]


def test_the_client_prefers_a_name_without_an_abi_tag_to_a_newer_cuda():
    untagged, tagged = "torch211-cu126-x86_64-linux", "torch211-cxx11-cu128-x86_64-linux"
    checked = report("zerogpu", {tagged: "9.0 12.0", untagged: "9.0"})
    assert [(fit.variant, fit.runs) for fit in checked.fits] == [(untagged, False)]


def test_the_variants_named_are_those_that_the_installed_client_picks():
    frameworks = ["torch210", "torch210-cxx11", "torch211", "torch211-cxx11", "torch211-cxx98"]
    frameworks += ["torch-stable-abi29", "torch-stable-abi211"]
    names = [f"{a}-{b}-x86_64-linux" for a in frameworks for b in ("cpu", "cu126", "cu128", "cu130")]
    names += ["torch-cuda", "torch-universal", "sdk", "sdk-cuda"]
    (zerogpu,) = find_hardware(["zerogpu"])
    rng = random.Random(0)
    for _ in range(60):
        release = rng.sample(names, rng.randint(1, 6))
        picks = set()
        for torch in zerogpu.torch:
            for cuda in set(load_matrix().torch[torch]).intersection(zerogpu.cuda):
                backend = backends.CUDA(Version(str(cuda)))
                parsed = list(map(client.parse_variant, release))
                accepted, _ = client._resolve_variant_for_system(
                    parsed, backend, "x86_64", "linux", Version(str(torch)), True, None
                )
                picks.update(each.variant_str for each in accepted[:1])
        named = {fit.variant for fit in report("zerogpu", dict.fromkeys(release, "9.0 12.0")).fits}
        assert named == (picks or {""}), release


def test_a_variant_with_an_error_runs_nowhere():
    assert report("h100", {CU130: "9.0"}, [Finding("digest", "", "differs")]).unserved == ["h100"]
