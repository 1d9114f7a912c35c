"""Rules of PTX and C++ that the kernels could break and still give right results today."""

import re
import subprocess

import pytest
from support.checkout import ROOT

from hubkernels.targets.version import Version
from hubkernels.toolchain.cuda import cuda_toolkit
from hubkernels.toolchain.host import host_compiler

pytestmark = pytest.mark.slow


@pytest.fixture
def hopper_ptx(tmp_path):
    """The PTX of a source file, as `--arch 9.0` ships it for later GPUs to compile."""

    def compile(source):
        (tmp_path / "probe.cu").write_text(source)
        command = [cuda_toolkit(Version.parse("13.0")).nvcc, f"-ccbin={host_compiler().cxx}", "-std=c++20"]
        command += ["--expt-relaxed-constexpr", f"-I{ROOT / 'csrc'}", "-arch=compute_90", "-ptx", "probe.cu"]
        subprocess.run(command, cwd=tmp_path, check=True)
        return (tmp_path / "probe.ptx").read_text()

    return compile


def entries(ptx):
    """The body of each kernel, by its mangled name."""
    return dict(re.findall(r"\.entry (\w+)(.*?)\n}\n", ptx, re.DOTALL))


def test_the_sides_of_the_pipeline_part_only_after_the_barriers_that_all_must_share(hopper_ptx):
    kernels = entries(hopper_ptx('#include "cuda/norm/pipeline/planes.cuh"'))
    assert len(kernels) == 6
    for body in kernels.values():
        # These are the two halves of the barrier across the grid.
        assert body.count("atom.add.release.gpu") == body.count("ld.acquire.gpu") == 1
        # Every thread must run the same bar.sync, so one written by hand for two branches is wrong.
        assert not re.search(r"begin inline asm\s+(bar\.sync|barrier\.sync\.aligned)", body)
        assert re.search(r"begin inline asm\s+barrier\.sync 0", body)


def test_hoppers_ptx_has_the_exact_silu_for_later_gpus(hopper_ptx):
    """Its shortcut rounds like torch only with the exp2 and reciprocal of the GPU that it was checked on."""
    kernels = entries(hopper_ptx('#include "cuda/activation/kernels.cu"'))
    silu_in_16_bits = r"forward\w*FunctionE0E\d+__(half|nv_bfloat16)"
    bodies = [body for name, body in kernels.items() if re.search(silu_in_16_bits, name)]
    exact = [body for body in bodies if "div.rn.f32" in body]
    assert len(exact) == 6  # Three kernels for each of two types.
    assert len(bodies) == 12


def test_a_gated_forward_loads_both_of_its_spans_with_no_condition_between_them(hopper_ptx):
    """ptxas 12.8 may delay a conditional load until after the arithmetic."""
    kernels = entries(hopper_ptx('#include "cuda/activation/kernels.cu"'))
    bodies = [body for name, body in kernels.items() if re.search(r"forward\w*AlignedSpan", name)]
    assert bodies
    for body in bodies:
        _, between_the_loads, _ = body.split("ld.global")
        assert "@%p" not in between_the_loads


def test_no_memory_is_read_or_written_as_another_type():
    """A cast pointer may go to an intrinsic or to PTX. C++ itself may use it only for the same elements."""
    punning = re.compile(r"\*reinterpret_cast<|reinterpret_cast<[^>]*(&[^>]*>|\*>\([^;]*\)\[)|Vector<T>&>")
    allowed = re.compile(r"reinterpret_cast<(const )?(Vector|Doubles)\*>")  # Of the same T, and may_alias.
    sources = [path for path in (ROOT / "csrc").rglob("*") if path.is_file()]
    lines = [f"{path.name}: {line}" for path in sources for line in path.read_text().splitlines()]
    assert len(lines) > 1000
    assert [line for line in lines if punning.search(line) and not allowed.search(line)] == []
