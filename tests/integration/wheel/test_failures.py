"""Builds that go wrong, loudly or quietly, and the limits on time and memory."""

import shutil
import sys
from pathlib import Path

import psutil
import pytest
from support.extensions import module, write_package
from support.projects import Recorder, write_files, write_launcher

from hubkernels import run
from hubkernels.compile import compilers
from hubkernels.errors import CompileError, HubkernelsError, ProjectError, UsageError
from hubkernels.toolchain.host import host_compiler

pytestmark = pytest.mark.slow

PROBE = """\
import subprocess, tempfile
with tempfile.NamedTemporaryFile("w", suffix=".cpp") as probe:
    assert subprocess.run(["g++", "-fno-such-flag", "-c", probe.name]).returncode
"""


def test_an_error_that_the_package_swallows_fails_the_build(tmp_path, build):
    sources = {"good.cpp": module("good"), "bad.cpp": module("bad", "undeclared")}
    root = write_package(
        tmp_path / "package",
        sources,
        extension='optional=True, extra_compile_args=["-fdiagnostics-color=always"]',
    )
    with pytest.raises(
        CompileError, match=r"(?s)bad\.cpp:6:\d+: error: .undeclared.*The package hid this error"
    ) as caught:
        build(root)
    assert "undeclared" in Path(caught.value.remedy.rpartition("Full log: ")[2]).read_text()
    assert not (tmp_path / "dist").exists()


def test_an_error_in_a_librarys_macro_is_traced_to_the_package(tmp_path, build):
    headers = write_files(tmp_path / "headers", {"library.h": "#define CALL(x) (x).absent()\n"})
    root = write_package(
        tmp_path / "package", {"native.cpp": module("native", "CALL(1)", "#include <library.h>")}
    )
    with pytest.raises(CompileError, match=r"That is reached from native\.cpp:6\."):
        build(root, cxx_flags=f"-I{headers}")


def test_a_missing_header_is_named_and_can_be_supplied_and_a_probe_may_fail(tmp_path, build):
    sources = {"native.cpp": module("native", "VALUE", "#include <third/party>")}
    root = write_package(tmp_path / "package", sources, prelude=PROBE)
    with pytest.raises(CompileError, match=r"The header third/party is not in the package.*`--include`"):
        build(root)
    headers = write_files(tmp_path / "headers", {"third/party": "#define VALUE 1\n", "stdio.h": "#error\n"})
    assert build(root, include=[headers]).path.exists()


def test_a_missing_header_shows_before_any_file_is_compiled(tmp_path, build):
    script = """\
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension
        extension = CUDAExtension("x", ["a.cu", "b.cpp", "c.cu"])
        setup(ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
    """
    files = {"setup.py": script, "a.cu": "", "b.cpp": "", "c.cu": "#include <absent.h>"}
    progress = Recorder()
    with pytest.raises(CompileError, match=r"The header absent\.h is not"):
        build(write_files(tmp_path / "package", files), archs=["8.0", "9.0"], jobs=1, progress=progress)
    assert progress.compiled == []


def test_a_binary_that_was_not_compiled_now_is_refused(tmp_path, build):
    root = write_package(tmp_path / "package", {"notes.txt": ""}, setup='package_data={"tiny": ["*.so"]}')
    shutil.copy(host_compiler().stubs / "libc10.so", root / "tiny" / "old.so")
    with pytest.raises(CompileError, match="compiled nothing"):
        build(root)


def test_a_link_that_leaves_the_package_is_refused_if_its_content_is_packed(tmp_path, build):
    outside = write_files(tmp_path / "outside", {"settings.py": "TOKEN = 1", "data/a.bin": "large"})
    root = write_package(tmp_path / "package")
    (root / "data").symlink_to(outside / "data")
    (root / "tiny/settings.py").symlink_to(outside / "settings.py")
    with pytest.raises(ProjectError, match=r"tiny/settings\.py links to a place outside the project"):
        build(root)
    assert not (tmp_path / "dist").exists()


def test_a_temporary_folder_that_cannot_be_used_is_named(tmp_path, build, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(HubkernelsError, match="gone"):
        build(write_package(tmp_path / "package"))
    with pytest.raises(HubkernelsError, match="gone"):
        run(["/bin/true"], cuda="none")


def test_a_failed_probe_is_not_blamed_for_another_failure(tmp_path, build):
    root = write_package(tmp_path / "package", prelude=f"{PROBE}raise SystemExit('set MY_SDK first')")
    with pytest.raises(CompileError, match="set MY_SDK first"):
        build(root)


def test_a_missing_library_is_named(tmp_path, build):
    root = write_package(tmp_path / "package", extension='libraries=["elsewhere"], optional=True')
    with pytest.raises(CompileError, match="The library elsewhere is not in the package"):
        build(root)


def test_a_wheel_without_its_extension_fails_with_what_the_package_said(tmp_path, build):
    root = write_package(
        tmp_path / "package", {"notes.txt": ""}, prelude="print('SDK not found, never mind')"
    )
    with pytest.raises(CompileError, match=r"no compiled extension.*\n.*SDK not found"):
        build(root)


def test_a_wheel_without_its_gpu_code_fails_unless_that_was_asked_for(tmp_path, build):
    root = write_package(tmp_path / "package", {"native.cpp": module("native"), "kernel.cu": ""})
    with pytest.raises(CompileError, match=r"(?s)no GPU code.*kept for inspection"):
        build(root)
    assert build(root, cuda="none").cuda is None


# Each of the first two files holds its memory until one of them is dead, however slow the machine is.
HOG = """
import os, pathlib, sys, time

starts = pathlib.Path(sys.argv[1])
with starts.open("a") as file:
    print(os.getpid(), file=file)
held = b"x" * (200 << 20)
time.sleep(1.2)  # The peak of a quicker job is not remembered.
while len(pids := starts.read_text().split()) < 2 or all(os.path.exists(f"/proc/{pid}") for pid in pids):
    time.sleep(0.05)
"""


def test_files_that_together_pass_the_memory_limit_are_retried_alone(tmp_path, build, monkeypatch):
    monkeypatch.setattr(compilers, "_CPU_FILE_MEMORY", 1)  # A guess that turns out wrong.
    sources = {f"{name}.cpp": module(name) for name in ("one", "two")}
    root = write_package(tmp_path / "package", sources, setup='options={"build_ext": {"parallel": 64}}')
    write_files(tmp_path, {"hog.py": HOG})
    launcher = write_launcher(tmp_path / "hog", f"{sys.executable} -IS {tmp_path}/hog.py {tmp_path}/starts")
    progress = Recorder()

    # The two links are jobs too, and may overlap. The limit leaves room for them.
    build(root, jobs=2, memory="380M", launcher=launcher, progress=progress)

    (kill,) = (note for note in progress.notes if "killed for memory" in note)
    assert kill.startswith(("one.cpp", "two.cpp"))
    assert len((tmp_path / "starts").read_text().split()) == 3
    assert any(".cpp: " in line and "MiB" in line for line in progress.activities)

    build(root, jobs=2, memory="380M", launcher="none", progress=(second := Recorder()))
    assert any("Running 1 at a time, not 2" in note for note in second.notes)  # It has learned their peaks.


def test_a_file_that_is_killed_even_alone_says_so(tmp_path, build):
    launcher = write_launcher(tmp_path / "killed", "kill -9 $$")
    with pytest.raises(CompileError, match=r"native\.cpp ran out of memory even alone"):
        build(write_package(tmp_path / "package"), launcher=launcher)


def test_the_time_limit_ends_a_compiler(tmp_path, build):
    launcher = write_launcher(tmp_path / "stuck", f"echo $$ > {tmp_path}/pid; sleep 600")
    with pytest.raises(CompileError, match=r"native\.cpp was still compiling after the time limit of 2 s"):
        build(write_package(tmp_path / "package"), launcher=launcher, time_limit=2)
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_the_time_limit_ends_a_setup_script_that_hangs(tmp_path, build, monkeypatch):
    monkeypatch.setattr("hubkernels.wheel.backend._LEAST_PATIENCE", 0)
    root = write_package(tmp_path / "package", prelude="import time; time.sleep(600)")
    with pytest.raises(CompileError, match="compiled nothing for 1 s"):
        build(root, time_limit=1)


@pytest.mark.parametrize(
    ("files", "path", "options", "error", "said"),
    [
        ({}, "absent", {}, UsageError, "does not exist"),
        ({"notes.txt": ""}, ".", {}, UsageError, "nothing that we can build"),
        ({"a.cu": "__global__ void f() {}"}, "a.cu", {}, ProjectError, "no PYBIND11_MODULE"),
        ({"a.cu": "PYBIND11_MODULE(a, m) {}"}, "a.cu", {"cuda": "none"}, UsageError, "is CUDA code"),
        ({"pyproject.toml": "[build-system"}, ".", {}, ProjectError, "pyproject.toml"),
        ({"pyproject.toml": "[build-system]\nrequires = ['>']"}, ".", {}, ProjectError, "cannot be read"),
        ({"setup.py": ""}, ".", {"include": ["absent"]}, UsageError, "is not a folder"),
        ({"setup.py": ""}, ".", {"memory": "lots"}, UsageError, "not a size"),
        ({"setup.py": ""}, ".", {"out": __file__}, UsageError, "Cannot write to"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, build, files, path, options, error, said):
    with pytest.raises(error, match=said):
        build(write_files(tmp_path / "source", files) / path, **options)
