"""One spelling for each value, so that `1 / 8`, `0.125` and a name for either compare as equal.

Names are replaced by what the package assigns to them, and arithmetic is done. What remains, such as
`torch.finfo(torch.float16).eps`, is compared as text.
"""

import ast
import copy
import hashlib
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import griffe

from hubkernels.interface.namespaces import OPS, Namespaces, Scope, syntax_of

Locals = Mapping[str, ast.expr]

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


def spelling(names: Namespaces, scope: Scope, node: ast.expr) -> str:
    """Of an expression that stands in the body of `scope`."""
    try:
        return plain_spelling(_Reducer(names).reduce(node, scope, {}))
    except (SyntaxError, ValueError, RecursionError):
        return ast.unparse(node)


def plain_spelling(node: ast.expr) -> str:
    """Of an expression whose names are not to be followed."""
    return ast.unparse(_Tidier().visit(copy.deepcopy(node)))


def is_data(text: str) -> bool:
    """Whether a spelling is that of something that is surely no function, class or module."""
    with suppress(SyntaxError, ValueError):
        match ast.parse(text, mode="eval").body:
            case ast.Constant(value):
                return value is not ...
            case ast.Tuple() | ast.List() | ast.Dict() | ast.Set() | ast.UnaryOp() | ast.JoinedStr():
                return True
    return text in ("inf", "nan", "torch.bfloat16", *_SYNONYMS.values())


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
            value = _assigned(self._names.statements(owner), name, line if owner is scope else _END)
            if value is not None:
                return self.reduce(value, owner, {})
        if isinstance(scope, griffe.Class):
            is_member = name in scope.members and line == _END
            return ast.Name(f"{scope.name}.{name}") if is_member else self._name(scope.module, name, line)
        if isinstance(found := self._names.find(scope, name), Scope | griffe.Function):
            return ast.Name(found.name)
        member = scope.members.get(name)
        path = member.target_path if isinstance(member, griffe.Alias) else scope.imports.get(name, name)
        home, _, last = path.rpartition(".")
        source = self._names.module(home)
        return self._name(source, last, _END) if source else _foreign(path)

    def _result(self, function: griffe.Function, call: ast.Call, scope: Scope, local: Locals) -> Any:
        """What a function of one statement returns. A longer one is known by a hash of its body."""
        self._count()
        definition: Any = syntax_of(function)
        parameters = [each.arg for each in (*definition.args.posonlyargs, *definition.args.args)]
        defaults = self.reduce(definition.args.defaults, function.module, {})
        given = dict(zip(reversed(parameters), reversed(defaults), strict=False))
        given |= dict(zip(parameters, self.reduce(call.args, scope, local), strict=False))
        given |= {each.arg: self.reduce(each.value, scope, local) for each in call.keywords}
        body = self.reduce(definition.body[bool(ast.get_docstring(definition)) :], function.module, given)
        if len(body) == 1 and isinstance(body[0], ast.Return) and body[0].value:
            return body[0].value
        digest = hashlib.sha256("\n".join(map(plain_spelling, body)).encode()).hexdigest()
        return ast.Call(ast.Name(f"{function.name}_{digest[:6]}"), self.reduce(call.args, scope, local), [])


def _assigned(
    statements: Sequence[ast.stmt], name: str, line: int, value: ast.expr | None = None
) -> ast.expr | None:
    """The expression that `name` has at `line`, given that it had `value` before these statements."""
    for node in statements:
        match node:
            case ast.If(test, body, orelse):
                first, second = _assigned(body, name, line, value), _assigned(orelse, name, line, value)
                value = ast.IfExp(test, first, second) if first and second and first is not second else None
                value = value or first or second
            case ast.Try(body, _, orelse, finalbody):
                value = _assigned([*body, *orelse, *finalbody], name, line, value)
            case ast.With(body=body):
                value = _assigned(body, name, line, value)
            case _ if (node.end_lineno or 0) >= line:
                break
            case ast.Assign(targets, assigned):
                for target in targets:
                    value = _unpacked(target, name, assigned) or value
            case ast.AnnAssign(target, value=ast.expr() as assigned):
                value = _unpacked(target, name, assigned) or value
            case ast.AugAssign(ast.Name(changed), operation, operand) if changed == name and value:
                value = ast.BinOp(value, operation, operand)
            case ast.ImportFrom(names=aliases) if name in (each.asname or each.name for each in aliases):
                value = ast.Name(name, lineno=0)  # Nothing is assigned before line 0, so the import counts.
    return value


def _unpacked(target: ast.expr, name: str, value: ast.expr) -> ast.expr | None:
    match target:
        case ast.Name(found) if found == name:
            return value
        case ast.Tuple(parts) | ast.List(parts):
            for index, part in enumerate(parts):
                if inner := _unpacked(part, name, ast.Subscript(value, ast.Constant(index))):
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
        case ast.IfExp(test, body, orelse):
            return body if known(test) else orelse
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
    """Writes 1.0 as 1, and sorts what has no order."""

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
        if isinstance(value, float):
            rounded = value if value.is_integer() else float(f"{value:.{_DIGITS}g}")
            value = int(rounded) if rounded.is_integer() and abs(rounded) <= 2**64 else rounded
        return ast.Name("..." if value is ... else repr(value))
