"""Tiny libraries from the real compilers, each built to break one rule."""

import subprocess
from itertools import count

import pytest
from support.python_kernel import write_variant

from hubkernels.audit import check_folder
from hubkernels.release.variant import Variant
from hubkernels.targets.version import Version
from hubkernels.toolchain.cuda import cuda_toolkit
from hubkernels.toolchain.host import host_compiler


@pytest.fixture(scope="session")
def compiler():
    return host_compiler()


@pytest.fixture(scope="session")
def library(compiler, tmp_path_factory):
    """Builds a stripped library, and returns its bytes. It calls the symbols `uses`, and needs `needs`."""
    folder, numbers = tmp_path_factory.mktemp("libraries"), count()

    def link(source, *flags):
        output = folder / f"{next(numbers)}.so"
        command = [compiler.cxx, "-shared", "-fPIC", "-s", "-o", output, "-xc++", "-", "-xnone", *flags]
        subprocess.run(command, input=source, text=True, check=True, env={})
        return output

    def build(source="", *flags, uses=(), needs=("libtorch_cpu.so",)):
        for number, symbol in enumerate(uses):
            source += f'\nvoid used{number}() asm("{symbol}"); void call{number}() {{ used{number}(); }}'
        stubs = [link("", f"-Wl,-soname,{name}") for name in needs]
        return link(source, "-Wl,--no-as-needed", *stubs, "-Wl,--as-needed", *flags).read_bytes()

    return build


@pytest.fixture(scope="session")
def gpu_library(compiler, library, tmp_path_factory):
    """A library with one object file for each group of nvcc's codes, such as "sm_90,compute_90"."""

    def build(cuda, *groups, flags=()):
        folder, toolkit = tmp_path_factory.mktemp("cuda"), cuda_toolkit(Version.parse(cuda))
        for number, group in enumerate(groups):
            (folder / f"{number}.cu").write_text(f"__global__ void k{number}(float* x) {{ *x *= 2; }}")
            codes = [f"-gencode=arch=compute_{code.split('_')[1]},code={code}" for code in group.split(",")]
            command = [toolkit.nvcc, f"-ccbin={compiler.cxx}", "-Xcompiler=-fPIC", *codes, *flags]
            subprocess.run([*command, "-c", f"{number}.cu"], cwd=folder, check=True)
        return library("", *folder.glob("*.o"), needs=[f"libcudart.so.{cuda[:2]}"])

    return build


@pytest.fixture(scope="session")
def ampere(gpu_library):
    return gpu_library("13.0", "sm_80")


@pytest.fixture
def check(tmp_path):
    """Checks a variant around one binary, and returns its report."""
    numbers = count()

    def run(binary, name="torch-stable-abi210-cpu-x86_64-linux", files=None, **metadata):
        files = {"__init__.py": "", "_op.abi3.so": binary, **(files or {})}
        folder = tmp_path / str(next(numbers)) / name
        write_variant(folder, files, backend=Variant.parse(name).backend, **metadata)
        (report,) = check_folder(folder).variants
        return report

    return run
