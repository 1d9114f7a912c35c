"""A kernel's public API: what its `__all__` names, its layers, and all that those lead to."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import griffe

from hubkernels.interface.attributes import AttributeReads
from hubkernels.interface.classes import class_symbol, function_symbol, instance_symbol, value_symbol
from hubkernels.interface.model import LAYER_FLAGS, Interface, Symbol
from hubkernels.interface.namespaces import OPS, ROOT, UNREADABLE, FunctionNode, Namespaces, Reader, syntax_of
from hubkernels.interface.signatures import parameters_of, with_arguments, written_signature
from hubkernels.interface.syntax import last_name
from hubkernels.interface.values import spelling
from hubkernels.release.folder import VariantFolder
from hubkernels.release.package import PackageFiles
from hubkernels.release.ported import Ported

_MAKE_NO_API = ("getLogger", "get_logger", "TypeVar", "ParamSpec")
_BINDS_AT_RUN_TIME = ("globals", "locals", "vars", "setattr", "exec")


def interface_of(folder: VariantFolder) -> Interface:
    """Raises SyntaxError."""
    try:
        files = PackageFiles(folder)
    except ValueError as error:
        raise SyntaxError(str(error)) from error
    ported = Ported.of(folder) or Ported()
    return read_interface(files.read, ported.compiled, ported.modules)


def read_interface(read: Reader, compiled: Sequence[str] = (), lazy: Sequence[str] = ()) -> Interface:
    """The `compiled` and the `lazy` submodules count too, whatever `__all__` says. Raises SyntaxError."""
    names = Namespaces(read)
    try:
        package = names.module()
        if package is None:
            raise SyntaxError("there is no __init__.py")
        symbols = dict(_listed(names, package))
        members = _module_members(names, package)
        layers = names.find(package, "layers") if "layers" in members else None
        if isinstance(layers, griffe.Module):  # `kernelize` finds the layers whatever `__all__` says.
            members["layers"] = _module(names, layers, has_layers=True)
        for path in compiled:
            if module := names.module(f"{ROOT}.{path}"):
                for name in names.exports(module):
                    if not _is_exported(names, package, module, name):
                        symbols[f"{path}.{name}"] = _symbol(names, module, name)
                if module.name not in names.exports(package):
                    members[module.name] = _module(names, module)
        for path in set(lazy).difference(names.exports(package)):
            with suppress(*UNREADABLE):
                if module := names.module(f"{ROOT}.{path}"):
                    members[path] = _module(names, module)
        return Interface(symbols, _summary(package), members)
    except (ValueError, RecursionError) as error:  # Null bytes, or nesting past Python's limit.
        raise SyntaxError(f"Python cannot read it ({type(error).__name__}: {error})") from error


def _is_exported(names: Namespaces, package: griffe.Module, module: griffe.Module, name: str) -> bool:
    return name in names.exports(package) and names.find(package, name) is names.find(module, name)


def _listed(names: Namespaces, package: griffe.Module) -> Iterator[tuple[str, Symbol]]:
    for name in names.exports(package):
        layers = names.find(package, name)
        if name != "layers" or not isinstance(layers, griffe.Module):
            yield name, _symbol(names, package, name)
            continue
        for layer in names.exports(layers):
            found = names.find(layers, layer) or layers
            if isinstance(found, griffe.Class) or names.declared(layers) is not None:
                yield f"layers.{layer}", _layer(names, found)


def _symbol(names: Namespaces, module: griffe.Module, name: str) -> Symbol:
    if operator := _operator(names, module, name):
        return Symbol("function", operator=operator, nature="a function")
    if found := names.find(module, name):
        return _defined(names, found)
    is_bound = name in module.members or "." in name or _binds_at_run_time(module)
    return Symbol("value", nature=None if is_bound else "undefined")


def _defined(names: Namespaces, found: griffe.Object) -> Symbol:
    if isinstance(found, griffe.Module):
        return _module(names, found)
    if isinstance(found, griffe.Class):
        signatures = _written(_member(names, found, "__init__"))
        return replace(class_symbol(names, found), signatures=signatures, summary=_summary(found))
    node = syntax_of(found)
    if isinstance(found, griffe.Function) and isinstance(node, FunctionNode):
        signatures = tuple(map(written_signature, found.overloads or [found]))
        function = function_symbol(names, found.module, node)
        return replace(function, signatures=signatures, summary=_summary(found))
    # Only a definition has signatures as written, so the card lists all of these as values.
    value = getattr(node, "value", ast.Constant(...))
    return replace(_assigned(names, found.module, value), kind="value", signatures=())


def _assigned(names: Namespaces, module: griffe.Module, value: ast.expr) -> Symbol:
    """What an expression makes, as far as the source tells."""
    match value:
        case ast.Lambda():
            return Symbol("function", parameters=parameters_of(names, module, value), nature="a function")
        case ast.Name() | ast.Attribute() if found := names.find(module, ast.unparse(value)):
            # In `f = wrap(f)`, the name must not lead back to this assignment or a later one.
            is_later = found.parent is module and (found.endlineno or 0) >= value.lineno
            if not (is_later and isinstance(found, griffe.Attribute)):
                return _defined(names, found)
        case ast.Attribute(owner, name):  # Such as `relu = _Relu.apply`.
            whole = _assigned(names, module, owner)
            if whole.nature != "a module" and whole.members and name in whole.members():
                return replace(whole.members()[name], uses=frozenset(), is_promised=True)
        case ast.Call(called, [wrapped, *given], keywords) if names.foreign_name(module, called) == "partial":
            parameters = _assigned(names, module, wrapped).parameters
            fixed = {str(each.arg): spelling(names, module, each.value) for each in keywords}
            left = None if parameters is None else with_arguments(parameters, len(given), fixed)
            return Symbol("function", parameters=left, nature="a function")
        case ast.Call(called, _, keywords) if names.foreign_name(module, called) == "SimpleNamespace":
            held = {each.arg: _assigned(names, module, each.value) for each in keywords if each.arg}
            return Symbol(
                "value", origin=f"{module.path}:{value.lineno}:{value.col_offset}", members=held.copy
            )
        case ast.Call(called) if isinstance(cls := names.find(module, ast.unparse(called)), griffe.Class):
            return instance_symbol(names, cls)
        case ast.Call(_, [wrapped, *_]) if (inner := _assigned(names, module, wrapped)).parameters:
            return replace(inner, nature=None)  # As with a decorator, it is taken to keep the signature.
    return value_symbol(names, module, value)


def _operator(names: Namespaces, package: griffe.Module, name: str) -> str:
    """The operator of this build that a name stands for, if it does."""
    assignment = names.find(package, name)
    if not isinstance(assignment, griffe.Attribute):
        return ""
    parts = str(assignment.value).split(".")
    if not all(part.isidentifier() for part in parts):
        return ""
    for length in range(1, len(parts)):
        owner = names.find(assignment.module, ".".join(parts[:length]))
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
    """Its exports and the submodules that it imports by name. What it only uses is not promised."""
    declared, inside = names.declared(module), f"{module.path}."
    # `from .layers import Gelu` binds `layers` too.
    paths = {name: path for name, path in module.imports.items() if path.startswith(inside)}
    bound = [path.removeprefix(inside).partition(".")[0] for path in paths.values()]
    members = dict.fromkeys(bound, Symbol("value", nature="a module", is_promised=False))
    others = [name for name in module.members if declared is None or name in (*bound, "layers")]
    members |= dict.fromkeys(others, Symbol("value", is_promised=False))
    submodules = [name for name, path in paths.items() if path == inside + name and name[0] != "_"]
    used = {node.id for node in ast.walk(syntax_of(module)) if isinstance(node, ast.Name)}
    for name in dict.fromkeys([*names.exports(module), *submodules]):
        try:
            found = names.find(module, name)
            is_layer = has_layers and isinstance(found, griffe.Class) and _may_be_a_layer(names, found)
            read = partial(_layer if is_layer else _defined, names)
            symbol = read(found) if is_layer and found else _symbol(names, module, name)
            is_promised = (
                is_layer or name in (declared or ()) or not _is_for_own_use(names, module, name, used)
            )
            definitions = names.definitions(inside + name)
            choices = map(read, definitions) if len(definitions) > 1 else ()
            known = tuple(each for each in choices if each.parameters is not None or each.members)
            members[name] = replace(symbol, is_promised=is_promised, alternatives=known)
        except UNREADABLE:  # One broken module must not leave the others unguarded.
            members[name] = Symbol("value")
    return {name: each for name, each in members.items() if not names.is_deleted(module, name)}


def _is_for_own_use(names: Namespaces, module: griffe.Module, name: str, used: set[str]) -> bool:
    """A logger. In a submodule also a Triton kernel, a name from `_ops`, or an import that it uses."""
    found = names.find(module, name)
    node = found and syntax_of(found)
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value and last_name(node.value) in _MAKE_NO_API:
        return True
    if module.parent is None:
        return False
    if (found and found.module.path == OPS) or "jit" in map(last_name, getattr(node, "decorator_list", [])):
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


def _layer(names: Namespaces, layer: griffe.Object) -> Symbol:
    """It is called through `forward`, so its constructor is one of its members."""
    if not isinstance(layer, griffe.Class):
        return Symbol("value")
    cls = class_symbol(names, layer)
    assert cls.members
    members = dict(cls.members())
    flags = {flag: members.pop(flag, None) for flag in LAYER_FLAGS}
    abilities = [
        flag for flag, each in flags.items() if (each.value != "False" if each else LAYER_FLAGS[flag])
    ]
    called = members.pop("forward", Symbol("value"))
    members["__init__"] = Symbol("function", parameters=cls.parameters)
    forward = _member(names, layer, "forward")
    symbol = replace(cls, kind="layer", signatures=_written(forward), parameters=called.parameters)
    symbol = replace(symbol, summary=_summary(layer), abilities=frozenset(abilities))
    symbol = replace(symbol, origin=f"{cls.origin} as a layer", members=members.copy)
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
