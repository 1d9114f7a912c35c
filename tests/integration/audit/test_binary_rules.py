import struct
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.findings import assert_only

from hubkernels.binaries.elf import read_library
from hubkernels.toolchain import torch as torch_toolchain

CUDA_13 = "torch-stable-abi210-cu130-x86_64-linux"
WAIT = "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"  # Got a new version in gcc 12.
GOOD = ["memcpy", "_Znwm", "PyModule_Create2", "aoti_torch_get_dim", "torch_parallel_for"]
STATIC = "namespace mine { inline int calls() { static int n; return n++; } } auto f = mine::calls;"


@pytest.fixture(scope="module")
def good(library):
    return library(uses=GOOD)


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setattr(torch_toolchain, "exported_symbols", lambda *_: pytest.fail("it asked for a wheel"))


@pytest.fixture
def installed_torch(monkeypatch, no_download):
    """The exports of the installed torch stand in for those of a wheel."""
    exports = read_library(Path(torch.__file__).parent / "lib" / "libc10.so").exports
    monkeypatch.setattr(torch_toolchain, "exported_symbols", lambda *_: exports)


def without_sections(binary):
    return binary[:40] + bytes(8) + binary[48:60] + bytes(4) + binary[64:]


def test_a_portable_library_has_no_finding(check, good):
    assert check(good).findings == []


@pytest.mark.parametrize("strip", [bytes, without_sections])
def test_a_new_symbol_version_is_named(check, library, strip):
    report = check(strip(library(uses=[WAIT])))
    assert_only(report, "symbol-versions", "std::condition_variable::wait", WAIT, "GLIBCXX_3.4.30")


@pytest.mark.parametrize("version", ["GLIBC_2.34", "GLIBC_2.28.1", "GLIBC_PRIVATE", "GOMP_5.1"])
def test_other_families_and_unnumbered_versions(check, library, tmp_path, version):
    (tmp_path / "map").write_text(f"{version} {{ newer; }};")
    flags = f"-Wl,--version-script={tmp_path / 'map'}", "-Wl,-soname,libm.so.6"
    (tmp_path / "m.so").write_bytes(library('extern "C" void newer() {}', *flags, needs=[]))
    assert_only(check(library("", tmp_path / "m.so", uses=["newer"])), "symbol-versions", "newer", version)


@pytest.mark.parametrize(
    ("variant", "needed", "allowed"),
    [
        (CUDA_13, "libcuda.so.1", True),
        (CUDA_13, "libcublas.so.13", True),
        (CUDA_13, "libgomp.so.1", True),
        (CUDA_13, "libcublas.so.12", False),
        (CUDA_13, "libopenblas.so.0", False),
        ("torch-stable-abi210-cpu-x86_64-linux", "libtorch_cuda.so", False),
    ],
)
def test_needed_libraries_follow_the_variant(check, library, variant, needed, allowed):
    report = check(library(needs=[needed]), variant)
    if allowed:
        assert report.findings == []
    else:
        assert_only(report, "needed-libraries", needed)


def test_torch_must_be_listed_as_needed(check, library):
    assert_only(check(library(uses=["aoti_torch_get_dim"], needs=[])), "needed-libraries", "uses torch")


def test_a_shipped_library_counts_only_with_a_path_to_it(check, library):
    files = {"lib/libhelper.so": library('extern "C" void help() {}', needs=[])}
    options = {"uses": ["help"], "needs": ["libhelper.so"]}
    assert check(library("", "-Wl,-rpath,$ORIGIN/lib", **options), files=files).findings == []
    lost = check(library(**options), files=files)
    assert {each.rule for each in lost.findings} == {"needed-libraries", "undefined-symbols"}


@pytest.mark.parametrize("path", ["/opt/conda/lib", "$ORIGIN/../lib", "lib", "$ORIGINAL"])
@pytest.mark.parametrize("tag", ["--enable-new-dtags", "--disable-new-dtags"])
def test_a_search_path_outside_the_variant(check, library, path, tag):
    assert_only(check(library("", f"-Wl,{tag},-rpath,$ORIGIN:{path}", needs=[])), "rpath", repr(path))


def test_python_limited_api(check, library):
    assert_only(check(library(uses=["PyFrame_GetBack"])), "python-api", "PyFrame_GetBack", "limited API")
    assert_only(check(library(uses=["PyType_GetName"])), "python-api", "PyType_GetName", "3.11")
    assert_only(check(library(needs=["libpython3.11.so.1.0"])), "python-api", "libpython3.11")


def test_a_stable_abi_symbol_must_be_as_old_as_the_promise(check, good):
    report = check(good, "torch-stable-abi29-cpu-x86_64-linux")
    assert_only(report, "torch-symbols", "torch_parallel_for", "torch 2.9,")
    assert check(good, "torch-stable-abi299-cpu-x86_64-linux").findings == []


@pytest.mark.parametrize(
    ("symbol", "words"),
    [
        ("_ZN2at4_ops4relu4callERKNS_6TensorE", "at::_ops::relu::call"),
        ("_ZTVN3c105ErrorE", "c10::Error"),
        ("aoti_torch_invented", "is not in torch 2.10"),
        ("aoti_torch_get_current_cuda_stream", "a CPU build"),
    ],
)
def test_symbols_outside_the_stable_abi(check, library, symbol, words):
    assert_only(check(library(uses=[symbol])), "torch-symbols", symbol, words)


def test_aten_symbols_are_looked_up_in_that_torch(check, library, installed_torch):
    report = check(
        library(uses=["_ZTVN3c105ErrorE", "_ZN3c108inventedEv"]), "torch213-cxx11-cpu-x86_64-linux"
    )
    assert_only(report, "torch-symbols", "torch 2.13 lacks c10::invented")
    assert len(report.findings) == 1


def test_a_function_that_no_source_defines(check, library):
    assert_only(check(library(uses=["_Z11launch_reluPf"])), "undefined-symbols", "launch_relu")
    assert_only(check(library(uses=["cuInit"]), CUDA_13), "undefined-symbols", "cuInit")
    assert check(library(uses=["cuInit"], needs=["libcuda.so.1"]), CUDA_13).findings == []
    assert check(library("[[gnu::weak]] void optional(); void f() { optional(); }")).findings == []


@pytest.mark.parametrize(
    "symbol",
    ["__cudaRegisterLinkedBinary_3f2a_4_k_cu_9c", "__cudaRegisterAll", "__fatbinwrap_3f2a", "__cudaInvented"],
)
@pytest.mark.parametrize("needed", ["libtorch.so", "libtorch_cuda.so", "libcudart.so.13"])
def test_what_only_looks_like_the_cuda_runtime(check, library, symbol, needed):
    report = check(library(uses=[symbol, "__cudaRegisterFatBinary", "cudaMalloc"], needs=[needed]), CUDA_13)
    assert [(each.severity, symbol in each.message) for each in report.findings] == [("error", True)]


def test_a_compiled_sdk_is_checked_too(check, library):
    name = "sdk-cuda-13.0-cpython-3.9-abi3-x86_64-linux"
    assert check(library(uses=["cuInit"], needs=["libcuda.so.1"]), name).findings == []
    assert_only(check(library(uses=["_Z6launchv"], needs=[]), name), "undefined-symbols", "launch")


def test_a_part_of_libstdcxx_that_torch_happens_to_export(check, library):
    binary = library("", "-nostdlib++", uses=["_ZSt28__throw_bad_array_new_lengthv"])
    assert_only(check(binary), "undefined-symbols", "counts on torch", severity="warning")


def test_unique_symbols(check, library):
    assert_only(check(library(STATIC)), "unique-symbols", "mine::calls")
    assert check(library(STATIC, "-fno-gnu-unique")).findings == []
    assert check(library(STATIC.replace("mine", "std"))).findings == []


def test_an_executable_stack(check, library):
    assert_only(check(library("", "-Wl,-z,execstack")), "binary", "executable stack")


def test_the_machine_must_be_the_variants(check, good):
    arm, name = good[:18] + struct.pack("<H", 183) + good[20:], "torch-stable-abi210-cpu-aarch64-linux"
    assert check(arm, name).findings == []
    assert_only(check(arm), "binary", "is for aarch64")
    assert_only(check(good, name), "binary", "is for x86_64")


def test_what_cannot_be_checked_is_a_warning(check, library):
    rocm = check(library(uses=["_ZN3c103hip4syncEv"]), "torch213-cxx11-rocm71-x86_64-linux")
    assert_only(rocm, "torch-symbols", "not checked", severity="warning")
    old = check(library(uses=["_ZTVN3c105ErrorE"]), "torch26-cxx98-cpu-x86_64-linux")
    assert_only(old, "torch-symbols", "not checked", severity="warning")
    metal = "torch213-metal-aarch64-darwin"
    assert_only(check(b"\xcf\xfa\xed\xfe" + bytes(60), metal), "binary", "Mach-O", severity="warning")
    assert_only(check(b"garbage", metal), "binary", "not a Mach-O")


@pytest.mark.parametrize(
    "content", [b"", b"\x7fELF", b"\x7fELF" + b"\xff" * 4096, b"version https://git-lfs"]
)
def test_garbage_gets_a_finding(check, content):
    assert_only(check(content), "binary", "_op.abi3.so")


def test_every_truncation_gets_a_finding(check, good):
    for length in [*range(1, len(good), 397), len(good) - 1]:
        assert_only(check(good[:length]), "binary")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_damage_anywhere_in_the_tables_never_raises(check, good, data):
    damaged = bytearray(good)
    places = st.integers(0, 2000) | st.integers(len(good) - 5000, len(good) - 1)
    for place, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), min_size=5, max_size=40)):
        damaged[place] = value
    assert {each.file for each in check(bytes(damaged)).findings} <= {"_op.abi3.so"}
