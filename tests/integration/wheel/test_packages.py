"""Packages built by their own backends, and the wheels installed by pip."""

import json
import os
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.utils import parse_wheel_filename
from support.extensions import module, pip_install, python, read_metadata, write_cuda_package, write_package
from support.projects import Recorder, run_cli, snapshot, write_files, write_project
from support.spaces import GIT, commit_all

import hubkernels
from hubkernels.binaries.elf import read_library
from hubkernels.errors import CheckError, CompileError, ProjectError
from hubkernels.targets.machine import this_machine

TORCH = this_machine().torch_version
OWN = "cp{0}{1}-cp{0}{1}".format(*sys.version_info)
NEW_LIBRARY = """\
#include <charconv>
#include <iostream>
#include "../shared/base.h"
static int digits() { char text[32]; return std::to_chars(text, text + 32, 0.125).ptr - text; }
static int said() { std::cout << "hello" << std::endl; return BASE + digits(); }
"""


def test_against_aten_a_package_becomes_a_portable_wheel_that_names_its_torch(tmp_path):
    root = write_package(
        tmp_path / "my répo" / "python",
        {"native.cpp": module("native", "said()", NEW_LIBRARY)},
        extension='runtime_library_dirs=["/opt/lib", "$ORIGIN/lib"], libraries=["stdc++"]',
        setup='install_requires=["torch>=2.5"], long_description="Version: 9"',
        prelude="import importlib.util; assert not importlib.util.find_spec('pytest')",
    )
    write_files(root, {"../shared/base.h": "#define BASE 37\n", "build/lib.old/tiny/stale.so": ""})
    before = snapshot(root.parent)

    done = run_cli("wheel", root, "--abi", "aten", "--out", tmp_path / "dist")

    assert done.returncode == 0, done.stderr
    (wheel,) = (tmp_path / "dist").iterdir()
    assert wheel.name == f"tiny_ext-1.2+cputorch{TORCH}-{OWN}-manylinux_2_28_x86_64.whl"
    assert (
        f"\ntorch=={TORCH}.*\nhttps://huggingface.co/OWNER/REPO/resolve/main/tiny_ext-1.2%2B" in done.stdout
    )
    assert "[1] native.cpp" in done.stderr
    assert f"Requires-Dist: torch=={TORCH}.*\n" in read_metadata(wheel)
    assert snapshot(root.parent) == before
    site = pip_install(wheel, tmp_path / "site")
    assert python("import tiny.native; print(tiny.native.answer)", site).split() == ["hello", "42"]
    (binary,) = site.rglob("*.so")
    assert read_library(binary).search_paths == ("$ORIGIN/lib",)


def test_a_second_build_gives_the_same_bytes(tmp_path, build):
    root = write_package(tmp_path / "package", prelude="import os; assert os.environ['TINY_FORCE_BUILD']")
    first = build(root).path.read_bytes()
    assert build(root / "setup.py").path.read_bytes() == first


@pytest.mark.slow
def test_for_zerogpu_it_has_that_torch_and_python_and_holds_their_machine_code(tmp_path):
    root = write_cuda_package(tmp_path / "a `b` $c")
    versions = ("--torch", "2.11", "--python", "3.12")  # What --for takes too, unless this machine's fit it.

    done = run_cli("wheel", root, "--for", "zerogpu", *versions, "--abi", "aten", "--out", tmp_path, "--json")

    assert done.returncode == 0, done.stderr
    built = json.loads(done.stdout)
    assert built["path"].endswith("-cp312-cp312-manylinux_2_28_x86_64.whl")
    assert built["architectures"] == ["9.0", "12.0"]
    assert built["requirements"][0] == "torch==2.11.0"  # ZeroGPU accepts only exact releases.
    assert f"Summary: 2.11.0+cu130 {built['cuda']} (9, 0)\n" in read_metadata(built["path"])
    assert hubkernels.check(built["path"], hardware=["zerogpu"]).passed


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_lone_cuda_file_becomes_a_module_of_its_name_for_the_named_gpu_alone(tmp_path, build):
    source = """\ufeff#include <pybind11/pybind11.h>\r
        #include "answer.h"\r
        __global__ void fill(int* x) { *x = ANSWER; }\r
        // PYBIND11_MODULE(old_name, m)\r
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("my_op", [] { return ANSWER; }); }\r
    """
    root = write_files(tmp_path / "a $folder", {"my-op.cu": source, "answer.h": "#define ANSWER 42\n"})

    built = build(root / "my-op.cu", torch="2.11", python="3.12", archs=["8.0"])

    assert built.architectures == ["8.0"]
    with zipfile.ZipFile(built.path) as archive:
        names = [name.partition(".")[0] for name in archive.namelist() if "dist-info" not in name]
    assert names == ["my_op/__init__", "my_op/my_op"]
    assert hubkernels.check(built.path, hardware=["a100"]).passed
    refused = hubkernels.check(built.path, hardware=["zerogpu"])
    assert not refused.passed
    assert "12.0" in refused.fits[0].detail


@pytest.mark.parametrize(
    ("head", "tag"), [("", "cp39-abi3"), ('extern "C" int PyCode_Addr2Line(void*, int);', OWN)]
)
def test_a_claim_of_the_limited_api_stands_only_if_it_is_true(tmp_path, build, head, tag):
    root = write_package(
        tmp_path / "package",
        {"native.cpp": module("native", "self ? 1 : PyCode_Addr2Line(0, 0)" if head else "1", head)},
        extension='py_limited_api=True, define_macros=[("Py_LIMITED_API", "0x03090000")]',
        setup='options={"bdist_wheel": {"py_limited_api": "cp39"}}',
    )
    assert build(root).path.name.endswith(f"-{tag}-manylinux_2_28_x86_64.whl")


def test_a_wheel_that_fails_its_audit_is_kept_apart_from_the_others(tmp_path, build):
    root = write_package(
        tmp_path / "package", extension='extra_link_args=["-Wl,--no-as-needed", "-l:libthread_db.so.1"]'
    )
    with pytest.raises(CheckError, match="needs libthread_db") as caught:
        build(root)
    kept = str(caught.value).rpartition("kept for inspection: ")[2]
    assert not hubkernels.check(kept).passed
    assert not (tmp_path / "dist").exists()


def test_build_requirements_are_installed_and_torch_stays(tmp_path, build):
    root = write_package(tmp_path / "package", prelude="import tomli_w")
    with pytest.raises(CompileError, match="If the build needs tomli_w, add its package with `--with`"):
        build(root)

    description = (
        '[build-system]\nrequires = ["setuptools", "tomli-w", "torch{}", "none; os_name == \'nt\'"]\n'
    )
    write_files(root, {"pyproject.toml": description.format(">=2.5")})
    assert build(root, progress=(progress := Recorder())).path.exists()
    assert "Installing the build's requirements: tomli-w" in progress.notes

    write_files(root, {"pyproject.toml": description.format("<2.5")})
    with pytest.raises(ProjectError, match=r"builds with torch<2\.5"):
        build(root)


def test_a_kernel_project_is_packed_with_its_variants(tmp_path, build):
    root = write_project(tmp_path / "project")
    write_files(root, {"torch-ext/tiny_op/__init__.py": "from . import layers\n__all__ = ['layers']\n"})
    write_files(root, {"torch-ext/tiny_op/layers.py": "from ._ops import get_backend\n"})

    built = build(root)

    assert built.path.name.endswith("-cp39-abi3-manylinux_2_28_x86_64.whl")
    assert "Requires-Dist: torch>=2.10\nRequires-Dist: kernels" in read_metadata(built.path)
    code = "import tiny_op.layers as layers, tiny_op; print(layers is tiny_op.layers, layers.get_backend())"
    if not this_machine().cuda:  # A CUDA torch takes no CPU variant.
        assert python(code, pip_install(built.path, tmp_path / "site")) == "True cpu"


def test_a_kernel_projects_wheel_is_for_pypi_unless_it_is_partial_or_private(tmp_path, build, monkeypatch):
    manifest = '[general]\nname = "tiny-op"\nversion = 2\nlicense = "MIT"\nbackends = ["cpu", "cuda"]\n'
    files = {"build.toml": f"{manifest}[torch-noarch]\n", ".gitignore": "build/\nkey.py\n"}
    root = write_files(tmp_path / "project", {**files, "torch-ext/tiny_op/__init__.py": "x = 1\n"})
    commit_all(root)

    def version(**options):
        return parse_wheel_filename(build(root, **options).path.name)[1]

    assert version().local  # Without git, nothing tells which files are private.
    monkeypatch.setenv("PATH", str(Path(GIT).parent))
    version()  # The variants gain their commit.
    for file in root.glob("build/*/metadata.json"):
        os.utime(file, (1e9, 1e9))
    assert str(version()) == "2.20010909014640"
    assert version(cuda="none").local

    write_files(root, {"torch-ext/tiny_op/__init__.py": "x = 2\n", "torch-ext/tiny_op/key.py": "KEY = 1\n"})
    edited = version(jobs=1)
    assert (edited.major, edited.local) == (2, None)
    assert edited.minor > 20010909014640

    write_files(root, {"torch-ext/tiny_op/__init__.py": "from .key import KEY\n"})
    assert version().local
