"""The author's loop: --here, --debug, --sanitize, warnings and the editor's database."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support.projects import ANSWER, CPU, Recorder, binary, load_library, write_files, write_project

import hubkernels
from hubkernels.binaries.elf import read_library
from hubkernels.builder.sanitizers import sanitizer_environment
from hubkernels.errors import CompileError, ProjectError, UsageError
from hubkernels.toolchain.host import host_compiler

GDB, CLANGD = shutil.which("gdb"), shutil.which("clangd")
ONE_GPU = {"cuda": "13.0", "archs": "9.0"}
FAULTS = """\
#include <cassert>
#include <cstdlib>
#include "limit.h"
extern "C" int overrun(int index) {
  int* numbers = static_cast<int*>(std::calloc(LIMIT, sizeof(int)));
  return numbers[index];
}
extern "C" int overflow(int number) { return number + 2147483647; }
extern "C" int asserted(int number) { assert(number < LIMIT); return number; }
"""


def marks(variant):
    return json.loads((variant / "metadata.json").read_text())["hubkernels"].get("development")


def call(variant, expression):
    """A command that calls into the binary. It takes the stubs of torch's libraries, to start quickly."""
    stubs = [str(host_compiler().stubs / f"lib{name}.so") for name in ("c10", "torch_cpu", "torch")]
    code = (
        f"from ctypes import CDLL; [*map(CDLL, {stubs})]; print(CDLL({str(binary(variant))!r}).{expression})"
    )
    return [sys.executable, "-c", code]


@pytest.fixture
def faulty(tmp_path):
    return write_project(tmp_path / "my op", {"cpu/faults.cpp": FAULTS, "csrc/limit.h": "#define LIMIT 4\n"})


def test_here_compiles_only_what_an_edit_has_changed(tmp_path):
    root = write_project(tmp_path / "op")
    (variant,) = hubkernels.build(root, here=True).variants
    assert (variant.name, marks(variant.path)) == (CPU, ["here"])

    write_files(root, {"torch-ext/tiny_op/__init__.py": "EDITED = True\n"})
    hubkernels.build(root, here=True, progress=(progress := Recorder()))
    assert not progress.notes
    assert "EDITED" in (variant.path / "__init__.py").read_text()

    write_files(root, {"csrc/answer.cpp": ANSWER.replace("42", "43")})
    hubkernels.build(root, here=True, progress=(progress := Recorder()))
    assert progress.compiled == ["csrc/answer.cpp"]
    assert load_library(variant.path).answer() == 43
    assert not hubkernels.build(root, here=True).variants[0].changed

    assert hubkernels.build(root).variants[0].changed
    assert marks(variant.path) is None


def test_here_refuses_what_it_cannot_do(tmp_path):
    with pytest.raises(UsageError, match="leaves no choice of `torch`"):
        hubkernels.build(write_project(tmp_path / "op"), here=True, torch="2.11")
    with pytest.raises(UsageError, match=r"not among general\.backends"):
        hubkernels.build(write_project(tmp_path / "metal", backend="metal"), here=True)


def test_debug_keeps_assertions_and_sees_an_edit_with_an_old_time(faulty):
    variant = hubkernels.build(faulty, debug=True).variants[0].path
    assert marks(variant) == ["debug"]
    failed = subprocess.run(call(variant, "asserted(5)"), capture_output=True, text=True)
    assert f"{faulty}/cpu/faults.cpp:9" in failed.stderr

    write_files(faulty, {"csrc/limit.h": "#define LIMIT 9\n"})
    os.utime(faulty / "csrc/limit.h", (1, 1))
    hubkernels.build(faulty, debug=True)
    assert subprocess.check_output(call(variant, "asserted(5)")) == b"5\n"


@pytest.mark.skipif(not GDB, reason="needs gdb")
def test_gdb_stops_at_a_line_of_the_project(faulty):
    variant = hubkernels.build(faulty, debug=True).variants[0].path
    script = ["set breakpoint pending on", "break faults.cpp:6", "run", "print index"]
    command = [
        GDB,
        "-nx",
        "-batch",
        *(f"-ex={line}" for line in script),
        "--args",
        *call(variant, "overrun(3)"),
    ]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    assert f"at {faulty}/cpu/faults.cpp:6" in said
    assert "return numbers[index];" in said
    assert "$1 = 3" in said


@pytest.mark.parametrize(
    ("kind", "good", "bad", "line"),
    [("address", "overrun(3)", "overrun(4)", 6), ("undefined", "overflow(0)", "overflow(1)", 8)],
)
def test_a_sanitizer_names_the_file_and_line(faulty, kind, good, bad, line):
    variant = hubkernels.build(faulty, sanitize=kind).variants[0].path
    assert marks(variant) == [f"sanitize={kind}"]
    variables = {**os.environ, **sanitizer_environment(kind)}
    subprocess.run(call(variant, good), env=variables, check=True)
    failed = subprocess.run(call(variant, bad), env=variables, capture_output=True, text=True)
    assert failed.returncode == 1
    assert f"{faulty}/cpu/faults.cpp:{line}" in failed.stderr


def test_a_sanitizer_in_build_toml_is_refused(tmp_path):
    with pytest.raises(ProjectError, match="--sanitize address"):
        hubkernels.build(write_project(tmp_path, section='cxx-flags = ["-g", "-fsanitize=address"]'))


def test_warnings_are_shown_whether_or_not_anything_compiles(tmp_path):
    for folder in ("first", "first", "from ccache"):
        root = write_project(tmp_path / folder, {"csrc/lazy.cpp": "int lazy() {}\n"})
        write_files(root, {"torch-ext/tiny_op/table.json": "{}"})
        changed = hubkernels.build(root, progress=(progress := Recorder())).variants[0].changed
        (warning,) = (note for note in progress.notes if note.startswith("csrc/lazy.cpp:1:"))
        assert "no return statement" in warning
        assert "int lazy() {}" in warning
        assert any("table.json" in note and "pyext" in note for note in progress.notes) == changed


def test_link_flags_reach_the_linker_and_verbose_shows_them(tmp_path):
    root = write_project(tmp_path / "op")
    flags = '["-Wl,--defsym=reply=answer", "-lcublas"]'
    before = hubkernels.builder.source_hash(root)
    write_files(root, {"pyproject.toml": f"[tool.hubkernels]\nlink-flags = {flags}\n"})
    variant = hubkernels.build(root, verbose=True, progress=(progress := Recorder())).variants[0].path
    assert "reply" in read_library(binary(variant)).exports
    assert any("g++ -shared" in note and "--defsym=reply" in note for note in progress.notes)
    assert hubkernels.builder.source_hash(root) != before


def test_cuda_code_gets_cufft_its_report_and_the_disassemblers(tmp_path, capfd):
    source = """\
        #include <cufft.h>
        __global__ void fill(float* x) { *x = 1; }
        extern "C" int version() { int number; cufftGetVersion(&number); return number; }
    """
    root = write_project(
        tmp_path / "my op", {"k.cu": source}, backend="cuda", section='cuda-flags = ["-res-usage"]'
    )
    variant = (
        hubkernels.build(root, debug=True, progress=(progress := Recorder()), **ONE_GPU).variants[0].path
    )
    assert any("ptxas info" in note and "registers" in note for note in progress.notes)
    assert "libcufft.so.12" in read_library(binary(variant)).needed

    script = (
        f"cd '{tmp_path}' && cuobjdump -xelf all '{binary(variant)}' && nvdisasm --print-line-info *.cubin"
    )
    assert hubkernels.run(["/bin/sh", "-c", script], cuda="13.0") == 0
    assert f'File "{root}/k.cu", line 2' in capfd.readouterr().out


@pytest.mark.skipif(not CLANGD, reason="needs clangd")
@pytest.mark.slow
def test_clangd_resolves_every_include_of_both_backends(tmp_path):
    root = write_project(tmp_path / "op", {"cpu/answer.cpp": f'#include <cmath>\n#include "a.h"\n{ANSWER}'})
    manifest = (root / "build.toml").read_text().replace('["cpu"]', '["cpu", "cuda"]')
    manifest += (
        '[kernel.gpu]\nbackend = "cuda"\ndepends = []\nsrc = ["k.cu"]\ncuda-flags = ["-D", "N=2", "-O3"]'
    )
    device = '#include <cuda_fp16.h>\n#include "a.h"\n__global__ void fill(half* x) { x[threadIdx.x] = N; }\n'
    write_files(root, {"build.toml": manifest, "csrc/a.h": "#include <cstdint>\n", "k.cu": device})
    hubkernels.build(root, here=True)
    for name in ("torch-ext/binding.cpp", "cpu/answer.cpp", "csrc/a.h", "k.cu"):
        checked = subprocess.run(
            [CLANGD, f"--check={root / name}", "--check-lines=1"], capture_output=True, text=True
        )
        assert "Compile command from CDB" in checked.stderr
        assert checked.returncode == 0, checked.stderr


def test_the_database_comes_before_the_compile_and_spares_one_of_the_authors(tmp_path):
    root = write_project(tmp_path / "op", {"broken.cpp": "not C++"})
    database = root / "compile_commands.json"
    with pytest.raises(CompileError):
        hubkernels.build(root, here=True)
    assert str(root / "broken.cpp") in [entry["file"] for entry in json.loads(database.read_text())]
    database.write_text("[]")
    with pytest.raises(CompileError):
        hubkernels.build(root, here=True)
    assert database.read_text() == "[]"
