"""Packages that are cross-built for Arm."""

import json
import os
import re
import zipfile

import pytest
from packaging.requirements import Requirement
from support.arm import PYTHON, QEMU, arm_python
from support.extensions import module, read_metadata, write_package
from support.hub import hub_in_thread
from support.projects import Recorder, run_cli, write_files

import hubkernels
from hubkernels.binaries.elf import read_library
from hubkernels.errors import CompileError, UsageError
from hubkernels.hub.locate import locate
from hubkernels.progress import SILENT
from hubkernels.toolchain.host import host_compiler

needs_qemu = pytest.mark.skipif(not QEMU, reason="needs qemu-user")
ON_ARM = "Build it on Arm"

SCRIPT = """\
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

flags = {"cxx": ["-O0", "-fopenmp", "-mavx2"], "nvcc": ["-Xcompiler", "-mfma"]}
extension = CUDAExtension("sums", ["sums.cpp", "fill.cu"], extra_compile_args=flags)
setup(name="sums", version="1", ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
"""
SUMS = """\
#include <torch/extension.h>
void fill(int* x);
torch::Tensor row_sums(torch::Tensor x) {
  TORCH_CHECK(x.dim() == 2, "two dimensions, please");
  if (x.is_cuda()) fill(nullptr);
  auto sums = torch::zeros({x.size(0)}, x.options());
  auto from = x.accessor<at::Half, 2>();
  auto to = sums.accessor<at::Half, 1>();
#pragma omp parallel for
  for (int row = 0; row < x.size(0); row++)
    for (int column = 0; column < x.size(1); column++) to[row] += from[row][column];
  return sums.mul(2);
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("row_sums", &row_sums); }
"""
FILL = """\
static_assert(char(-1) > 0, "GPU code must agree with an Arm host that char is unsigned");
__global__ void kernel(int* x) { *x = 1; }
void fill(int* x) { kernel<<<1, 1>>>(x); }
"""
USE = """\
import platform, sums, torch
x = torch.arange(12, dtype=torch.half).reshape(3, 4).T
print(platform.machine(), sums.row_sums(x).tolist())
try:
    sums.row_sums(x[0])
except RuntimeError as error:
    print(str(error).splitlines()[0])
"""


def unpacked(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


@needs_qemu
@pytest.mark.slow
def test_a_torch_extension_is_cross_built_passes_the_check_and_runs_on_arm(tmp_path, build):
    root = write_files(tmp_path / "sums", {"setup.py": SCRIPT, "sums.cpp": SUMS, "fill.cu": FILL})
    built = build(root, hardware="dgx-spark", progress=(progress := Recorder()))
    assert built.path.name == "sums-1+cu130stable.sm121-cp310-abi3-manylinux_2_28_aarch64.whl"
    assert (built.machine, built.torch, built.architectures) == ("aarch64", "torch>=2.10", ["12.1"])
    notes = "\n".join(progress.notes)
    assert "-mavx2 was left out" in notes and "-mfma was left out" in notes and "never loaded here" in notes
    assert hubkernels.check(built.path, hardware="dgx-spark,h100,gh200").unserved == ["h100", "gh200"]

    said = arm_python(USE, unpacked(built.path, tmp_path / "site"), with_torch=True)
    assert said == "aarch64 [24.0, 30.0, 36.0, 42.0]\ntwo dimensions, please"


ASKS = """\
import os, platform, subprocess, sysconfig, tempfile
with tempfile.NamedTemporaryFile(suffix=".c", dir=".") as probe:
    has_avx = not subprocess.call(["cc", "-mavx2", "-c", probe.name, "-o", os.devnull])
seen = [platform.machine(), sysconfig.get_platform(), subprocess.getoutput("uname -m"), has_avx]
"""


@needs_qemu
@pytest.mark.slow
@pytest.mark.exhaustive
def test_one_repo_gets_both_machines_wheels_and_each_build_sees_its_own_machine(tmp_path):
    # A macro of Python's full API ties the module to one Python, and so puts the machine into its name.
    source = module("native", "PyTuple_GET_SIZE(PyTuple_New(3))")
    write_package(tmp_path / "package", {"native.cpp": source}, prelude=ASKS, setup="description=str(seen)")
    with hub_in_thread(tmp_path / "hub") as hub:
        options = ("--machine", "x86_64,aarch64", "--python", str(PYTHON), "--torch", "2.11", "--json")
        options += ("--repo", "org/wheels", "--hub", hub.url)
        done = run_cli("wheel", "package", *options, cwd=tmp_path, env=hub.environment(PATH=os.defpath))
        assert done.returncode == 0, done.stderr
        x86, arm = json.loads(done.stdout)
        assert sum(1 for method, path in hub.requests if method == "POST" and "/commit/" in path) == 1

    assert "Summary: ['x86_64', 'linux-x86_64', 'x86_64', True]" in read_metadata(x86["path"])
    assert "Summary: ['aarch64', 'linux-aarch64', 'aarch64', False]" in read_metadata(arm["path"])
    for machine, built in {"aarch64": arm, "x86_64": x86}.items():
        wanted = Requirement(f"tiny.ext @ {built['requirements'][-1]}")
        assert f"cp312-cp312-manylinux_2_28_{machine}.whl#sha256=" in wanted.url
        assert str(wanted.marker) == f'platform_machine == "{machine}"'
    code = "import tiny.native; print(tiny.native.answer)"
    assert arm_python(code, unpacked(arm["path"], tmp_path / "site")) == "3"


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_package_is_published_for_arm_with_the_functions_of_a_build_for_this_machine(tmp_path):
    source = '#include <pybind11/pybind11.h>\nPYBIND11_MODULE(native, m) { m.def("one", [] { return 1; }); }'
    root = write_package(tmp_path / "package", {"native.cpp": source}, extension="extra_compile_args=['-O0']")
    expected = {each.variant.name for each in hubkernels.variants(root, hardware="gh200").targets}
    hubkernels.publish(root, repo="me/tiny", hub=tmp_path / "hub", hardware="gh200")
    report = hubkernels.check("me/tiny", hub=tmp_path / "hub", hardware="gh200,h100")
    assert {each.name for each in report.variants} == expected
    assert all(name.endswith("-aarch64-linux") for name in expected) and report.unserved == ["h100"]
    with locate("me/tiny", tmp_path / "hub", None, SILENT) as folder:
        variant = folder / "build" / "torch-stable-abi210-cpu-aarch64-linux"
        assert "def one(" in (variant / "native.pyi").read_text()
        assert read_library(variant / "native.abi3.so").machine == "aarch64"


@pytest.mark.slow
def test_a_build_for_this_machine_shows_which_torch_the_package_refuses(tmp_path, build):
    root = write_package(tmp_path / "package")
    refusal = "import torch\nfrom . import native\nassert torch.__version__ >= '2.12' and native.answer\n"
    write_files(root, {"tiny/__init__.py": refusal})
    built = build(root, machines="aarch64")
    assert built.torch == "torch>=2.12"
    assert "Requires-Dist: torch>=2.12" in read_metadata(built.path)
    assert built.path.name.endswith("-cp310-abi3-manylinux_2_28_aarch64.whl")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("head", "said"),
    [
        ("#include <immintrin.h>", "only for x86"),
        ("#include <torch/csrc/jit/api/module.h>", "bridge to the stable ABI lacks"),
    ],
)
def test_code_that_cannot_be_cross_built_is_sent_to_arm(tmp_path, build, head, said):
    root = write_package(tmp_path / "package", {"native.cpp": module("native", head=head)})
    with pytest.raises(CompileError, match=f"(?s){said}.*{ON_ARM}") as caught:
        build(root, machines="aarch64")
    assert "--abi" not in str(caught.value)


@pytest.mark.slow
def test_a_binary_for_x86_never_gets_into_a_wheel_for_arm(tmp_path, build):
    root = write_package(tmp_path / "package", setup="package_data={'tiny': ['helper']}")
    (root / "tiny" / "helper").write_bytes((host_compiler().stubs / "streams.o").read_bytes())
    with pytest.raises(CompileError, match=f"(?s)for another machine: tiny/helper.*{ON_ARM}"):
        build(root, machines="aarch64")
    assert not (tmp_path / "dist").exists()


@pytest.mark.slow
@pytest.mark.exhaustive
def test_arm_code_that_needs_a_newer_processor_is_cured_by_its_flag(tmp_path, build):
    head = "#include <arm_neon.h>\nfloat16x8_t add(float16x8_t a) { return vaddq_f16(a, a); }"
    root = write_package(tmp_path / "package", {"native.cpp": module("native", head=head)})
    with pytest.raises(CompileError, match="oldest Arm processors") as caught:
        build(root, machines="aarch64")
    flags = re.search(r"`--cxx-flags=(\S+)`", caught.value.remedy)[1]
    assert build(root, machines="aarch64", cxx_flags=flags).machine == "aarch64"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"hardware": "gh200", "cuda": "12.8"}, "start at CUDA 13"),
        ({"machines": "aarch64", "abi": "aten"}, ON_ARM),
        ({"machines": "x86_64,aarch64"}, "build_wheels"),
    ],
)
def test_what_no_cross_build_can_make_is_refused_before_any_download(tmp_path, build, options, said):
    with pytest.raises(UsageError, match=said):
        build(write_package(tmp_path / "package"), **options)


def test_run_builds_only_for_this_machine():
    with pytest.raises(UsageError, match="that hardware is aarch64"):
        hubkernels.run(["true"], hardware="thor")
