"""`load_extension`, as a Space calls it at its start."""

import sys

import pytest
from support.extensions import module, python, write_package
from support.projects import write_files, write_launcher

from hubkernels import load_extension
from hubkernels.errors import LoadError
from hubkernels.targets.machine import this_machine

INLINE = """\
int factor();
torch::Tensor twice(torch::Tensor x) { return x * factor(); }
PYBIND11_MODULE(doubler, m) { m.def("twice", &twice); }
"""


@pytest.mark.slow
def test_source_files_get_load_inlines_headers_and_the_second_start_compiles_nothing(tmp_path):
    write_files(tmp_path, {"ops.cpp": INLINE, "factor.cpp": "int factor() { return 2; }"})
    code = f"""if True:
        import hubkernels
        doubler = hubkernels.load_extension({[str(file) for file in tmp_path.iterdir()]!r})
        import torch
        print(doubler.twice(torch.tensor(21)).item(), doubler.__file__)
    """
    unoptimized = write_launcher(tmp_path / "quick", 'exec "$@" -O0 -g0')
    first = python(code, HUBKERNELS_LAUNCHER=unoptimized)
    assert first.startswith("42 ")
    assert python(code, HUBKERNELS_LAUNCHER="/bin/false") == first


def test_a_changed_package_is_built_again_and_is_not_mixed_with_the_old(tmp_path, monkeypatch):
    monkeypatch.setattr(
        sys, "path", [*sys.path, str(tmp_path / "package")]
    )  # Its source can be imported too.
    root = write_package(tmp_path / "package", {"native.cpp": module("native", "1")})
    try:
        assert load_extension(root, "tiny.native").answer == 1
        assert load_extension(root) is sys.modules["tiny"]

        write_files(root, {"native.cpp": module("native", "2")})
        with pytest.raises(LoadError, match="already imported another tiny"):
            load_extension(root)
    finally:
        for name in ("tiny", "tiny.native"):
            sys.modules.pop(name, None)
    assert load_extension(root, "tiny.native").answer == 2


@pytest.mark.slow
def test_a_variable_that_setup_py_reads_chooses_the_build(tmp_path):
    macros = "define_macros=[('VALUE', os.getenv('TINY_VALUE', '1'))]"
    sources = {"native.cpp": module("native", "VALUE")}
    root = write_package(tmp_path / "package", sources, prelude="import os", extension=macros)
    code = f"import hubkernels; print(hubkernels.load_extension({str(root)!r}, 'tiny.native').answer)"
    assert python(code, TINY_VALUE="2") == "2"
    assert python(code) == "1"
    assert python(code, TINY_VALUE="2", HUBKERNELS_LAUNCHER="/bin/false") == "2"


@pytest.mark.skipif(this_machine().cuda, reason="needs a CPU build of torch")
def test_cuda_code_beside_a_cpu_torch_is_refused_before_any_build(tmp_path):
    with pytest.raises(LoadError, match="has no CUDA"):
        load_extension(write_files(tmp_path, {"ops.cu": INLINE}) / "ops.cu")
