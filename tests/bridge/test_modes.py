"""The cases also do the same under torch's modes, where an imitation of an operator would show."""

import re
import warnings

import pytest
import torch
from support.bridge_builds import CASES, both
from support.bridge_outcomes import copied, differences, outcome
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.checkpoint import checkpoint

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

# These cases only call operators. The others also read memory, which a fake tensor does not have.
NAMES = re.findall(
    r"(?m)^CASE\((\w+)\)", "".join((CASES / f).read_text() for f in ("arithmetic.h", "indexing.h"))
)

COMPILERS = ["script", "trace"] if hasattr(torch.jit, "trace") else ["script"]  # Torch 2.16 cannot trace.


def inputs(device="cpu", dtype=torch.float32):
    torch.manual_seed(0)
    return [(torch.randn(3, 4) * 4).to(device, dtype).requires_grad_(dtype.is_floating_point) for _ in "xy"]


def operators(built):
    return getattr(torch.ops, built.__name__)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", [*NAMES, "once_factories"])
def test_autocast(name, device):
    for dtype in (torch.float32, torch.get_autocast_dtype(device)):
        with torch.autocast(device):
            found = list(differences(name, both(), inputs(device, dtype)))
        assert not found, "\n".join(found)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
@pytest.mark.parametrize("name", [name for name in NAMES if name != "once_other_layouts"])
def test_fake_tensors_with_dynamic_shapes(name, dtype):
    def symbolic(value):
        if isinstance(value, torch.Tensor):
            return value.dtype, str(value.shape), str(value.stride()), value.requires_grad
        return type(value) if isinstance(value, Exception) else value

    runs = []
    for built in both():
        mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
        x, y = (mode.from_tensor(each, static_shapes=False) for each in inputs(dtype=dtype))
        with mode:
            shown = built.run(name, x, y)
        runs.append([*tree_map(symbolic, shown), str(x.shape), str(y.shape)])
    assert runs[0] == runs[1]


class Log(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        self.calls.append(
            (str(operator), [each for each in tree_leaves([args, kwargs]) if type(each) in (int, float)])
        )
        return result


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("once_indexing", "once_failures")])
def test_a_dispatch_mode_sees_the_same_calls(name):
    logs = []
    for built in both():
        given = inputs()
        with Log() as log:
            built.run(name, *given)
        logs.append(log.calls)
    assert logs[0] == logs[1]
    assert logs[0]


def summed(tensors):
    return sum(each.abs().nan_to_num(0, 0, 0).sum() for each in tensors if each.requires_grad)


@pytest.mark.parametrize("name", ["pairs_addition", "each_power", "once_matrices", "each_reduction"])
def test_checkpointing(name):
    found = []
    for built in both():
        given = inputs()
        shown = checkpoint(operators(built).run, name, *given, use_reentrant=False)
        sines = checkpoint(built.sine_twice, given[0], use_reentrant=False)
        found.append(outcome(torch.autograd.grad(summed([*shown, sines]), given, allow_unused=True), []))
    assert found[0] == found[1]


def scripted(built, body, how):
    scope = {"torch": torch, "__name__": __name__}
    source = f"def run(x, y):\n    {body.replace('OPS', f'torch.ops.{built.__name__}')}\n"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if how == "script":
            return torch.jit.CompilationUnit(source).run
        exec(source, scope)
        return torch.jit.trace(scope["run"], copied(tuple(inputs())), check_trace=False)


@pytest.mark.parametrize("how", COMPILERS)
@pytest.mark.parametrize("name", [name for name in NAMES if name != "once_failures"])
def test_torchscript(name, how):
    found = []
    for built in both():
        function, given = scripted(built, f"return OPS.run('{name}', x, y)", how), inputs()
        found.append(outcome(list(function(*given)), given))
    assert found[0] == found[1]


@pytest.mark.parametrize("how", COMPILERS)
@pytest.mark.parametrize("name", ["fill", "old_fill"])
def test_torchscript_keeps_a_call_whose_schema_does_not_say_that_it_writes(name, how):
    for built in both():
        function = scripted(built, f"z = x.detach() + 1\n    OPS.{name}(z)\n    return z", how)
        for _ in range(4):  # It optimizes after a few calls.
            assert function(*inputs()).unique().tolist() == [7]
