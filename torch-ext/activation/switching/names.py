"""What a name in the model's code stands for, found without running any of that code."""

from __future__ import annotations

import ast
import dis
import re
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType
from typing import Any

from torch.nn import Module, ModuleDict, ModuleList, Sequential

from .source import definition_of, innermost

UNKNOWN: Any = object()  # The value is missing, or only a property or the like could tell.
# The files whose `__getattr__` only looks a name up.
_PLAIN_GETATTR = ("torch.nn.modules.module", "diffusers.models.modeling_utils")
_LISTS = (ModuleList, Sequential)
_OPENS = re.compile(r"SUBSCR|SLICE|ITER|UNPACK|\(\[]\)")  # In the bytecode of a method that has no source.


def attribute(owner: Any, name: str) -> Any:
    """`getattr` for torch's modules and for Python's."""
    kind: Any = type(owner)
    if kind is ModuleType:
        return vars(owner).get(name, UNKNOWN)
    if not issubclass(kind, Module) or kind.__getattribute__ is not object.__getattribute__:
        return UNKNOWN
    for found in [vars(base)[name] for base in kind.__mro__ if name in vars(base)]:
        if type(found) is FunctionType:
            return MethodType(found, owner)
        return UNKNOWN if hasattr(type(found), "__get__") else vars(owner).get(name, found)
    is_plain = name in vars(owner) or kind.__getattr__.__module__ in _PLAIN_GETATTR
    return member(owner, name) if is_plain else UNKNOWN


def member(module: Any, name: str) -> Any:
    """An attribute that the module's class does not have, in the order in which torch looks for it."""
    state = module.__dict__
    if name in (members := state) or name in (members := state["_parameters"]):
        return members[name]
    return (state["_buffers"] if name in state["_buffers"] else state["_modules"]).get(name, UNKNOWN)


def items(container: Any) -> dict[Any, Any]:
    """What `container[key]` gives for each key."""
    if type(container) in _LISTS:
        return dict(enumerate(container._modules.values()))
    container = container._modules if type(container) is ModuleDict else container
    return container if type(container) is dict else {}


def item(container: Any, key: Any) -> Any:
    if type(key) is int and type(container) in _LISTS:
        return container[key] if -len(container) <= key < len(container) else UNKNOWN
    return items(container).get(key, UNKNOWN) if type(key) is str else UNKNOWN


def keys_of(container: Any) -> tuple[str, ...] | None:
    """If a loop over it gives the values of its `_modules`, their keys."""
    is_usual = getattr(type(container), "__iter__", None) in (ModuleList.__iter__, Sequential.__iter__)
    return tuple(container._modules) if is_usual else None


def modules_of(model: Any) -> dict[str, Any]:
    """`dict(model.named_modules())`, which a model may override."""
    found: dict[int, tuple[str, Any]] = {}
    todo = [("", model)]
    while todo:
        name, module = todo.pop()
        if issubclass(type(module), Module) and id(module) not in found:
            found[id(module)] = name, module
            todo += [(f"{name}.{key}".lstrip("."), child) for key, child in module._modules.items()][::-1]
    return dict(found.values())


def methods_of(module: Module) -> dict[str, FunctionType]:
    bases = [base for base in reversed(type(module).__mro__) if base not in Module.__mro__]
    members = {name: each for base in bases for name, each in vars(base).items()}
    return {name: each for name, each in members.items() if type(each) is FunctionType and name[:2] != "__"}


def taken_apart(model: Module) -> set[int]:
    """The identities of the modules that the model's code may index, slice or loop over."""
    found: list[Any] = []
    for module in modules_of(model).values():
        for function in map(innermost, methods_of(module).values()):
            children = [each for name, each in module._modules.items() if name in function.__code__.co_names]
            if children and (definition := definition_of(function.__code__)):
                names = Names(definition, function, module)
                found += [each for node in ast.walk(definition) for each in names.opened(node)]
            elif children and _OPENS.search(dis.Bytecode(function).dis()):
                found += [each for child in children for each in modules_of(child).values()]
    return set(map(id, found))


class Names:
    """The names in one method of one module. Each answer is a guess, which a guard checks at each call."""

    def __init__(self, definition: ast.FunctionDef, function: FunctionType, module: Module) -> None:
        self._module, self._nodes = module, list(ast.walk(definition))
        stored = [each.id for each in self._nodes if type(each) is ast.Name and type(each.ctx) is ast.Store]
        self._variables: dict[str, Any] = dict.fromkeys([*function.__code__.co_varnames, *stored])
        self._variables.update((name, [module]) for name in function.__code__.co_varnames[:1])
        self._globals = function.__globals__
        for place, cell in enumerate(function.__closure__ or ()):
            with suppress(ValueError):  # The cell may be empty.
                self._variables[function.__code__.co_freevars[place]] = [cell.cell_contents]

    def values(self, node: Any) -> list[Any]:
        """In a loop there is one for each turn. The list is empty for a value that the method computes."""
        if isinstance(node, ast.Name):
            return self._variable(node.id)
        if isinstance(node, ast.Attribute):
            return [attribute(each, node.attr) for each in self.values(node.value)]
        if not isinstance(node, ast.Subscript):
            return []
        containers = self.values(node.value)
        if isinstance(node.slice, ast.Constant) or ast.unparse(node.slice) == "-1":
            return [item(each, ast.literal_eval(node.slice)) for each in containers]
        if not isinstance(node.slice, ast.Slice):
            return [value for each in containers for value in items(each).values()]
        bounds = re.fullmatch(r"[-:\d]+", ast.unparse(node.slice))
        return [eval(f"it[{bounds[0]}]", {"it": it}) for it in containers if bounds and type(it) in _LISTS]

    def opened(self, node: Any) -> list[Any]:
        """What the node looks into or hands on, other than by calling it or giving it a name."""
        parts = node.args if isinstance(node, ast.Call) else [vars(node).get("iter", vars(node).get("value"))]
        is_alias = isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
        return [] if is_alias else [each for part in parts for each in self.values(part)]

    def inherited(self, node: Any) -> Any:
        """The function of `super().name`, or None for another expression."""
        if not isinstance(node, ast.Attribute) or not ast.unparse(node).startswith("super("):
            return None
        given = self.values([*getattr(node.value, "args", []), ast.Name("__class__")][0])
        bases = type(self._module).__mro__
        later = bases[bases.index(given[0]) + 1 :] if given and given[0] in bases else ()
        found = next((vars(base)[node.attr] for base in later if node.attr in vars(base)), None)
        return found if type(found) is FunctionType else None

    def _variable(self, name: str) -> list[Any]:
        if name not in self._variables:
            return [self._globals.get(name, UNKNOWN)]
        if self._variables[name] is None:
            found = self._variables[name] = []  # It may be defined by itself, as in `x = x.T`.
            for node in self._nodes:
                if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) == name:
                    found += [each for each in self.values(node.value) if each is not UNKNOWN]
                elif isinstance(node, ast.For):
                    found += self._loop_variable(name, node.target, node.iter)
        return self._variables[name]

    def _loop_variable(self, name: str, target: ast.expr, iterable: ast.expr) -> list[Any]:
        if getattr(target, "id", None) == name:
            return [each._modules[key] for each in self.values(iterable) for key in keys_of(each) or ()]
        if not isinstance(target, ast.Tuple) or not isinstance(iterable, ast.Call):
            return []
        targets = {"zip": target.elts, "enumerate": target.elts[1:2]}.get(ast.unparse(iterable.func), [])
        found = map(self._loop_variable, [name] * len(targets), targets, iterable.args)
        return [value for each in found for value in each]
