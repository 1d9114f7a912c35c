"""Every function, layer and operator under every transform and tensor subclass: torch's result, always."""

import pytest
import torch
import torch.distributed as dist
from support.activations import fused_at_every_size  # noqa: F401
from support.subjects import ROWS
from support.transforms import CAPTURES, TRANSFORMS, backward, outline
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

COLUMNS = [*TRANSFORMS, *CAPTURES]
# The other columns reach the same Python in both variants.
PLAIN_COLUMNS = ["backward", "inference_mode", "double_backward", "vmap", "make_fx_of_real_tensors"]
# torch has gaps of its own here, which differ between its releases. Elsewhere no cell may be skipped.
MAY_FAIL_IN_TORCH = [
    *(column for column in COLUMNS if column.startswith("dtensor") or "functionalize" in column),
    "export_decomposed",
    "jagged",
    "jit_trace_saved_and_loaded",
    "python_subclass",
]


@pytest.fixture(scope="module", autouse=True)
def process_group():
    """For DTensor. One rank has nothing to send, so torch's own stand-in for a backend serves."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


@pytest.fixture(autouse=True)
def exact_convolutions():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def inputs_of(row, device):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(device) for shape in row.shapes]


def outcome(function, inputs, column):
    if column in TRANSFORMS:
        return TRANSFORMS[column](function, inputs)
    captured = CAPTURES[column](function, [each.cos() for each in inputs])
    return backward(lambda *inputs: captured(list(inputs)), inputs)


def check_cell(kernel, device, name, column):
    """Ours may raise only where torch's own does."""
    row = ROWS[name](kernel, device)
    try:
        found = outcome(row.ours, inputs_of(row, device), column)
    except Exception as error:
        found = error
    try:
        reference = column if column in TRANSFORMS or isinstance(found, Exception) else "backward"
        expected = outcome(row.torchs, inputs_of(row, device), reference)
    except Exception as error:
        assert column in MAY_FAIL_IN_TORCH, error
        pytest.skip(f"torch's own function raises {type(error).__name__}")
    if column == "make_fx_functionalized" and "derivative for aten::copy" in str(found):
        pytest.skip(
            "from torch 2.14 this graph has no detach, so its backward reaches the running statistics"
        )
    if isinstance(found, Exception):
        raise found
    if (name, column) == ("accelerated_model", "autocast"):
        # It rounds less often than torch, so test_accelerate.py compares both with float32 instead.
        assert outline(found) == outline(expected)
    elif (name, column) == ("accelerated_model", "double_backward"):
        # These reach several hundred, so both are measured against float64.
        exact = outcome(row.torchs, [each.double() for each in inputs_of(row, device)], column)
        ours, torchs, exact = (
            torch.cat([*map(torch.flatten, tree_leaves(each))]) for each in (found, expected, exact)
        )
        assert (ours - exact).norm() <= 2 * (torchs - exact).norm()
        torch.testing.assert_close(found, expected, rtol=2e-3, atol=0.03)  # A norm could hide one element.
    else:
        torch.testing.assert_close(found, expected, rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("name", ROWS)
def test_the_result_and_the_gradients_are_torchs(activation, device, name, column):
    check_cell(activation, device, name, column)


@pytest.mark.parametrize("column", PLAIN_COLUMNS)
@pytest.mark.parametrize("name", ROWS)
def test_the_variant_with_no_binary(plain_activation, device, name, column):
    check_cell(plain_activation, device, name, column)


@pytest.mark.parametrize("name", ["functions", "layers", "gates", "instance_norms", "group_norms"])
def test_symbolic_tracing_gives_torchs_operators(activation, name):
    row = ROWS[name](activation, "cpu")
    graph = torch.fx.Graph()
    tracer = torch.fx.proxy.GraphAppendingTracer(graph)
    results = row.ours(*[torch.fx.Proxy(graph.placeholder(f"x{n}"), tracer) for n in range(len(row.shapes))])
    graph.output([result.node for result in results])
    traced, inputs = torch.fx.GraphModule({}, graph), inputs_of(row, "cpu")
    assert "_activation_" not in traced.code
    torch.testing.assert_close(backward(traced, inputs), backward(row.torchs, inputs), rtol=2e-3, atol=2e-4)


def test_the_table_reaches_every_operator(activation):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            reached.add(op.name())
            return op(*args, **(kwargs or {}))

    reached = set()
    for name in ROWS:
        if name.startswith("raw_"):
            row = ROWS[name](activation, "cpu")
            with Recorder():
                row.ours(*inputs_of(row, "cpu"))
    prefix = activation.ops.name.rpartition(".")[2] + "::"
    operators = {name for name in torch._C._dispatch_get_all_op_names() if name.startswith(prefix)}
    # The private ones let tests steer the planner, and give no tensor.
    assert {name for name in operators - reached if not name.startswith(prefix + "_")} == set()
