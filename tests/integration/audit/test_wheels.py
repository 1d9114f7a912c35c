import base64
import errno
import hashlib
import tempfile
import zipfile

import pytest
from support.findings import assert_only
from support.python_kernel import write_variant

import hubkernels
from hubkernels.binaries.wheel import read_wheel
from hubkernels.errors import CheckError, UsageError
from hubkernels.sources.runtime import Runtime
from hubkernels.spaces.fit import outlives_torch
from hubkernels.targets.version import Version
from hubkernels.toolchain import torch as torch_toolchain

NAME = "op-1.0+cu128torch2.11-cp312-cp312-manylinux_2_28_x86_64.whl"
EXTENSION = "op/_C.cpython-312-x86_64-linux-gnu.so"
ERROR_CLASS = "_ZTVN3c105ErrorE"


@pytest.fixture(autouse=True)
def tiny_torch(monkeypatch):
    """Only torch 2.11 exports anything."""
    monkeypatch.setattr(
        torch_toolchain, "exported_symbols", lambda torch, *_: {ERROR_CLASS} if torch == (2, 11) else set()
    )


@pytest.fixture
def wheel(tmp_path):
    def write(files, name=NAME, requires=("torch>=2.5", "torch==2.11.*"), unrecorded=None):
        files = files | {
            "op-1.0.dist-info/METADATA": "".join(f"Requires-Dist: {r}\r\n" for r in requires).encode()
        }
        hashes = {
            path: base64.urlsafe_b64encode(hashlib.sha256(data).digest()) for path, data in files.items()
        }
        record = "".join(f"{path},sha256={value.decode().rstrip('=')},1\n" for path, value in hashes.items())
        files["op-1.0.dist-info/RECORD"] = record + "op-1.0.dist-info/RECORD,,\n"
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for path, data in (files | (unrecorded or {})).items():
                archive.writestr(path, data)
        return tmp_path / name

    return write


@pytest.fixture(scope="module")
def extension(library):
    return library(uses=["PyFrame_GetBack", ERROR_CLASS], needs=["libtorch_python.so", "libc10.so"])


def check(file):
    return hubkernels.check(file).variants[0]


def test_an_extension_for_one_python_and_one_torch(wheel, extension):
    assert check(wheel({EXTENSION: extension})).findings == []
    assert check(wheel({EXTENSION: extension}, requires=["torch==2.11.0+cu128"])).findings == []


@pytest.mark.parametrize(
    ("tags", "file", "rule", "words"),
    [
        ("cp312-abi3-manylinux_2_28_x86_64", "op/_C.abi3.so", "python-api", "PyFrame_GetBack"),
        ("cp311-cp311-manylinux_2_28_x86_64", EXTENSION, "python-api", "only Python 3.12"),
        ("cp312-cp312-manylinux_2_28_aarch64", EXTENSION, "binary", "is for x86_64"),
    ],
)
def test_false_tags(wheel, extension, tags, file, rule, words):
    assert_only(check(wheel({file: extension}, f"op-1.0-{tags}.whl")), rule, words)


def test_false_platforms(wheel, library):
    files = {"op/lib.so": library(uses=["getrandom"])}
    assert_only(check(wheel(files, "op-1-py3-none-manylinux2014_x86_64.whl")), "wheel", "GLIBC_2.25", "2.17")
    assert not check(wheel(files, "op-1-py3-none-any.whl")).passed


def test_the_torch_requirement_must_be_true(wheel, extension, library):
    files, plain = {EXTENSION: extension}, "op-1.0-cp312-cp312-linux_x86_64.whl"
    assert_only(check(wheel(files, plain, ["torch>=2.5"])), "wheel", "torch>=2.5", "one release")
    assert_only(check(wheel(files, plain, ["torch~=2.9.0"])), "torch-symbols", "torch 2.9 lacks c10::Error")
    assert_only(check(wheel(files, requires=["torch"])), "wheel", "one release", severity="warning")
    assert_only(check(wheel(files, requires=["torch==2.10.*"])), "wheel", "leaves out 2.11")
    stable = {EXTENSION: library(uses=["torch_parallel_for"])}
    assert check(wheel(stable, plain, ["torch>=2.10"])).findings == []
    assert_only(check(wheel(stable, plain, ["torch>=2.9"])), "torch-symbols", "torch_parallel_for")


def test_damaged_wheels(wheel, tmp_path):
    assert_only(check(wheel({"op/a.py": b"1"}, unrecorded={"op/a.py": b"2"})), "wheel", "op/a.py: differs")
    assert_only(check(wheel({}, unrecorded={"more.py": b""})), "wheel", "more.py: has no hash")
    assert_only(check(wheel({"../outside.so": b""})), "wheel", "../outside.so lies outside")
    assert_only(check(wheel({EXTENSION: b"garbage"})), "binary", EXTENSION)
    (tmp_path / NAME).write_bytes(wheel({}).read_bytes()[:-30])
    assert_only(check(tmp_path / NAME), "wheel", "cannot be read")
    for file in (tmp_path / NAME).rename(tmp_path / "renamed.whl"), tmp_path / NAME:
        with pytest.raises(UsageError):
            check(file)


def test_a_wheel_in_the_home_of_an_unknown_user_does_not_exist():
    with pytest.raises(UsageError, match="does not exist"):
        check(f"~no-such-user/{NAME}")


def test_a_wheel_that_names_no_torch_still_needs_its_device_link(wheel, library):
    files = {"op/_C.so": library(uses=["__cudaRegisterLinkedBinary_1", ERROR_CLASS])}
    report = check(wheel(files, "op-1.0-cp312-cp312-linux_x86_64.whl", requires=[]))
    assert "device-link" in {each.rule for each in report.findings}


def test_a_full_temporary_folder_is_no_fault_of_the_wheel(wheel, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    file = wheel({"op/a.py": b"1"})
    for owner, name in (zipfile.ZipFile, "extractall"), (tempfile, "mkdtemp"):
        monkeypatch.setattr(owner, name, full)
        with pytest.raises(UsageError, match=r"No space left(?s:.*)TMPDIR"):
            check(file)


def test_packed_variants_are_checked_as_a_release(wheel, tmp_path):
    folder = write_variant(tmp_path / "torch-cuda", {"__init__.py": "import tiny_op"}, backend="cuda")
    files = {f"tiny_op/build/torch-cuda/{path.name}": path.read_bytes() for path in folder.iterdir()}
    own, packed = hubkernels.check(wheel(files, "op-1-py3-none-any.whl")).variants
    assert own.findings == []
    assert_only(packed, "imports", "tiny_op")


def test_a_wheel_for_8_0_alone_does_not_run_on_zerogpu(wheel, ampere):
    file = wheel({EXTENSION: ampere}, NAME.replace("cu128", "cu130"))
    assert hubkernels.check(file, hardware=["a100", "l4"]).passed
    with pytest.raises(CheckError, match=r"the GPU is 12\.0, and it is built for 8\.0\n.*--for zerogpu"):
        hubkernels.check(file, hardware=["zerogpu", "a100"]).raise_for_errors()


def test_zerogpu_needs_its_python_too(wheel, gpu_library):
    files = {"op/_C.so": gpu_library("12.8", "sm_120")}
    (fit,) = hubkernels.check(wheel(files), hardware=["zerogpu"]).fits
    assert (fit.runs, fit.versions, fit.detail) == (True, "CUDA 12.8, torch 2.11", "machine code for 12.0")
    (fit,) = hubkernels.check(wheel(files, NAME.replace("cp312", "cp311")), hardware=["zerogpu"]).fits
    assert not fit.runs
    assert "Python 3.10 or 3.12" in fit.detail


@pytest.mark.parametrize(
    ("symbol", "requires", "takes_later"),
    [
        ("torch_parallel_for", ["torch>=2.10", "torch==2.10.*; python_version < '3.12'"], True),
        ("torch_parallel_for", ["torch>=2.10", "torch==2.11.*; python_version >= '3.12'"], False),
        ("THPVariable_Wrap", ["torch>=2.10"], False),
    ],
)
def test_check_and_space_agree_on_which_torch_a_wheel_serves(wheel, library, symbol, requires, takes_later):
    binary = library(uses=[symbol], needs=["libtorch_cpu.so"])
    file = wheel({EXTENSION: binary}, "op-1.0-cp312-cp312-linux_x86_64.whl", requires)
    runtime = Runtime((), Version(3, 12), Version(2, 11), None, True, True)
    assert check(file).promise.stable_abi == outlives_torch(read_wheel(file), runtime) == takes_later
