"""Switches one module: plans each of its methods, and gives the instance an entry to each new function."""

from __future__ import annotations

import ast
import inspect
import sys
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
from .names import methods_of
from .planning import Planner
from .report import Finding, Findings, cannot_follow
from .runtime import as_channels_last
from .source import definition_of, function_from, innermost, parsed, with_innermost

_IMAGE_CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)
# Under torch.compile, even a frame that is not compiled has a callback. The last line is for
# TorchScript, which looks names up in the entry's closure, and for callers that look for parameters' names.
_ENTRY = """
def entry(_self_, /, *_args_, **_kwargs_):
    if _is_compiling_() or _callback_() is not None:
        return _self_.__class__.{name}(_self_, *_args_, **_kwargs_)
    return _choose_(_self_)(*_args_, **_kwargs_)
    [{variables}] = [{closure}]
"""
# Modules that are built alike share their switch and its functions, which then stay in the processor's cache.
_SHARED: WeakValueDictionary[Any, Any] = WeakValueDictionary()


@dataclass
class Switch:
    keeps_layout: bool  # Whether convolutions give their input a channels-last layout, and norms keep it.
    kind: type | None  # What was planned for. A copy plans at its first call, once its parts have state.
    functions: dict[FunctionType, Any]  # The new one for each of the class's.


def switch(module: nn.Module, keeps_layout: bool, findings: Findings) -> None:
    instances.uninstall(module)
    planned = _planned(module, keeps_layout, findings, instances.refusal(module))
    names = [name for name, method in methods_of(module).items() if method in planned.functions]
    if names:
        _attach(module, (keeps_layout, ["forward", *names]))
        vars(module)[SWITCH] = planned


def _attach(module: nn.Module, options: tuple[bool, list[str]]) -> None:
    """Gives the module its entries for the methods of those names, with nothing planned yet."""
    (keeps_layout, names), methods = options, methods_of(module).items()
    entries = {name: _entry(name, each, each.__code__) for name, each in methods if name in names}
    if sys.getrefcount(module.__dict__) <= 2:  # Whoever else holds it would keep the old one.
        object.__setattr__(module, "__dict__", instances.State(module.__dict__))
    instances.install(module, {**entries, "__reduce_ex__": _reduce})
    vars(module)[SWITCH] = Switch(keeps_layout, None, {})


def _planned(module: nn.Module, keeps_layout: bool, findings: Findings, refusal: str | None) -> Switch:
    functions: dict[FunctionType, Any] = {}
    interesting = {"group_norm", "instance_norm", "silu", "gelu", "chunk", "super", *module._modules}

    def visit(method: FunctionType) -> Any:
        if method not in functions:
            functions[method] = None
            bypass = _bypass(module, method, findings[id(module)].is_taken_apart)
            noted = Findings(Finding) if bypass else findings
            new = refusal or _rewritten(method, module, keeps_layout, noted, visit)
            why, functions[method] = (new, None) if isinstance(new, str) else (bypass, new)
            if why:
                cannot_follow(findings, module, innermost(method), why)
        return functions[method]

    for name, method in methods_of(module).items():
        if any(method is kind.forward for kind in _IMAGE_CONVOLUTIONS):
            functions[method] = _converting(method) if keeps_layout and not refusal else None
        elif interesting & {*innermost(method).__code__.co_names} or (name == "forward" and module._modules):
            visit(method)
    new = Switch(keeps_layout, type(module), {stock: each for stock, each in functions.items() if each})
    return _SHARED.setdefault((keeps_layout, id(new.kind), *map(id, new.functions.values())), new)


def _bypass(module: nn.Module, method: FunctionType, is_taken_apart: bool) -> str | None:
    """Why the stock code may run in place of the new method, so that the report cannot call that fused."""
    if is_taken_apart and method is nn.Sequential.forward:
        return "fuses only when the sequence is called whole, and the model may take it apart"
    values = [each.func if type(each) is partial else each for each in vars(module).values()]
    is_kept = any(each.__func__ is method for each in values if type(each) is MethodType)
    codes = [innermost(each).__code__ for each in methods_of(module).values()]
    path = {*method.__qualname__.split(".")[-2:]}
    is_named = any(path <= {*each.co_names} and "super" not in each.co_names for each in codes)
    return "is also called through its class or a stored reference" if is_kept or is_named else None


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


@cache
def _converting(stock: FunctionType) -> Any:
    def forward(module: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
        return stock(module, as_channels_last(input, len(module.kernel_size) + 2), *args, **kwargs)

    return forward


def _reduce(module: nn.Module, protocol: Any) -> Any:
    options = vars(module)[SWITCH].keeps_layout, instances.installed(vars(module))
    return reduction(_attach, type(module), options, instances.stock_state(module))


@cache
def _entry(name: str, stock: FunctionType, code: CodeType) -> FunctionType:
    """What the instance has in place of `stock`. It looks like `stock` to whoever asks for its signature."""
    inner, defaults = innermost(stock), innermost(stock).__defaults__

    def choose(bound: Any) -> Any:
        module = instances.called_module(bound, 2)
        if module is not bound:
            instances.uninstall(module)
            return getattr(module, name)
        planned, kind = module.__dict__.get(SWITCH), type(module)
        is_same = stock.__code__ is code and inner.__defaults__ is defaults
        if planned is not None and getattr(kind, name, None) is stock and is_same:
            if planned.kind is not kind:
                planned = _planned(module, planned.keeps_layout, Findings(Finding), None)
                vars(module)[SWITCH] = planned
            return MethodType(planned.functions.get(stock, stock), module)
        if getattr(vars(module).get(name), "__func__", None) is not entry:
            return MethodType(stock, module)  # The caller has kept the method from earlier.
        del vars(module)[name]  # The class has another method now, which may call the kept one.
        return getattr(module, name)

    names = {"variables": ", ".join(inspect.getargs(code).args), "closure": ", ".join(code.co_freevars)}
    (definition,) = parsed(_ENTRY.format(name=name, **names), code.co_firstlineno)
    compiler = {"_is_compiling_": is_dynamo_compiling, "_callback_": eval_frame.get_eval_frame_callback}
    entry = function_from(definition, stock, _choose_=choose, **compiler)
    entry.__defaults__ = entry.__kwdefaults__ = None
    if "__wrapped__" not in vars(stock):  # `inspect.getfullargspec` does not follow that.
        vars(entry)["__signature__"] = inspect.signature(stock)
    instances.ENTRIES.add(entry)
    return entry
