"""What `accelerate` fuses, and what it must leave alone."""

import copy
import functools

import pytest
import torch
import torch.nn.functional as F
from support.activations import fused_at_every_size  # noqa: F401
from support.blocks import (
    MODULE,
    ResidualBlock,
    accelerated,
    activations_left,
    assert_same_step,
    calls_of,
    load,
    pair,
    randomized,
    run,
    training_step,
)
from support.norm import assert_near, assert_same, random
from torch import nn


@pytest.fixture(autouse=True)
def exact_convolutions():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.mark.parametrize(
    "body",
    [
        "return self.act(self.norm(x))",
        "return F.relu(self.instance(self.conv(x)), inplace=True)",
        "h = self.norm(x); h = F.leaky_relu(h, negative_slope=0.4); return h + x",
        "h = self.norm(x); self.last = torch.relu(h); return self.last",
        "return swish(self.norm(x))",
        "h = self.norm(x + x.mean(2, keepdim=True)); h = self.act(h); x += h; return x",
        "return self.in_place(self.block(x))",
        "return F.silu(F.group_norm(x, 2, self.norm.weight))",
        "h = self.norm(x); h = F.dropout(h, 0.5, False); return self.act(h)",
        "if x.dim() == 3:;     h = self.norm(x); else:;     h = x; return self.act(h)",
        "h = self.norm(x); if self.act is not None:;     h = self.act(h); return h",
        "for norm in self.norms:;     x = norm(x);     x = self.act(x); return x",
        "for index in range(2):;     x = self.act(self.norms[index](x)); return x",
        "for layer in self.layers:;     x = layer(x); return x",
        "with torch.enable_grad():;     h = self.norm(x);     h = self.act(h); return h",
        "return self.act(self.gate(x)) * self.up(x)",
        "g = F.gelu(self.gate(x), approximate='tanh'); u = self.up(x); return u * g",
        "a, g = self.gate(x).chunk(2, dim=-1); return a * F.gelu(g)",
        "g, a = self.gate(x).chunk(2, -1); return F.gelu(g) * a",
        "a, g = self.gate(x).chunk(2, dim=-1); return a * F.silu(g) + g",
        "y = self.gate(x); half = y.shape[-1] // 2; return self.act(y[..., :half]) * y[..., half:]",
        "for layer in self.layers[1:]:;     x = layer(x); return x",
    ],
)
def test_it_is_fused(activation, device, tmp_path, body):
    stock = load(tmp_path / "model.py", body).to(device)
    model, report = accelerated(activation, stock)
    assert report.fused
    assert_same_step(model, stock, run)
    assert activations_left(model) == 0 < activations_left(stock)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("h = self.norm(x); return self.act(h) + h", "used elsewhere"),
        ("h = self.norm(x); self.in_place(h); return h", "used elsewhere"),
        ("h = self.norm(x); y = self.act(h); if x.dim() == 3:;     y = y + h; return y", "used elsewhere"),
        ("h = self.norm(x); get = lambda: h; y = self.act(h); return y + get()", None),
        ("h = self.norm(x); y = self.act(h); return y + locals()['h']", "its own locals"),
        ("h = self.norm(x); skip = h; return self.in_place(h) + skip", "no activation directly follows"),
        ("h = self.norm(x); h += x; return self.act(h)", "no activation directly follows"),
        ("h = self.norm(x); for _ in range(2):;     x = x + self.act(h); return x", "used elsewhere"),
        ("return self.act(self.dropout(self.norm(x)))", "active dropout"),
        ("return F.gelu(self.norm(x))", "do not fuse gelu"),
        ("return F.prelu(self.norm(x), self.conv.bias)", "do not fuse prelu"),
        ("with torch.no_grad():;     h = self.norm(x); return self.act(h) + self.conv(x)", "crosses"),
        (
            "y = self.conv(x); h = self.instance(x); if x.dim() == 0:;     y = self.act(h); return y",
            "every path",
        ),
        ("y = x.detach(); h = self.instance(y); y.zero_(); return self.act(h) + self.conv(x)", "other code"),
        ("y = x.detach(); h = self.instance(y); y[0] = 1; return self.act(h) + self.conv(x)", "other code"),
        ("y = x.detach(); return self.act(y) * y.mul_(2) + self.up(x)", "other code"),
        ("g = self.gate(x); return self.in_place(g) * self.up(x) + g", None),
        ("g = self.gate(x); return F.silu(g, inplace=True) * self.up(x) + g", "in place"),
        ("a, g = self.conv(x).chunk(2, dim=1); return a * F.silu(g)", "cut along the last dimension"),
        ("h = self.norm(x); if self.dropout is not None:;     h = h.flip(0); return self.act(h)", None),
        ("try:;     return self.act(self.norm(x)); except ValueError:;     return x", "crosses"),
    ],
)
def test_it_is_not_fused(activation, device, tmp_path, body, reason):
    stock = load(tmp_path / "model.py", body).to(device)
    model, report = accelerated(activation, stock)
    assert not report.fused
    assert reason is None or reason in str(report)
    assert_same_step(model, stock, run)
    assert activations_left(model) == activations_left(stock)


@pytest.mark.parametrize(
    "body",
    [
        "return self.act(self.norm(x)) if x.dim() == 3 else x",
        "x = x + (x if x.dim() == 2 else self.act(self.norm(x)) if self.training else x); return x",
        "h = self.norm(x); return self.act(h) if self.training else h",
        "h = self.norm(x) if self.training else x; return self.act(h)",
        "return self.act(self.gate(x)) * self.up(x) if x.dim() == 3 else x",
        "return self.conv(x if x.dim() == 2 else F.gelu(self.gate(x)) * self.up(x))",
    ],
)
def test_a_conditional_expression_is_followed_as_an_if_is(activation, tmp_path, body):
    stock = load(tmp_path / "model.py", body)
    model, report = accelerated(activation, stock)
    assert (len(report.fused), activations_left(model)) == (1, 0)
    for training in (True, False):
        assert_same_step(model.train(training), stock.train(training), run)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return self.pair[1](self.pair[0](x) + 1)", "may take it apart"),
        ("return self.pair[1:](self.pair[:1](x))", "may take it apart"),
        ("return sum([x := layer(x) for layer in self.pair])", "may take it apart"),
        ("return self.stored(x)", "a stored reference"),
        ("return Model.encode(self, x)", "through its class"),
    ],
)
def test_the_report_does_not_call_fused_what_the_model_runs_apart(activation, tmp_path, body, reason):
    template = MODULE + "\n    def encode(self, x):\n        return self.act(self.norm(x))\n"
    is_sequence = "pair" in body
    stock = load(tmp_path / "model.py", body, MODULE if is_sequence else template)
    if is_sequence:
        stock.pair = nn.Sequential(nn.GroupNorm(2, 4), nn.SiLU())
    elif "stored" in body:
        stock.stored = stock.encode
    model, report = accelerated(activation, stock)
    assert (len(report.fused), activations_left(model)) == (0, 1)
    assert reason in str(report)
    assert_near(run(model), run(stock))


def test_a_conditional_expression_beside_a_fused_pair_runs_in_order(activation, tmp_path):
    body = "x = self.act(self.norm(x)); x = x.add(1); "
    body += "return x.sin() + (self.dropout(x) if self.dropout(x).sum() > 0 else x.mul_(0)) * self.dropout(x)"
    stock = load(tmp_path / "model.py", body)
    model, report = accelerated(activation, stock)
    assert report.fused
    assert_same_step(model, stock, run)


@pytest.mark.parametrize("is_small", [True, False])
def test_a_bias_and_an_embedding_go_into_the_norm(activation, device, monkeypatch, is_small):
    monkeypatch.setattr(activation.switching.runtime, "_FEWEST_TO_MOVE_BIAS", 100 if is_small else 0)
    stock, x = randomized(ResidualBlock()).to(device), random((2, 4, 3), device=device)
    model, report = accelerated(activation, stock)
    assert_same_step(model, stock, lambda model: model(x))
    assert [entry.name for entry in report.fused if entry.takes_bias] == ["norm", "tail.1"]
    calls = calls_of(model, x)
    assert (calls["ours.group_norm"], calls["ours.gated_activation"]) == (2, 1)
    # The residual, and the bias with the embedding. On a GPU, a small convolution adds its own bias.
    assert calls["add"] == (1 if device == "cuda" and is_small else 2)
    with torch.inference_mode():
        assert_near(model(x), stock(x))


@pytest.mark.parametrize("tokens", [1, 2**12])
def test_on_a_gpu_only_a_large_gate_is_fused(activation, device, tmp_path, monkeypatch, tokens):
    monkeypatch.setattr(activation.activations, "FEWEST_FOR_FUSED_BACKWARD", 64)
    stock = load(tmp_path / "model.py", "return self.act(self.gate(x)) * self.up(x)").to(device)
    model, report = accelerated(activation, stock)
    assert "too small to gain" in str(report)
    assert calls_of(model, random((tokens, 6), device=device))["silu"] == (device == "cuda" and tokens == 1)


def test_the_report_reads_well(activation):
    model = nn.Sequential(nn.GroupNorm(1, 4), nn.ReLU(), nn.GroupNorm(1, 4), nn.Tanh(), nn.GroupNorm(1, 4))
    model[4].forward = lambda x: x
    assert str(activation.accelerate(model)).splitlines() == [
        "Fused: 1",
        "  1 × GroupNorm + relu",
        "      0",
        "Switched, with no activation: 1",
        "  1 × GroupNorm: no activation directly follows it",
        "      2",
        "Left alone: 1",
        "  1 × GroupNorm: GroupNorm.forward has been replaced on this instance",
        "      4",
    ]
    assert "Nothing was switched" in str(activation.accelerate(nn.Linear(2, 2)))
    with pytest.raises(TypeError, match=r"must be an nn\.Module, not dict"):
        activation.accelerate({})


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("kind", ["forward_hook", "forward_pre_hook", "full_backward_hook"])
def test_a_hook_sees_what_it_saw_before(activation, kind, place, when):
    stock, model = pair(), pair()
    seen, expected = [], []
    getattr(stock[place], f"register_{kind}")(lambda _, *values: expected.append(values))
    if when == "after":
        activation.accelerate(model)
    hook = getattr(model[place], f"register_{kind}")(lambda _, *values: seen.append(values))
    if when == "before":
        assert ("a hook" in str(activation.accelerate(model))) == (place > 0)
    assert_same_step(model, stock, run)
    assert len(seen) == 1
    assert_near(seen, expected)
    hook.remove()
    assert activations_left(model) == 0


def test_a_hook_on_all_modules_sees_them_all(activation):
    model, names = accelerated(activation, pair())[0], []
    with nn.modules.module.register_module_forward_hook(lambda each, *_: names.append(type(each).__name__)):
        run(model)
    assert names == ["Conv1d", "GroupNorm", "Dropout", "LeakyReLU", "Sequential"]


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.__setitem__(3, nn.Tanh()),
        lambda model: model.__setitem__(1, nn.Identity()),
        lambda model: model.insert(2, nn.Softplus()),
        lambda model: setattr(model[3], "negative_slope", 0.7),
        lambda model: setattr(model[3], "forward", torch.sin),
        lambda model: setattr(model[2], "p", 0.5),
        lambda model: nn.utils.parametrizations.weight_norm(model[0]),
        lambda model: nn.utils.parametrize.register_parametrization(model[1], "weight", nn.Tanh()),
        lambda model: model.double(),
    ],
)
def test_a_later_change_to_the_model_counts(activation, change):
    stock = pair()
    model, _ = accelerated(activation, stock)
    change(stock)
    change(model)
    assert_same_step(model, stock, run)
    activation.restore(model)
    assert not any(name.startswith("ours") for name in calls_of(run, model))


def test_a_dropout_parts_the_pair_only_while_it_is_active(activation):
    stock = pair()
    stock[2].p = 0.5
    model, report = accelerated(activation, stock)
    assert "only in eval()" in str(report)
    assert (activations_left(model.train()), activations_left(model.eval())) == (1, 0)


def test_a_norm_that_is_called_by_itself_does_not_activate(activation):
    stock, x = pair(), random((2, 4, 6))
    model, _ = accelerated(activation, stock)
    assert_near(model[1](x), stock[1](x))
    assert_near(model[:2](x), stock[:2](x))
    assert calls_of(model[1], x)["ours.group_norm"] == 1


@pytest.mark.parametrize("shape", [(4, 6), (0, 4, 6), (2, 4, 1), (2, 3, 6), (2, 4, 6, 1, 1)], ids=str)
@pytest.mark.parametrize(
    "norm", [nn.GroupNorm(2, 4), nn.InstanceNorm1d(4, affine=True)], ids=["group", "instance"]
)
def test_an_unusual_input_gives_the_stock_result_or_error(activation, norm, shape):
    stock, x = nn.Sequential(norm, nn.ReLU()), random(shape)
    model, _ = accelerated(activation, stock)
    try:
        expected = stock(x)
    except (ValueError, RuntimeError, IndexError) as error:
        with pytest.raises(type(error)):
            model(x)
    else:
        assert_near(model(x), expected)


def test_state_and_optimizers_are_unchanged_and_restore_undoes_all(activation, device):
    stock = randomized(nn.Sequential(nn.Conv2d(4, 4, 3), nn.InstanceNorm2d(4, affine=True), nn.ReLU())).to(
        device
    )
    model, x = copy.deepcopy(stock), random((2, 4, 6, 6), device=device)
    optimizers = [torch.optim.SGD(each.parameters(), 0.1, 0.9, weight_decay=0.1) for each in (model, stock)]
    for channels_last in (False, True, True):
        activation.accelerate(model, channels_last=channels_last)
        assert model(x).is_contiguous(memory_format=torch.channels_last) == channels_last
        assert model[0].weight.is_contiguous()
        for each, optimizer in zip((model, stock), optimizers, strict=True):
            training_step(each, lambda model: model(x))
            optimizer.step()
        assert_near(model.state_dict(), stock.state_dict())
    assert repr(model) == repr(stock)
    activation.restore(model)
    for ours, theirs in zip(model.modules(), stock.modules(), strict=True):
        assert type(ours) is type(theirs)
        assert type(vars(ours)) is dict
        assert vars(ours).keys() == vars(theirs).keys()


@pytest.mark.parametrize("channels_last", [False, True])
def test_an_image_of_one_channel_takes_the_convolutions_layout(activation, device, channels_last):
    """Otherwise the backward on a GPU copies the convolution's gradient twice."""
    stock = randomized(nn.Sequential(nn.Conv3d(1, 4, 3), nn.InstanceNorm3d(4), nn.SiLU())).to(device)
    model, _ = accelerated(activation, stock, channels_last=channels_last)
    x, saved = random((2, 1, 5, 6, 7), device=device).requires_grad_(), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        model(x)
    (image,) = (each for each in saved if each.data_ptr() == x.data_ptr())
    assert (image.stride(1) == 1) == channels_last

    def gradient(model):
        return torch.autograd.grad(model(x).sin().sum(), x)

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert_near(gradient(model), gradient(stock))


def test_a_view_of_a_norms_result_still_works_on_a_permuted_image(activation, device):
    stock = nn.Sequential(nn.InstanceNorm2d(4), nn.ReLU())
    x = random((2, 4, 6, 6), device=device, channels_last=True)
    assert_near(accelerated(activation, stock)[0](x).view(2, -1), stock(x).view(2, -1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_is_as_close_to_float32_as_the_stock_model(activation, device, dtype):
    stock, x = randomized(ResidualBlock()).to(device), random((64, 4, 3), device=device)
    stock.tail[1].eps = 0.1  # Or planes of three elements would magnify each rounding at random.

    def results(model, autocast):
        def run(model):
            with torch.autocast(device, dtype, enabled=autocast):
                return model(x)

        output, gradients, _ = training_step(model, run)
        return output, torch.cat([each.flatten() for each in gradients.values()])

    every = results(accelerated(activation, stock)[0], True), results(stock, True), results(stock, False)
    for ours, theirs, exact in zip(*every, strict=True):
        assert ours.dtype == theirs.dtype
        rounding = 4 * torch.finfo(dtype).eps * exact.norm()
        assert (ours - exact).norm() <= 2 * (theirs - exact).norm() + rounding


def doubled(forward):
    @functools.wraps(forward)
    def wrapper(*args):
        return 2 * forward(*args)

    return wrapper


class InFloat32(nn.GroupNorm):
    def forward(self, x):
        return super().forward(x.float()).to(x.dtype) + 1


class Inherits(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = InFloat32(2, 4), nn.GroupNorm(2, 4)

    @doubled
    def features(self, x, slope=0.3):
        return F.leaky_relu(self.second(x), slope)


class Heir(Inherits):
    def forward(self, x):
        return super().features(F.relu(self.first(x)))


def test_subclasses_decorators_and_other_methods(activation):
    stock = randomized(Heir())
    model, report = accelerated(activation, stock)
    assert_same_step(model, stock, run)
    assert [entry.name for entry in report.fused] == ["second"]
    calls = calls_of(run, model)
    assert (calls["ours.group_norm"], calls["relu"], calls["leaky_relu"]) == (2, 1, 0)


@pytest.mark.parametrize("fate", ["edited", "deleted"])
def test_source_that_is_not_what_runs_is_not_used(activation, tmp_path, fate):
    path = tmp_path / "model.py"
    stock = load(path, f"return self.act(self.norm(x)) + {len(fate)}")
    if fate == "edited":
        path.write_text(path.read_text().replace("+ 6", "- 6"))
    else:
        path.unlink()
    model, report = accelerated(activation, stock)
    assert "Model.forward has no source that matches its code" in str(report)
    assert_same_step(model, stock, run)
    assert calls_of(run, model)["ours.group_norm"] == 1


def test_scripted_lazy_and_cyclic_parts_do_no_harm(activation):
    stock = nn.Sequential(torch.jit.script(pair()), nn.LazyConv1d(4, 1), nn.LazyInstanceNorm1d(), nn.ReLU())
    assert "must run once first" in str(activation.accelerate(stock, channels_last=True))
    run(stock)
    activation.accelerate(stock)
    assert calls_of(run, stock)["relu"] == 0
    model = pair()
    model[1].owners = [model]
    activation.accelerate(model)
    twin = copy.deepcopy(model[1]).owners[0]
    assert_near(run(twin), run(model))
    assert activations_left(twin) == 0


def test_the_variant_with_no_binary_switches_nothing(plain_activation):
    stock = pair()
    model, report = accelerated(plain_activation, stock)
    assert [entry.name for entry in report.left] == ["1"]
    assert "no binary" in str(report)
    assert_same(run(model), run(stock))
