"""Variant names and the prediction of the client's choice, against the installed client."""

import itertools
import random
from dataclasses import replace

import pytest
from kernels._internals import backends
from kernels._internals import variants as client
from packaging.version import Version as ClientVersion

from hubkernels.release.choice import Installation, displaces, predict_choice
from hubkernels.release.variant import Variant
from hubkernels.targets.machine import this_machine
from hubkernels.targets.version import Version

# Every combination of these parts is tried as a name. Most are not valid.
FRAMEWORKS = """torch210 torch211 torch211-cxx11 torch211-cxx98 torch29-cxx11 torch-2.11 torch-2.11-cxx11
    torch-stable-abi29 torch-stable-abi210 torch-stable-abi-2.10 torch-stable-abi-2.11
    torch-stable-abi210-cxx11 tvm-ffi01 tvm-ffi-0.1 tvm-ffi-0.2 torch mlx sdk jax torch2"""
BACKENDS = """cpu cpu1 metal neuron tpu cuda cu cu126 cu128 cu130 cuda128 cuda-12.6 cuda-12.8 cu-12.8
    cuda-13.0 rocm rocm63 rocm71 rocm714 rocm100 rocm-7.14 xpu xpu20251 xpu-2025.2 cann cann81 universal vk"""
PYTHONS = "cpython-3.9-abi3 cpython-3.12-abi3 cpython-3.15-abi3t cpython-3.12-abi3t cpython-3.9-cp39"
SYSTEMS = ["x86_64-linux", "aarch64-linux", "aarch64-darwin", "ppc64le-freebsd", "linux"]
NAMES = [
    "-".join(filter(None, parts))
    for parts in itertools.product(
        FRAMEWORKS.split(), ["", *BACKENDS.split()], ["", *PYTHONS.split()], ["", *SYSTEMS]
    )
]
VARIANTS = [variant for variant in map(Variant.named, NAMES) if variant]
INSTALLED = {
    "cpu": [None],
    "metal": [None],
    "neuron": [None],
    "tpu": [None],
    "cuda": ["12.6", "12.8", "12.9", "13.0", "11.8"],
    "rocm": ["6.3", "7.2", "7.14", "10.0"],
    "xpu": ["2025.1", "2025.2"],
    "cann": ["8.1", "8.2"],
}


def any_installation(rng):
    backend = rng.choice([*INSTALLED, "cuda", "cuda", "cuda", "rocm"])
    version = rng.choice(INSTALLED[backend])
    return Installation(
        rng.choice([None, Version(2, 9), Version(2, 10), Version(2, 11), Version(2, 11), Version(2, 12)]),
        backend,
        version and Version.parse(version),
        *rng.choice(SYSTEMS[:4]).split("-"),
        python=Version(3, rng.choice([9, 12, 15, 15])),
        free_threaded=rng.random() < 0.2,
        cxx11_abi=rng.random() < 0.7,
        tvm_ffi=rng.choice([None, Version(0, 1), Version(0, 2)]),
        has_mlx=rng.random() < 0.5,
    )


def clients_choice(parsed, here):
    """The names that the client accepts, best first."""

    def theirs(version):
        return version and ClientVersion(str(version))

    backend = [here.backend, str(here.backend_version)] if here.backend_version else [here.backend]
    accepted, _ = client._resolve_variant_for_system(
        parsed,
        backends.parse_backend(backend, legacy=False),
        here.machine,
        here.os,
        theirs(here.torch),
        here.cxx11_abi if here.os == "linux" else None,
        theirs(here.tvm_ffi),
        macos_version=ClientVersion("26.0"),
        python_version=theirs(here.python),
        free_threaded=here.free_threaded,
        has_mlx=here.has_mlx,
    )
    return [each.variant_str for each in accepted]


@pytest.fixture(scope="module")
def parsed():
    """Every name that the client can parse."""
    found = {}
    for name in NAMES:
        try:
            variant = client.parse_variant(name)
        except ValueError:
            continue
        if variant.variant_str == name:  # Otherwise it looks for the files in another folder.
            found[name] = variant
    return found


def test_we_take_no_name_that_the_client_refuses(parsed):
    assert 1000 < len(VARIANTS) < len(NAMES) / 10
    assert [each.name for each in VARIANTS if each.name not in parsed] == []


def test_the_client_loads_the_same_names_in_the_same_order(parsed):
    rng, seen = random.Random(0), set()
    ours = {each.name: each for each in VARIANTS}
    for _ in range(150):
        here = any_installation(rng)
        names = rng.sample(sorted(parsed), len(parsed))  # Both keep the given order among equals.
        expected = clients_choice([parsed[name] for name in names], here)
        predicted = predict_choice([ours[name] for name in names if name in ours], here)
        assert [each.name for each in predicted] == expected, here
        seen.update(expected)
    assert len(seen) > len(VARIANTS) / 3
    assert {"sdk", "sdk-cuda", "sdk-cuda-12.8-cpython-3.12-abi3-x86_64-linux"} <= seen


def test_this_machine_is_seen_as_the_client_sees_it(parsed):
    expected, _ = client.resolve_variants([parsed[each.name] for each in VARIANTS])
    predicted = predict_choice(VARIANTS, Installation.of(this_machine()))
    assert [each.name for each in predicted] == [each.variant_str for each in expected] != []


def test_a_variant_displaces_another_if_the_client_ever_prefers_it(parsed):
    rng = random.Random(1)
    for _ in range(200):
        here = any_installation(rng)
        accepted = [each for each in VARIANTS if here.accepts(each)]
        for _ in range(20):
            new, old = rng.choices(accepted, k=2)
            first = clients_choice([parsed[new.name], parsed[old.name]], here)[0]
            assert displaces(new, old) == (first == new.name), (new, old)


@pytest.mark.parametrize(
    "other",
    ["torch210-cu128-x86_64-linux", "torch211-cu130-x86_64-linux", "torch211-cu128-aarch64-linux"],
)
def test_variants_for_different_installations_displace_nothing(other):
    first, second = Variant.parse("torch211-cu128-x86_64-linux"), Variant.parse(other)
    assert not displaces(first, second) and not displaces(second, first)


def test_a_name_without_an_abi_tag_beats_a_newer_cuda():
    names = ["torch211-cxx11-cu128-x86_64-linux", "torch211-cu126-x86_64-linux"]
    here = Installation(Version(2, 11), "cuda", Version(12, 8))
    assert predict_choice(map(Variant.parse, names), here)[0].name == names[1]
    assert predict_choice(map(Variant.parse, names), replace(here, torch=Version(2, 12))) == []
