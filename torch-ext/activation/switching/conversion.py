"""A converted norm: one of torch's instance norms whose output includes its attribute `activation`.

Its forward fuses the activation. While another forward has taken that one's place, as after `kernelize`, a
forward hook applies the activation instead.
"""

from __future__ import annotations

from collections import OrderedDict
from types import MethodType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn
from torch.compiler import is_dynamo_compiling, is_exporting

from .._norm_plain import activate
from .._pickling import reduction
from ..norm import instance_norm, numbered
from .instances import blank, called_module, install, stock_state, uninstall
from .names import modules_of
from .runtime import has_function_mode, lone_norm

MOVED_IN = "_moved_in"  # Set on a norm whose activation has left an nn.Identity behind.
_HOOK: Any = "activation"  # Its key among the forward hooks, which torch numbers.
_TORCHS = (nn.InstanceNorm1d.forward, F.instance_norm, torch.instance_norm)


def is_converted(module: nn.Module) -> bool:
    return getattr(vars(module).get("__reduce_ex__"), "__func__", None) is _reduce


def convert(module: nn.Module, activation: str | None = None, negative_slope: float = 0.01) -> None:
    state = vars(module)
    uninstall(state)  # `accelerate` may have switched it.
    install(module, {"forward": forward, "__reduce_ex__": _reduce, "__prepare_scriptable__": _refuse_script})
    state.update(activation=activation, negative_slope=negative_slope)
    state["_forward_hooks"][_HOOK] = MethodType(_activate_unless_fused, module)
    state["_forward_hooks"].move_to_end(_HOOK, last=False)


def followers(model: nn.Module) -> list[tuple[nn.Sequential, int]]:
    """The places that directly follow a converted norm in a sequence."""
    places = []
    for sequence in modules_of(model).values():
        if isinstance(sequence, nn.Sequential) and type(sequence).forward is nn.Sequential.forward:
            layers = list(sequence._modules.values())[:-1]
            places += [(sequence, index + 1) for index, each in enumerate(layers) if is_converted(each)]
    return places


def undo(model: nn.Module) -> None:
    """An activation goes back to the place that it left, or into a hook if it never had one."""
    for sequence, index in followers(model):
        norm: Any = sequence[index - 1]
        is_vacant = type(sequence[index]) is nn.Identity and MOVED_IN in vars(norm)
        if is_vacant and norm.activation in ("relu", "leaky_relu"):
            sequence[index] = nn.ReLU() if norm.activation == "relu" else nn.LeakyReLU(norm.negative_slope)
            sequence[index].train(sequence.training)
            norm.activation = None
    for norm in filter(is_converted, modules_of(model).values()):
        hooks = _stock_hooks(norm)
        norm._forward_hooks.clear()  # The handles of other hooks refer to this very dictionary.
        norm._forward_hooks.update(hooks)
        uninstall(vars(norm))
        for name in ("activation", "negative_slope", MOVED_IN):
            vars(norm).pop(name, None)


def forward(self: Any, input: Tensor) -> Tensor:
    self = self if is_dynamo_compiling() else called_module(self, 1)
    activation, slope = (self.activation, self.negative_slope) if _is_fused(self) else (None, 0.0)
    stock, number, dims = type(self).forward, numbered(activation), self._get_no_batch_dim() + 1
    # torch's own forward has its errors and warnings, and leaves standard operators in an export.
    is_usual = isinstance(input, Tensor) and stock is _TORCHS[0] and not is_exporting()
    if not is_usual or input.dim() != dims or input.shape[1] != self.num_features:
        return activate(stock(self, input), number, slope)
    arguments: Any = input, self.running_mean, self.running_var, self.weight, self.bias
    arguments += self.training or not self.track_running_stats, self.momentum or 0.0, self.eps
    is_unpatched = F.instance_norm is _TORCHS[1] and torch.instance_norm is _TORCHS[2]
    if is_dynamo_compiling() and is_unpatched and not has_function_mode():
        return instance_norm(*arguments, activation=activation, negative_slope=slope)
    return lone_norm("instance_norm", (True, activation, slope, None), F.instance_norm, *arguments)


def _is_fused(module: nn.Module) -> bool:
    return getattr(module.forward, "__func__", None) is forward


def _activate_unless_fused(norm: Any, module: Any, inputs: Any, output: Tensor) -> Tensor | None:
    """`module` is the norm, a clone of it, or what quantization has put in its place with the same hooks."""
    if _is_fused(module):
        return None
    return activate(output, numbered(getattr(module, "activation", norm.activation)), norm.negative_slope)


def _refuse_script(module: nn.Module) -> None:
    raise RuntimeError(
        "TorchScript cannot compile a model that convert_instance_norm has switched."
        " Call restore(model) first, or switch it with accelerate(model)."
    )


def _stock_hooks(module: Any) -> OrderedDict[int, Any]:
    """The forward hooks with which torch's own class computes the same. The first names only torch."""
    hooks = OrderedDict((key, hook) for key, hook in module._forward_hooks.items() if key != _HOOK)
    if module.activation is None:
        return hooks
    graph = fx.Graph()
    output = [fx.Proxy(graph.placeholder(name)) for name in ("module", "inputs", "result")][-1]
    graph.output(activate(output, numbered(module.activation), module.negative_slope).node)  # type: ignore[arg-type,attr-defined]
    return OrderedDict({min([0, *hooks]) - 1: fx.GraphModule({}, graph), **hooks})


def _reduce(module: Any, protocol: Any) -> Any:
    state = stock_state(module)
    state["_forward_hooks"] = _stock_hooks(module)
    return reduction(_copy, type(module), (state.pop("activation"), state.pop("negative_slope")), state)


def _copy(kind: type, base: type, options: tuple[Any, ...]) -> nn.Module:
    def switch(module: Any) -> None:
        if options[0] is not None:  # The first hook applies that activation.
            module._forward_hooks.popitem(last=False)
        convert(module, *options)

    return blank(kind, switch)
