import pytest
import tomli
from hypothesis import given
from hypothesis import strategies as st

from hubkernels.errors import UsageError
from hubkernels.paths import DATA
from hubkernels.project.manifest import Manifest
from hubkernels.project.selection import select
from hubkernels.project.settings import Settings
from hubkernels.release.variant import Variant
from hubkernels.targets.architecture import Architecture, fit_architectures
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.processors import MACHINES
from hubkernels.targets.version import Version
from hubkernels.toolchain.wheels import locked_wheel

MATRIX = load_matrix()
STABLE = '[torch]\nstable-abi = "2.10"\n'


def section(backend="cuda", name="main", **keys):
    keys = {"src": ["k.cu"], **keys}
    lines = "".join(f"{key.replace('_', '-')} = {value!r}\n" for key, value in keys.items())
    return f'[kernel.{name}]\nbackend = "{backend}"\ndepends = []\n{lines}'


def selection(tables, backends=("cuda",), **flags):
    text = f'[general]\nname = "op"\nbackends = {list(backends)}\n{tables}'
    return select(Manifest.model_validate(tomli.loads(text)), Settings(abi="aten").override(**flags), MATRIX)


def names(chosen):
    return [target.variant.name.removesuffix("-x86_64-linux") for target in chosen.targets]


def archs(chosen):
    return {str(t.variant.backend_version): " ".join(map(str, t.archs)) for t in chosen.targets}


def test_aten_gets_every_torch_with_its_own_cuda_versions():
    found = {
        (t.variant.framework_version, t.variant.backend_version)
        for t in selection("[torch]\n" + section()).targets
    }
    assert found == {(torch, cuda) for torch, versions in MATRIX.torch.items() for cuda in versions}


def test_bounds_are_inclusive():
    tables = '[general.cuda]\nminver = "12.8"\nmaxver = "13"\n[torch]\nminver = "2.11"\nmaxver = "2.12"\n'
    assert names(selection(tables + section())) == [
        "torch211-cxx11-cu128",
        "torch211-cxx11-cu130",
        "torch212-cxx11-cu130",
    ]


def test_a_stable_abi_can_be_for_one_backend():
    tables = '[torch]\nstable-abi = { cuda = "2.10" }\n' + section() + section("cpu", "host")
    assert names(selection(tables, ["cpu", "cuda"], torch=["2.13"], cuda=["13.2"])) == [
        "torch213-cxx11-cpu",
        "torch-stable-abi210-cu132",
    ]


def test_a_stable_abi_gets_the_toolkit_at_its_lower_bound():
    assert list(archs(selection('[general.cuda]\nminver = "12.9"\n' + STABLE + section()))) == [
        "12.9",
        "13.0",
    ]


def test_a_section_waits_for_its_cuda_minver():
    chosen = selection(STABLE + section() + section(name="new", cuda_minver="12.8"))
    assert [list(target.sections) for target in chosen.targets] == [
        ["main"],
        ["main", "new"],
        ["main", "new"],
    ]


def test_other_backends_are_skipped_or_python_only():
    chosen = selection(STABLE + section("rocm") + section("metal", "apple"), ["rocm", "metal", "cpu"])
    assert names(chosen) == ["torch-cpu"]
    assert [(s.name, "hipcc" in s.reason) for s in chosen.skipped] == [("rocm", True), ("metal", False)]


def test_aarch64_comes_on_request_with_cuda_13_alone():
    chosen = selection(STABLE + section(), machines=["aarch64"])
    assert names(chosen) == ["torch-stable-abi210-cu130-aarch64-linux"]
    assert len(chosen.skipped) == 2


def test_a_torch_newer_than_the_data_takes_the_cuda_that_is_named():
    assert names(selection("[torch]\n" + section(), torch=["2.99"], cuda=["12.8"])) == [
        "torch299-cxx11-cu128"
    ]


def test_each_toolkit_takes_the_architectures_it_knows():
    chosen = selection(STABLE + section(cuda_capabilities=["6.0", "8.0", "9.0a", "10.0f", "12.0+PTX"]))
    assert archs(chosen)["12.6"] == "8.0 9.0a"
    assert archs(chosen)["13.0"] == "8.0 9.0a 10.0f 12.0+PTX"


def test_arch_narrows_and_leaves_out_toolkits_that_lack_it():
    assert (
        archs(selection(STABLE + section(cuda_capabilities=["8.0", "9.0"]), archs=["8.6"]))["13.0"] == "8.0"
    )
    chosen = selection(STABLE + section(), archs=["12.0"])
    assert archs(chosen) == {"12.8": "12.0", "13.0": "12.0"}
    assert "cu126" in chosen.skipped[0].name


def test_hardware_chooses_architectures_and_versions():
    zerogpu = selection("[torch]\n" + section(), hardware=["zerogpu"])
    assert archs(zerogpu) == {"12.8": "9.0 12.0", "13.0": "9.0 12.0"}
    assert {target.variant.framework_version.minor for target in zerogpu.targets} == set(range(8, 14))
    assert archs(selection(STABLE + section(), hardware=["T4"], archs=["8.0"], cuda=["12.6"])) == {
        "12.6": "7.5 8.0"
    }
    spaces = archs(selection(STABLE + section(), hardware="spaces"))
    assert (spaces["12.6"], spaces["13.0"]) == ("7.5 8.0 8.6 8.9 9.0", "7.5 8.0 8.6 8.9 9.0 12.0")


def test_arch_can_add_ptx():
    chosen = selection(STABLE + section(cuda_capabilities=["7.5", "8.0"]), archs=["7.5", "8.6+PTX"])
    assert archs(chosen)["13.0"] == "7.5 8.0+PTX"


def test_a_section_of_host_code_adds_no_architecture():
    tables = STABLE + section(cuda_capabilities=["9.0"]) + section(name="host", src=["k.cpp"])
    assert set(archs(selection(tables)).values()) == {"9.0"}


def test_the_universal_variant_comes_on_request():
    assert names(selection(STABLE + section("cpu"), ["cpu"], universal=True))[-1] == "torch-universal"


def test_a_section_for_another_gpu_is_still_linked_in():
    chosen = selection(STABLE + section() + section(name="hopper", cuda_capabilities=["9.0a"]), archs=["8.0"])
    assert archs(chosen)["13.0"] == "8.0 9.0a"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"only": ["cpu"]}, "The variants are: torch-stable-abi210-cu126"),
        ({"hardware": ["zero-gpu"]}, 'Did you mean "zerogpu"'),
        ({"cuda": ["11.8"]}, "Choose from 12.6"),
        ({"torch": ["2.1"]}, "too old"),
        ({"archs": ["9.5"]}, "No toolkit knows"),
    ],
)
def test_a_request_that_cannot_be_met_lists_the_choices(flags, expected):
    with pytest.raises(UsageError, match=expected):
        selection(STABLE + section(), **flags)


@given(st.integers(1, 40))
def test_shards_split_the_matrix_evenly(parts):
    whole = selection("[torch]\n" + section())
    pieces = [whole.shard(f"{part}/{parts}").targets for part in range(1, parts + 1)]
    assert sum(pieces, ()) == whole.targets
    assert max(map(len, pieces)) - min(map(len, pieces)) <= 1


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "a/b", ""])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(UsageError, match="I/N"):
        selection(STABLE + section()).shard(text)


CAPABILITIES = st.sampled_from(sorted(MATRIX.toolkits[Version(13, 0)].capabilities))
ARCHS = st.builds(Architecture, CAPABILITIES, st.sampled_from(["", "", "a"]), st.booleans())


@given(st.lists(ARCHS), st.lists(CAPABILITIES))
def test_narrowing_loses_no_gpu_and_invents_no_architecture(requested, gpus):
    chosen = fit_architectures(requested, gpus)
    assert set(chosen) <= set(requested)
    for gpu in gpus:
        assert any(a.runs_on(gpu) for a in chosen) == any(a.runs_on(gpu) for a in requested)


@given(ARCHS, st.sampled_from(sorted(MATRIX.torch)), st.sampled_from([None, *MATRIX.toolkits]), st.booleans())
def test_names_read_back(arch, torch, cuda, stable_abi):
    assert Architecture.parse(str(arch)) == arch
    variant = Variant.for_linux(torch, cuda, "aarch64", stable_abi=stable_abi)
    assert (variant.framework_version, variant.backend_version, variant.stable_abi) == (
        torch,
        cuda,
        stable_abi,
    )


def test_all_in_the_matrix_is_pinned():
    for torch, versions in MATRIX.torch.items():
        assert set(versions) <= MATRIX.toolkits.keys()
        assert all(len(locked_wheel("torch", str(torch), machine).sha256) == 64 for machine in MACHINES)
    for cuda, toolkit in MATRIX.toolkits.items():
        assert f"cuda-nvcc-tools-{cuda}." in (DATA / "locks" / "x86_64" / f"cuda-{cuda}.txt").read_text()
        assert "aarch64" not in toolkit.machines or locked_wheel("nvidia-cuda-runtime", str(cuda), "aarch64")
    assert not any("://" in lock.read_text() for lock in (DATA / "locks").rglob("*.*"))
