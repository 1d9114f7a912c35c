"""Brings a method into a form with one call in each statement, and tells where its variables are read."""

from __future__ import annotations

import ast
import copy
import itertools
import re
from types import FunctionType
from typing import Any

from .names import Names, keys_of
from .source import parsed

# What they hold runs later, many times or not at all.
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_SCOPES = (*SCOPES, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOOPS = (ast.For, ast.While)
_IN_ORDER = (ast.Call, ast.BinOp, ast.Attribute, ast.Subscript, ast.Tuple)  # They evaluate all their parts.
_CHAIN = re.compile(r"for (\w+) in .*:\n    (?!\1 )(\w+) = \1\(\2\)")


class Flow:
    """`definition` computes what the method does, and in the same order.

    `y = f(g(x))` becomes `_t1_ = f; _t2_ = g(x); y = _t1_(_t2_); _t1_ = _t2_ = None`, and a loop that hands a
    value from layer to layer becomes one statement for each layer.
    """

    def __init__(self, definition: ast.FunctionDef, function: FunctionType, module: Any) -> None:
        self.definition, self.module = copy.deepcopy(definition), module
        self.names = Names(definition, function, module)
        self.constants: dict[str, Any] = {"_keys_of_": keys_of}
        self._numbers, nodes = itertools.count(), list(ast.walk(definition))[1:]
        self.captured: set[Any] = set()  # Variables that are read or written out of order.
        for node in nodes:
            if isinstance(node, (*_SCOPES, ast.NamedExpr, ast.Global, ast.Nonlocal)):
                self.captured.update(getattr(node, "names", None) or map(_name, ast.walk(node)))
        self._locals = {*function.__code__.co_varnames} - self.captured
        self.parameters = {each.arg for each in ast.walk(definition.args) if isinstance(each, ast.arg)}
        self._may_jump = any(isinstance(node, (ast.Break, ast.Continue)) for node in nodes)
        self._owners: dict[Any, tuple[Any, list[Any]]] = {}  # For each statement, its parent and its block.
        self._simplify(self.definition)
        self.statements = _statements_in(self.definition)
        for owner in (self.definition, *self.statements):
            for block in blocks_of(owner).values():
                self._owners.update(dict.fromkeys(block, (owner, block)))
        self.names = Names(self.definition, function, module)

    def is_read_after(self, statement: ast.stmt, variable: str) -> bool:
        if variable in self.captured or (isinstance(statement, _LOOPS) and reads(statement, variable)):
            return True
        while statement is not self.definition and not overwrites(statement, variable):
            parent, block = self._owners[statement]
            for each in block[block.index(statement) + 1 :]:
                if reads(each, variable) or (overwrites(each, variable) and not self._may_jump):
                    return reads(each, variable)
            if isinstance(parent, _LOOPS):  # The next turn reads it, unless that first assigns it.
                uses = [each for each in parent.body if reads(each, variable) or overwrites(each, variable)]
                others = [getattr(parent, "test", ast.Pass()), *parent.orelse, *uses[:1]]
                if any(reads(each, variable) for each in others):
                    return True
            statement = parent
        return False

    def source_of(self, statement: ast.stmt, node: Any) -> Any:
        """The expression that gave a variable its value before the statement. None for a parameter."""
        for each in reversed(self.statements[: self.statements.index(statement)]):
            if isinstance(node, ast.Name) and overwrites(each, node.id):
                node = each.value
        return None if isinstance(node, ast.Name) else node

    def _simplify(self, owner: ast.AST) -> None:
        for name, block in blocks_of(owner).items():
            setattr(owner, name, [each for statement in block for each in self._simplified(statement)])

    def _simplified(self, statement: Any) -> list[ast.stmt]:
        if isinstance(statement, ast.For) and _CHAIN.fullmatch(ast.unparse(statement)):
            return self._unrolled(statement)
        is_simple = isinstance(statement, (ast.Assign, ast.AnnAssign, ast.Return, ast.Expr))
        if isinstance(statement, ast.AugAssign):
            is_simple = _name(statement.target) in self._locals
        if not is_simple or not _computes(statement.value):
            if not isinstance(statement, SCOPES):
                self._simplify(statement)
            return [statement]
        if isinstance(statement.value, ast.IfExp):
            choice, first, second = statement.value, copy.copy(statement), copy.copy(statement)
            first.value, second.value = choice.body, choice.orelse
            branches = ast.If(choice.test, self._simplified(first), self._simplified(second))
            return [ast.copy_location(branches, statement)]
        before: list[ast.stmt] = []
        used: list[str] = []
        is_final = isinstance(getattr(statement, "targets", [None])[0], (ast.Name, ast.Tuple))
        statement.value = (self._lowered if is_final else self._hoisted)(statement.value, before, used)
        return [*before, statement, *_release(used, statement)]

    def _unrolled(self, loop: Any) -> list[ast.stmt]:
        layer, x = loop.target.id, loop.body[0].targets[0].id
        keys = [keys_of(each) for each in self.names.values(loop.iter)]
        if len(keys) != 1 or not keys[0] or [*map(_name, ast.walk(self.definition))].count(layer) != 2:
            return [loop]
        whole, layers = f"_t{next(self._numbers)}_", f"_t{next(self._numbers)}_"
        lines = [f"if _keys_of_({whole}) == {keys[0]}:", f"{layers} = {whole}._modules"]
        lines += [f"{x} = {layers}[{key!r}]({x})" for key in keys[0]]
        first, choice = parsed(f"{whole} = 0\n" + "\n    ".join(lines), loop.lineno)
        first.value, loop.iter, choice.orelse = loop.iter, ast.Name(whole, ast.Load()), [loop]
        return [first, choice]

    def _lowered(self, node: Any, before: list[ast.stmt], used: list[str]) -> Any:
        """Moves the parts of an expression that compute, and all that is evaluated earlier, into `before`."""
        owner = getattr(node, "value", node)
        if not isinstance(node, _IN_ORDER) or (isinstance(owner, ast.Call) and _name(owner.func) == "super"):
            return node
        parts = list(ast.iter_child_nodes(node))
        parts = parts[: max((place + 1 for place, each in enumerate(parts) if _computes(each)), default=0)]
        for part in [*parts, *(item for each in parts for item in getattr(each, "elts", ()))]:
            if isinstance(part, (ast.Slice, ast.Starred)) or getattr(part, "arg", "") is None:
                return node
        new: dict[Any, Any] = {}
        for part in parts:
            if isinstance(part, ast.keyword):
                part.value = self._hoisted(part.value, before, used)
            elif isinstance(part, ast.expr):
                is_method = part is parts[-1] and isinstance(part, ast.Attribute)
                new[part] = (self._lowered if is_method else self._hoisted)(part, before, used)
        for name, old in ast.iter_fields(node):
            setattr(node, name, [*map(new.get, old, old)] if isinstance(old, list) else new.get(old, old))
        return node

    def _hoisted(self, node: Any, before: list[ast.stmt], used: list[str]) -> Any:
        if isinstance(node, ast.Constant) or _name(node) in self._locals:
            return node
        inner: list[str] = []
        value, name = self._lowered(node, before, inner), f"_t{next(self._numbers)}_"
        assignment = ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), node)
        before += self._simplified(assignment) if isinstance(value, ast.IfExp) else [assignment]
        before += _release(inner, node)
        used.append(name)
        return ast.Name(name, ast.Load())


def _name(node: ast.AST) -> str | None:
    return getattr(node, "id", None)


def _computes(node: ast.AST | None) -> bool:
    return node is not None and any(isinstance(each, (ast.Call, ast.BinOp)) for each in ast.walk(node))


def _release(names: list[str], place: Any) -> list[ast.stmt]:
    """Frees the tensors when the nested expression would have."""
    return parsed(f"{' = '.join(names)} = None", place.lineno) if names else []


def blocks_of(node: Any) -> dict[str, list[Any]]:
    return {name: getattr(node, name) for name in ("body", "orelse", "finalbody") if hasattr(node, name)}


def _statements_in(owner: Any) -> list[Any]:
    """In the order of the source."""
    inner = [each for block in blocks_of(owner).values() for each in block]
    return [each for statement in inner for each in (statement, *_statements_in(statement))]


def reads(node: ast.AST, variable: str) -> bool:
    """`del x` and `x += 1` count, since both need x."""
    nodes = [each for each in ast.walk(node) if not isinstance(getattr(each, "ctx", None), ast.Store)]
    return any(_name(each.target if type(each) is ast.AugAssign else each) == variable for each in nodes)


def overwrites(statement: ast.stmt, variable: str) -> bool:
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return variable in [_name(each) for target in targets for each in getattr(target, "elts", [target])]
