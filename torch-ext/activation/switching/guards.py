"""Looks things up in the model as it is now, and notes for each answer the test that it still holds.

Fused code runs only behind those tests. They ask for classes and settings, never for a module's identity, so
all modules that are built alike share their code.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import MethodType, ModuleType
from typing import Any

from torch import nn

from .._tensors import INERT, is_inert
from .instances import is_replaced
from .names import UNKNOWN, attribute, item, items, member

SCALARS = (type(None), bool, int, float, str)
# Attributes and methods of a tensor that only read it.
READ_ONLY = {"shape", "ndim", "dtype", "size", "dim", "view", "reshape", "unsqueeze", "to", "mean"}
_OPERATORS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Subscript, ast.Attribute)
_MODULE_OPERATORS = ("__bool__", "__len__", "__getitem__", "__add__", "__mul__")


class Opaque(Exception):
    """Nothing proves what this code does."""


@dataclass(frozen=True)
class Value:
    code: str  # The expression that gives it.
    now: Any = UNKNOWN  # What it is while planning.
    is_inert: bool = False  # Whether it is sure to be a tensor or a number, whose operators are torch's.
    owner: Any = None  # For a method, the value of its module.


class Guard:
    """Only `constants` is ever changed in place, so `copy.copy` takes a snapshot."""

    conditions: tuple[str, ...] = ()
    obstacle: str | None = None  # Why they do not hold at present, though they may later.
    _bound: tuple[str, ...] = ()

    def __init__(self, constants: dict[str, Any], parameters: set[str], turn: int) -> None:
        self.constants = constants  # What generated code can name, beside the model's own variables.
        self._parameters = parameters  # The variables that are sure to be bound.
        self.turn = turn  # Which item a loop's variable or a computed index is taken to give.

    def name(self, constant: Any) -> str:
        self.constants[f"_c{id(constant)}_"] = constant
        return f"_c{id(constant)}_"

    def call(self, function: Any, *arguments: Any) -> str:
        return f"{self.name(function)}({', '.join(map(str, arguments))})"

    def require(self, condition: str) -> None:
        self.conditions += () if condition in self.conditions else (condition,)

    def bind(self, code: str, now: Any) -> Value:
        """The guard evaluates it, and the fused code finds it in a variable."""
        if now is UNKNOWN:
            raise Opaque
        self._bound += () if code in self._bound else (code,)
        variable = f"_v{self._bound.index(code)}_"
        self.require(f"({variable} := {code}) is not {self.name(UNKNOWN)}")
        return Value(variable, now, type(now) in SCALARS[1:])

    def pin(self, code: str, now: Any) -> Value:
        if code != self.name(now):
            self.require(f"{code} is {self.name(now)}")
        return Value(self.name(now), now)

    def pin_class(self, value: Value) -> Any:
        return self.pin(self.call(type, value.code), type(value.now)).now

    def entry(self, home: Any, name: str) -> Value:
        """A member of a class, or of one of Python's modules."""
        if not hasattr(home, name):
            raise Opaque
        return self.pin(f"{self.name(home)}.{name}", getattr(home, name))

    def attribute(self, owner: Value, name: str) -> Value:
        now = attribute(owner.now, name)
        if now is UNKNOWN:
            raise Opaque
        if type(owner.now) is ModuleType:
            return self.entry(self.pin(owner.code, owner.now).now, name)
        kind, code = self.pin_class(owner), f"{owner.code}.{name}"
        if not hasattr(kind, name):  # A property could come later.
            for base in [each for each in kind.__mro__[:-1] if not each.__module__.startswith("torch.nn.")]:
                self.constants[f"_d{id(base)}_"] = vars(base)
                self.require(f"{name!r} not in _d{id(base)}_")
            code = code if name in vars(owner.now) else self.call(member, owner.code, repr(name))
            return self.bind(code, now)
        self.entry(kind, name)
        if type(now) is not MethodType:
            return self.bind(code, now)
        if is_replaced(owner.now, name):
            raise Opaque
        is_own = f"not {self.call(is_replaced, owner.code, repr(name))}"
        self.require(f"({name!r} not in {owner.code}.__dict__ or {is_own})")
        return Value(code, now, owner=owner)

    def operand(self, value: Value) -> str:
        """Its code, once it is sure that using it runs nothing of the model's."""
        kind = type(value.now)
        if issubclass(kind, nn.Module) and not any(hasattr(kind, each) for each in _MODULE_OPERATORS):
            self.pin_class(value)  # As in `if self.activation:`.
        elif value.now is not UNKNOWN and not is_inert(value.now) and kind.__name__ != "DTensor":
            raise Opaque  # FSDP puts ordinary tensors in a DTensor's place while the module runs.
        elif not value.is_inert:
            is_usual = f"{self.call(type, value.code)} in {self.name(INERT)}"
            self.require(f"({is_usual} or {self.call(is_inert, value.code)})")
        return value.code

    def evaluate(self, node: Any, variable: Callable[[str], Value]) -> Value:
        """An expression that only reads. `variable` gives the value of a name."""
        if isinstance(node, ast.Constant):
            return Value(ast.unparse(node), node.value, True)
        if isinstance(node, ast.Name):
            return variable(node.id)
        is_lookup = isinstance(node, (ast.Attribute, ast.Subscript))
        base = self.evaluate(node.value, variable) if is_lookup else None
        if base and isinstance(node, ast.Subscript) and items(base.now):
            key, values = self.evaluate(node.slice, variable), list(items(base.now).values())
            now = values[self.turn % len(values)] if key.now is UNKNOWN else item(base.now, key.now)
            return self.bind(self.call(item, base.code, self.operand(key)), now)
        is_data = base and (base.now is UNKNOWN or is_inert(base.now))
        if base and isinstance(node, ast.Attribute) and not (is_data and node.attr in READ_ONLY):
            return self.attribute(base, node.attr)
        if not isinstance(node, _OPERATORS) and getattr(getattr(node, "func", 0), "attr", 0) not in READ_ONLY:
            raise Opaque
        return self._operator(node, variable)

    def _operator(self, node: Any, variable: Callable[[str], Value]) -> Value:
        may_skip = isinstance(node, (ast.BoolOp, ast.IfExp)) or len(getattr(node, "ops", ())) > 1
        if may_skip and {each.id for each in ast.walk(node) if type(each) is ast.Name} - self._parameters:
            raise Opaque  # The guard looks at every operand, and one that Python skips may be unbound.
        parts: list[Value] = []

        def numbered(part: Any) -> Any:
            """The expression with `_0_`, `_1_` and so on for its operands."""
            if part is node or isinstance(part, (ast.Slice, ast.Tuple, ast.keyword)):
                return type(part)(*[numbered(getattr(part, name)) for name in part._fields])
            if isinstance(part, ast.expr):
                parts.append(self.evaluate(part, variable))
                return ast.Name(f"_{len(parts) - 1}_")
            return list(map(numbered, part)) if isinstance(part, list) else part

        template, now = f"({ast.unparse(numbered(node))})", UNKNOWN
        is_identity = template in ("(_0_ is _1_)", "(_0_ is not _1_)")
        codes = [each.code if is_identity else self.operand(each) for each in parts]
        if all(each.now is not UNKNOWN for each in parts):
            with suppress(Exception):  # A module or a tensor stands in as something that is true.
                known = [each.now if type(each.now) in SCALARS else True for each in parts]
                now = eval(template, {f"_{place}_": each for place, each in enumerate(known)})
        return Value(re.sub(r"\b_(\d+)_\b", lambda part: codes[int(part[1])], template), now, True)
