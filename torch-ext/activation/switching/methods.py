"""Switches one module: plans each of its methods, and gives the instance an entry to each new function."""

from __future__ import annotations

import ast
import inspect
from dataclasses import dataclass
from functools import cache, partial
from types import CodeType, FunctionType, MethodType
from typing import Any
from weakref import WeakValueDictionary

from torch import nn
from torch._C._dynamo import eval_frame
from torch.compiler import is_dynamo_compiling

from .._pickling import reduction
from . import instances
from .flow import Flow
from .instances import SWITCH
from .planning import Planner
from .report import Finding, Findings, cannot_follow
from .runtime import as_channels_last, is_traced
from .source import definition_of, function_from, innermost, parsed, with_innermost

_IMAGE_CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)
# Under torch.compile, even a frame that is not compiled has a callback. TorchScript compiles the stock
# source, but looks its names up in the entry's globals and closure.
_ENTRY = """
def entry(_self_, /, *_args_, **_kwargs_):
    if _is_compiling_() or _callback_() is not None:
        return _self_.__class__.{name}(_self_, *_args_, **_kwargs_)
    return _choose_(_self_)(*_args_, **_kwargs_)
    [{closure}]
"""
# Modules that are built alike share their switch and its functions, which then stay in the processor's cache.
_SHARED: WeakValueDictionary[Any, Any] = WeakValueDictionary()


@dataclass
class Switch:
    keeps_layout: bool  # Whether convolutions give their input a channels-last layout, and norms keep it.
    kind: type | None  # What was planned for. A copy plans at its first call, once its parts have state.
    functions: dict[FunctionType, Any]  # The new one for each of the class's.


def switch(module: nn.Module, keeps_layout: bool, findings: Findings) -> None:
    instances.uninstall(vars(module))
    planned = _planned(module, keeps_layout, findings, instances.refusal(module))
    names = [name for name, method in _methods_of(module).items() if method in planned.functions]
    if names:
        _attach(planned, ["forward", *names], module)


def _attach(planned: Switch, names: list[str], module: nn.Module) -> None:
    methods = _methods_of(module).items()
    entries = {name: _entry(name, each, each.__code__) for name, each in methods if name in names}
    instances.install(module, {**entries, "__reduce_ex__": _reduce})
    vars(module)[SWITCH] = planned


def _planned(module: nn.Module, keeps_layout: bool, findings: Findings, refusal: str | None) -> Switch:
    functions: dict[FunctionType, Any] = {}
    interesting = {"group_norm", "instance_norm", "silu", "gelu", "chunk", "super", *module._modules}

    def visit(method: FunctionType) -> Any:
        if method not in functions:
            functions[method] = None
            new = refusal or _rewritten(method, module, keeps_layout, findings, visit)
            if isinstance(new, str):
                cannot_follow(findings, module, innermost(method), new)
            else:
                functions[method] = new
        return functions[method]

    for name, method in _methods_of(module).items():
        if any(method is kind.forward for kind in _IMAGE_CONVOLUTIONS):
            functions[method] = _converting(method) if keeps_layout and not refusal else None
        elif interesting & {*innermost(method).__code__.co_names} or (name == "forward" and module._modules):
            visit(method)
    new = Switch(keeps_layout, type(module), {stock: each for stock, each in functions.items() if each})
    return _SHARED.setdefault((keeps_layout, id(new.kind), *map(id, new.functions.values())), new)


def _rewritten(method: FunctionType, module: Any, keeps_layout: bool, findings: Findings, visit: Any) -> Any:
    """The new method, or why there can be none, or None if there is nothing to gain."""
    function = innermost(method)
    definition = definition_of(function.__code__)
    if definition is None:
        return "has no source that matches its code"
    if any(getattr(each, "id", 0) in ("locals", "vars", "eval", "exec") for each in ast.walk(definition)):
        return "looks at its own locals"
    if with_innermost(method, function) is None:
        return "has a decorator that cannot be copied"
    try:
        flow = Flow(definition, function, module)
        tree = Planner(flow, keeps_layout, findings).rewritten(visit)
    except Exception as error:  # The model's code and objects may be odd in any way.
        return f"could not be followed ({error!r})"
    if tree is None:
        return None
    text = ast.unparse(tree)
    constants = {name: each for name, each in flow.constants.items() if name in text}
    new = _SHARED.get((method, text)) or with_innermost(method, function_from(tree, function, **constants))
    return _SHARED.setdefault((method, text), new)


def _methods_of(module: nn.Module) -> dict[str, FunctionType]:
    bases = [base for base in reversed(type(module).__mro__) if base not in nn.Module.__mro__]
    members = {name: each for base in bases for name, each in vars(base).items()}
    return {name: each for name, each in members.items() if type(each) is FunctionType and name[:2] != "__"}


@cache
def _converting(stock: FunctionType) -> Any:
    def forward(module: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
        input = input if is_traced() else as_channels_last(input, len(module.kernel_size) + 2)
        return stock(module, input, *args, **kwargs)

    return forward


def _reduce(module: nn.Module, protocol: Any) -> Any:
    options = vars(module)[SWITCH].keeps_layout, instances.installed(vars(module))
    return reduction(_copy, type(module), options, instances.stock_state(module))


def _copy(kind: type, base: type, options: tuple[bool, list[str]]) -> nn.Module:
    return instances.blank(kind, partial(_attach, Switch(options[0], None, {}), options[1]))


@cache
def _entry(name: str, stock: FunctionType, code: CodeType) -> FunctionType:
    """What the instance has in place of `stock`. It looks like `stock` to whoever asks for its signature."""
    inner, defaults = innermost(stock), innermost(stock).__defaults__

    def choose(module: Any) -> Any:
        module = instances.called_module(module, 2)
        planned, kind = module.__dict__.get(SWITCH), type(module)
        is_same = stock.__code__ is code and inner.__defaults__ is defaults
        if planned is not None and getattr(kind, name, None) is stock and is_same:
            if planned.kind is not kind:
                planned = _planned(module, planned.keeps_layout, Findings(Finding), None)
                vars(module)[SWITCH] = planned
            return MethodType(planned.functions.get(stock, stock), module)
        if getattr(vars(module).get(name), "__func__", None) is not entry:
            return MethodType(stock, module)  # The caller has kept the method from earlier.
        patch = inspect.getattr_static(type(module), name)
        return patch.__get__(module, type(module)) if hasattr(patch, "__get__") else patch

    (definition,) = parsed(_ENTRY.format(name=name, closure=", ".join(code.co_freevars)), code.co_firstlineno)
    compiler = {"_is_compiling_": is_dynamo_compiling, "_callback_": eval_frame.get_eval_frame_callback}
    entry = function_from(definition, stock, _choose_=choose, **compiler)
    entry.__defaults__ = entry.__kwdefaults__ = None
    if "__wrapped__" not in vars(stock):  # `inspect.getfullargspec` does not follow that.
        vars(entry)["__signature__"] = inspect.signature(stock)
    instances.ENTRIES.add(entry)
    return entry
