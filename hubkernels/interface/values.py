"""One spelling for each value, so that `1 / 8`, `0.125` and a name for either compare as equal.

Names are replaced by what the package assigns to them, and arithmetic is done. What remains, such as
`torch.finfo(torch.float16).eps`, is compared as text, with all in the package that it refers to:
a function or class is spelled `name @ "hash of its code"`, and an instance as a dict of its attributes.
"""

import ast
import copy
import hashlib
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import griffe

from hubkernels.interface.namespaces import OPS, UNREADABLE, FunctionNode, Namespaces, Scope, syntax_of

Locals = Mapping[str, ast.expr]

CONSTRUCTORS = ("__init__", "__new__", "__post_init__")

_CLASS = "__class__"  # The key that marks a dict as an instance.
_MOST_NAMES = 500  # Followed for one value. Names that double each other's size would never end.
_LARGEST = 1024  # Of an exponent, a repetition or a result's text, for the same reason.
_DIGITS = 14  # `2**-0.5` and `1 / math.sqrt(2)` differ in the last bit.
_END = 1 << 30  # A line after all others.

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (abs, bool, dict, float, int, len, list, max, min, str, tuple)},
    **{f"math.{name}": getattr(math, name) for name in ("exp", "log", "log2", "log10", "pow", "sqrt")},
}
_NUMBERS = {
    f"{package}.{name}": getattr(math, name)
    for package in ("math", "numpy", "torch")
    for name in ("e", "inf", "nan", "pi")
}
_SYNONYMS = {
    "torch.half": "torch.float16",
    "torch.float": "torch.float32",
    "torch.double": "torch.float64",
    "torch.short": "torch.int16",
    "torch.int": "torch.int32",
    "torch.long": "torch.int64",
    "torch.cfloat": "torch.complex64",
    "torch.cdouble": "torch.complex128",
}
# Constants, and functions whose results and their attributes are plain data.
_DATA = {*_SYNONYMS.values(), "inf", "nan", "torch.bfloat16", "bool", "float", "int", "len", "str"}
_DATA |= {f"torch.{name}" for name in ("finfo", "iinfo", "device", "tensor", "empty", "zeros", "ones")}


def spelling(names: Namespaces, scope: Scope, node: ast.expr) -> str:
    """Of an expression that stands in the body of `scope`."""
    try:
        return plain_spelling(_Reducer(names).reduce(node, scope, {}))
    except UNREADABLE:
        return ast.unparse(node)


def plain_spelling(node: ast.expr) -> str:
    """Of an expression whose names are not to be followed."""
    return ast.unparse(_Tidier().visit(copy.deepcopy(node)))


def is_same_value(old: str | None, new: str | None, *, is_typed: bool = False) -> bool:
    """Of two spellings, as far as they tell. Unless `is_typed`, 1 is the same as 1.0."""

    def keeps(was: Any, now: Any) -> bool:
        match was, now:
            case ast.BinOp(name, ast.MatMult(), ast.Constant(str())), ast.BinOp(op=ast.MatMult()):
                return keeps(name, now.left) or keeps(was.right, now.right)  # Edited, or renamed.
            case ast.Dict(), ast.Dict() if repr(_CLASS) in _items(was):  # It may gain attributes.
                return all(keeps(value, _items(now).get(key)) for key, value in _items(was).items())
            case ast.AST(), _ if type(was) is type(now):
                return all(keeps(value, getattr(now, field)) for field, value in ast.iter_fields(was))
            case list(), list():
                return len(was) == len(now) and all(map(keeps, was, now))
        are_numbers = not is_typed and {type(was), type(now)} == {int, float}
        return was == now and (are_numbers or type(was) is type(now))

    with suppress(*UNREADABLE):
        return not old or not new or old == new or keeps(ast.parse(old), ast.parse(new))
    return False


def is_data(text: str) -> bool:
    """Whether a spelling is that of something that is surely no function, class or module."""
    with suppress(*UNREADABLE):
        match node := ast.parse(text, mode="eval").body:
            case ast.Constant(value):
                return value is not ...
            case ast.Dict():
                return repr(_CLASS) not in _items(node)
            case ast.BinOp(op=operation):
                return not isinstance(operation, ast.BitOr | ast.MatMult)
            case ast.Tuple() | ast.List() | ast.Set() | ast.UnaryOp() | ast.JoinedStr() | ast.Compare():
                return True
    return text.partition("(")[0] in _DATA


class _Reducer:
    def __init__(self, names: Namespaces) -> None:
        self._names = names
        self._followed = 0

    def reduce(self, node: Any, scope: Scope, local: Locals) -> Any:
        """A copy of any part of a syntax tree. `local` has the parameters of the function around it."""
        match node:
            case list():
                return [self.reduce(each, scope, local) for each in node]
            case ast.Name(name):
                return local.get(name) or self._name(scope, name, getattr(node, "lineno", _END))
            case ast.Attribute(owner, name) if isinstance(home := self._find(scope, owner), Scope):
                return self._name(home, name, _END)
            case ast.Call(called) if isinstance(function := self._find(scope, called), griffe.Function):
                return self._result(function, node, scope, local)
            case ast.Call(called) if isinstance(cls := self._find(scope, called), griffe.Class):
                return self._instance(cls, node, scope, local)
            case ast.Module(body):  # Statements that change a value.
                return _digest(self.reduce(body, scope, local))
            case ast.Lambda(ast.arguments(args=parameters)):
                local = {**local, **{each.arg: ast.Name(f"_{i}") for i, each in enumerate(parameters)}}
            case ast.arg(name) if name in local:
                return ast.arg(ast.unparse(local[name]))
        if not isinstance(node, ast.AST):
            return node
        reduced = copy.copy(node)
        for field, value in ast.iter_fields(node):
            setattr(reduced, field, self.reduce(value, scope, local))
        with suppress(ArithmeticError, LookupError, TypeError, ValueError):
            return _computed(reduced)
        return reduced

    def _find(self, scope: Scope, node: ast.expr) -> griffe.Object | None:
        return self._names.find(scope.module, ast.unparse(node))

    def _count(self) -> None:
        self._followed += 1
        if self._followed > _MOST_NAMES:
            raise ValueError("too many names")

    def _name(self, scope: Scope, name: str, line: int) -> Any:
        self._count()
        # The operators' namespace is another in each build, and an enum member is more than its value.
        is_enum_member = (
            isinstance(scope, griffe.Class) and name in scope.members and self._names.is_enum(scope)
        )
        if scope.path == OPS or is_enum_member:
            return ast.Name(f"{scope.name}.{name}")
        owners: Sequence[Scope | None] = (
            self._names.lineage(scope) if isinstance(scope, griffe.Class) else [scope]
        )
        for owner in filter(None, owners):
            value = assigned_value(self._names.statements(owner), name, line if owner is scope else _END)
            if value is not None:
                return self.reduce(value, owner, {})
        if isinstance(scope, griffe.Class):
            is_member = name in scope.members and line == _END
            return ast.Name(f"{scope.name}.{name}") if is_member else self._name(scope.module, name, line)
        if isinstance(found := self._names.find(scope, name), Scope | griffe.Function):
            return _code(found)
        member = scope.members.get(name)
        path = member.target_path if isinstance(member, griffe.Alias) else scope.imports.get(name, name)
        home, _, last = path.rpartition(".")
        source = self._names.module(home)
        return self._name(source, last, _END) if source and path != f"{scope.path}.{name}" else _foreign(path)

    def _arguments(
        self, call: ast.Call, parameters: Sequence[str], scope: Scope, local: Locals
    ) -> dict[str, Any]:
        self._count()
        named = [
            *zip(parameters, call.args, strict=False),
            *((each.arg, each.value) for each in call.keywords),
        ]
        return {str(name): self.reduce(value, scope, local) for name, value in named}

    def _body(self, function: griffe.Function, call: ast.Call, scope: Scope, local: Locals) -> list[ast.stmt]:
        """With the call's arguments in the place of the parameters."""
        definition: Any = syntax_of(function)
        taken = definition.args
        parameters = [each.arg for each in (*taken.posonlyargs, *taken.args)]
        given = {}
        for name, _, _, default in griffe.get_parameters(taken):
            if isinstance(default, ast.expr):
                given[name] = self.reduce(default, function.module, {})
        if function.name in CONSTRUCTORS:
            given |= {name: ast.Name("self") for name in parameters[:1]}
            del parameters[:1]
        given |= self._arguments(call, parameters, scope, local)
        return list(self.reduce(_undocumented(definition), function.module, given))

    def _result(self, function: griffe.Function, call: ast.Call, scope: Scope, local: Locals) -> Any:
        """What a function of one statement returns. A longer one is known by a hash of its body."""
        match body := self._body(function, call, scope, local):
            case [ast.Return(ast.expr() as value)]:
                return value
        return ast.Call(ast.Name("computed"), [_digest(body), *self.reduce(call.args, scope, local)], [])

    def _instance(self, cls: griffe.Class, call: ast.Call, scope: Scope, local: Locals) -> ast.expr:
        """The attributes that it starts with, and a hash of what else its constructors do."""
        state: dict[str, ast.expr] = {_CLASS: _code(cls)}
        fields, steps = [], []
        for owner in filter(None, reversed(self._names.lineage(cls))):
            body = self._names.statements(owner)
            for name, member in owner.members.items():
                if isinstance(member, griffe.Function) and name in CONSTRUCTORS:
                    steps += self._body(member, call, scope, local)
                elif isinstance(member, griffe.Attribute) and syntax_of(member) in body:
                    fields.append(name)
                    state[name] = self._name(owner, name, _END) if member.value else ast.Constant(...)
        if not any(each and "__init__" in each.members for each in self._names.lineage(cls)):
            state |= self._arguments(call, [*fields, *map(str, range(len(call.args)))], scope, local)
        others = []
        for step in steps:
            match step:
                case ast.Assign([ast.Name(name)], value) if name.startswith("self."):
                    state[name.removeprefix("self.")] = value
                case _:
                    others.append(step)
        state |= {"__init__": _digest(others)} if others else {}
        return ast.Dict(list(map(ast.Constant, state)), list(state.values()))


def _undocumented(definition: Any) -> list[ast.stmt]:
    return list(definition.body[bool(ast.get_docstring(definition)) :])


def _code(found: griffe.Object) -> ast.expr:
    node = syntax_of(found)
    if isinstance(node, ast.Module):
        return ast.Name(found.name)
    parts = [node.args] if isinstance(node, FunctionNode) else getattr(node, "bases", [])
    return ast.BinOp(ast.Name(found.name), ast.MatMult(), _digest([*parts, *_undocumented(node)]))


def _digest(code: Sequence[Any]) -> ast.expr:
    text = re.sub(r"\w+ @ '", "'", "\n".join(map(plain_spelling, code)))  # A helper's name does not count.
    return ast.Constant(hashlib.sha256(text.encode()).hexdigest()[:6])


def _items(node: ast.Dict) -> dict[str, ast.expr]:
    return {ast.unparse(key or value): value for key, value in zip(node.keys, node.values, strict=True)}


def assigned_value(
    statements: Sequence[ast.stmt], name: str, line: int = _END, value: ast.expr | None = None
) -> ast.expr | None:
    """The expression that `name` has at `line`, given that it had `value` before these statements."""
    for node in statements:
        match node:
            case ast.If(test, body, orelse):
                first, second = (assigned_value(branch, name, line, value) for branch in (body, orelse))
                value = ast.IfExp(test, first, second) if first and second and first is not second else None
                value = value or first or second
            case ast.Try(body, handlers, orelse, finalbody):
                fallbacks = [statement for handler in handlers for statement in handler.body]
                choice = ast.If(ast.Name("it_works", lineno=0), body + orelse, fallbacks)
                is_chosen = assigned_value(fallbacks, name, line) is not None
                value = assigned_value(
                    [*([choice] if is_chosen else choice.body), *finalbody], name, line, value
                )
            case ast.With(body=body):
                value = assigned_value(body, name, line, value)
            case _ if (node.end_lineno or 0) >= line:
                break
            case ast.Assign([ast.Subscript(ast.Name(owner), key)], item) if owner == name and value:
                value = ast.BinOp(value, ast.BitOr(), ast.Dict([key], [item]))
            case ast.Assign([ast.Attribute(ast.Name(owner), attribute)], item) if owner == name and value:
                value = ast.BinOp(value, ast.BitOr(), ast.Dict([ast.Constant(attribute)], [item]))
            case ast.AugAssign(ast.Name(changed), operation, operand) if changed == name and value:
                value = ast.BinOp(value, operation, operand)
            case ast.Assign(targets, assigned) if found := _unpacked(targets, name, assigned):
                value = found
            case ast.AnnAssign(target, value=ast.expr() as assigned):
                value = _unpacked([target], name, assigned) or value
            case ast.ImportFrom(names=aliases) if name in (each.asname or each.name for each in aliases):
                value = ast.Name(name, lineno=0)  # Nothing is assigned before line 0, so the import counts.
            case _ if value and _may_change(node, name):
                steps: Any = ast.Module([node], [])
                value = ast.Call(ast.Name("changed", lineno=0), [value, steps], [])
    return value


def _may_change(statement: ast.stmt, name: str) -> bool:
    """As `D.update(...)` does, or a loop that assigns to `D[key]`."""
    for node in () if isinstance(statement, FunctionNode | ast.ClassDef) else ast.walk(statement):
        is_change = isinstance(node, ast.Expr) or isinstance(getattr(node, "ctx", None), ast.Store)
        if is_change and re.match(rf"{name}\b", ast.unparse(node)):
            return True
    return False


def _unpacked(targets: Sequence[ast.expr], name: str, value: ast.expr) -> ast.expr | None:
    for target in targets:
        if isinstance(target, ast.Name) and target.id == name:
            return value
        for index, part in enumerate(getattr(target, "elts", ())):
            if inner := _unpacked([part], name, ast.Subscript(value, ast.Constant(index))):
                return inner
    return None


def _foreign(path: str) -> ast.expr:
    return ast.Constant(_NUMBERS[path]) if path in _NUMBERS else ast.Name(_SYNONYMS.get(path, path))


def _computed(node: ast.AST) -> ast.AST:
    """Its operands are reduced already. Raises what Python would, and ValueError for an unknown operand."""
    known = ast.literal_eval
    match node:
        case ast.Attribute(ast.Name(owner), name):
            return _foreign(f"{owner}.{name}")
        case ast.Attribute(ast.Dict() as instance, name) if "'__init__'" not in _items(instance):
            return _items(instance)[repr(name)]
        case ast.IfExp(test, body, orelse):
            return body if ast.dump(body) == ast.dump(orelse) or known(test) else orelse
        case ast.BinOp(ast.Dict() as first, ast.BitOr(), ast.Dict() as second):
            merged = _items(first) | _items(second)
            return ast.Dict([_literal(known(key)) for key in merged], list(merged.values()))
        case ast.Subscript(ast.Tuple(items) | ast.List(items), index):
            item: ast.expr = items[known(index)]
            return item
        case ast.Subscript(ast.Dict(keys, items), key):
            return dict(zip((each and known(each) for each in keys), items, strict=True))[known(key)]
        case ast.UnaryOp(operation, operand):
            return _literal(_OPERATORS[type(operation)](known(operand)))
        case ast.BinOp(left, operation, right):
            operands = known(left), known(right)
            is_repeated = isinstance(operation, ast.Mult) and any(hasattr(x, "__len__") for x in operands)
            counts = operands if is_repeated else operands[1:] * isinstance(operation, ast.Pow | ast.LShift)
            if not any(isinstance(count, int) and count > _LARGEST for count in counts):
                return _literal(_OPERATORS[type(operation)](*operands))
        case ast.Call(ast.Name(name), arguments, keywords):
            named = {str(each.arg): known(each.value) for each in keywords}
            return _literal(_FUNCTIONS[name](*map(known, arguments), **named))
    return node


def _literal(value: Any) -> ast.expr:
    if len(repr(value)) > _LARGEST:
        raise ValueError("too large")
    if isinstance(value, tuple | list):
        return (ast.Tuple if isinstance(value, tuple) else ast.List)(list(map(_literal, value)))
    if isinstance(value, dict):
        return ast.Dict(list(map(_literal, value)), list(map(_literal, value.values())))
    return ast.Constant(value)


class _Tidier(ast.NodeTransformer):
    """Rounds floats, and sorts what has no order."""

    def generic_visit(self, node: ast.AST) -> ast.AST:
        match node := super().generic_visit(node):
            case ast.Set(items):
                items.sort(key=ast.unparse)
            case ast.Call(keywords=keywords):
                keywords.sort(key=ast.unparse)
            case ast.Dict(keys, values) if all(isinstance(key, ast.Name) for key in keys):
                pairs = sorted(zip(keys, values, strict=True), key=lambda pair: ast.dump(pair[0] or node))
                return ast.Dict([key for key, _ in pairs], [value for _, value in pairs])
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        value = node.value
        if isinstance(value, float) and not value.is_integer():
            value = float(f"{value:.{_DIGITS}g}")
        return ast.Name("..." if value is ... else repr(value))
