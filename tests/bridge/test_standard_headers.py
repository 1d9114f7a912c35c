"""A stand-in brings the standard headers that torch's own header brings, and heeds -fopenmp as that does."""

import ctypes
import re
import subprocess
from collections import defaultdict

import pytest
import torch
from support.bridge_builds import TORCH, aten_flags, bridge_flags

from hubkernels import bridge
from hubkernels.targets.version import Version
from hubkernels.toolchain.cuda import TARGET, cuda_toolkit

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.__version__.startswith("2.13"), reason="stands in for 2.13"),
]

FOLDERS = [TORCH / "include", TORCH / "include/torch/csrc/api/include"]
# The operators' headers are all alike, so one serves for them.
STAND_INS = {
    name: text
    for name, text in bridge.headers().items()
    if text.startswith("#include <hubkernels/")
    and (not name.startswith("ATen/ops/") or name == "ATen/ops/zeros.h")
    and any((folder / name).exists() for folder in FOLDERS)
}
# standard.h says why C++20 gets only the clocks of <chrono>.
LEFT_OUT = {"chrono", "format"}
# These two put overloads into the global namespace. Having one too many also changes results.
OVERLOADING = {"stdlib.h", "math.h"}


def preprocess(names, flags, standard="20"):
    cuda = cuda_toolkit(Version(13, 0)).root / TARGET / "include"
    command = ["c++", f"-std=c++{standard}", "-M", "-MG", *flags, f"-I{cuda}", f"-I{cuda}/cccl", "-xc++", "-"]
    source = "".join(f"#include <{name}>\n" for name in names)
    return subprocess.run(command, input=source, capture_output=True, text=True)


def standard_headers(names, flags, standard="20"):
    done = preprocess(names, flags, standard)
    assert done.returncode == 0, done.stderr
    return set(re.findall(r"/include/c\+\+/[\d.]+/([\w.]+)\s", done.stdout))


def groups():
    """The names of each different stand-in."""
    by_text = defaultdict(list)
    for name, text in STAND_INS.items():
        by_text[text].append(name)
    return list(by_text.values())


@pytest.mark.parametrize("names", groups(), ids=lambda names: names[0])
def test_a_stand_in_brings_the_standard_headers_of_those_that_it_replaces(names):
    real, ours = standard_headers(names, aten_flags()), standard_headers(names[:1], bridge_flags())
    assert "string" in real
    assert real - ours <= LEFT_OUT
    assert real & OVERLOADING == ours & OVERLOADING


def test_before_cxx20_none_is_left_out():
    assert "chrono" in standard_headers(["ATen/ATen.h"], bridge_flags(), "17")


def test_each_header_that_is_said_to_bring_stdlib_does(tmp_path):
    # <cstdlib> passes over this file, so only a plain include stops here, and that spares the rest.
    (tmp_path / "stdlib.h").write_text("#error found\n")
    for name, text in STAND_INS.items():
        if "<stdlib.h>" in text:
            assert (
                "#error found"
                in preprocess([name], [f"-I{tmp_path}", "-Wfatal-errors", *aten_flags()]).stderr
            )


def test_a_file_without_openmp_gets_serial_loops_and_abs_of_fractions(tmp_path):
    source = """
        #include <ATen/ATen.h>
        #include <ATen/Parallel.h>
        extern "C" int quarters() { return 4 * abs(0.25 - 1.0); }
        extern "C" int ranges() {
          std::atomic<int> count{0};
          at::parallel_for(0, 1000, 1, [&](int64_t, int64_t) { ++count; });
          auto one = [](int64_t, int64_t, int start) { return start + 1; };
          return count + at::parallel_reduce(0, 1000, 1, 10, one, std::plus<int>());
        }
    """
    command = ["c++", "-shared", "-fPIC", *bridge_flags(), "-xc++", "-", "-o", tmp_path / "plain.so"]
    subprocess.run([*command, f"-L{TORCH}/lib", "-ltorch_cpu"], input=source, text=True, check=True)
    library, before = ctypes.CDLL(str(tmp_path / "plain.so")), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert (library.quarters(), library.ranges()) == (3, 1 + 11)
    finally:
        torch.set_num_threads(before)
