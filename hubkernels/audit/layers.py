"""The rules for layers. `kernels.kernelize` borrows `forward` alone, so a layer has no state."""

import ast
from collections.abc import Iterator

from hubkernels.audit.package import Module, Name, Package
from hubkernels.audit.report import Finding, Severity

_ALLOWED_MEMBERS = {"forward", "has_backward", "can_torch_compile", "extra_repr", "__doc__"}

_Class = tuple[Module, ast.ClassDef]
_Binding = Name | _Class | None  # A module of the package, a class, or anything else.


def layer_findings(package: Package) -> Iterator[Finding]:
    root = package.modules.get(())
    if root is None:
        return
    scopes = _Scopes(package)
    bound = scopes.of(()).get("layers")
    layers = package.modules.get(bound if bound in package.modules else ("layers",))  # type: ignore[arg-type]
    if layers is None:
        return
    classes = {
        name: lineage
        for name, binding in scopes.public(layers.name).items()
        if (lineage := scopes.layer_lineage(binding))
    }
    exported = _declared_exports(root)
    if classes and ("layers" not in scopes.of(()) if exported is None else "layers" not in exported):
        yield Finding("layers", root.file, "does not export `layers` in __all__", "warning")
    faults = {name: list(_faults(lineage)) for name, lineage in classes.items()}
    # Beside good layers, published kernels have such classes for use as ordinary modules.
    severity: Severity = "error" if all(faults.values()) else "warning"
    for name, found in faults.items():
        for place, fault in found:
            yield Finding("layers", place, f"kernelize cannot use {name}, because it has {fault}", severity)


def _faults(lineage: list[_Class]) -> Iterator[tuple[str, str]]:
    members = {member: module.place(node) for module, cls in lineage for member, node in _members(cls)}
    if "forward" not in members:
        module, cls = lineage[0]
        yield module.place(cls), "no forward"
    for member, place in members.items():
        if member not in _ALLOWED_MEMBERS:
            yield place, "a constructor" if member == "__init__" else f"the member {member}"


def _members(cls: ast.ClassDef) -> Iterator[tuple[str, ast.stmt]]:
    for node in cls.body:
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name, node
            case ast.AnnAssign(ast.Name(name), value=value) if value:
                yield name, node
            case ast.Assign(targets):
                yield from ((target.id, node) for target in targets if isinstance(target, ast.Name))


def _declared_exports(module: Module) -> list[str] | None:
    """`__all__`, if it is a plain list of names."""
    assignments = [
        node
        for node in module.tree.body
        if isinstance(node, ast.Assign | ast.AugAssign)
        and any(isinstance(child, ast.Name) and child.id == "__all__" for child in ast.iter_child_nodes(node))
    ]
    match assignments:
        case [ast.Assign(value=ast.List(items) | ast.Tuple(items))]:
            names = [str(item.value) for item in items if isinstance(item, ast.Constant)]
            return names if len(names) == len(items) else None
    return None


class _Scopes:
    """What the top-level names of each module stand for, followed through relative imports."""

    _DEEPEST = 100

    def __init__(self, package: Package) -> None:
        self._package = package
        self._scopes: dict[Name, dict[str, _Binding]] = {}
        self._depth = 0

    def of(self, name: Name) -> dict[str, _Binding]:
        if name not in self._scopes and name in self._package.modules and self._depth < self._DEEPEST:
            scope = self._scopes[name] = {}  # A circular import sees it half filled, as in Python.
            self._depth += 1
            module = self._package.modules[name]
            for node in module.tree.body:
                scope.update(self._bindings(module, node))
            self._depth -= 1
        return self._scopes.get(name, {})

    def public(self, name: Name) -> dict[str, _Binding]:
        scope, module = self.of(name), self._package.modules.get(name)
        exported = _declared_exports(module) if module else None
        return {key: scope[key] for key in scope if (key[0] != "_" if exported is None else key in exported)}

    def layer_lineage(self, binding: _Binding) -> list[_Class]:
        """A class and its bases in the package, or nothing if they do not derive from nn.Module."""
        lineage: list[_Class] = []
        pending, is_layer = [binding], False
        while pending:
            match pending.pop():
                case (Module() as module, ast.ClassDef() as cls) if (module, cls) not in lineage:
                    lineage.append((module, cls))
                    for base in cls.bases:
                        match base:
                            case ast.Name("Module") | ast.Attribute(attr="Module"):
                                is_layer = True
                            case ast.Name(name):
                                pending.append(self.of(module.name).get(name))
        return lineage if is_layer else []

    def _bindings(self, module: Module, node: ast.stmt) -> dict[str, _Binding]:
        if isinstance(node, ast.ClassDef):
            return {node.name: (module, node)}
        if not isinstance(node, ast.ImportFrom) or (target := module.target(node)) is None:
            return {}
        if node.names[0].name == "*":
            return self.public(target)
        return {
            alias.asname or alias.name: self.of(target).get(alias.name) or (*target, alias.name)
            for alias in node.names
        }
