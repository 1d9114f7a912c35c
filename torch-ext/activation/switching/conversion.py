"""A converted norm: one of torch's instance norms whose output includes its attribute `activation`.

Its forward fuses the activation. While another forward has taken that one's place, as after `kernelize`, a
forward hook applies the activation instead.
"""

from __future__ import annotations

from collections import Counter, OrderedDict
from types import MethodType
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn
from torch.compiler import is_dynamo_compiling, is_exporting

from .._norm_plain import activate
from .._pickling import WhereLoaded, reduction
from .._watchers import has_function_mode
from ..norm import instance_norm, numbered
from .instances import called_module, install, stock_state, uninstall
from .names import modules_of, taken_apart
from .runtime import has_hooks, lone_norm

Model = TypeVar("Model", bound=nn.Module)
_NORMS = (nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d)
_ACTIVATIONS: dict[type, str] = {nn.ReLU: "relu", nn.LeakyReLU: "leaky_relu"}
_MOVED_IN = "_moved_in"  # Set on a norm whose activation has left an nn.Identity behind.
_HOOK: Any = "activation"  # Its key among the forward hooks, which torch numbers.
_TORCHS = (nn.InstanceNorm1d.forward, F.instance_norm, torch.instance_norm)


def convert_instance_norm(model: Model, *, fuse_activations: bool = False) -> Model:
    """Switches the nn.InstanceNorm1d, 2d and 3d modules of a model to `instance_norm`, and returns the model.

    It works in place. The modules keep their identity, parameters, buffers and hooks, so the state dict and
    optimizers are unchanged. Subclasses of torch's modules are left alone.

    With fuse_activations, an nn.ReLU or nn.LeakyReLU that directly follows such a module in an nn.Sequential
    moves into it and leaves an nn.Identity behind. The norm's own output is then the activated one.
    """
    for module in modules_of(model).values():
        if type(module) in _NORMS and not is_converted(module):
            _convert(module)
    if fuse_activations:
        _move_activations(model)
    return model


def is_converted(module: nn.Module) -> bool:
    return getattr(vars(module).get("__reduce_ex__"), "__func__", None) is _reduce


def _convert(module: Any, activation: str | None = None, negative_slope: float = 0.01) -> None:
    uninstall(module)  # `accelerate` may have switched it.
    install(module, {"forward": forward, "__reduce_ex__": _reduce, "__prepare_scriptable__": _refuse_script})
    vars(module).update(activation=activation, negative_slope=negative_slope)
    module._forward_hooks[_HOOK] = MethodType(_activate_unless_fused, module)
    module._forward_hooks.move_to_end(_HOOK, last=False)


class Layers(dict[str, Any]):
    """The `_modules` of a sequence in which activations have moved. They move back before it changes."""

    def __setitem__(self, name: str, layer: Any) -> None:
        if self.get(name) is not layer:
            self.move_back()
        super().__setitem__(name, layer)

    def __delitem__(self, name: str) -> None:
        self.move_back()
        super().__delitem__(name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return WhereLoaded(_layers), (dict, dict, dict(self))

    def move_back(self) -> None:
        """The nn.Identity itself turns into the activation, since the caller may be holding it."""
        for norm, _, vacant in _neighbours(self):
            if vars(norm).pop(_MOVED_IN, False) and norm.activation in ("relu", "leaky_relu"):
                layer = nn.ReLU() if norm.activation == "relu" else nn.LeakyReLU(norm.negative_slope)
                vacant.__class__, norm.activation = type(layer), None
                vars(vacant).update(vars(layer) | vars(vacant))


def _neighbours(layers: dict[str, Any]) -> list[tuple[Any, str, Any]]:
    """Each converted norm, with the name of the next layer and that layer."""
    items = list(layers.items())
    return [(items[place][1], *each) for place, each in enumerate(items[1:]) if is_converted(items[place][1])]


def _layers(kind: type, base: type, layers: dict[str, Any]) -> Layers:
    return Layers(layers)


def _move_activations(model: nn.Module) -> None:
    """Leaves a norm that is used elsewhere too, or that the model's code may call apart from its sequence."""
    modules, apart = modules_of(model).values(), taken_apart(model)
    uses = Counter(id(child) for parent in modules for child in parent._modules.values())
    for sequence in modules:
        is_whole = type(sequence).forward is nn.Sequential.forward and id(sequence) not in apart
        for norm, name, follower in _neighbours(sequence._modules) if is_whole else ():
            activation = _ACTIVATIONS.get(type(follower))
            is_activated = norm.activation is not None or -1 in norm._forward_hooks  # A pickle's hook is -1.
            if activation and not is_activated and not has_hooks(follower) and uses[id(norm)] == 1:
                slope = getattr(follower, "negative_slope", norm.negative_slope)
                vars(norm).update({"activation": activation, "negative_slope": slope, _MOVED_IN: True})
                sequence._modules = Layers(sequence._modules | {name: nn.Identity().train(follower.training)})


def undo(module: nn.Module) -> None:
    """An activation goes back to the place that it left, or into a hook if it never had one."""
    if type(module._modules) is Layers:
        module._modules.move_back()
        module._modules = dict(module._modules)
    if is_converted(module):
        hooks = _stock_hooks(module)
        module._forward_hooks.clear()  # The handles of other hooks refer to this very dictionary.
        module._forward_hooks.update(hooks)
        del module.activation, module.negative_slope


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
    options = state.pop("activation"), state.pop("negative_slope")
    return reduction(_convert_copy, type(module), options, state)


def _convert_copy(module: Any, options: tuple[Any, ...]) -> None:
    if options[0] is not None:  # The first hook applies that activation.
        module._forward_hooks.popitem(last=False)
    _convert(module, *options)
