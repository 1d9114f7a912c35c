"""What a layer's `forward` reads from `self`.

`kernels.kernelize` binds `forward` to the user's own module, so that module must have each such attribute.
"""

import ast

import griffe

from hubkernels.interface.namespaces import Namespaces, syntax_of
from hubkernels.interface.syntax import last_name
from hubkernels.paths import read_data


class AttributeReads:
    """Follows `self` into the package's functions. A read is a path, such as "weight" or "config.eps"."""

    def __init__(self, names: Namespaces, layer: griffe.Class, forward: griffe.Function) -> None:
        self._names = names
        self._classes = [each for each in names.lineage(layer) if each]
        self._seen: set[tuple[griffe.Function, str]] = set()
        self._read: set[str] = set()
        self._tested: set[str] = set()  # With hasattr, or with getattr and a default.
        self._tried: set[str] = set()  # Where an AttributeError is caught.
        self._follow(forward, 0)

    @property
    def required(self) -> frozenset[str]:
        return self._of_the_user(self._read) - self.optional

    @property
    def optional(self) -> frozenset[str]:
        """Those that it can do without, and all that lies below them."""
        tested = tuple(f"{path}." for path in self._tested)
        below = {path for path in self._read if path.startswith(tested)}
        return self._of_the_user(self._tested | below | (self._tried - self._read))

    def _of_the_user(self, paths: set[str]) -> frozenset[str]:
        """Less what the layer or nn.Module defines, and what every tensor has."""
        policy = read_data("python")["layers"]
        defined = {"training", "__class__", *policy["inherited"]}
        for cls in self._classes:
            # A bare annotation, such as `weight: Tensor`, is how a layer says what it expects of the user.
            defined.update(name for name, member in cls.members.items() if not _is_bare_annotation(member))
        kept = set()
        for path in paths:
            first, *rest = path.split(".")
            if first not in defined and not set(rest).intersection(policy["of-a-tensor"]):
                kept.add(path)
        return frozenset(kept)

    def _follow(self, function: griffe.Function, parameter: int | str) -> None:
        """`parameter` is the position or the name of the one that `self` is passed as."""
        parameters = [each.name for each in function.parameters]
        if isinstance(parameter, int):
            parameter = parameters[parameter] if parameter < len(parameters) else ""
        if (function, parameter) in self._seen:
            return
        self._seen.add((function, parameter))
        nodes = list(ast.walk(syntax_of(function)))
        paths = _local_names(nodes, parameter)
        methods = {node.func for node in nodes if isinstance(node, ast.Call)}
        tried = _tried_nodes(nodes)
        for node in nodes:
            reads = self._tried if node in tried else self._read
            match node:
                case ast.Call(ast.Name("hasattr"), [_, _]) | ast.Call(ast.Name("getattr"), [_, _, _]):
                    self._tested.update(filter(None, [_path(node, paths)]))
                case ast.Call(ast.Name("getattr")):
                    reads.update(filter(None, [_path(node, paths)]))
                case ast.Call():
                    self._follow_call(function, node, paths)
                case ast.AugAssign(target):
                    reads.update(filter(None, [_path(target, paths)]))
                case ast.Attribute(owner, ctx=ast.Load()):
                    # `self.act(x)` needs `act`, but `self.weight.to(x)` needs only `weight`.
                    if node not in methods or _path(owner, paths) == "":
                        reads.update(filter(None, [_path(node, paths)]))

    def _follow_call(self, caller: griffe.Function, call: ast.Call, paths: dict[str, str]) -> None:
        match call.func:
            case ast.Attribute(ast.Call(ast.Name("super")), method):
                for function in self._methods(method):
                    self._follow(function, 0)
            case ast.Attribute(owner, method) if _path(owner, paths) == "":
                for function in self._methods(method)[:1]:
                    self._follow(function, 0)
        for parameter, argument in _arguments(call):
            if _path(argument, paths) == "":
                self._follow_into(caller.module, call.func, parameter)

    def _follow_into(self, module: griffe.Module, called: ast.expr, parameter: int | str) -> None:
        """A function of the package, or a method that is called through its class."""
        found: object = self._names.find(module, ast.unparse(called))
        if found is None and isinstance(called, ast.Attribute):
            owner = self._names.find(module, ast.unparse(called.value))
            members = owner.members if owner else {}
            found = members.get(called.attr)
            if found is None and called.attr == "apply" and isinstance(parameter, int):
                # An autograd function hands its arguments to `forward`, after a context.
                found, parameter = members.get("forward"), parameter + 1
        if isinstance(found, griffe.Function):
            self._follow(found, parameter)

    def _methods(self, name: str) -> list[griffe.Function]:
        members = [cls.members.get(name) for cls in self._classes]
        return [member for member in members if isinstance(member, griffe.Function)]


def _tried_nodes(nodes: list[ast.AST]) -> set[ast.AST]:
    """Those in a `try` that goes on after a missing attribute."""
    tried: set[ast.AST] = set()
    for block in (node for node in nodes if isinstance(node, ast.Try)):
        for handler in block.handlers:
            caught = getattr(handler.type, "elts", [handler.type or ast.Name("Exception")])
            is_caught = not {"AttributeError", "Exception"}.isdisjoint(map(last_name, caught))
            if is_caught and not isinstance(handler.body[-1], ast.Raise):
                tried |= {inner for statement in block.body for inner in ast.walk(statement)}
    return tried


def _local_names(nodes: list[ast.AST], this: str) -> dict[str, str]:
    """The path from `self` that each name of a function stands for. `this` is its name for `self`."""
    paths = {this: ""}
    inner = {node.name: node.args.args for node in nodes[1:] if isinstance(node, ast.FunctionDef)}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) if (path := _path(value, paths)) is not None:
                paths.setdefault(name, path)
            case ast.Call(called):
                arguments = [argument for _, argument in _arguments(node)]
                if all(_path(each, paths) != "" for each in arguments):
                    continue
                # An inner function that is called with `self`, or handed over with it, takes it first.
                for each in (called, *arguments):
                    if isinstance(each, ast.Name) and inner.get(each.id):
                        paths.setdefault(inner[each.id][0].arg, "")
    return paths


def _arguments(call: ast.Call) -> list[tuple[int | str, ast.expr]]:
    """Each with its position or its name."""
    return [*enumerate(call.args), *((each.arg or "", each.value) for each in call.keywords)]


def _is_bare_annotation(member: griffe.Object | griffe.Alias) -> bool:
    return isinstance(member, griffe.Attribute) and member.value is None and "property" not in member.labels


def _path(node: ast.expr, paths: dict[str, str]) -> str | None:
    """The way from `self` to `node`. It is empty for `self`, and None if there is none."""
    match node:
        case ast.Name(name):
            return paths.get(name)
        case ast.Attribute(owner, name) | ast.Call(
            ast.Name("getattr" | "hasattr"), [owner, ast.Constant(str(name)), *_]
        ):
            start = _path(owner, paths)
            return None if start is None else f"{start}.{name}".lstrip(".")
    return None
