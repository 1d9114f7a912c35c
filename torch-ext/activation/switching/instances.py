"""Gives one module methods of its own, in its `__dict__`, so that it keeps its class.

Such a method is bound to its module, so each way of copying a module must bind the copy's anew.
"""

from __future__ import annotations

import gc
import sys
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

from torch.nn import Module

# Where a module keeps what `accelerate` has planned for it.
SWITCH = "_activation_switch"
# The functions that only choose between a method of the class and its rewritten twin.
ENTRIES: set[Any] = set()

_NAMES: dict[Any, str] = {}  # For each function that has been installed, its name in the module.
_REPLICATE = "_replicate_for_data_parallel"
_TORCHS_GLOBALS = vars(sys.modules[Module.__module__])


class State(dict[str, Any]):
    """An accelerated module's `__dict__`. A copy of it, as in meta-learning, is that of the stock module."""

    def copy(self) -> dict[str, Any]:
        return _without_ours(dict(super().items()))

    def items(self) -> Any:
        return self.copy().items()

    def keys(self) -> Any:
        return self.copy().keys()

    def __iter__(self) -> Any:
        return iter(self.copy())


def install(module: Module, methods: dict[str, Any]) -> None:
    """A method that somebody else has put on the instance stays."""
    for name, function in {**methods, _REPLICATE: _replicate}.items():
        _NAMES[function] = name
        if not is_replaced(module, name):
            vars(module)[name] = MethodType(function, module)


def uninstall(module: Module) -> None:
    if type(_without_ours(module.__dict__)) is State and sys.getrefcount(module.__dict__) <= 2:
        object.__setattr__(module, "__dict__", module.__dict__.copy())


def _without_ours(state: dict[str, Any]) -> dict[str, Any]:
    for name in installed(state):
        del state[name]
        state.pop(SWITCH, None)
    return state


def is_replaced(module: Module, name: str) -> bool:
    """Whether the instance's method differs from the class's. Tools that unwrap one leave the same behind."""
    method = module.__dict__.get(name)
    if type(method) is not MethodType or method.__self__ is not module:
        return name in module.__dict__
    return method.__func__ not in ENTRIES and method.__func__ is not getattr(type(module), name, None)


def refusal(module: Module) -> str | None:
    """Why the module cannot take our methods, or its copies could not."""
    kind: Any = type(module)
    # torch's own, as of FSDP and parametrizations, do no harm.
    copiers = [getattr(kind, name, None) for name in ("__deepcopy__", "__getstate__", "__new__")]
    are_torchs = all((getattr(each, "__module__", None) or "torch.").startswith("torch.") for each in copiers)
    is_reduced_as_usual = kind.__reduce_ex__ is object.__reduce_ex__ and kind.__reduce__ is object.__reduce__
    if not is_reduced_as_usual or hasattr(kind, "__copy__") or not are_torchs:
        return "belongs to a class with its own way of being copied"
    if "_initialize_hook" in vars(module):
        return "belongs to a lazy module, which must run once first"
    if is_replaced(module, "forward") or is_replaced(module, "__reduce_ex__"):
        return "has been replaced on this instance"
    return None


def called_module(module: Module, depth: int) -> Module:
    """The module that torch is calling, `depth` frames up. It may have got another module's methods."""
    is_alone = sys.getrefcount(module.__dict__) <= 2 and sys.getrefcount(module.__dict__.get(_REPLICATE)) <= 2
    if is_alone or _REPLICATE not in module.__dict__:
        return module  # No other object holds that dictionary, and no other dictionary our methods.
    frame, ours = sys._getframe(depth + 1), vars(module)[_REPLICATE]
    called: Any = frame.f_locals.get("self")
    if frame.f_globals is _TORCHS_GLOBALS:
        return _rebound(called, vars(module)) if _is_clone(called, module) else module
    # Python does not tell a method through which object it was found, so this call may be a clone's.
    near = frame.f_locals.values() if called is module else gc.get_referrers(ours, *gc.get_referrers(ours))
    if any(_is_clone(each, module) for each in near):
        raise RuntimeError(
            f"A switched {type(module).__name__} shares its methods with a clone of its __dict__."
            " First call clone(x) or delete the clone. Or clone with copy.copy, or after restore(model)."
        )
    return module


def _is_clone(other: Any, module: Module) -> bool:
    is_another = issubclass(type(other), Module) and other is not module
    return is_another and vars(other).get(_REPLICATE) is vars(module)[_REPLICATE]


def inherited(parent: Any, name: str) -> Any:
    """For `super().name`, which looks in the classes and so finds only the stock methods."""
    method = getattr(parent, name)
    switch = vars(method.__self__).get(SWITCH) if type(method) is MethodType else None
    function = switch and switch.functions.get(method.__func__)
    return SimpleNamespace(**{name: MethodType(function, method.__self__) if function else method})


def stock_state(module: Module) -> Any:
    """What a pickle or a copy gets."""
    return _without_ours(called_module(module, 2).__getstate__().copy())


def installed(state: dict[str, Any]) -> list[str]:
    methods = {name: each.__func__ for name, each in dict.items(state) if type(each) is MethodType}
    return [name for name, each in methods.items() if type(each) is FunctionType and _NAMES.get(each) == name]


def _rebound(clone: Module, state: dict[str, Any]) -> Module:
    vars(clone).update({name: MethodType(state[name].__func__, clone) for name in installed(state)})
    vars(clone).update({SWITCH: state[SWITCH]} if SWITCH in state else {})
    return clone


def _replicate(module: Module) -> Module:
    return _rebound(type(module)._replicate_for_data_parallel(module), vars(module))
