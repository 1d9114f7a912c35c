"""What a class offers: its constructor, and the members that it defines or inherits within the package."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count

import griffe

from hubkernels.interface.model import Parameter, Symbol, Use
from hubkernels.interface.namespaces import FunctionNode, Namespaces, Scope, simplified, syntax_of
from hubkernels.interface.signatures import Parameters, parameters_of, with_arguments
from hubkernels.interface.syntax import last_name
from hubkernels.interface.values import CONSTRUCTORS, assigned_value, is_data, spelling
from hubkernels.paths import read_data

# Python calls these for the class's own sake, or every object has them.
_NOT_OFFERED = {*dir(object), "__post_init__", "__del__", "__getstate__", "__setstate__", "__getattr__"}
_CALLED_BY_AUTOGRAD = ("forward", "setup_context", "backward", "jvp", "vjp", "vmap", "generate_vmap_rule")
_ADDS_AN_ATTRIBUTE = ("register_buffer", "register_parameter", "register_module", "add_module")
_SETTABLE: frozenset[Use] = frozenset(["be set"])
_STATIC: frozenset[Use] = frozenset(["be used without an instance"])


def class_symbol(names: Namespaces, cls: griffe.Class) -> Symbol:
    return Symbol(
        "class",
        parameters=_constructor(names, cls),
        nature="a class",
        bases=names.foreign_bases(cls),
        origin=f"{cls.path}:{cls.lineno}",
        members=cache(partial(_members, names, cls)),
    )


def instance_symbol(names: Namespaces, cls: griffe.Class) -> Symbol:
    return replace(class_symbol(names, cls), parameters=None, nature=None)


def function_symbol(names: Namespaces, scope: Scope, node: FunctionNode, skipped: int = 0) -> Symbol:
    return Symbol(
        "function",
        parameters=parameters_of(names, scope, node, skipped),
        nature="a coroutine" if isinstance(node, ast.AsyncFunctionDef) else "a function",
        origin=f"{scope.path}:{node.lineno}",
        members=cache(partial(_behind, names, scope.module, node)),
    )


def _behind(names: Namespaces, module: griffe.Module, function: FunctionNode) -> dict[str, Symbol]:
    """What a user reaches through a function, by its annotation and its last `return`."""
    members = {}
    result = function.body[-1].value if isinstance(function.body[-1], ast.Return) else None
    if isinstance(result, ast.Name):
        result = assigned_value(function.body, result.id)
    if isinstance(result, ast.Call):
        called = names.find(module, ast.unparse(result.func))
        if isinstance(called, griffe.Class):
            members["()"] = instance_symbol(names, called)
            members[""] = Symbol(
                "function", parameters=_handed_on(function, result, _constructor(names, called))
            )
        elif called and isinstance(node := syntax_of(called), FunctionNode):
            inner = function_symbol(names, called.module, node)
            members[""] = replace(
                inner, nature=None, parameters=_handed_on(function, result, inner.parameters)
            )
    annotation = ast.unparse(function.returns).strip("'") if function.returns else ""
    for name in re.findall(r"[\w.]+", annotation):
        if isinstance(cls := names.find(module, name), griffe.Class):
            members.setdefault("()", instance_symbol(names, cls))
    return members


def _handed_on(function: FunctionNode, call: ast.Call, taken: Parameters | None) -> Parameters | None:
    """Which of the parameters that `call` takes come from the function's `*args` and `**kwargs`."""
    has_args = any(isinstance(each, ast.Starred) for each in call.args) and function.args.vararg
    given = {each.arg for each in call.keywords}
    if taken is None or not (has_args or (None in given and function.args.kwarg)):
        return None
    left = [
        each for each in with_arguments(taken, len(call.args) - bool(has_args), {}) if each.name not in given
    ]
    return tuple(each if has_args else replace(each, position=None) for each in left)


def value_symbol(names: Namespaces, scope: Scope, node: ast.expr) -> Symbol:
    text = spelling(names, scope, node)
    return Symbol("value", nature="a value", value=text) if is_data(text) else Symbol("value")


def _members(names: Namespaces, cls: griffe.Class) -> dict[str, Symbol]:
    bases, lineage = names.foreign_bases(cls), [each for each in reversed(names.lineage(cls)) if each]
    members: dict[str, Symbol] = {}
    for owner in lineage:
        for name, symbol in _instance_attributes(owner):
            if name not in members or symbol.is_promised:
                members[name] = symbol
    for owner in lineage:
        members |= _defined(names, owner)
    for field in _fields(names, cls):
        members[field.parameter.name] = Symbol("value", nature="a value", uses=field.uses)

    if "Module" in bases:  # An override of what nn.Module has may come and go.
        for name in set(read_data("python")["layers"]["inherited"]) - {"forward"}:
            inherited = members.get(name, Symbol("value"))
            members[name] = replace(inherited, is_promised=False)
    if "Function" in bases and "forward" in members:
        members["apply"] = _apply(members["forward"], takes_context="setup_context" not in members)
        members = {name: each for name, each in members.items() if name not in _CALLED_BY_AUTOGRAD}
    return {name: each for name, each in members.items() if _is_offered(name, each)}


def _is_offered(name: str, member: Symbol) -> bool:
    if name.startswith("__") and name.endswith("__"):
        return member.kind == "function" and name not in _NOT_OFFERED
    return not name.startswith("_")


def _defined(names: Namespaces, cls: griffe.Class) -> dict[str, Symbol]:
    """What the class's own body binds."""
    members: dict[str, Symbol] = {}
    for node in simplified(names.statements(cls)):
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                members[name] = _method(names, cls, node, members.get(name))
            case ast.ClassDef(name) if isinstance(inner := cls.members.get(name), griffe.Class):
                members[name] = class_symbol(names, inner)
            case ast.Assign(targets, value):
                for target in targets:
                    if isinstance(target, ast.Name):
                        members[target.id] = _attribute(names, cls, value, members)
            case ast.AnnAssign(ast.Name(name), value=ast.expr() as value):
                members[name] = _attribute(names, cls, value, members)
    return members


def _method(names: Namespaces, cls: griffe.Class, node: FunctionNode, earlier: Symbol | None) -> Symbol:
    decorators = set(map(last_name, node.decorator_list))
    if decorators & {"setter", "cached_property"}:
        return Symbol("value", nature="a value", uses=_SETTABLE)
    if decorators & {"property", "getter", "deleter"}:
        return earlier or Symbol("value", nature="a value")
    method = function_symbol(names, cls, node, skipped="staticmethod" not in decorators)
    if decorators & {"staticmethod", "classmethod"}:
        return replace(method, uses=_STATIC)
    is_operator = node.name.startswith("__") and node.name not in (*CONSTRUCTORS, "__call__")
    return replace(method, parameters=None) if is_operator else method  # Nobody names `__add__`'s operand.


def _attribute(names: Namespaces, cls: griffe.Class, value: ast.expr, earlier: dict[str, Symbol]) -> Symbol:
    if isinstance(value, ast.Name) and value.id in earlier:
        return earlier[value.id]
    if names.is_enum(cls):
        return Symbol("value", nature="an enum member", value=_enum_value(names, cls, value, earlier))
    found = names.find(cls.module, ast.unparse(value))
    if isinstance(found, griffe.Class):
        return class_symbol(names, found)
    if found and isinstance(node := syntax_of(found), FunctionNode):
        return function_symbol(names, found.module, node, skipped=1)
    return replace(value_symbol(names, cls, value), uses=_STATIC)


def _enum_value(names: Namespaces, cls: griffe.Class, value: ast.expr, earlier: dict[str, Symbol]) -> str:
    """Empty where it is the member's own name."""
    text, bases = spelling(names, cls, value), names.foreign_bases(cls)
    if not text.endswith("auto()"):
        return text
    if "StrEnum" in bases:
        return ""
    last = max((int(each.value) for each in earlier.values() if each.value.isdecimal()), default=0)
    return str(1 << last.bit_length() if "Flag" in bases else last + 1)


def _instance_attributes(cls: griffe.Class) -> Iterator[tuple[str, Symbol]]:
    """Only those that a constructor sets are sure to be there."""
    for method in ast.iter_child_nodes(syntax_of(cls)):
        if not isinstance(method, FunctionNode) or not method.args.args:
            continue
        this = method.args.args[0].arg
        attribute = Symbol("value", uses=_SETTABLE, is_promised=method.name in CONSTRUCTORS)
        data = set()  # The targets of assignments that hardly store a function.
        for node in ast.walk(method):
            match node:
                case ast.Assign([target], ast.Name() | ast.Constant() | ast.BinOp()):
                    data.add(target)
                case ast.Attribute(ast.Name(owner), name, ast.Store()) if owner == this:
                    yield name, replace(attribute, nature="a value" if node in data else None)
                case ast.Call(ast.Attribute(ast.Name(owner), called), [ast.Constant(str(name)), *_]):
                    if owner == this and called in _ADDS_AN_ATTRIBUTE:
                        yield name, attribute


def _apply(forward: Symbol, *, takes_context: bool) -> Symbol:
    """Users call an autograd function through `apply`, which passes its arguments on by position."""
    left = with_arguments(forward.parameters or (), takes_context, {})
    parameters = tuple(each if each.position is None else replace(each, by_name=False) for each in left)
    return replace(forward, parameters=parameters, uses=_STATIC)


def _constructor(names: Namespaces, cls: griffe.Class) -> Parameters | None:
    if names.is_enum(cls):
        return None
    for owner in names.lineage(cls):
        if owner is None:  # nn.Module's own takes nothing.
            return ()
        methods = {node.name: node for node in names.statements(owner) if isinstance(node, FunctionNode)}
        if method := methods.get("__init__") or methods.get("__new__"):
            return parameters_of(names, owner, method, skipped=1)
        options = _record_options(names, owner)
        if options is not None and options.get("init") != "False":
            taken, positions = [field.parameter for field in _fields(names, owner) if field.is_taken], count()
            return tuple(
                each if each.position is None else replace(each, position=next(positions)) for each in taken
            )
    return None if names.foreign_bases(cls) else ()


@dataclass(frozen=True)
class _RecordField:
    parameter: Parameter  # Its position is 0, or None for keyword only.
    is_taken: bool  # By the constructor.
    uses: frozenset[Use]


def _record_options(names: Namespaces, cls: griffe.Class) -> dict[str, str] | None:
    """The keywords of `@dataclass`. None for a class whose annotations make no fields."""
    node = syntax_of(cls)
    assert isinstance(node, ast.ClassDef)
    for decorator in node.decorator_list:
        if names.foreign_name(cls.module, decorator) == "dataclass":
            return _keywords(names, cls, decorator)
    bases = {names.foreign_name(cls.module, base) for base in node.bases}
    return {"frozen": "True"} if bases & {"NamedTuple", "TypedDict"} else None


def _fields(names: Namespaces, cls: griffe.Class) -> list[_RecordField]:
    """Of a dataclass or a named tuple, with those of its bases first."""
    fields = {}
    for owner in filter(None, reversed(names.lineage(cls))):
        if (options := _record_options(names, owner)) is None:
            continue
        for node in names.statements(owner):
            if not isinstance(node, ast.AnnAssign) or "ClassVar" in ast.unparse(node.annotation):
                continue
            if last_name(node.annotation) == "KW_ONLY":
                options["kw_only"] = "True"
            else:
                fields[ast.unparse(node.target)] = _field(names, owner, node, options)
    return list(fields.values())


def _field(
    names: Namespaces, cls: griffe.Class, node: ast.AnnAssign, options: dict[str, str]
) -> _RecordField:
    own = {}
    if isinstance(node.value, ast.Call) and names.foreign_name(cls.module, node.value) == "field":
        own = _keywords(names, cls, node.value)
        for keyword in node.value.keywords:
            if keyword.arg == "default_factory":
                factory = keyword.value
                made = factory.body if isinstance(factory, ast.Lambda) else ast.Call(factory, [], [])
                own["default"] = spelling(names, cls, made)
    elif node.value:
        own["default"] = spelling(names, cls, node.value)
    position = None if (options | own).get("kw_only") == "True" else 0
    parameter = Parameter(ast.unparse(node.target), position, True, "default" not in own, own.get("default"))
    uses = frozenset() if options.get("frozen") == "True" else _SETTABLE
    return _RecordField(parameter, own.get("init") != "False", uses)


def _keywords(names: Namespaces, scope: Scope, call: ast.expr) -> dict[str, str]:
    keywords = call.keywords if isinstance(call, ast.Call) else []
    return {str(each.arg): spelling(names, scope, each.value) for each in keywords}
