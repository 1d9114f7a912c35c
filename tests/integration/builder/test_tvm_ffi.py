import kernels
import pytest
from support.projects import write_files

import hubkernels

MANIFEST = """\
[general]
name = "tiny-ffi"
version = 1
license = "MIT"
backends = ["cpu"]
[tvm-ffi]
src = ["tvm-ffi-ext/binding.cpp"]
[kernel.main]
backend = "cpu"
depends = []
src = ["twice.cpp"]
"""
BINDING = "#include <tvm/ffi/function.h>\nint twice(int);\nTVM_FFI_DLL_EXPORT_TYPED_FUNC(twice, twice);\n"


def test_a_project_builds_passes_the_check_and_loads(tmp_path):
    pytest.importorskip("tvm_ffi")
    files = {
        "build.toml": MANIFEST,
        "twice.cpp": "int twice(int x) { return 2 * x; }\n",
        "tvm-ffi-ext/binding.cpp": BINDING,
        "tvm-ffi-ext/tiny_ffi/__init__.py": "from ._ops import ops\n",
    }
    root = write_files(tmp_path / "op", files)
    (variant,) = hubkernels.build(root).variants
    assert variant.name == "tvm-ffi01-cpu-x86_64-linux"
    hubkernels.check(root).raise_for_errors()
    assert kernels.get_local_kernel(root / "build", backend="cpu").ops.twice(21) == 42
