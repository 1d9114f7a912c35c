import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.python_kernel import write_variant

from hubkernels.interface.reading import interface_of
from hubkernels.interface.symbols import find_schemas, with_schemas, write_symbols
from hubkernels.release.folder import VariantFolder

BINDING = rb"""
TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) {
  char quote = '"';
  // ops.def("relu(Tensor old) -> ()");
  ops.def("relu(Tensor x) -> Tensor");
  ops.def("relu.out(Tensor! out,"  // The result.
          "         Tensor x, str mode=\"a\") -> ()");
#ifdef CUDA_KERNEL
  ops.def("either(Tensor x) -> Tensor");
#else
  ops.def("either(Tensor x, int threads) -> Tensor");
#endif
}
"""
PACKAGE = {
    "_ops.py": "import torch\nops = torch.ops._tiny",
    "inner.py": "from ._ops import ops as native\nrelu = native.relu.default",
    "layers.py": "class Relu:\n    can_torch_compile = True",
    "__init__.py": """
        import torch
        from . import _ops, layers
        from ._ops import ops
        from .inner import relu
        into, again, circle = 1, 2, 3
        into = _ops.ops.relu.out
        again = relu
        either = ops.either
        circle = circle
        foreign = torch.ops.aten.relu
        result = ops.relu(None)
        def plain(x): ...
        __all__ = ["relu", "into", "again", "either", "plain", "circle", "foreign", "result", "ops", "layers"]
    """,
}


def test_aliases_of_operators_are_functions_with_their_schemas(tmp_path):
    write_symbols(write_variant(tmp_path, PACKAGE), [BINDING])
    assert json.loads((tmp_path / "symbols.json").read_text()) == {
        "schema_version": 1,
        "functions": [
            {"name": "relu", "schema": "(Tensor x) -> Tensor"},
            {"name": "into", "schema": '(Tensor! out, Tensor x, str mode="a") -> ()'},
            {"name": "again", "schema": "(Tensor x) -> Tensor"},
            {"name": "either"},
            {"name": "plain"},
        ],
        "layers": [{"name": "Relu", "attributes": {"has_backward": True, "can_torch_compile": True}}],
    }
    folder = VariantFolder(tmp_path)
    assert with_schemas(interface_of(folder), folder).symbols["relu"].schema == "(Tensor x) -> Tensor"


@pytest.mark.parametrize("own", ["", "[]", '{"functions": [1]}', '{"functions": [{"name": []}]}'])
def test_a_packages_own_file_stays_whatever_it_holds(tmp_path, own):
    folder = VariantFolder(write_variant(tmp_path, PACKAGE | {"symbols.json": own}))
    write_symbols(tmp_path, [BINDING])
    assert folder.read("symbols.json") == own.encode()
    assert with_schemas(interface_of(folder), folder) == interface_of(folder)


@given(st.lists(st.integers(0, 30)), st.sampled_from([" ", "\r\n", " \\\n", '/* " */', '// "\n']))
def test_a_schema_may_be_split_anywhere(cuts, between):
    schema = "f(Tensor(a!) x, int n=1) -> ()"
    edges = [0, *sorted(cuts), len(schema)]
    pieces = between.join(f'"{schema[start:end]}"' for start, end in itertools.pairwise(edges))
    assert find_schemas([f"m.def({pieces});".encode()]) == {"f": schema[1:]}
