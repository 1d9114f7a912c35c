import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.findings import assert_only, forbid_listing
from support.python_kernel import write_variant

import hubkernels
from hubkernels.audit.policy import torch_c_interface
from hubkernels.binaries.cxx_names import qualified_name, readable
from hubkernels.errors import CheckError, UsageError
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.gpus import supported_gpus
from hubkernels.targets.matrix import load_matrix


def variant(root, folder="torch-cpu", source="", **metadata):
    return write_variant(root / "build" / folder, {"__init__.py": source, "data.json": "1"}, **metadata)


def check(folder):
    (report,) = hubkernels.check(folder).variants
    return report


def test_a_project_its_build_folder_and_a_variant_are_all_targets(tmp_path, capsys):
    folder = variant(tmp_path)
    (tmp_path / "build" / "lib.linux-x86_64").mkdir()
    (folder / "__pycache__").mkdir()
    (folder / "__pycache__" / "__init__.cpython-311.pyc").write_text("")
    for target in tmp_path, folder.parent, folder:
        assert (check(target).name, check(target).findings) == ("torch-cpu", [])
    assert capsys.readouterr() == ("", "")


def test_a_project_that_is_not_built_is_refused(tmp_path):
    (tmp_path / "build.toml").touch()
    (tmp_path / "torch-ext").mkdir()  # It looks like the name of a variant.
    with pytest.raises(UsageError, match="hubkernels build"):
        hubkernels.check(tmp_path)


@pytest.mark.parametrize(
    ("change", "rule", "words"),
    [
        (lambda folder: (folder / "data.json").write_text("2"), "digest", "data.json: differs"),
        (
            lambda folder: (folder / "data.json").unlink(),
            "digest",
            "data.json: is in the digest, but missing",
        ),
        (lambda folder: (folder / "extra").write_text(""), "digest", "extra: is not in the digest"),
        (lambda folder: (folder / "metadata.json").unlink(), "layout", "metadata.json: is missing"),
        (lambda folder: (folder / "metadata.json").write_text("[" * 100_000), "metadata", "refuses"),
        (lambda folder: folder.rename(folder.with_name("my_build")), "layout", "no client picks"),
    ],
)
def test_changed_files(tmp_path, change, rule, words):
    change(variant(tmp_path))
    assert_only(check(tmp_path), rule, words)


@pytest.mark.parametrize(
    ("metadata", "rule", "words"),
    [
        ({"digest": None}, "digest", "no digest"),
        ({"version": "1"}, "metadata", "refuses"),
        ({"name": "Bad_Name"}, "metadata", "refuses"),
        ({"id": "a-b"}, "metadata", "not a Python name"),
        ({"backend": "cuda"}, "metadata", "backend is cuda"),
        ({"python-depends": ["nvidia-cutlass-dsl"]}, "metadata", "nvidia-cutlass-dsl"),
    ],
)
def test_wrong_metadata(tmp_path, metadata, rule, words):
    variant(tmp_path, **metadata)
    assert_only(check(tmp_path), rule, words)


@pytest.mark.parametrize("name", ["sdk", "sdk-cpu", "sdk-cpython-3.9-abi3-x86_64-linux"])
def test_an_sdk_has_a_valid_name(tmp_path, name):
    variant(tmp_path, name)
    assert check(tmp_path).findings == []


def test_an_unreadable_folder_is_named(tmp_path, monkeypatch):
    folder = variant(tmp_path)
    (folder / "hidden").mkdir()
    (folder / "hidden" / "unlisted.py").touch()
    forbid_listing(monkeypatch, folder / "hidden")
    assert_only(check(tmp_path), "layout", "hidden cannot be read: Permission denied")
    forbid_listing(monkeypatch, folder.parent)
    with pytest.raises(UsageError, match="build: Permission denied"):
        check(tmp_path)


def test_a_variant_needs_its_package(tmp_path):
    assert_only(check(write_variant(tmp_path / "torch-cpu", {"op.py": ""})), "layout", "__init__.py")


def test_the_error_groups_variants_bounds_its_list_and_escapes_names(tmp_path):
    for name, backend in ("torch-cpu", "cpu"), ("torch-cuda", "cuda"):
        folder = variant(tmp_path, name, backend=backend)
        for number in range(20):
            (folder / f"\x1b[2J{number}").write_text("")
    with pytest.raises(CheckError) as raised:
        hubkernels.check(tmp_path).raise_for_errors()
    message = str(raised.value)
    assert "torch-cpu\ntorch-cuda\n" in message
    assert "and 12 more" in message
    assert "\x1b" not in message


def test_strict_counts_warnings(tmp_path):
    variant(tmp_path, source="import scipy")
    assert hubkernels.check(tmp_path).passed
    assert not hubkernels.check(tmp_path, strict=True).passed


@pytest.mark.parametrize(
    ("archs", "machine", "expected"),
    [
        ("9.0a+PTX", "x86_64", ["Hopper (H100, H200)"]),
        ("12.0", "aarch64", ["Blackwell (RTX 50, RTX PRO 6000, DGX Spark)"]),
        ("10.0f", "x86_64", ["Blackwell (B200, B300)"]),
        ("10.0+PTX", "x86_64", ["Blackwell (B200, B300)", "through PTX (RTX 50, RTX PRO 6000, later GPUs)"]),
    ],
)
def test_gpu_names(archs, machine, expected):
    assert supported_gpus([Architecture.parse(archs)], machine) == expected


def test_the_table_of_torchs_c_interface_covers_the_matrix():
    assert set(torch_c_interface()) == set(load_matrix().torch), "run scripts/refresh_torch_abi.py"


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [
        ("_ZNK2at10TensorBase8data_ptrIfEEPT_v", "at TensorBase data_ptr"),
        ("_Z4reluRN2at6TensorE", "relu"),
        ("_ZGVZN4mine5callsEvE5count", "mine calls"),
        ("_ZSt4cout", "std cout"),
        ("_ZThn8_N5torch8autograd4NodeD1Ev", "torch autograd Node"),
        ("memcpy", ""),
    ],
)
def test_qualified_names(symbol, expected):
    assert qualified_name(symbol) == expected.split()


@given(st.text("NZKSTV0123456789at_").map("_Z".__add__))
def test_any_symbol_stays_in_its_readable_form(symbol):
    assert symbol in readable(symbol)
