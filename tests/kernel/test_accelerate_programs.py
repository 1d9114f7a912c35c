"""Random forward methods compute the same once switched, and run their own code in the same order."""

import random as python_random
from contextlib import nullcontext
from functools import partial

import pytest
import torch
from support.blocks import accelerated, calls_of, load
from support.norm import random
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.slow

TEMPLATE = """
import contextlib
import torch
import torch.nn.functional as F
from torch import nn

class Halves(nn.Linear):
    def forward(self, x):
        return super().forward(x if x.requires_grad else x.mul_(0.5))

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.linear, self.wide = nn.Conv1d(4, 4, 1), nn.Linear(6, 6), nn.Linear(6, 12)
        self.norm, self.instance = nn.GroupNorm(2, 4, 0.1), nn.InstanceNorm1d(4, 0.1, 0.1, False, True)
        self.act, self.in_place, self.same = nn.SiLU(), nn.LeakyReLU(0.3, inplace=True), nn.Identity()
        self.block, self.halves = nn.Sequential(nn.Conv1d(4, 4, 1), nn.InstanceNorm1d(4, 0.1)), Halves(6, 6)
        self.layers = nn.ModuleList([nn.Conv1d(4, 4, 1), nn.GroupNorm(1, 4, 0.1), nn.Dropout(0.0), nn.SiLU()])
        self.log = []

    @property
    def logged(self):
        self.log.append(("property", self.instance.running_mean.sum().item()))
        return self.act

    def hook(self, name):
        def note(module, inputs, output):
            self.log.append((name, output.detach().sum().item()))
            handle.remove()

        handle = self.get_submodule(name).register_forward_hook(note)

    def forward(self, a, b, c, t, flag):
{body}
"""
MODULES = ["conv", "norm", "instance", "act", "in_place", "same", "block", "linear", "halves"]
CALLS = [*(f"self.{name}" for name in (*MODULES, "norm", "act", "act", "logged")), "F.relu"]
HEADERS = ["if flag:", "if not flag:", "if self.same is not None:", "for _ in range(2):"]
HEADERS += ["with torch.no_grad():", "with contextlib.suppress(IndexError):"]


def expression(draw, depth, variable):
    choice = draw.random()
    if depth == 0 or choice < 0.2:
        return variable()
    inner = expression(draw, depth - 1, variable)
    if choice < 0.8:
        return f"{draw.choice(CALLS)}({inner})"
    other = draw.choice(["t", expression(draw, depth - 1, variable)])
    return draw.choice([f"({inner} + {other})", f"({inner} * {other})", f"({inner} if flag else a)"])


def statements(draw, count, indent):
    def variable():
        return draw.choice("aaabbc")

    lines = []
    for _ in range(count):
        choice, value = draw.random(), expression(draw, draw.choice([1, 1, 2, 3]), variable)
        x, y = variable(), variable()
        if choice < 0.15 and len(indent) < 8:
            header = draw.choice(HEADERS)
            lines += [indent + header, *statements(draw, 2, indent + "    ")]
            if "suppress" in header or (header.startswith("for") and draw.random() < 0.5):
                exit = "a[9]" if "suppress" in header else draw.choice(["break", "continue"])
                lines += [f"{indent}    if flag: {exit}", *statements(draw, 1, indent + "    ")]
            continue
        writes = [f"{x} += {value}", f"{x}.mul_(0.5)", f"{x}[0] = 0.5", "t += 0.5", value]
        between = draw.choice(
            ["pass", "pass", f"{y} = {value}", *writes[:2], f"self.hook({draw.choice(MODULES)!r})"]
        )
        if choice < 0.22:
            block = [draw.choice(writes)]
        elif choice < 0.28:
            block = [f"self.hook({draw.choice(MODULES)!r})"]
        elif choice < 0.55:  # Something to fuse, perhaps with other code in its midst.
            block = draw.choice(
                [
                    [f"b, c = self.wide({value}).chunk(2, dim=-1)", f"{x} = b * self.act(c)"],
                    [
                        f"h = self.act({y})",
                        between,
                        f"{x} = h * self.{draw.choice(['linear', 'halves'])}({y})",
                    ],
                    [f"{x} = self.{draw.choice(['norm', 'instance'])}({y})", between, f"{x} = self.act({x})"],
                    [f"h = self.conv({y})", between, "h = h + t", f"{x} = F.relu(self.norm(h))"],
                    ["for layer in self.layers:", f"    {x} = layer({x})"],
                ]
            )
        else:
            block = [f"{x} = {value}"]
        lines += [indent + line for line in block if line != "pass"]
    return lines


def program(seed, folder):
    draw = python_random.Random(seed)
    lines = statements(draw, 6, "")
    text = "\n".join([*lines, f"return {draw.choice(['a', 'a + b', 'a + b + c'])} + self.linear.bias"])
    return load(folder / f"program{seed}.py", text, TEMPLATE), text


def forward(model, flag):
    return model(*[random((2, 4, 6), seed=n) for n in range(3)], random((2, 4, 1), seed=3), flag)


def outcome(model, flag, mode):
    """All that a caller can see. Under a checkpoint, only one of the two passes has hooks on every module."""
    model.zero_grad()
    model.log.clear()
    model.instance.reset_running_stats()
    for module in model.modules():
        module._forward_hooks.clear()
    counter = FlopCounterMode(display=False)
    contexts = {"no_grad": torch.no_grad(), "inference": torch.inference_mode(), "counted forward": counter}
    call = partial(checkpoint, forward, use_reentrant=False) if "counted" in mode else forward
    with contexts.get(mode, nullcontext()):
        y = call(model, flag)
    # How much of the second pass runs depends on what is saved, which is no part of the result.
    log, buffers = model.log.copy(), [each.clone() for each in model.buffers()]
    if y.requires_grad:
        with counter if mode == "counted backward" else nullcontext():
            y.sin().mean().backward()
    gradients = {name: each.grad for name, each in model.named_parameters() if each.grad is not None}
    return [name for name, _ in log], (
        y.detach(),
        gradients,
        buffers,
        torch.tensor([each for _, each in log]),
    )


@pytest.mark.parametrize(
    "first_seed", [0, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in (30, 60, 90))]
)
def test_a_random_program_is_unchanged(activation, tmp_path, first_seed):
    fused = gradients = 0
    for seed in range(first_seed, first_seed + 30):
        stock, text = program(seed, tmp_path)
        model, flag = accelerated(activation, stock)[0], seed % 2
        ours, theirs = (calls_of(outcome, each, flag, "no_grad") for each in (model, stock))
        fused += ours["silu"] + ours["relu"] < theirs["silu"] + theirs["relu"]
        for mode in (
            "no_grad",
            "inference",
            "training",
            ("counted forward", "counted backward")[seed // 2 % 2],
        ):
            try:
                order, expected = outcome(stock, flag, mode)
            except RuntimeError:  # The program overwrites something that its backward needs.
                assert mode not in ("no_grad", "inference"), text
                break  # A checkpoint would not notice that, and its gradients would mean nothing.
            found_order, found = outcome(model, flag, mode)
            assert found_order == order, text
            torch.testing.assert_close(
                found, expected, rtol=2e-3, atol=2e-3, msg=f"{{}}\n{seed}, {mode}:\n{text}".format
            )
            gradients += len(expected[1])
    assert fused >= 10
    assert gradients >= 150
