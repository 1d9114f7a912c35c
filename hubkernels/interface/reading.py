"""A kernel's public API: what its `__all__` names, and its layers."""

import ast
import inspect
import re
from collections.abc import Iterator
from dataclasses import replace

import griffe

from hubkernels.formats.folder import VariantFolder
from hubkernels.formats.package import PackageFiles
from hubkernels.interface.attributes import AttributeReads
from hubkernels.interface.model import LAYER_FLAGS, Interface, Parameter, Symbol
from hubkernels.interface.namespaces import ROOT, Namespaces, Reader

_KINDS = {
    griffe.ParameterKind.positional_only: inspect.Parameter.POSITIONAL_ONLY,
    griffe.ParameterKind.positional_or_keyword: inspect.Parameter.POSITIONAL_OR_KEYWORD,
    griffe.ParameterKind.var_positional: inspect.Parameter.VAR_POSITIONAL,
    griffe.ParameterKind.keyword_only: inspect.Parameter.KEYWORD_ONLY,
    griffe.ParameterKind.var_keyword: inspect.Parameter.VAR_KEYWORD,
}
_VARIADIC = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}


def interface_of(folder: VariantFolder) -> Interface:
    """Raises SyntaxError."""
    try:
        files = PackageFiles(folder)
    except ValueError as error:
        raise SyntaxError(str(error)) from error
    return read_interface(files.read)


def read_interface(read: Reader) -> Interface:
    """Raises SyntaxError."""
    names = Namespaces(read)
    try:
        package = names.module()
        if package is None:
            raise SyntaxError("there is no __init__.py")
        return Interface(dict(_symbols(names, package)), _summary(package))
    except (ValueError, RecursionError, MemoryError) as error:  # Null bytes, or nesting past Python's limit.
        raise SyntaxError(f"Python cannot read it ({type(error).__name__}: {error})") from error


def _symbols(names: Namespaces, package: griffe.Module) -> Iterator[tuple[str, Symbol]]:
    for name in names.exports(package):
        found = names.find(package, name)
        if name == "layers" and isinstance(found, griffe.Module):
            yield from _layers(names, found)
        elif isinstance(found, griffe.Function):
            signatures = tuple(map(_signature, found.overloads or [found]))
            yield name, Symbol("function", signatures, _parameters(names, found), _summary(found))
        elif isinstance(found, griffe.Class):
            yield name, _class(names, found, "__init__")
        elif operator := _operator(names, package, name):
            yield name, Symbol("function", operator=operator)
        else:
            yield name, Symbol("value")


def _operator(names: Namespaces, package: griffe.Module, name: str) -> str:
    """The operator of this build that a name stands for, if it does."""
    assignment = names.last_assignment(package, name)
    if assignment is None:
        return ""
    parts = str(assignment.value).split(".")
    if not all(part.isidentifier() for part in parts):
        return ""
    for length in range(1, len(parts)):
        owner = names.last_assignment(assignment.module, ".".join(parts[:length]))
        if owner is not None and owner.path == f"{ROOT}._ops.ops":
            return ".".join(parts[length:]).removesuffix(".default")
    return ""


def _layers(names: Namespaces, layers: griffe.Module) -> Iterator[tuple[str, Symbol]]:
    for name in names.exports(layers):
        found = names.find(layers, name)
        if isinstance(found, griffe.Class):
            yield f"layers.{name}", _layer(names, found)
        elif names.declared(layers) is not None:
            yield f"layers.{name}", Symbol("value")


def _layer(names: Namespaces, layer: griffe.Class) -> Symbol:
    abilities = set()
    for flag, if_absent in LAYER_FLAGS.items():
        member = _member(names, layer, flag)
        is_true = _literal(member.value) != "False" if isinstance(member, griffe.Attribute) else if_absent
        if is_true:
            abilities.add(flag)
    symbol = replace(_class(names, layer, "forward"), kind="layer", abilities=frozenset(abilities))
    forward = _member(names, layer, "forward")
    if not isinstance(forward, griffe.Function):
        return symbol
    reads = AttributeReads(names, layer, forward)
    return replace(symbol, attributes=reads.required, optional_attributes=reads.optional)


def _class(names: Namespaces, cls: griffe.Class, called: str) -> Symbol:
    """`called` names the method that users call it through."""
    method = _member(names, cls, called)
    if not isinstance(method, griffe.Function):
        return Symbol("class", summary=_summary(cls))
    return Symbol("class", (_signature(method),), _parameters(names, method, skipped=1), _summary(cls))


def _member(names: Namespaces, cls: griffe.Class, name: str) -> object:
    """Its own, or that of a base class in the package."""
    for ancestor in names.lineage(cls):
        if ancestor and name in ancestor.members:
            return names.follow(ancestor.members[name]) or ancestor.members[name]
    return None


def _parameters(names: Namespaces, function: griffe.Function, skipped: int = 0) -> tuple[Parameter, ...]:
    """`skipped` leaves out a method's `self`."""
    named, variadic = [], []
    for position, each in enumerate(function.parameters, start=-skipped):
        if each.kind in _VARIADIC:
            variadic.append(Parameter(_VARIADIC[each.kind], None, by_name=False, required=False))
        elif position >= 0:
            constant = names.find(function.module, each.default)
            default = constant.value if isinstance(constant, griffe.Attribute) else each.default
            place = None if each.kind is griffe.ParameterKind.keyword_only else position
            by_name = each.kind is not griffe.ParameterKind.positional_only
            named.append(Parameter(each.name, place, by_name, each.required, _literal(default)))
    return (*named, *variadic)


def _literal(expression: str | griffe.Expr | None) -> str | None:
    """One spelling for each value, so that 1e-5 equals 0.00001 and 1.0 equals 1."""
    if expression is None:
        return None
    try:
        value = ast.literal_eval(str(expression))
    except (SyntaxError, ValueError, TypeError):
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return repr(value)


class _Verbatim(str):
    """Source text, which `inspect` then prints without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _signature(function: griffe.Function) -> str:
    def text(expression: object) -> object:
        return inspect.Parameter.empty if expression is None else _Verbatim(expression)

    parameters = []
    for each in function.parameters:
        kind = _KINDS[each.kind or griffe.ParameterKind.positional_or_keyword]
        default = None if each.kind in _VARIADIC else each.default
        parameters.append(
            inspect.Parameter(each.name, kind, default=text(default), annotation=text(each.annotation))
        )
    return str(inspect.Signature(parameters, return_annotation=text(function.returns)))


def _summary(documented: griffe.Object) -> str:
    """The first paragraph of its docstring, on one line."""
    docstring = documented.docstring.value if documented.docstring else ""
    summary = " ".join(re.split(r"\n\s*\n", docstring)[0].split())
    # An escape such as \ud800 makes a character that no file or terminal takes.
    return summary.encode(errors="backslashreplace").decode()
