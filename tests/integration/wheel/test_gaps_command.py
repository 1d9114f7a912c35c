"""`gaps` names what the bridge lacks in every file, and builds nothing."""

import json

import pytest
from support.extensions import module, write_package
from support.projects import Recorder, run_cli, write_files, write_project

import hubkernels
from hubkernels.errors import CompileError

pytestmark = pytest.mark.slow

HALF = "#include <c10/util/Half.h>\n"
# A compiler stops at the first header, and at the second too if it is nvcc.
HIDDEN = f"{HALF}#include <ATen/Absent.h>\n#include <c10/util/Flags.h>\nc10::Unknown* a;\nc10::Unknown* b;\n"
# Only the assembler can tell that these are wrong, so they pass only if no code is generated.
BAD_HOST_CODE = f'{HALF}void f() {{ asm("no such instruction"); }}\n'
BAD_GPU_CODE = '__global__ void k() { asm("no such instruction"); }\n'


def hidden_in(file):
    return [f"{file}:2: <ATen/Absent.h>", f"{file}:3: <c10/util/Flags.h>", f"{file}:4: c10::Unknown"]


def test_a_failed_build_goes_on_through_later_extensions(tmp_path, build):
    sources = {"one.cpp": f"{HALF}c10::First* a;", "two.cpp": BAD_HOST_CODE, "three.cpp": HIDDEN}
    with pytest.raises(CompileError) as caught:
        build(write_package(tmp_path / "package", sources), abi="stable")
    assert caught.value.cause.split("\n  ")[1:] == ["one.cpp:2: c10::First", *hidden_in("three.cpp")]
    assert not (tmp_path / "dist").exists()


def test_a_gap_in_a_file_of_the_builds_own_making_never_gives_empty_binaries(tmp_path, build):
    probe = (
        "import os; open('p.cpp', 'w').write('#include <ATen/Absent.h>');"
        " os.system('g++ -c p.cpp -o p.o'); os.remove('p.cpp')"
    )
    root = write_package(tmp_path / "package", {"one.cpp": module("one", head=HALF)}, prelude=probe)
    with pytest.raises(CompileError, match=r"p\.cpp:1: <ATen/Absent\.h>"):
        build(root, abi="stable")


def test_a_package_without_gaps_and_one_with_another_error(tmp_path):
    root = write_package(tmp_path / "package", {"one.cpp": BAD_HOST_CODE + "std::mutex forgotten;"})
    assert hubkernels.gaps(root) == []
    write_files(root, {"one.cpp": f"{HALF}int x = typing_error;"})
    with pytest.raises(CompileError, match="typing_error"):
        hubkernels.gaps(root)


@pytest.mark.exhaustive
def test_torchs_builder_with_cuda(tmp_path):
    script = """\
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension
        modules = [CUDAExtension("x", ["a.cu", "b.cu", "c.cu"]), CUDAExtension("y", ["d.cu"])]
        setup(ext_modules=modules, cmdclass={"build_ext": BuildExtension})
    """
    many = "".join(f"c10::Name{number}* p{number};\n" for number in range(150))  # nvcc stops at 100.
    files = {"a.cu": HIDDEN, "b.cu": BAD_GPU_CODE, "c.cu": HALF + BAD_GPU_CODE, "d.cu": HALF + many}
    root = write_files(tmp_path / "package", {"setup.py": script, **files})
    found = list(map(str, hubkernels.gaps(root, cuda="13.0", jobs=1)))
    assert found == hidden_in("a.cu") + [f"d.cu:{number + 2}: c10::Name{number}" for number in range(150)]


def test_a_kernel_project(tmp_path):
    sources = {"a.cu": HIDDEN, "b.cu": HALF + BAD_GPU_CODE, "c.cu": BAD_GPU_CODE}
    root = write_project(tmp_path / "op", sources, backend="cuda", torch="")
    done = run_cli("gaps", root, "--cuda", "13.0", "--json")
    assert done.returncode == CompileError.exit_code, done.stderr
    assert [str(hubkernels.Gap(**gap)) for gap in json.loads(done.stdout)] == hidden_in("a.cu")

    write_files(root, {"a.cu": ""})
    assert hubkernels.gaps(root, cuda="13.0", progress=(progress := Recorder())) == []
    assert not any("c.cu" in note for note in progress.notes)
    assert not (root / "build").exists()
