"""What comes out: portable, reproducible, and as build.toml asked."""

import ctypes
import json
import os
import shutil
import subprocess
import sys

import kernels
import pytest
import torch
from support.projects import CPU, Recorder, binary, load_library, snapshot, write_files, write_project

import hubkernels
from hubkernels.binaries.gpu_code import read_architectures
from hubkernels.toolchain.host import host_compiler

QEMU = shutil.which("qemu-aarch64") or shutil.which("qemu-aarch64-static")

MODERN = r"""
#include <charconv>
#include <filesystem>
#include <future>
#include <iostream>
#include <regex>
#include <sstream>

extern "C" const char* modern() {
  static std::string result;
  char digits[32];
  std::ostringstream text;
  text << std::string(digits, std::to_chars(digits, digits + 32, 0.1).ptr) << ' ' << 2.5;
  try {
    std::filesystem::file_size("/no/such/file");
  } catch (const std::filesystem::filesystem_error&) {
    text << std::async([] { return " thrown"; }).get();
  }
  int threads = 0;
#pragma omp parallel num_threads(3) reduction(+ : threads)
  ++threads;
  std::cout << "threads " << threads << std::endl;
  return (result = std::regex_replace(text.str(), std::regex("\\s+"), "|")).c_str();
}
"""
COUNTER = 'inline int& count() { static int n = %d; return n; }\nextern "C" int next() { return ++count(); }'
DEVICE = """
#include <cassert>
#include <cublas_v2.h>
#include <cuda/std/array>

namespace {
__global__ void fill(int* out, int i) { assert(out); *out = cuda::std::array<int, 2>{1, 2}.at(i); }
}
extern "C" const char* launch(int* out, cublasHandle_t* handle) {
  fill<<<1, 1>>>(out, 0);
  cublasCreate(handle);
  return __FILE__;
}
"""


def test_modern_cpp_and_openmp_run_within_manylinux(tmp_path, capfd):
    project = write_project(tmp_path / "project", {"modern.cpp": MODERN}, section='cxx-flags = ["-fopenmp"]')
    hubkernels.build(project)
    assert hubkernels.check(project).passed
    library = load_library(project / "build" / CPU)
    library.modern.restype = ctypes.c_char_p
    assert library.modern() == b"0.1|2.5|thrown"
    assert capfd.readouterr().out == "threads 3\n"


def test_two_builds_in_a_process_share_no_state(tmp_path):
    projects = [write_project(tmp_path / str(start), {"count.cpp": COUNTER % start}) for start in (0, 100)]
    variants = [hubkernels.build(project).variants[0].path for project in projects]
    first, second = (kernels.get_local_kernel(project / "build", backend="cpu") for project in projects)
    assert first.ops.name != second.ops.name
    assert [load_library(variant).next() for variant in variants * 2] == [1, 101, 2, 102]


def test_names_and_flags_stay_text(tmp_path):
    name, text = "-a b/é $(touch x) `y` ;|#:.cpp", "$HOME $(touch x) 'q' `y` #;|"
    source = {name: 'extern "C" const char* text() { return TEXT __FILE__; }'}
    project = write_project(
        tmp_path / "my projét $x", source, section=f"cxx-flags = ['''-DTEXT=\"{text}\"''']"
    )
    library = load_library(hubkernels.build(project).variants[0].path)
    library.text.restype = ctypes.c_char_p
    assert library.text().decode() == f"{text}./{name}"
    assert not list(tmp_path.rglob("x"))


def link_or_copy(source, destination):
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


@pytest.mark.parametrize("cuda", ["12.6", "13.0"])
@pytest.mark.slow
@pytest.mark.exhaustive
def test_cuda_builds_in_other_folders_with_other_caches_are_identical(tmp_path, cache, monkeypatch, cuda):
    def build(folder):
        project = write_project(folder, {"csrc/device.cu": DEVICE}, backend="cuda")
        return hubkernels.build(project, cuda=[cuda], archs=["8.0+PTX"]).variants[0].path

    first, moved = build(tmp_path / "one"), tmp_path / "caché two"
    (workspace,) = cache.glob("builds/*")
    for link in (workspace / ".hk/tools").iterdir():
        installed = link.resolve().relative_to((cache / "toolchains").resolve()).parts[0]
        if not (copy := moved / "toolchains" / installed).exists():
            shutil.copytree(cache / "toolchains" / installed, copy, symlinks=True, copy_function=link_or_copy)
    monkeypatch.setenv("HUBKERNELS_CACHE", str(moved))
    second = hubkernels.build(
        write_project(tmp_path / "projét two", {"csrc/device.cu": DEVICE}, backend="cuda"),
        cuda=[cuda],
        archs=["8.0+PTX"],
        launcher="none",
    )
    shutil.rmtree(moved)
    assert snapshot(second.variants[0].path) == snapshot(first)
    assert json.loads((first / "metadata.json").read_text())["backend"] == {
        "type": "cuda",
        "archs": ["8.0+PTX"],
    }
    assert f"libcublas.so.{cuda[:2]}".encode() in binary(first).read_bytes()
    assert hubkernels.check(first).passed


@pytest.mark.slow
def test_a_device_function_in_a_second_file_is_linked(tmp_path):
    sources = {
        "formula.cu": "__device__ float formula(float x) { return 3 * x; }",
        "kernel.cu": """
            extern __device__ float formula(float);
            __global__ void apply(float* x) { *x = formula(*x); }
            extern "C" int answer() { return 42; }
        """,
    }
    variants = []
    for name in ("one", "two"):
        project = write_project(
            tmp_path / name, sources, backend="cuda", section='cuda-flags = ["-rdc=true"]'
        )
        variants += hubkernels.build(project, cuda=["13.0"], archs=["9.0"], launcher="none").variants
    first, second = (variant.path for variant in variants)

    assert load_cuda_library(first).answer() == 42  # Loading registers the device code, and needs no GPU.
    assert json.loads((first / "metadata.json").read_text())["backend"]["archs"] == ["9.0"]
    assert hubkernels.check(first).passed
    assert snapshot(second) == snapshot(first)


def load_cuda_library(variant):
    """It resolves every symbol, as Python does. Stubs replace the libraries that a CPU torch lacks."""
    if not torch.version.cuda:
        for name in ("libc10_cuda.so", "libtorch_cuda.so"):
            ctypes.CDLL(str(host_compiler().stubs / name))
    return load_library(variant)


def test_a_python_only_kernel_ships_its_data_and_dependencies(tmp_path):
    manifest = """
        [general]
        name = "pure-op"
        version = 0
        edition = 5
        license = "MIT"
        backends = ["cpu", "cuda"]
        upstream = "git+https://example.com/a.git"
        [general.cuda]
        python-depends = ["einops"]
        kernel-depends = [{ repo-id = "org/other", version = 2 }]
        [torch-noarch]
        pyext = ["py", "json"]
        cuda_capabilities = ["9.0"]
    """
    package = {"__init__.py": "from ._ops import get_backend", "data/a.json": "{}", "notes.txt": ""}
    write_files(
        tmp_path, {"build.toml": manifest, **{f"torch-ext/pure_op/{n}": t for n, t in package.items()}}
    )
    cpu, cuda = (variant.path for variant in hubkernels.build(tmp_path).variants)
    assert set(snapshot(cpu)) == {
        "__init__.py",
        "_ops.py",
        "data/a.json",
        "metadata.json",
        "symbols.json",
        "pure_op/__init__.py",
    }
    metadata = json.loads((cuda / "metadata.json").read_text())
    assert metadata["python-depends"] == ["einops"]
    assert metadata["kernel-depends"] == [{"repo-id": "org/other", "version": 2}]
    assert metadata["backend"]["archs"] == ["9.0"]
    assert kernels.get_local_kernel(cpu).get_backend() == ("cuda" if torch.version.cuda else "cpu")
    by_name = "import pure_op._ops; assert pure_op.get_backend is pure_op._ops.get_backend"
    subprocess.run([sys.executable, "-c", by_name], env={**os.environ, "PYTHONPATH": str(cpu)}, check=True)


@pytest.mark.slow
def test_cuda_13_is_cross_built_for_aarch64(tmp_path):
    source = {"k.cu": '__global__ void k() {}\nextern "C" void launch() { k<<<1, 1>>>(); }'}
    project = write_project(tmp_path / "project", source, backend="cuda")
    (variant,) = hubkernels.build(project, machines=["aarch64"], archs=["9.0"]).variants
    assert variant.name == "torch-stable-abi210-cu130-aarch64-linux"
    assert [str(arch) for arch in read_architectures(binary(variant.path))] == ["9.0"]
    assert hubkernels.check(project).passed


@pytest.mark.skipif(not QEMU, reason="needs qemu-user")
@pytest.mark.slow
def test_the_aarch64_cpu_variant_runs(tmp_path):
    project = write_project(tmp_path / "project", {"modern.cpp": MODERN}, section='cxx-flags = ["-fopenmp"]')
    (variant,) = hubkernels.build(project, machines=["aarch64"]).variants
    compiler = host_compiler("aarch64")
    main = """#include <dlfcn.h>\n#include <stdio.h>
        int main(int, char** v) { puts(((const char* (*)())dlsym(dlopen(v[1], RTLD_LAZY), "modern"))()); }"""
    subprocess.run(
        [compiler.cxx, "-xc++", "-", "-ldl", "-pthread", "-o", tmp_path / "main"],
        input=main.encode(),
        check=True,
    )
    (sysroot,), (runtime,) = compiler.root.glob("*/sysroot"), compiler.root.glob("lib/gcc/*/*.*.*")
    command = [QEMU, "-L", sysroot, "-E", f"LD_LIBRARY_PATH={runtime}:{compiler.stubs}", tmp_path / "main"]
    assert subprocess.check_output([*command, binary(variant.path)]) == b"threads 3\n0.1|2.5|thrown\n"


def test_march_native_gives_code_for_any_processor(tmp_path, monkeypatch):
    for name in ("CXXFLAGS", "CPPFLAGS", "NVCC_APPEND_FLAGS"):
        monkeypatch.setenv(name, "-march=native")
    source = "#if defined(__AVX__) || !defined(__SSE4_2__)\n#error Not x86-64-v2.\n#endif\n"
    progress = Recorder()
    write_project(tmp_path, {"k.cpp": source}, section='cxx-flags = ["-march=native"]')
    hubkernels.build(tmp_path, progress=progress)
    assert any("-march=native became -march=x86-64-v2" in note for note in progress.notes)
