"""`hubkernels run`."""

import re
import sys

import pytest
from support.extensions import python, write_package
from support.projects import Recorder, run_cli, write_files, write_launcher

import hubkernels
from hubkernels.binaries.gpu_code import read_architectures

pytestmark = pytest.mark.slow

PIP = (sys.executable, "-m", "pip", "install", "-q", "--no-build-isolation", "--no-deps", "--no-index")


def test_pip_installs_a_package_into_the_callers_python(tmp_path):
    root = write_package(tmp_path / "package")
    done = run_cli("run", "--cuda", "none", "--", *PIP, "--target", tmp_path / "site", ".", cwd=root)
    assert done.returncode == 0, done.stderr
    assert "[1] native.cpp" in done.stderr
    assert python("import tiny.native; print(tiny.native.answer)", tmp_path / "site") == "42"


def test_nvcc_builds_a_program_for_the_chosen_gpus(tmp_path):
    source = '#include <iostream>\n__global__ void f() {}\nint main() { std::cout << "ran"; }\n'
    write_files(tmp_path, {"main.cu": source})
    script = '"$CUDA_HOME/bin/nvcc" -arch=native main.cu -o main && ./main'

    done = run_cli("run", "--for", "t4", "--", "/bin/sh", "-c", script, cwd=tmp_path)

    assert (done.returncode, done.stdout) == (0, "ran"), done.stderr
    assert list(map(str, read_architectures(tmp_path / "main"))) == ["7.5"]


def test_the_lock_that_torchs_builder_waits_for_is_named(tmp_path):
    folder = write_files(tmp_path, {"lock": ""})
    code = "import os; from torch.utils.cpp_extension import load\n"
    code += "import time; time.sleep = lambda _: os._exit(0)\n"  # The wait would never end.
    code += f"load('op', ['op.cpp'], build_directory={str(folder)!r})"
    write_files(folder, {"op.cpp": ""})
    done = run_cli("run", "--cuda", "none", "--", sys.executable, "-c", code, cwd=folder)
    assert f"torch waits for its lock {folder}/lock. If no other process" in done.stderr


def test_gpu_code_that_nvcc_drops_with_a_warning_is_named(tmp_path):
    source = "int host(); template <class T> __host__ __device__ T both() { return host(); }\n"
    write_files(tmp_path, {"a.cu": source + "__global__ void k(int* x) { *x = both<int>(); }"})
    done = run_cli("run", "--arch", "9.0", "--", "nvcc", "-c", "a.cu", cwd=tmp_path)
    assert "note: nvcc leaves out any GPU code of a.cu that makes this call: a.cu(1)" in done.stderr


def test_no_more_compilers_run_than_jobs(tmp_path):
    write_files(tmp_path, {f"{number}.c": "int x;" for number in range(3)})
    launcher = write_launcher(tmp_path / "count", "mkdir busy || exit 1; sleep 0.2; rmdir busy")
    script = "for n in 0 1 2; do cc -c $n.c & done; wait"
    options = ("--cuda", "none", "--jobs", "1", "--launcher", launcher)
    run_cli("run", *options, "--", "/bin/sh", "-c", script, cwd=tmp_path)
    assert len(list(tmp_path.glob("*.o"))) == 3


def test_cmakes_probes_may_fail_and_are_no_part_of_the_progress(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"CMakeScratch/bad.c": "?", "CMakeScratch/ok.c": "", "a.c": ""}))
    script = "! cc -c CMakeScratch/bad.c && cc -c CMakeScratch/ok.c && cc -c a.c"
    assert hubkernels.run(["/bin/sh", "-c", script], cuda="none", progress=(progress := Recorder())) == 0
    assert progress.compiled == ["a.c"]


def test_openmp_is_linked_without_being_named(tmp_path):
    source = "#include <omp.h>\nint main() { return omp_get_max_threads() < 1; }"
    script = "cc -fopenmp -c a.c && cc a.o && readelf -d a.out"
    folder = write_files(tmp_path, {"a.c": source})
    assert (
        "libgomp.so.1" in run_cli("run", "--cuda", "none", "--", "/bin/sh", "-c", script, cwd=folder).stdout
    )


def test_a_systems_compiler_cache_is_not_put_before_the_wrappers(tmp_path):
    write_files(tmp_path, {"a.c": "int x;"})
    write_launcher(tmp_path / "ccache", "exit 1")
    command = ("ccache", "cc", "-c", "a.c")
    run_cli("run", "--cuda", "none", "--", *command, cwd=tmp_path, env={"PATH": str(tmp_path)})
    assert (tmp_path / "a.o").exists()


def test_the_command_has_the_streams_the_arguments_and_the_exit_code():
    code = "import sys; print(input(), sys.argv[1:]); sys.exit(17)"
    done = run_cli("run", "--cuda", "none", "--", sys.executable, "-c", code, "--help", "$a b", input="hi\n")
    assert (done.returncode, done.stdout) == (17, "hi ['--help', '$a b']\n")


def test_a_missing_command_is_named():
    done = run_cli("run", "--cuda", "none", "--", "no-such-program")
    assert done.returncode == 2
    assert "Cannot run 'no-such-program'" in done.stderr


def test_another_torch_comes_with_a_python_of_its_own():
    code = "import sys, importlib.metadata as m; print(sys.version_info[:2], m.version('torch'))"
    done = run_cli("run", "--torch", "2.11", "--python", "3.12", "--", "python", "-c", code)
    assert done.stdout.startswith("(3, 12) 2.11."), done.stderr


@pytest.mark.parametrize("target", [{}, {"torch": "2.11", "python": "3.12"}])
def test_only_a_build_sees_the_targets_gpus_whichever_torch_is_installed(
    tmp_path, monkeypatch, capfd, target
):
    stand_in = """\
        from types import SimpleNamespace as Names
        version, cuda, backends = Names(), Names(is_available=lambda: "real"), Names(cuda=Names())
    """
    ask = "import torch; print(torch.cuda.is_available())"
    monkeypatch.chdir(write_files(tmp_path, {"mine/torch.py": stand_in, "script.py": ask, "setup.py": ask}))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "mine"))  # So it must be kept, too.
    program = "python" if target else sys.executable

    hubkernels.run(["/bin/sh", "-c", f"{program} script.py; {program} setup.py"], archs="9.0", **target)

    assert capfd.readouterr().out.split() == ["real", "True"]


@pytest.mark.parametrize(
    ("script", "flag"),
    [
        ("pip wheel git+URL", "--no-build-isolation"),
        ("python -m build", "--no-isolation"),
        ("pip install --no-build-isolation .", None),
    ],
)
def test_build_isolation_is_named(script, flag):
    hubkernels.run(["/bin/sh", "-c", f": {script}; exit 1"], cuda="none", progress=(progress := Recorder()))
    assert re.findall(r"add `(\S+)`", "".join(progress.notes)) == ([flag] if flag else [])


def test_cmake_is_told_where_torch_is():
    script = 'test -f "${CMAKE_PREFIX_PATH%%:*}/share/cmake/Torch/TorchConfig.cmake"'
    assert hubkernels.run(["/bin/sh", "-c", script], cuda="none") == 0


def test_a_command_can_build_through_the_bridge(tmp_path, monkeypatch):
    monkeypatch.chdir(
        write_files(tmp_path, {"a.cpp": "#include <c10/util/Half.h>\nc10::NoSuchThing* thing;"})
    )
    assert hubkernels.run(
        ["g++", "-c", "a.cpp"], cuda="none", abi="stable", progress=(progress := Recorder())
    )
    assert "a.cpp:2: c10::NoSuchThing" in progress.notes[-1]


def test_the_compiler_cache_sees_a_change_that_only_the_hosts_code_has(tmp_path, monkeypatch):
    source = "#ifndef __CUDA_ARCH__\nconst char* text = TEXT;\n#endif\n"
    monkeypatch.chdir(write_files(tmp_path, {"a.cu": source}))
    monkeypatch.setenv("CCACHE_STATSLOG", str(tmp_path / "results"))
    monkeypatch.setenv("CCACHE_SLOPPINESS", "include_file_ctime,include_file_mtime")
    script = """for text in first second first; do nvcc -DTEXT='"'$text'"' -c a.cu -o $text.o; done"""
    assert hubkernels.run(["/bin/sh", "-c", script], cuda="13.0", archs="9.0") == 0
    assert b"second\0" in (tmp_path / "second.o").read_bytes()
    assert (tmp_path / "results").read_text().count("direct_cache_hit") == 1
