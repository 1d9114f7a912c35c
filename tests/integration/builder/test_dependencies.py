"""Projects that need more than the stable ABI's headers, and fetching what a build needs beforehand."""

import json
from pathlib import Path

import kernels
import pytest
import torch
from support.projects import binary, run_cli, write_files, write_project

import hubkernels
from hubkernels.binaries.gpu_code import read_architectures
from hubkernels.targets.machine import this_machine
from hubkernels.toolchain import tools

ATEN = """
#include <ATen/core/Tensor.h>
#include <torch/library.h>
#include "registration.h"

static at::Tensor twice(const at::Tensor& x) {
  TORCH_CHECK(x.dim() == 1, "twice takes a vector");
  return x.mul(2);
}
TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) { ops.def("twice", &twice); }
REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
"""
CUTLASS = """
#include <cutlass/array.h>
#include <cutlass/numeric_conversion.h>
#include <cutlass/util/exceptions.h>
#include <cutlass/version.h>
static_assert(CUTLASS_MAJOR == 3 && CUTLASS_MINOR == 8);

__global__ void narrow(cutlass::Array<cutlass::half_t, 4>* out, const cutlass::Array<float, 4>* in) {
  *out = cutlass::NumericArrayConverter<cutlass::half_t, float, 4>()(*in);
}
"""


def test_an_aten_project_compiles_loads_and_runs(tmp_path, monkeypatch):
    # The installed torch has the same headers as the wheel of half a gigabyte that a build downloads.
    monkeypatch.setattr(tools, "torch_headers", lambda *_: Path(torch.__file__).with_name("include"))
    project = write_project(tmp_path / "project", torch='cxx-flags = ["-O0"]')
    write_files(project, {"torch-ext/binding.cpp": ATEN})
    release = this_machine().torch_version

    (variant,) = hubkernels.build(project, torch=str(release), abi="aten").variants

    assert variant.name == f"torch{release.compact}-cxx11-cpu-x86_64-linux"
    ops = kernels.get_local_kernel(project / "build", backend="cpu").ops
    assert ops.twice(torch.tensor([1, 21])).tolist() == [2, 42]
    with pytest.raises(RuntimeError, match="twice takes a vector"):
        ops.twice(torch.tensor(1))


@pytest.mark.slow
def test_a_section_gets_the_cutlass_that_it_depends_on(tmp_path):
    project = write_project(tmp_path / "project", {"k.cu": CUTLASS}, backend="cuda")
    manifest = project / "build.toml"
    manifest.write_text(manifest.read_text().replace('["torch"]', '["torch", "cutlass_3_8"]'))
    (variant,) = hubkernels.build(project, cuda="13.0", archs="9.0").variants
    assert list(map(str, read_architectures(binary(variant.path)))) == ["9.0"]


def test_after_prefetch_a_build_installs_nothing(tmp_path, cache):
    project = write_project(tmp_path / "project")
    hubkernels.prefetch(project)
    # A cache that has the large toolchains, and lacks the two small ones.
    shared = (cache / "toolchains").resolve()
    (cache / "toolchains").unlink()
    (cache / "toolchains").mkdir()
    for folder in [*shared.glob("gcc-x86_64-*"), *shared.glob("torch-stable-abi-*")]:
        (cache / "toolchains" / folder.name).symlink_to(folder)

    done = run_cli("cache", "prefetch", project, "--json")

    assert json.loads(done.stdout) == {"installed": ["gcc-x86_64", "python-headers", "torch-stable-abi"]}
    assert "Installed ccache" in done.stderr and "Installed python-headers" in done.stderr
    assert not (project / "build").exists()
    fetched = set((cache / "toolchains").iterdir())
    assert hubkernels.build(project).variants[0].changed
    assert set((cache / "toolchains").iterdir()) == fetched
