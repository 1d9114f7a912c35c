"""A switched model goes wherever the stock one does."""

import copy
import functools
import io
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support.blocks import ResidualBlock, accelerated, calls_of, randomized
from support.norm import assert_near, random
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

pytestmark = pytest.mark.slow

X = random((2, 4, 3))


@pytest.fixture(params=["accelerate", "convert_instance_norm"])
def models(request, activation):
    stock = randomized(ResidualBlock()).eval()
    model = copy.deepcopy(stock)
    options = {} if request.param == "accelerate" else {"fuse_activations": True}
    getattr(activation, request.param)(model, **options)
    return model, stock


def runs_ours(model):
    return any(name.startswith("ours.") for name in calls_of(model, X))


def test_copies_and_pickles_in_this_process_stay_switched(models):
    model, stock = models
    for twin in (copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert calls_of(twin, X) == calls_of(model, X)
        assert_near(twin(X), stock(X))
    assert runs_ours(model)


ELSEWHERE = """
import sys, torch
x, expected = torch.load("example.pt")
programs = [torch.jit.load("traced.pt"), torch.export.load("exported.pt2").module()]
programs += [torch.load(name, weights_only=False) for name in ("model.pt", "fx.pt")]
assert not any("_activation_" in name for name in sys.modules if not name.startswith("torch"))

import kernels, pathlib
other_variant = kernels.get_local_kernel(pathlib.Path(sys.argv[1]))
programs.append(torch.load("model.pt", weights_only=False))
other_variant.convert_instance_norm(programs[-1], fuse_activations=True)
for program in programs:
    torch.testing.assert_close(program(x), expected, rtol=1e-4, atol=1e-4)
"""


def test_what_is_saved_runs_with_no_kernel_and_with_another_variant(models, activation_build, tmp_path):
    model, stock = models
    torch.save((X, stock(X).detach()), tmp_path / "example.pt")
    torch.save(model, tmp_path / "model.pt")
    torch.save(torch.fx.symbolic_trace(model), tmp_path / "fx.pt")
    torch.jit.save(torch.jit.trace(model, X), tmp_path / "traced.pt")
    torch.export.save(torch.export.export(model, (X,)), tmp_path / "exported.pt2")
    prelude = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n"
    command = [sys.executable, "-B", "-c", prelude + ELSEWHERE, activation_build / "torch-universal"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("index", range(3), ids=["accelerated", "converted", "activation set by hand"])
def test_a_model_that_an_earlier_release_switched_and_saved_whole(activation, index):
    saved = torch.load(Path(__file__).parents[1] / "released/switched-d00fe6f.pt", weights_only=False)
    model, expected = saved["models"][index]
    convert = functools.partial(activation.convert_instance_norm, fuse_activations=True)
    for change in (id, activation.accelerate, convert, activation.restore):
        change(model)
        for each in (model, copy.deepcopy(model)):
            assert_near(each(saved["input"]), expected)


def test_a_spawned_worker_computes_the_same(models):
    model, stock = models
    model.requires_grad_(False)
    with torch.multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_near(pool.apply_async(model, (X,)).get(timeout=300), stock(X))


@pytest.mark.parametrize(
    "trace",
    [
        lambda model: make_fx(model)(X),
        lambda model: make_fx(model, pre_dispatch=True)(X),
        lambda model: torch.export.export(model, (X,), strict=True).module(),
    ],
    ids=["make_fx", "before dispatch", "strict export"],
)
def test_a_graph_has_only_torchs_operators(models, trace):
    model, stock = models
    graph = trace(model)
    assert not runs_ours(graph)
    assert_near(graph(X), stock(X))


@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx(models, dynamo, tmp_path):
    pytest.importorskip("onnxscript")
    runtime = pytest.importorskip("onnxruntime")
    model, stock = models
    torch.onnx.export(model, (X,), tmp_path / "model.onnx", input_names=["x"], dynamo=dynamo)
    (found,) = runtime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": X.numpy()})
    assert_near(torch.from_numpy(found), stock(X))


class Direct(nn.Module):
    def __init__(self, kernel):
        super().__init__()
        self.kernel = kernel

    def forward(self, x):
        y = self.kernel.group_norm(x, 2, activation="silu") + self.kernel.instance_norm(x)
        return self.kernel.gelu_and_mul(self.kernel.gated_activation(x, y)[..., :2])


@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_of_the_functions_themselves(activation, dynamo, tmp_path):
    pytest.importorskip("onnxscript")
    runtime = pytest.importorskip("onnxruntime")
    model = Direct(activation).eval()
    torch.onnx.export(model, (X,), tmp_path / "model.onnx", input_names=["x"], dynamo=dynamo)
    (found,) = runtime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": X.numpy()})
    assert_near(torch.from_numpy(found), model(X))


def test_torchscript_compiles_the_stock_source(activation):
    stock = randomized(ResidualBlock())
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(accelerated(activation, stock)[0]), file)
    assert_near(torch.jit.load(io.BytesIO(file.getvalue()))(X), stock(X))


def test_torchscript_of_a_converted_model_points_to_restore(activation):
    stock = randomized(ResidualBlock())
    model = activation.convert_instance_norm(copy.deepcopy(stock), fuse_activations=True)
    with pytest.raises(RuntimeError, match=r"restore\(model\)"):
        torch.jit.script(model)
    activation.restore(model)
    assert repr(model) == repr(stock)
    assert_near(torch.jit.script(model)(X), stock(X))


def test_restore_keeps_an_activation_that_was_set_by_hand(activation):
    norm = activation.convert_instance_norm(nn.InstanceNorm1d(4))
    norm.activation = "silu"
    expected = norm(X)
    activation.restore(norm)
    assert type(norm) is nn.InstanceNorm1d
    assert_near(norm(X), expected)


class Breaks(nn.Module):
    def forward(self, x):
        torch._dynamo.graph_break()
        return x.sin()


def test_compile_with_a_graph_break(activation):
    torch.compiler.reset()
    stock = nn.Sequential(ResidualBlock(), Breaks(), nn.GroupNorm(2, 4), nn.ReLU(), ResidualBlock())
    model, _ = accelerated(activation, randomized(stock))
    assert_near(torch.compile(model, backend="eager")(X), stock(X))
