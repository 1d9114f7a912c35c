"""A kernel's public API: what its `__all__` names, its layers, and all that those lead to."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial

import griffe

from hubkernels.interface.attributes import AttributeReads
from hubkernels.interface.classes import FunctionNode, class_symbol, function_symbol, value_symbol
from hubkernels.interface.model import LAYER_FLAGS, Interface, Symbol
from hubkernels.interface.namespaces import OPS, UNREADABLE, Namespaces, Reader, last_name, syntax_of
from hubkernels.interface.signatures import parameters_of, with_arguments, written_signature
from hubkernels.interface.values import spelling
from hubkernels.release.folder import VariantFolder
from hubkernels.release.package import PackageFiles

_DEFINITION = griffe.Function | griffe.Class | griffe.Module
_WRAPPERS = ("compile", "cache", "lru_cache")  # What they return is called as their argument is.
_BINDS_AT_RUN_TIME = ("globals", "locals", "vars", "setattr", "exec")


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
        symbols = dict(_listed(names, package))
        members = _module_members(names, package)
        # `kernelize` finds the layers whatever `__all__` says.
        layers = names.find(package, "layers") if _binds_layers(names, package) else None
        if isinstance(layers, griffe.Module):
            members["layers"] = _module(names, layers, has_layers=True)
        return Interface(symbols, _summary(package), members)
    except (ValueError, RecursionError) as error:  # Null bytes, or nesting past Python's limit.
        raise SyntaxError(f"Python cannot read it ({type(error).__name__}: {error})") from error


def _binds_layers(names: Namespaces, package: griffe.Module) -> bool:
    """`from .layers import Gelu` binds `layers` too."""
    imported = (path.split(".")[1:2] for path in package.imports.values())
    return "layers" in (*names.exports(package), *package.members) or ["layers"] in imported


def _listed(names: Namespaces, package: griffe.Module) -> Iterator[tuple[str, Symbol]]:
    for name in names.exports(package):
        layers = names.find(package, name)
        if name != "layers" or not isinstance(layers, griffe.Module):
            yield name, _symbol(names, package, name)
            continue
        for layer in names.exports(layers):
            if isinstance(found := names.find(layers, layer), griffe.Class):
                yield f"layers.{layer}", _layer(names, found)
            elif names.declared(layers) is not None:
                yield f"layers.{layer}", Symbol("value")


def _symbol(names: Namespaces, module: griffe.Module, name: str) -> Symbol:
    found = names.find(module, name)
    if isinstance(found, griffe.Module):
        return _module(names, found)
    if isinstance(found, griffe.Class):
        signatures = _written(_member(names, found, "__init__"))
        return replace(class_symbol(names, found), signatures=signatures, summary=_summary(found))
    if isinstance(found, griffe.Function) and isinstance(node := syntax_of(found), FunctionNode):
        signatures = tuple(map(written_signature, found.overloads or [found]))
        function = function_symbol(names, found.module, node)
        return replace(function, signatures=signatures, summary=_summary(found))
    if operator := _operator(names, module, name):
        return Symbol("function", operator=operator, nature="a function")
    assignment = names.last_assignment(module, name)
    if assignment and (value := getattr(syntax_of(assignment), "value", None)):
        # Only a definition has signatures as written, so the card lists all of these as values.
        return replace(_assigned(names, assignment.module, value), kind="value", signatures=())
    is_bound = name in module.members or "." in name or _binds_at_run_time(module)
    return Symbol("value", nature=None if is_bound else "undefined")


def _assigned(names: Namespaces, module: griffe.Module, value: ast.expr) -> Symbol:
    """What an expression makes, as far as the source tells."""
    match value:
        case ast.Lambda(arguments):
            return Symbol("function", parameters=parameters_of(names, module, arguments), nature="a function")
        case ast.Name() | ast.Attribute() if isinstance(names.find(module, ast.unparse(value)), _DEFINITION):
            return _symbol(names, module, ast.unparse(value))
        case ast.Attribute(owner, name):  # Such as `relu = _Relu.apply`.
            members = _assigned(names, module, owner).members
            if members and name in members():
                return replace(members()[name], uses=frozenset(), is_promised=True)
        case ast.Call(called, [wrapped, *given], keywords) if names.foreign_name(module, called) == "partial":
            parameters = _assigned(names, module, wrapped).parameters
            fixed = {str(each.arg): spelling(names, module, each.value) for each in keywords}
            left = None if parameters is None else with_arguments(parameters, len(given), fixed)
            return Symbol("function", parameters=left, nature="a function")
        case ast.Call(called, [wrapped]) if names.foreign_name(module, called) in _WRAPPERS:
            return _assigned(names, module, wrapped)
        case ast.Call(called) if isinstance(cls := names.find(module, ast.unparse(called)), griffe.Class):
            return replace(class_symbol(names, cls), parameters=None, nature=None)  # An instance.
    return value_symbol(names, module, value)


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
        if owner is not None and owner.path == f"{OPS}.ops":
            return ".".join(parts[length:]).removesuffix(".default")
    return ""


def _module(names: Namespaces, module: griffe.Module, *, has_layers: bool = False) -> Symbol:
    if module.path == OPS:  # The builder writes it, and builders differ.
        return Symbol("value", nature="a module")
    members = cache(partial(_module_members, names, module, has_layers=has_layers))
    return Symbol("value", nature="a module", origin=f"{module.path} {has_layers}", members=members)


def _module_members(
    names: Namespaces, module: griffe.Module, *, has_layers: bool = False
) -> dict[str, Symbol]:
    """What `__all__` names, or else every public name. What the module only uses is not promised."""
    exported, is_declared = names.exports(module), names.declared(module) is not None
    others = [] if is_declared else [name for name in module.members if not name.startswith("_")]
    members = dict.fromkeys(others, Symbol("value", is_promised=False))
    used = {node.id for node in ast.walk(syntax_of(module)) if isinstance(node, ast.Name)}
    for name in exported:
        try:
            found = names.find(module, name)
            if has_layers and isinstance(found, griffe.Class) and _may_be_a_layer(names, found):
                members[name] = _layer(names, found)
            else:
                is_promised = is_declared or not _is_for_own_use(names, module, name, used)
                members[name] = replace(_symbol(names, module, name), is_promised=is_promised)
        except UNREADABLE:  # One broken module must not leave the others unguarded.
            members[name] = Symbol("value")
    return members


def _is_for_own_use(names: Namespaces, module: griffe.Module, name: str, used: set[str]) -> bool:
    """In a submodule: a Triton kernel, a name from `_ops`, or an import that is not just handed on."""
    if module.parent is None:
        return False
    found = names.find(module, name) or names.last_assignment(module, name)
    if found is not None and found.module.path == OPS:
        return True
    if isinstance(found, griffe.Function):
        decorators: list[ast.expr] = getattr(syntax_of(found), "decorator_list", [])
        if "jit" in map(last_name, decorators):
            return True
    return name in module.imports and name in used and not module.is_init_module


def _binds_at_run_time(module: griffe.Module) -> bool:
    for node in ast.walk(syntax_of(module)):
        match node:
            case ast.Name(name) if name in _BINDS_AT_RUN_TIME:
                return True
            case ast.Global() | ast.ImportFrom(names=[ast.alias("*")], level=0):
                return True
    return "__getattr__" in module.members


def _may_be_a_layer(names: Namespaces, cls: griffe.Class) -> bool:
    bases = names.foreign_bases(cls)
    return "Module" in bases or (not bases and _member(names, cls, "forward") is not None)


def _layer(names: Namespaces, layer: griffe.Class) -> Symbol:
    """It is called through `forward`, so its constructor is one of its members."""
    cls = class_symbol(names, layer)
    assert cls.members
    members = dict(cls.members())
    flags = {flag: members.pop(flag, None) for flag in LAYER_FLAGS}
    abilities = [
        flag for flag, each in flags.items() if (each.value != "False" if each else LAYER_FLAGS[flag])
    ]
    called = members.pop("forward", Symbol("value"))
    members["__init__"] = Symbol("function", parameters=cls.parameters)

    def other_members() -> Mapping[str, Symbol]:
        return members

    forward = _member(names, layer, "forward")
    symbol = replace(cls, kind="layer", signatures=_written(forward), parameters=called.parameters)
    symbol = replace(symbol, summary=_summary(layer), abilities=frozenset(abilities))
    symbol = replace(symbol, origin=f"{layer.path} as a layer", members=other_members)
    if not isinstance(forward, griffe.Function):
        return symbol
    reads = AttributeReads(names, layer, forward)
    return replace(symbol, attributes=reads.required, optional_attributes=reads.optional)


def _member(names: Namespaces, cls: griffe.Class, name: str) -> object:
    """Its own, or that of a base class in the package."""
    for ancestor in names.lineage(cls):
        if ancestor and name in ancestor.members:
            return names.follow(ancestor.members[name]) or ancestor.members[name]
    return None


def _written(method: object) -> tuple[str, ...]:
    return (written_signature(method),) if isinstance(method, griffe.Function) else ()


def _summary(documented: griffe.Object) -> str:
    """The first paragraph of its docstring, on one line."""
    docstring = documented.docstring.value if documented.docstring else ""
    return " ".join(re.split(r"\n\s*\n", docstring)[0].split())
