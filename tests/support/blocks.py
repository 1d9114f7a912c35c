"""Small models for `accelerate`, and ways to tell what a model ran and computed."""

import copy
import importlib.util
import textwrap
from collections import Counter

import torch
import torch.nn.functional as F
from support.norm import random
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

ACTIVATIONS = {"relu", "leaky_relu", "silu", "gelu", "sigmoid"}
MODULE = """
import torch
import torch.nn.functional as F
from torch import nn

def swish(x):
    return x * torch.sigmoid(x)

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.gate, self.up = nn.Conv1d(4, 4, 1), nn.Linear(6, 6), nn.Linear(6, 6)
        self.norm, self.instance = nn.GroupNorm(2, 4), nn.InstanceNorm1d(4, track_running_stats=True)
        self.act, self.in_place, self.dropout = nn.SiLU(), nn.LeakyReLU(0.3, inplace=True), nn.Dropout(0.5)
        self.block = nn.Sequential(nn.Conv1d(4, 4, 1), nn.Sequential(nn.InstanceNorm1d(4), nn.Identity()))
        self.norms = nn.ModuleList([nn.GroupNorm(1, 4), nn.GroupNorm(4, 4)])
        self.layers = nn.ModuleList([nn.Conv1d(4, 4, 1), nn.GroupNorm(2, 4), nn.ReLU()])

    def forward(self, x):
{body}
"""


class ResidualBlock(nn.Module):
    """As in diffusion models, with each kind of fusion."""

    def __init__(self):
        super().__init__()
        self.norm, self.act, self.dropout = nn.GroupNorm(2, 4), nn.SiLU(), nn.Dropout(0.0)
        self.conv, self.embed = nn.Conv1d(4, 4, 1), nn.Linear(4, 4)
        self.tail = nn.Sequential(nn.Conv1d(4, 4, 1), nn.InstanceNorm1d(4, affine=True), nn.LeakyReLU(0.2))
        self.gate, self.up = nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, x):
        h = self.conv(x)
        time = self.embed(x.mean(2))[:, :, None]
        h = h + time
        h = self.norm(h)
        h = self.act(self.dropout(h))
        h = x + self.tail(h)
        return F.gelu(self.gate(h)) * self.up(h)


def randomized(model):
    """A norm's weight of 1 and bias of 0 would hide their loss."""
    with torch.no_grad():
        for seed, parameter in enumerate(model.parameters()):
            parameter.copy_(random(parameter.shape, seed=seed, deviation=0.7))
    return model


class Calls(TorchDispatchMode):
    """Counts the operators that run. Ours are named "ours.NAME"."""

    def __enter__(self):
        super().__enter__()
        self.counts = Counter()
        return self.counts

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        name = op.overloadpacket.__name__.removesuffix("_no_grad").rstrip("_")
        self.counts[name if op.namespace == "aten" else f"ours.{name}"] += 1
        return op(*args, **(kwargs or {}))


def calls_of(function, *inputs):
    with Calls() as counts:
        function(*inputs)
    return counts


def training_step(model, run):
    """The output, the gradient of every parameter, and the buffers afterwards."""
    torch.manual_seed(0)
    model.zero_grad()
    output = run(model)
    output.sin().mean().backward()
    return output.detach(), {name: each.grad for name, each in model.named_parameters()}, [*model.buffers()]


def assert_same_step(model, stock, run):
    torch.testing.assert_close(training_step(model, run), training_step(stock, run), rtol=1e-3, atol=1e-4)


def accelerated(kernel, stock, **options):
    model = copy.deepcopy(stock)
    return model, kernel.accelerate(model, **options)


def load(path, body, template=MODULE):
    """A model whose forward has that body, in which "; " starts a new line."""
    path.write_text(template.format(body=textwrap.indent(body.replace("; ", "\n"), " " * 8)))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return randomized(module.Model())


def run(model):
    parameter = next(model.parameters())
    return model(random((2, 4, 6)).to(parameter).requires_grad_().clone())


def activations_left(model):
    calls = calls_of(run, model)
    return sum(calls[name] for name in ACTIVATIONS)


def pair(device="cpu"):
    layers = nn.Conv1d(4, 4, 1), nn.GroupNorm(2, 4), nn.Dropout(0.0), nn.LeakyReLU(0.2)
    return randomized(nn.Sequential(*layers)).to(device)
