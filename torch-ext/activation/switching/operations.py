"""What a call computes, found by following it down to torch's own functions.

Nothing of the model's runs on the way. A property, a patch or any other code ends it, with `Opaque`.
"""

import ast
import math
import re
from dataclasses import dataclass, replace
from functools import partial, reduce
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from .guards import SCALARS, Guard, Opaque, Value
from .names import keys_of
from .runtime import has_hooks, is_torchs
from .source import definition_of

_DROPOUTS = (F.dropout, F.dropout1d, F.dropout2d, F.dropout3d)
_INSTANCE_NORM = "running_mean running_var weight bias use_input_stats momentum eps"
# For each of torch's functions: its kind, its parameters after the input, and what it calls in turn.
_FUNCTIONS: dict[Any, tuple[str, str, str]] = {
    F.relu: ("relu", "inplace", "relu relu_"),
    torch.relu: ("relu", "", ""),
    torch.relu_: ("relu", "", ""),
    F.leaky_relu: ("leaky_relu", "negative_slope inplace", "_C._nn.leaky_relu _C._nn.leaky_relu_"),
    F.silu: ("silu", "inplace", "_C._nn.silu _C._nn.silu_"),
    F.gelu: ("gelu", "approximate", ""),
    F.prelu: ("prelu", "weight", ""),
    F.linear: ("linear", "weight bias", ""),
    F.group_norm: ("group_norm", "num_groups weight bias eps", "group_norm"),
    F.instance_norm: ("instance_norm", _INSTANCE_NORM, "instance_norm"),
    **dict.fromkeys(_DROPOUTS, ("dropout", "p training inplace", "")),
}
_DEFAULTS = {"inplace": False, "negative_slope": 0.01, "approximate": "none", "p": 0.5, "training": True}
_INSTANCE_NORM_METHODS = ("_apply_instance_norm", "_get_no_batch_dim", "_check_input_dim")
# Bodies that spell an activation out, with the input named x.
_FORMULAS = {
    "x * torch.sigmoid(x)": "silu",
    "torch.sigmoid(x) * x": "silu",
    "x * F.sigmoid(x)": "silu",
    "x * x.sigmoid()": "silu",
    "x * torch.sigmoid(1.702 * x)": "gelu_quick",
    "0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * torch.pow(x, 3.0))))": "gelu_new",
}
_MODULES = {"torch": torch, "F": F, "math": math, "x": None}
# A docstring, or a special case for a device on which we never fuse.
_IRRELEVANT = re.compile(r"""(['"]).*\1|if \w+\.device\.type == 'mps'( and (?!.* or ).*)?:(\n    .*)+""")


@dataclass(frozen=True)
class Step:
    """One call of one of torch's functions."""

    kind: str  # As in `_FUNCTIONS`, "convolution", or the name of an activation.
    callee: str  # With `arguments`, the code that computes it as the stock model does.
    arguments: str
    settings: dict[str, Value]
    module: Any = None  # The innermost one on the way.
    check: str = ""  # If `callee` is a norm's method, which has its own arguments: what that demands of {0}.

    def on(self, input: str) -> str:
        return f"{self.callee}({input}{'' if self.check else self.arguments})"

    def __getitem__(self, name: str) -> Value:
        return self.settings.get(name, _literal(_DEFAULTS.get(name)))


def _literal(value: Any) -> Value:
    return Value(repr(value), value, True)


def require_torchs(guard: Guard, paths: str, home: Any = torch) -> None:
    """Each path, such as "Tensor.__add__", must lead to torch's own function."""
    for *homes, name in [path.split(".") for path in paths.split()]:
        if not is_torchs(guard.entry(reduce(getattr, homes, home), name).now, name):
            raise Opaque


def steps_of(guard: Guard, callee: Value, args: Any, kwargs: Any, module: Any = None) -> list[Step]:
    """What `callee(input, *args, **kwargs)` does to the input. An identity has no steps."""
    now, kind, owner = callee.now, type(callee.now), callee.owner
    if issubclass(kind, nn.Module):
        require_torchs(guard, "__call__ _call_impl", guard.pin_class(callee))
        guard.require(f"not {guard.call(has_hooks, callee.code)}")
        if has_hooks(now):  # A hook may go, so it is planned for.
            guard.obstacle = f"a hook on a {kind.__name__} would see other values"
        return steps_of(guard, guard.attribute(callee, "forward"), args, kwargs, now)
    if kind is partial and not now.args and all(type(each) in SCALARS for each in now.keywords.values()):
        guard.pin_class(callee)
        guard.require(f"not {callee.code}.args and {callee.code}.keywords == {now.keywords!r}")
        kwargs = {**{name: _literal(each) for name, each in now.keywords.items()}, **kwargs}
        return steps_of(guard, Value(f"{callee.code}.func", now.func), args, kwargs, module)
    if kind in (FunctionType, BuiltinFunctionType) and guard.pin(callee.code, now).now in _FUNCTIONS:
        return [_function(guard, now, args, kwargs, module)]
    function = now.__func__ if owner else now
    if type(function) is not FunctionType:
        raise Opaque
    name = function.__qualname__ if owner and is_torchs(function, function.__name__) else ""
    if name.endswith("d._conv_forward") and len(args) == 2:
        require_torchs(guard, f"{name[:6].lower()} pad", F)
        if any(hasattr(type(owner.now), each) for each in ("stride", "padding", "dilation", "groups")):
            raise Opaque
        settings = {"weight": args[0], "bias": args[1], "dims": _literal(int(name[4]) + 2)}
        return [Step("convolution", callee.code, ", {}, {}".format(*map(guard.operand, args)), settings)]
    if args or kwargs:
        raise Opaque
    if name == "Sequential.forward" and keys_of(owner.now) is not None:
        guard.require(f"{guard.call(keys_of, owner.code)} == {keys_of(owner.now)}")
        layers = [(f"{owner.code}._modules[{key!r}]", each) for key, each in owner.now._modules.items()]
        return [step for layer in layers for step in steps_of(guard, guard.bind(*layer), (), {})]
    if name == "_InstanceNorm.forward":
        require_torchs(guard, " ".join(_INSTANCE_NORM_METHODS), type(owner.now))
        apply, unbatched, _ = (guard.attribute(owner, each) for each in _INSTANCE_NORM_METHODS)
        (step,) = steps_of(guard, apply, (), {}, module)
        channels = guard.attribute(owner, "num_features").code
        check = f"{{0}}.ndim == {unbatched.now() + 1} and {{0}}.shape[1] == {channels} and "
        return [replace(step, callee=callee.code, check=check)]
    return _only_line(guard, callee, function, module)


def _function(guard: Guard, function: Any, args: Any, kwargs: Any, module: Any) -> Step:
    (kind, parameters, calls), name = _FUNCTIONS[function], function.__name__
    given = {**{each: args[place] for place, each in enumerate(parameters.split()[: len(args)])}, **kwargs}
    is_wrong = len(given) != len(args) + len(kwargs) or given.keys() - parameters.split()
    if is_wrong or not is_torchs(function, name):
        raise Opaque
    require_torchs(guard, calls)
    given.update({"inplace": _literal(True)} if name == "relu_" else {})
    codes = [*map(guard.operand, args), *(f"{key}={guard.operand(each)}" for key, each in kwargs.items())]
    step = Step(kind, guard.name(function), "".join(f", {each}" for each in codes), given, module)
    if kind != "gelu":
        return step
    guard.require(f"{step['approximate'].code} == {step['approximate'].now!r}")
    return replace(step, kind={"none": "gelu", "tanh": "gelu_tanh"}.get(step["approximate"].now, ""))


def _only_line(guard: Guard, callee: Value, function: FunctionType, module: Any) -> list[Step]:
    """A function that returns its input, a call of that, or the formula of an activation."""
    code, is_trusted = function.__code__, is_torchs(function, function.__name__)
    is_small = code.co_argcount == code.co_nlocals == (2 if callee.owner else 1) and not code.co_freevars
    body = getattr(definition_of(code), "body", []) if is_small else []
    body = [each for each in body if not _IRRELEVANT.fullmatch(ast.unparse(each))]
    if len(body) != 1 or not isinstance(body[0], ast.Return) or body[0].value is None:
        raise Opaque
    if not is_trusted:  # A reload may give the function other code.
        guard.pin(f"{guard.name(function)}.__code__", code)
    input, result = code.co_varnames[-1], body[0].value

    def variable(name: str) -> Value:
        if name in code.co_varnames[:-1]:
            return callee.owner
        if name == input or name not in function.__globals__:
            raise Opaque
        now, home = function.__globals__[name], guard.name(function.__globals__)
        return guard.pin(guard.name(now) if is_trusted else f"{home}[{name!r}]", now)

    if ast.unparse(result) == input:
        return []
    if isinstance(result, ast.Call) and result.args and ast.unparse(result.args[0]) == input:
        return steps_of(guard, *arguments_of(guard, result, variable), module)
    formula, names = _FORMULAS.get(re.sub(rf"\b{input}\b", "x", ast.unparse(result))), {*code.co_names}
    if not formula or any(variable(each).now is not _MODULES[each] for each in names & {*_MODULES}):
        raise Opaque
    require_torchs(guard, "sigmoid tanh pow nn.functional.sigmoid Tensor.sigmoid Tensor.__mul__")
    return [Step(formula, callee.code, "", {})]


def arguments_of(guard: Guard, call: Any, variable: Any) -> tuple[Value, Any, Any]:
    """The callee, and the arguments after the input."""
    if not isinstance(call, ast.Call) or not call.args or not all(each.arg for each in call.keywords):
        raise Opaque
    callee, *args = (guard.evaluate(each, variable) for each in (call.func, *call.args[1:]))
    return callee, args, {each.arg: guard.evaluate(each.value, variable) for each in call.keywords}
