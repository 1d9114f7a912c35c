"""One binary in the variants of several CUDA versions, from the real toolkits."""

from support.projects import Recorder, binary, snapshot, write_launcher, write_project

import hubkernels
from hubkernels.binaries.elf import read_library

KERNEL = "__global__ void k(float* x) { *x = 1; }\nvoid launch(float* x) { k<<<1, 1>>>(x); }\n"
# No scan of the source sees this call.
HIDDEN_CUBLAS = """
    #include <cublas_v2.h>
    #define CALL(name) cublas##name
    extern "C" int create(cublasHandle_t* handle) { return CALL(Create)(handle); }
"""


def test_the_whole_matrix_compiles_once_and_passes_check(tmp_path):
    root = write_project(tmp_path / "op", {"k.cu": KERNEL}, backend="cuda")
    built = hubkernels.build(root, archs="7.0,12.0", progress=(progress := Recorder())).variants
    assert [each.name.split("-")[3] for each in built] == ["cu126", "cu128", "cu130"]
    assert progress.compiled == ["k.cu", "torch-ext/binding.cpp"]
    assert snapshot(built[0].path) == snapshot(built[1].path) == snapshot(built[2].path)
    assert [(each.architectures, each.findings) for each in hubkernels.check(root).variants] == [
        (["7.0", "12.0"], [])
    ] * 3


def test_a_library_that_only_the_binary_shows_gets_a_second_build(tmp_path):
    root = write_project(tmp_path / "op", {"blas.cpp": HIDDEN_CUBLAS}, backend="cuda")
    built = hubkernels.build(root, progress=(progress := Recorder())).variants
    needed = [read_library(binary(each.path)).needed for each in built]
    assert [name[-2:] for names in needed for name in names if "libcublas.so" in name] == ["12", "12", "13"]
    assert sum("CUDA 13.0 cannot share" in note and "libcublas.so.12" in note for note in progress.notes) == 1
    assert progress.compiled.count("blas.cpp") == 2
    assert not any(each.changed for each in hubkernels.build(root).variants)


def test_one_file_uses_the_idle_cores_unless_memory_runs_out(tmp_path):
    script = f'case "$*" in *k.cu*) echo "<$NVCC_APPEND_FLAGS>" >> {tmp_path}/log;; esac'
    starving = f'{script}\ncase "$*$NVCC_APPEND_FLAGS" in *k.cu*threads*) kill -9 $$;; esac'
    made = []
    for name, text in (("spread", script), ("starved", starving)):
        root = write_project(tmp_path / name, {"k.cu": KERNEL}, backend="cuda")
        launcher = write_launcher(tmp_path / f"{name}.sh", text)
        hubkernels.build(root, cuda="12.8", archs="8.0,9.0", jobs=2, memory="4G", launcher=launcher)
        made.append(snapshot(root / "build"))
    assert (tmp_path / "log").read_text().split() == ["<--threads=2>"] * 3 + ["<>"]
    assert made[0] == made[1]
