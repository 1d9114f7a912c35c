"""The activation operators of binding/activation.cpp: the shapes that they give, and their gradients."""

from __future__ import annotations

from functools import partial
from typing import Any

from torch import Tensor
from torch.autograd.graph import increment_version

from . import _activation_plain as plain
from ._activation_plain import check_like, gated_shape, result_shape
from ._operator import Operator

_OPTIONS = "str activation, float threshold"


def _fake_activate(x: Tensor, activation: str, threshold: float) -> Tensor:
    return x.new_empty(result_shape(x, activation))


def _fake_gated(gate: Tensor, up: Tensor, activation: str, threshold: float) -> Tensor:
    return gate.new_empty(gated_shape(gate, up, activation))


ACTIVATE = Operator(f"activate(Tensor x, {_OPTIONS}) -> Tensor", plain.activate, _fake_activate)
GATED = Operator(f"gated_activation(Tensor gate, Tensor up, {_OPTIONS}) -> Tensor", plain.gated, _fake_gated)
_ACTIVATE_BACKWARD = Operator(
    f"activate_backward(Tensor grad, Tensor x, {_OPTIONS}) -> Tensor",
    plain.activate_backward,
    lambda grad, x, *_: x.new_empty(x.shape),
)
_GATED_BACKWARD = Operator(
    f"gated_activation_backward(Tensor grad, Tensor gate, Tensor up, {_OPTIONS}) -> (Tensor, Tensor)",
    plain.gated_backward,
    lambda grad, *_: (grad.new_empty(grad.shape), grad.new_empty(grad.shape)),
)


def _save(ctx: Any, arguments: tuple[Any, ...], result: Tensor) -> None:
    ctx.save_for_backward(*arguments[:-2])
    ctx.options = arguments[-2:]


# With create_graph=True a backward is itself tracked, and so it runs as its twin.
def _activate_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _ACTIVATE_BACKWARD.run(grad, *ctx.saved_tensors, *ctx.options), None, None


def _gated_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return *_GATED_BACKWARD.run(grad, *ctx.saved_tensors, *ctx.options), None, None


ACTIVATE.fuse_backward(_save, _activate_backward)
GATED.fuse_backward(_save, _gated_backward)

# Other names of the same two operators, which captured graphs and other people's code may hold.
Operator(
    f"activate_no_grad(Tensor x, {_OPTIONS}) -> Tensor", plain.activate, _fake_activate
).differentiable = ACTIVATE.differentiable
Operator(
    f"gated_activation_no_grad(Tensor gate, Tensor up, {_OPTIONS}) -> Tensor", plain.gated, _fake_gated
).differentiable = GATED.differentiable


class _Into(Operator):
    """`name(out, input)`, which fills `out`."""

    def __init__(self, name: str) -> None:
        threshold = ", float threshold" if name == "fatrelu_and_mul" else ""
        schema = f"{name}(Tensor(a!) out, Tensor input{threshold}) -> ()"
        super().__init__(schema, partial(self._copy, plain.activate), self._check)
        self.differentiable = partial(self._copy, ACTIVATE.differentiable)

    def untracked(self, *arguments: Any) -> None:
        super().untracked(*arguments)
        increment_version(arguments[0])  # So that autograd notices if it had saved the old values.

    def _check(self, out: Tensor, x: Tensor, threshold: float = 0.0) -> None:
        check_like(out, "out", result_shape(x, self.name), x, "x")

    def _copy(self, activate: Any, out: Tensor, x: Tensor, threshold: float = 0.0) -> None:
        self._check(out, x)
        out.copy_(activate(x, self.name, threshold))


INTO = {name: _Into(name) for name in (*plain.HALVED, *plain.FORMULAS) if name != "fatrelu"}
