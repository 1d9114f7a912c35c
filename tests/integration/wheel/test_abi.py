"""`--abi` for packages. The bridge's own behaviour has its tests elsewhere."""

import pytest
from support.extensions import module, pip_install, python, read_metadata, write_package
from support.projects import Recorder, write_files

import hubkernels
from hubkernels.binaries.elf import read_library
from hubkernels.errors import CompileError
from hubkernels.targets.machine import this_machine

pytestmark = pytest.mark.slow

# Asking torch for its folder would cost an import of it.
WITH_TORCH = {
    "prelude": "import importlib.util; top = importlib.util.find_spec('torch').submodule_search_locations[0]",
    "extension": "include_dirs=[top + '/include'], library_dirs=[top + '/lib'], libraries=['c10'],"
    " extra_compile_args=['-std=c++20', '-O0'], optional=True",
}


def test_a_bridged_wheel_serves_every_torch_and_needs_none_of_its_cxx(tmp_path):
    source = """\
        #include "ops.h"
        torch::Tensor twice(torch::Tensor x) { return x * factor(); }
        PYBIND11_MODULE(doubler, m) { m.def("twice", &twice); }
    """
    files = {"ops.cpp": source, "ops.h": "int factor();", "more/ops.cc": "int factor() { return 2; }"}
    write_files(tmp_path, files)
    sources = [*(tmp_path / name for name in files), write_package(tmp_path / "plain")]

    plain, built = hubkernels.build_wheels(sources, out=tmp_path / "dist", cxx_flags="-O0 -g0")

    assert plain.torch == ""  # It uses none.
    assert built.path.name.endswith("-cp310-abi3-manylinux_2_28_x86_64.whl")
    assert (built.torch, len(built.requirements)) == ("torch>=2.10", 1)
    assert "Requires-Dist: torch>=2.10\n" in read_metadata(built.path)
    assert hubkernels.check(built.path, strict=True).variants[0].promise.stable_abi
    site = pip_install(built.path, tmp_path / "site")
    assert "libtorch_python.so" not in read_library(next(site.rglob("*.so"))).needed
    assert python("import doubler, torch; print(doubler.twice(torch.tensor(21)).item())", site) == "42"


def test_stable_names_each_gap_and_auto_falls_back(tmp_path, build):
    sources = {
        "one.cpp": module("one", "1", "#include <c10/util/Flags.h>"),
        "two.cpp": module("two", "1", "#include <c10/util/Half.h>\nc10::NoSuchThing* thing;"),
    }
    root = write_package(tmp_path / "package", sources, **WITH_TORCH)
    with pytest.raises(
        CompileError, match=r"one\.cpp:2: <c10/util/Flags\.h>\n  two\.cpp:3: c10::NoSuchThing\n"
    ):
        build(root, abi="stable")

    write_files(root, {"two.cpp": module("two")})
    built = build(root, abi="auto", progress=(progress := Recorder()))
    torch = this_machine().torch_version
    assert built.torch == f"torch=={torch}.*"
    reason = "the bridge lacks one.cpp:2: <c10/util/Flags.h>"
    assert f"Building against ATen, for torch {torch} alone: {reason}" in progress.notes


def test_the_binary_shows_what_gets_around_the_bridges_headers(tmp_path, build):
    declared = module("native", "at::get_num_threads()", "namespace at { int get_num_threads(); }")
    with pytest.raises(CompileError, match=r"lacks what this code uses:\n  the symbol at::get_num_threads"):
        build(write_package(tmp_path / "declared", {"native.cpp": declared}), abi="stable")


def test_the_files_that_use_torch_come_first_and_each_is_compiled_once(tmp_path, build):
    script = """\
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CppExtension
        extension = CppExtension("x", ["a.cpp", "b.cpp", "c.cpp"])
        setup(ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
    """
    files = {"setup.py": script, "a.cpp": module("x"), "b.cpp": "", "c.cpp": "#include <c10/macros/Macros.h>"}
    build(write_files(tmp_path / "package", files), abi="auto", jobs=1, progress=(progress := Recorder()))
    steps = [note.split()[1] for note in progress.notes if note.startswith("[")]
    assert steps == ["c.cpp", "a.cpp", "b.cpp", "link"]
