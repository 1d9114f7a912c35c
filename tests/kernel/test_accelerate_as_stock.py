"""Ways in which a model, or a tool around it, could tell that it has been switched."""

import contextlib
import copy
import functools
import inspect
import itertools
import pickle
import sys

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from support.activations import fused_at_every_size  # noqa: F401
from support.blocks import (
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
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

SWITCHERS = {
    "accelerate": lambda kernel, model: kernel.accelerate(model),
    "convert": lambda kernel, model: kernel.convert_instance_norm(model, fuse_activations=True),
}


@pytest.fixture(autouse=True)
def exact_convolutions():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture
def process_group(tmp_path):
    dist.init_process_group("gloo", store=dist.FileStore(str(tmp_path / "store"), 1), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


def switched(kernel, stock, how):
    model = copy.deepcopy(stock)
    SWITCHERS[how](kernel, model)
    return model


def image_model():
    return randomized(nn.Sequential(nn.Conv2d(3, 4, 3), nn.GroupNorm(2, 4), nn.SiLU(), nn.Conv2d(4, 2, 3)))


class Seen(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return function(*args, **(kwargs or {}))


class Doubles(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        return 2 * result if function in (F.group_norm, F.instance_norm, F.leaky_relu) else result


# Checkpointing.

OBSERVERS = {
    "hook on the activation": lambda model: model.act.register_forward_hook(lambda *_: None),
    "hook on the norm": lambda model: model.norm.register_forward_pre_hook(lambda *_: None),
    "flop counter": lambda model: FlopCounterMode(display=False),
    "function mode": lambda model: Seen(),
}


@pytest.mark.parametrize("when", ["forward", "backward"])
@pytest.mark.parametrize("observer", OBSERVERS)
@pytest.mark.parametrize(
    "body", ["return self.up(x) * self.act(self.gate(x))", "return self.act(self.norm(self.conv(x)))"]
)
def test_an_observer_in_one_pass_of_a_checkpoint(activation, device, tmp_path, body, observer, when):
    def gradients(model):
        x = random((2, 4, 6), device=device).requires_grad_()
        with OBSERVERS[observer](model) if when == "forward" else contextlib.nullcontext():
            y = checkpoint(model, x, use_reentrant=False)
        with OBSERVERS[observer](model) if when == "backward" else contextlib.nullcontext():
            y.sin().sum().backward()
        return x.grad, [each.grad for each in model.parameters()]

    stock = load(tmp_path / "model.py", body).to(device)
    assert_near(gradients(accelerated(activation, stock)[0]), gradients(stock))


@pytest.mark.parametrize("reentrant", [False, True])
def test_only_a_reentrant_checkpoint_runs_the_kernels(activation, reentrant):
    model, x = accelerated(activation, pair())[0], random((2, 4, 6)).requires_grad_()
    calls = calls_of(lambda: checkpoint(model, x, use_reentrant=reentrant).sum().backward())
    assert (calls["ours.group_norm_backward"], calls["leaky_relu"] == 0) == (int(reentrant), reentrant)


@pytest.mark.parametrize("how", SWITCHERS)
def test_a_transform_of_one_pass_of_a_checkpoint(activation, how):
    def gradients(model):
        x, tangents = random((2, 4, 6)).requires_grad_(), random((3, 2, 4, 6), seed=1)
        with torch.autograd.forward_ad.dual_level():
            first = checkpoint(model, x, use_reentrant=False)
        second = checkpoint(model, x, use_reentrant=False)
        rows = torch.vmap(lambda each: torch.autograd.grad(second, x, each))(tangents)
        return torch.autograd.grad(first.sin().sum(), x), rows

    stock = randomized(nn.Sequential(nn.Conv1d(4, 4, 1), nn.InstanceNorm1d(4), nn.ReLU()))
    assert_near(gradients(switched(activation, stock, how)), gradients(stock))


@pytest.mark.parametrize("check", ["default", "none", "reentrant"])
@pytest.mark.parametrize("change", ["restore", "switch", "patch", "unpatch"])
@pytest.mark.parametrize("how", SWITCHERS)
def test_a_change_between_the_passes_of_a_checkpoint(activation, monkeypatch, how, change, check):
    """Many of these shapes are alike, so that one saved tensor could pass for another."""

    def patch(model):
        for kind in {type(each) for each in model.modules()}:
            monkeypatch.setattr(kind, "forward", lambda self, x, forward=kind.forward: forward(self, x))

    def gradients(model, before=(), between=id):
        x = random(shape).requires_grad_()
        for step in before:
            step(model)
        options = {"use_reentrant": check == "reentrant", "determinism_check": check}
        y = checkpoint(model, x, **({"use_reentrant": True} if check == "reentrant" else options))
        between(model)
        y.sin().sum().backward()
        return x.grad, [each.grad for each in model.parameters()]

    switch = functools.partial(SWITCHERS[how], activation)
    steps = {
        "restore": ([switch], activation.restore),
        "switch": ([], switch),
        "patch": ([switch], patch),
        "unpatch": ([switch, patch], lambda _: monkeypatch.undo()),
    }
    for shape, affine, is_group in itertools.product([(3, 3, 3), (2, 2, 2), (1, 3, 3)], *[[False, True]] * 2):
        size = shape[1]
        kind = functools.partial(nn.GroupNorm, size) if is_group else nn.InstanceNorm1d
        layers = nn.Conv1d(size, size, 1), kind(size, 0.1, affine=affine), nn.LeakyReLU()
        stock = randomized(nn.Sequential(*layers, nn.Linear(size, size)))
        model, expected = copy.deepcopy(stock), gradients(stock)
        assert_near(gradients(model, *steps[change]), expected)
        monkeypatch.undo()


# The values of parameters.

NORMS = {
    "group": lambda: nn.GroupNorm(2, 4),
    "one channel a group": lambda: nn.GroupNorm(4, 4),
    "instance": lambda: nn.InstanceNorm1d(4, affine=True),
    "running": lambda: nn.InstanceNorm1d(4, affine=True, track_running_stats=True),
    "fixed": lambda: nn.InstanceNorm1d(4, affine=True, track_running_stats=True).eval(),
}


@pytest.mark.parametrize("value", [torch.nan, torch.inf], ids=str)
@pytest.mark.parametrize("where", ["bias", "embedding"])
@pytest.mark.parametrize("norm", ["group", "one channel a group", "instance"])
def test_a_nan_or_an_infinity_before_a_norm_reaches_the_output(
    activation, device, tmp_path, norm, where, value
):
    body = (
        "h = self.conv(x); h = h + self.embedding[:, :, None]; "
        if where == "embedding"
        else "h = self.conv(x); "
    )
    stock = load(tmp_path / "model.py", body + "return self.act(self.norm(h))")
    stock.norm, stock.embedding = NORMS[norm](), nn.Parameter(random((2, 4)))
    (stock.conv.bias.data if where == "bias" else stock.embedding.data[0])[1] = value
    model, report = accelerated(activation, stock.to(device))
    assert report.fused[0].takes_bias
    expected = training_step(stock, run)
    assert 0 < expected[0].isnan().sum() < expected[0].numel()
    torch.testing.assert_close(training_step(model, run), expected, rtol=1e-3, atol=1e-4, equal_nan=True)
    with torch.no_grad():
        assert_same(run(model).isnan(), expected[0].isnan())


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("through_data", [False, True])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("how", SWITCHERS)
def test_parameters_that_change_between_the_forward_and_the_backward(
    activation, device, how, norm, through_data, order
):
    def gradients(model):
        x = random((2, 4, 6), device=device).requires_grad_()
        y = model(x)
        # torch's group norm keeps its weight for the backward, and its instance norm a copy.
        for each in (model[0].bias, model[1].bias, *([] if "group" in norm else [model[1].weight])):
            (each.data if through_data else each.detach()).add_(random((4,), device=device))
        (gradient,) = torch.autograd.grad(y.sin().sum(), x, create_graph=order == 2, retain_graph=True)
        (gradient.square() if order == 2 else y.sin()).mean().backward()
        return gradient.detach(), [each.grad for each in model.parameters()]

    stock = randomized(nn.Sequential(nn.Conv1d(4, 4, 1), NORMS[norm](), nn.LeakyReLU(0.2))).to(device)
    torch.testing.assert_close(
        gradients(switched(activation, stock, how)), gradients(stock), rtol=1e-3, atol=1e-3
    )


def test_a_gradient_penalty_alone_gives_a_gradient_to_the_same_parameters(activation):
    def trained(model):
        x = random((2, 4, 6)).requires_grad_()
        torch.autograd.grad(model(x).sum(), x, create_graph=True)[0].square().sum().backward()
        return [each.grad is not None for each in model.parameters()]

    stock = randomized(nn.Sequential(nn.Conv1d(4, 4, 1), NORMS["instance"](), nn.ReLU()))
    assert trained(accelerated(activation, stock)[0]) == trained(stock)


# The layout of parameters.


@pytest.mark.parametrize("wrapper", ["none", "DDP"])
def test_channels_last_and_restore_in_the_midst_of_training(activation, process_group, wrapper):
    models, x = (image_model(), image_model()), random((2, 3, 8, 8))
    wrapped = [nn.parallel.DistributedDataParallel(each) if wrapper == "DDP" else each for each in models]
    optimizers = [torch.optim.SGD(each.parameters(), 0.01, 0.9, fused=True) for each in models]
    for change in (id, functools.partial(activation.accelerate, channels_last=True), activation.restore):
        change(models[0])
        for each, optimizer in zip(wrapped, optimizers, strict=True):
            optimizer.zero_grad()
            each(x).sin().sum().backward()
            optimizer.step()
        torch.testing.assert_close(
            *(each.state_dict() for each in models), rtol=1e-4, atol=1e-4, check_stride=True
        )


def test_safetensors_saves_a_channels_last_model(activation):
    safetensors = pytest.importorskip("safetensors.torch")
    model, _ = accelerated(activation, image_model(), channels_last=True)
    assert_same(safetensors.load(safetensors.save(model.state_dict())), image_model().state_dict())


@pytest.mark.parametrize("order", ["before", "after", "both"])
def test_fsdp2(activation, process_group, order):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    stock, model, x = image_model(), image_model(), random((2, 3, 8, 8))
    if order != "after":
        activation.accelerate(model, channels_last=True)
    fully_shard(model, mesh=init_device_mesh("cpu", (1,)))
    if order != "before":
        assert activation.accelerate(model, channels_last=True).fused
    for each in (model, stock):
        calls = calls_of(lambda each=each: each(x).sin().sum().backward())
        assert calls["silu"] == (each is stock)
    assert_near(
        [each.grad.full_tensor() for each in model.parameters()], [each.grad for each in stock.parameters()]
    )
    assert activations_left(accelerated(activation, pair())[0]) == 0


def test_channels_last_weights_alone_leave_the_norms_torchs_layout(activation, device):
    stock = nn.Sequential(nn.Conv2d(3, 4, 3), nn.InstanceNorm2d(4), nn.ReLU())
    stock.to(device, memory_format=torch.channels_last)
    model, x = accelerated(activation, stock)[0], random((2, 3, 8, 8), device=device)
    torch.testing.assert_close(model(x), stock(x), rtol=1e-4, atol=1e-4, check_stride=True)


def with_channels_last_norms(stock):
    """What the flag promises: torch's own channels-last model, in which the norms keep that layout too."""
    model = copy.deepcopy(stock).to(memory_format=torch.channels_last)
    model.norm.register_forward_hook(
        lambda _, __, output: output.contiguous(memory_format=torch.channels_last)
    )
    return model


@pytest.mark.parametrize(
    "use",
    [
        "pass",
        "h.flatten(1)[:, :30] = 0",
        "h.contiguous().zero_()",
        "h = self.dropout(h)",
        "h = h + torch.randn_like(h)",
        "h = h.view(2, -1)",
    ],
)
@pytest.mark.parametrize("value", ["self.conv(x)", "F.leaky_relu(self.norm(self.conv(x)))"])
@pytest.mark.parametrize("norm", [nn.GroupNorm(2, 4), nn.InstanceNorm2d(4)], ids=["group", "instance"])
def test_channels_last_gives_the_results_of_torchs_channels_last(
    activation, device, tmp_path, norm, value, use
):
    def outcome(model):
        torch.manual_seed(0)
        try:
            with torch.no_grad():
                return model(random((2, 3, 8, 8), device=device))
        except RuntimeError as error:
            assert "view size is not compatible" in str(error)
            return None

    stock = load(tmp_path / "model.py", f"h = {value}; {use}; return h")
    stock.conv, stock.norm = nn.Conv2d(3, 4, 3), norm
    model, _ = accelerated(activation, stock.to(device), channels_last=True)
    expected = outcome(with_channels_last_norms(stock))
    assert (expected is None) == ("view" in use)
    torch.testing.assert_close(outcome(model), expected, rtol=1e-4, atol=1e-4, check_stride=True)


# Classes.


class Registered(nn.Module):
    subclasses = []

    def __init_subclass__(cls):
        Registered.subclasses.append(cls)

    def __init__(self):
        super().__init__()
        self.norm, self.act = nn.GroupNorm(2, 4), nn.SiLU()

    def forward(self, x):
        return self.act(self.norm(x)) + len(self.subclasses) + (type(self.norm) is nn.GroupNorm)


class AsksForItsClass(Registered):
    def forward(self, x):
        return super(type(self), self).forward(F.relu(self.norm(x))) + (type(self) is AsksForItsClass)


def test_a_module_keeps_its_class(activation):
    stock = randomized(AsksForItsClass())
    expected = run(stock)
    model, report = accelerated(activation, stock)
    assert report.fused
    assert_near(run(model), expected)
    assert list(map(type, model.modules())) == list(map(type, stock.modules()))
    assert inspect.signature(model.forward) == inspect.signature(stock.forward)
    assert activations_left(stock) == 2


def test_a_later_patch_of_the_class_or_another_class_counts(activation, monkeypatch):
    stock = randomized(Registered())
    model, _ = accelerated(activation, stock)
    model.__class__ = stock.__class__ = AsksForItsClass
    assert_same_step(model, stock, run)
    monkeypatch.setattr(AsksForItsClass, "forward", lambda self, x: self.norm(x).cos())
    assert_same_step(model, stock, run)


class WithDefault(Registered):
    def forward(self, x, scale=1.0):
        return self.act(self.norm(x)) * scale


def test_a_methods_arguments_and_later_defaults_are_the_classes(activation, monkeypatch):
    stock = randomized(WithDefault())
    model, report = accelerated(activation, stock)
    assert report.fused
    assert inspect.getfullargspec(model.forward) == inspect.getfullargspec(stock.forward)
    assert "scale" in model.forward.__code__.co_varnames
    monkeypatch.setattr(WithDefault.forward, "__defaults__", (3.0,))
    assert_same_step(model, stock, run)


def test_a_patch_of_the_class_may_call_a_method_that_was_kept_from_before(activation, monkeypatch):
    stock = randomized(WithDefault())
    model, _ = accelerated(activation, stock)
    kept = {each: each.forward for each in (model, stock)}
    monkeypatch.setattr(WithDefault, "forward", lambda self, x: kept[self](x).cos())
    assert_same_step(model, stock, run)


@pytest.mark.parametrize("how", SWITCHERS)
def test_an_object_that_shares_a_modules_dictionary_runs_its_own_class(activation, how):
    class Shifted(nn.InstanceNorm1d):
        def forward(self, x):
            return super().forward(x) + 10

    stock, x = randomized(nn.InstanceNorm1d(4, affine=True)), random((2, 4, 6))
    model, wrapper = switched(activation, stock, how), object.__new__(Shifted)
    wrapper.__dict__ = model.__dict__
    for _ in range(2):
        assert_near([wrapper(x), model(x)], [stock(x) + 10, stock(x)])


@pytest.mark.parametrize("name", ["__new__", "__getstate__"])
def test_a_class_that_takes_part_in_its_copying_is_left(activation, name):
    methods = {"__new__": lambda kind: object.__new__(kind), "__getstate__": lambda self: {"all": vars(self)}}
    model = type("Model", (WithDefault,), {name: methods[name]})()
    assert "its own way of being copied" in str(activation.accelerate(model))
    assert dict.keys(vars(model)) == vars(WithDefault()).keys()


def test_convert_after_accelerate(activation):
    stock = randomized(nn.Sequential(nn.Conv1d(4, 4, 1), nn.InstanceNorm1d(4), nn.SiLU()))
    model = activation.convert_instance_norm(accelerated(activation, stock)[0])
    model[1].activation = "relu"
    stock.insert(2, nn.ReLU())
    assert_near(run(model), run(stock))


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.__setitem__(1, nn.BatchNorm1d(4)),
        lambda model: model._modules.__setitem__("1", nn.BatchNorm1d(4)),
        lambda model: model.__setitem__(1, nn.Sequential(model[1], nn.Softplus())),
        lambda model: model.__setitem__(2, nn.Tanh()),
        lambda model: model.insert(2, nn.Softplus()),
        lambda model: model.pop(1),
    ],
)
@pytest.mark.parametrize(
    "copier", [lambda model: model, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_moved_activation_goes_back_when_its_sequence_changes(activation, copier, change):
    stock = randomized(nn.Sequential(nn.Conv1d(4, 4, 1), nn.InstanceNorm1d(4), nn.LeakyReLU(0.2)))
    model = copier(switched(activation, stock, "convert"))
    model[1] = model[1]
    assert (model[1].activation, type(model[2])) == ("leaky_relu", nn.Identity)
    change(model)
    change(stock)
    assert_same_step(model, stock, run)


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize(
    ("body", "moves"),
    [
        ("return self.pair(x)", True),
        ("pair = self.pair; return pair(x)", True),
        ("return self.pair[1](self.pair[0](x) + 1)", False),
        ("norm, act = self.pair; return act(norm(x) + 1)", False),
        ("for layer in self.pair:;     x = layer(x) + 1; return x", False),
        ("for each in self.pairs:;     x = each[1](each[0](x) + 1); return x", False),
    ],
)
def test_no_activation_moves_in_a_sequence_that_the_model_takes_apart(
    activation, tmp_path, body, moves, has_source
):
    stock = load(tmp_path / f"model{has_source}.py", body + f" + {int(has_source)}")
    if not has_source:
        (tmp_path / "modelFalse.py").unlink()
    stock.pair = nn.Sequential(nn.InstanceNorm1d(4), nn.ReLU())
    stock.pairs = nn.ModuleList([stock.pair])
    model = switched(activation, stock, "convert")
    assert isinstance(model.pair[1], nn.Identity) == moves
    assert_near(run(model), run(stock))


def replica_of(module):
    replica = module._replicate_for_data_parallel()
    vars(replica).update(module._parameters)
    return replica


def clone_of(module):
    """As libraries for meta-learning make them."""
    clone = object.__new__(type(module))
    vars(clone).update(vars(module))
    return clone


@pytest.mark.parametrize("how", SWITCHERS)
@pytest.mark.parametrize("copier", [copy.copy, replica_of, clone_of])
def test_a_shallow_copy_uses_its_own_state(activation, how, copier):
    stock = randomized(nn.InstanceNorm1d(4, affine=True))
    model, x = copy.deepcopy(stock), random((2, 4, 6))
    SWITCHERS[how](activation, model)
    twins = [copier(each) for each in (model, stock)]
    for twin in twins:
        twin.eps = 1.0
    assert_near([twins[0](x), model(x)], [twins[1](x), stock(x)])
    assert calls_of(twins[0], x)["ours.instance_norm"] == (copier is not clone_of or how == "convert")


@pytest.mark.parametrize(
    "copied", [lambda state: state.copy(), dict, copy.copy, lambda state: dict(state.items())]
)
def test_a_clone_of_the_dictionary_has_no_method_of_the_originals(activation, copied):
    def outcome(model):
        def clone():
            twin = object.__new__(type(model))
            twin.__dict__ = copied(vars(model))
            twin.eps = 3.0
            return twin

        x = random((2, 4, 6))
        # The first clone is gone by the time that its method runs.
        return clone().forward(x), pickle.loads(pickle.dumps(clone()))(x), model.forward(x)

    stock = randomized(nn.InstanceNorm1d(4, affine=True))
    assert_near(outcome(accelerated(activation, stock)[0]), outcome(stock))


@pytest.mark.parametrize("how", SWITCHERS)
def test_a_call_that_may_be_a_clones_or_the_originals_is_refused(activation, how):
    stock = randomized(nn.InstanceNorm1d(4, affine=True))
    model, x = copy.deepcopy(stock), random((2, 4, 6))
    held = vars(model)  # So the module keeps this plain dictionary.
    SWITCHERS[how](activation, model)
    assert vars(model) is held
    assert_near(model.forward(x), stock(x))
    twin, stock_twin = clone_of(model), clone_of(stock)
    twin.eps = stock_twin.eps = 3.0
    for use in (lambda: twin.forward(x), lambda: pickle.dumps(twin), lambda: copy.deepcopy(twin)):
        with pytest.raises(RuntimeError, match="shares its methods with a clone"):
            use()
    assert_near([model(x), twin(x)], [stock(x), stock_twin(x)])
    assert_near([model.forward(x), twin.forward(x)], [stock(x), stock_twin(x)])


def test_restore_after_offloading_hooks_have_come_and_gone(activation):
    model, _ = accelerated(activation, pair())
    for is_restored_meanwhile in (False, True):
        activation.accelerate(model)
        originals = {module: module.forward for module in model.modules()}
        for module, forward in originals.items():
            module.forward = functools.partial(forward)
        assert_near(run(model), run(pair()))
        if is_restored_meanwhile:
            activation.restore(model)
        for module, forward in originals.items():
            module.forward = forward
        if not is_restored_meanwhile:
            activation.restore(model)
        assert calls_of(run, model) == calls_of(run, pair())
    assert activation.accelerate(model).fused


# The model's own code.


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.utils.parametrizations.spectral_norm(nn.Conv1d(4, 4, 1))
        self.scale, self.reads = nn.Parameter(torch.ones(4)), 0

    @property
    def weight(self):
        self.reads += 1
        return self.scale + torch.randn(4)

    @functools.cached_property
    def bias(self):
        return self.scale.detach().clone()

    def forward(self, x):
        return F.silu(F.group_norm(self.conv(x), 2, self.weight, self.bias))


def test_planning_runs_none_of_the_models_code_and_a_call_runs_it_once(activation):
    stock = Noisy()
    model, ran = copy.deepcopy(stock), []
    sys.setprofile(lambda frame, event, _: ran.append(frame.f_code) if event == "call" else None)
    try:
        activation.accelerate(model)
    finally:
        sys.setprofile(None)
    assert not [code for code in ran if code.co_filename == __file__]
    assert_same(model.state_dict(), stock.state_dict())
    for each in (model, stock):
        nn.init.constant_(each.scale, 3)
    assert_same_step(model, stock, run)
    assert (model.reads, calls_of(run, model)["ours.group_norm"]) == (1, 1)


class Overwrites(nn.Linear):
    def forward(self, x):
        return super().forward(x.mul_(2))


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
@pytest.mark.parametrize("change", ["class", "later class", "hook"])
def test_a_branch_that_overwrites_the_gates_input(activation, tmp_path, mode, change):
    stock = load(tmp_path / "model.py", "h = self.gate(x); return self.act(h) * self.up(h)")
    stock.up.__class__ = Overwrites if change == "class" else nn.Linear
    model, report = accelerated(activation, stock)
    assert bool(report.fused) == (change != "class")
    for each in (model, stock):
        if change == "hook":
            each.up.register_forward_pre_hook(lambda _, inputs: inputs[0].mul_(2))
        else:
            each.up.__class__ = Overwrites
    with mode():
        assert_near(run(model), run(stock))


@pytest.mark.parametrize(
    "body",
    [
        "h = self.first(x); if x.mean() > -0.9:;     return F.relu(h); return F.silu(h)",
        "h = self.instance(x); if self.instance.running_mean.mean() < 0:;     h = F.relu(h); return h",
        "if self.flag:;     t = 1; h = self.norm(x); if self.flag and t:;     h = h * t; return self.act(h)",
        "if self.flag:;     t = 1; return F.leaky_relu(self.norm(x), t if self.flag else 0.1)",
    ],
)
def test_a_guard_reads_nothing_before_the_stock_code_would(activation, tmp_path, body):
    stock = load(tmp_path / "model.py", body)
    stock.first, stock.flag = nn.Sequential(stock.in_place, stock.conv, stock.norm), False
    model, _ = accelerated(activation, stock)
    assert_near(model(random((2, 4, 6)) - 2), stock(random((2, 4, 6)) - 2))


def test_a_loop_in_which_an_error_is_suppressed(activation, tmp_path):
    body = "import contextlib; with contextlib.suppress(RuntimeError):;     for layer in self.layers:; "
    body += "        x = layer(x); return x"
    stock = load(tmp_path / "model.py", body)
    stock.layers.append(nn.Conv1d(5, 4, 1))
    assert_near(run(accelerated(activation, stock)[0]), run(stock))


# Patches.

PATCHED = ["F.instance_norm", "torch.instance_norm", "F.group_norm", "torch.group_norm", "F.conv1d", "F.silu"]
PATCHED += ["torch._C._nn.silu", "nn.SiLU.forward", "nn.GroupNorm.forward", "nn.InstanceNorm1d.forward"]
PATCHED += ["nn.Conv1d._conv_forward", "nn.Conv1d.__call__"]


@pytest.mark.parametrize("how", SWITCHERS)
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("path", PATCHED)
def test_a_patch_of_torch_is_honoured(activation, monkeypatch, path, when, how):
    stock = nn.Sequential(*pair()[:2], nn.SiLU(), nn.Conv1d(4, 4, 1), nn.InstanceNorm1d(4), nn.SiLU())
    model, (home, name), unpatched = copy.deepcopy(stock), path.rsplit(".", 1), run(stock)
    original = getattr(eval(home), name)
    if when == "after":
        SWITCHERS[how](activation, model)
    monkeypatch.setattr(eval(home), name, functools.wraps(original)(lambda *a, **k: original(*a, **k).cos()))
    if when == "before":
        SWITCHERS[how](activation, model)
    assert not torch.allclose(run(stock), unpatched)
    assert_near(run(model), run(stock))


@pytest.mark.parametrize("how", SWITCHERS)
def test_a_function_mode_is_honoured_and_a_default_device_is_no_obstacle(activation, how):
    stock = randomized(
        nn.Sequential(nn.GroupNorm(2, 4), nn.LeakyReLU(), nn.InstanceNorm1d(4), nn.LeakyReLU())
    )
    model = copy.deepcopy(stock)
    SWITCHERS[how](activation, model)
    with Doubles():
        assert_near(run(model), run(stock))
    with torch.device("cpu"):
        assert calls_of(run, model)["ours.instance_norm"] == 1


class Rounds(TorchDispatchMode):
    """As a simulator of quantization."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        return result.round() if op.overloadpacket.__name__ == "convolution" else result


class Swaps(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op is torch.ops.aten.leaky_relu.default:
            op = torch.ops.aten.elu.default
        return op(*args, **(kwargs or {}))


class Records(TorchDispatchMode):
    seen = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.seen.append((op, [each is None for each in args]))
        return op(*args, **(kwargs or {}))


@pytest.mark.parametrize("mode", [Rounds, Swaps, Records])
@pytest.mark.parametrize("how", SWITCHERS)
def test_a_dispatch_mode_that_does_more_than_count_gets_torchs_operators(activation, how, mode):
    def outcome(model):
        Records.seen = []
        with mode():
            return run(model).detach(), Records.seen

    stock = randomized(nn.Sequential(nn.Conv1d(4, 4, 1), nn.InstanceNorm1d(4), nn.LeakyReLU(0.2)))
    found, expected = outcome(switched(activation, stock, how)), outcome(stock)
    assert_same(found[0], expected[0])
    assert found[1] == expected[1]


def test_a_mode_that_only_counts_needs_no_source(activation):
    names = {"TorchDispatchMode": TorchDispatchMode, "seen": []}
    lines = ["def __torch_dispatch__(self, func, types, args=(), kwargs=None):", "    kwargs = kwargs or {}"]
    lines += ["    seen.append(func.namespace)", "    return func(*args, **kwargs)"]
    exec("\n    ".join(["class Counts(TorchDispatchMode):", *lines]), names)
    model, _ = accelerated(activation, pair())
    with names["Counts"]():
        run(model)
    assert len(set(names["seen"])) == 2


# Layouts and other kinds of tensor.


@pytest.mark.parametrize("how", ["accelerate", "channels_last", "convert", "function"])
@pytest.mark.parametrize("shape", [(2, 6, 4), (2, 3, 5, 4)], ids=str)
def test_adding_a_norm_of_a_permuted_view_in_place(activation, device, how, shape):
    stock = {3: nn.InstanceNorm1d, 4: nn.InstanceNorm2d}[len(shape)](4)
    model = copy.deepcopy(stock)
    if how == "function":
        if len(shape) == 4:
            pytest.skip("the function reads channels-last input in place")
        model = activation.instance_norm
    elif how == "convert":
        activation.convert_instance_norm(model)
    else:
        activation.accelerate(model, channels_last=how == "channels_last")

    def gradient(norm):
        leaf = random(shape, device=device).requires_grad_()
        x = leaf * 1
        x += norm(x.movedim(-1, 1)).movedim(1, -1)
        return torch.autograd.grad(x.sin().sum(), leaf)

    assert_near(gradient(model), gradient(stock))


@pytest.mark.parametrize("norm", [nn.GroupNorm(2, 4), nn.InstanceNorm2d(4)], ids=["group", "instance"])
def test_every_permutation_gives_torchs_layout(activation, device, norm):
    stock = nn.Sequential(norm, nn.ReLU()).to(device)
    model, _ = accelerated(activation, stock)
    for order in itertools.permutations(range(4)):
        x = random((4, 4, 4, 4), device=device).permute(order)
        torch.testing.assert_close(model(x), stock(x), rtol=1e-4, atol=1e-4, check_stride=True)


def test_a_gradient_penalty_on_monais_images(activation):
    meta_tensor = pytest.importorskip("monai.data").MetaTensor

    def penalty_gradients(model):
        x = meta_tensor(random((8, 4, 3))).requires_grad_()
        (gradient,) = torch.autograd.grad(model(x).sin().sum(), x, create_graph=True)
        return [
            each.as_subclass(torch.Tensor)
            for each in torch.autograd.grad(gradient.square().mean(), model.conv.parameters())
        ]

    stock = randomized(ResidualBlock())
    stock.tail[1].eps = 0.1  # Or planes of three elements would magnify each rounding.
    torch.testing.assert_close(
        penalty_gradients(accelerated(activation, stock)[0]), penalty_gradients(stock), rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize("how", SWITCHERS)
def test_quantization(activation, how):
    ao = pytest.importorskip("torch.ao.quantization")
    layers = nn.Conv2d(3, 4, 3), nn.GroupNorm(2, 4), nn.ReLU(), nn.InstanceNorm2d(4, affine=True), nn.ReLU()
    stock, x = (
        randomized(nn.Sequential(ao.QuantStub(), *layers, ao.DeQuantStub())).eval(),
        random((2, 3, 6, 6)),
    )
    model, results = copy.deepcopy(stock), []
    SWITCHERS[how](activation, model)
    for each in (model, stock):
        each.qconfig = ao.default_qconfig
        prepared = ao.prepare(each)
        prepared(x)
        results.append(ao.convert(prepared)(x))
    torch.testing.assert_close(
        *results, rtol=0, atol=0.1
    )  # A converted norm is observed after its activation.


# The work of planning.


class Zipped(nn.Module):
    def __init__(self, count):
        super().__init__()
        makers = lambda: nn.Conv1d(4, 4, 1), lambda: nn.GroupNorm(2, 4), lambda: nn.Dropout(0.0), nn.SiLU
        self.convs, self.norms, self.drops, self.acts = (
            nn.ModuleList(make() for _ in range(count)) for make in makers
        )

    def forward(self, x):
        for conv, norm, drop, act in zip(self.convs, self.norms, self.drops, self.acts, strict=True):
            x = act(drop(norm(conv(x))))
        return x


@pytest.mark.parametrize(
    "make",
    [Zipped, lambda count: nn.Sequential(*[each for _ in range(count) for each in pair()])],
    ids=["zip", "sequence"],
)
def test_planning_is_linear_in_the_number_of_layers(activation, make):
    def calls(count):
        model, events = make(count), itertools.count()
        sys.setprofile(lambda *_: next(events))
        try:
            assert len(activation.accelerate(model).fused) == count
        finally:
            sys.setprofile(None)
        assert activations_left(model) == 0
        return next(events)

    calls(1)
    assert calls(24) < 3.5 * calls(8)
