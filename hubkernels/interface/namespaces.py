"""What the names of a Python package stand for. Nothing of the package is ever imported or run.

griffe reads each module. Its loader is not used: it wants the whole package on disk, and it loses a function
that has the name of its own module, as in `from .relu import relu`. So names are followed here, and a module
is read only when a name leads to it.
"""

import ast
import builtins
import enum
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path
from typing import Any

import griffe

from hubkernels.interface.syntax import last_name, never_on_import

Reader = Callable[[str], bytes | None]  # A file's content by its path in the package, or None.
Lineage = list[griffe.Class | None]  # A class and its bases in the package. None stands for nn.Module.
Scope = griffe.Module | griffe.Class
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef

ROOT = "<kernel>"  # The package's name here. No absolute import can spell it.
OPS = f"{ROOT}._ops"  # The module that the builder writes.
UNREADABLE = (SyntaxError, ValueError, RecursionError)  # What reading a module may raise.
_NAME = griffe.ExprName | griffe.ExprAttribute
_GIVE_NOTHING = {"object", "ABC", "Generic", "Protocol", "ReprEnum"}  # As base classes.
_LONGEST_CHAIN = 20  # Of names that stand for other names. A longer one is a cycle.
_DEEPEST_LIST = 4  # Of lists that `__all__` is made from and that name other lists.


class Namespaces(griffe.Extension):
    """Every method may read a module, and so raise SyntaxError, ValueError or RecursionError."""

    def __init__(self, read: Reader) -> None:
        self._read = read
        self._modules: dict[str, griffe.Module | None] = {}
        self._declared: dict[str, list[str] | None] = {}
        self._lineages: dict[griffe.Class, Lineage] = {}
        self._bindings: dict[str, list[griffe.Object | griffe.Alias]] = {}  # griffe keeps only the last.
        self._as_written: dict[ast.AST, list[ast.stmt]] = {}

    def module(self, path: str = ROOT) -> griffe.Module | None:
        if path not in self._modules:
            self._modules[path] = None
            parts = path.split(".")
            sources = "/".join([*parts[1:], "__init__.py"]), "/".join(parts[1:]) + ".py"
            for file in (*sources, *(f"{name}i" for name in sources)):  # A compiled module has only a stub.
                source = self._read(file) if parts[0] == ROOT else None
                if source is not None:
                    self._visit(parts, Path(file), source)
                    break
        return self._modules[path]

    def declared(self, module: griffe.Module) -> list[str] | None:
        """`__all__`. None if there is none, or if only running the module would tell."""
        return self._declared.get(module.path)

    def exports(self, module: griffe.Module) -> list[str]:
        """`__all__`, or else every public name that does not come from another package."""
        declared = self.declared(module)
        if declared is not None:
            return declared
        public = []
        for name in {**module.members, **module.imports}:
            if not name.startswith("_") and module.imports.get(name, ROOT).startswith(ROOT):
                public.append(name)
        return public

    def find(self, module: griffe.Module, expression: object, depth: int = 0) -> griffe.Object | None:
        """What a name such as `a.b` stands for in `module`, through imports and assignments.

        For a name that leads out of the package, it is the assignment that does so.
        """
        found: griffe.Object | None = module
        for name in str(expression).split("."):
            if not isinstance(found, griffe.Module) or not name.isidentifier() or depth > _LONGEST_CHAIN:
                return None
            found = self._member(found, name, depth + 1)
        return found

    def follow(self, member: griffe.Object | griffe.Alias, depth: int = 0) -> griffe.Object | None:
        """What a member of a module or class stands for."""
        if isinstance(member, griffe.Alias):
            home, _, name = member.target_path.rpartition(".")
            source = self.module(home)
            return self.find(source, name, depth) if source else self.module(member.target_path)
        if isinstance(member, griffe.Attribute) and isinstance(member.value, _NAME):
            return self.find(member.module, member.value, depth) or member
        return member

    def definitions(self, path: str) -> list[griffe.Object]:
        """All that a name can stand for, whichever branches ran. Stubs are left out."""
        paths, found = [path], {}
        for each in paths:  # It grows.
            self.module(each.rpartition(".")[0])
            for member in self._bindings.get(each, ()):
                if isinstance(member, griffe.Alias):
                    paths += {member.target_path} - set(paths)
                elif isinstance(member, griffe.Attribute) and isinstance(member.value, griffe.ExprName):
                    paths += {f"{member.module.path}.{member.value}"} - set(paths)
                elif not _is_stub(syntax_of(member)):
                    found[syntax_of(member)] = member
        return list(found.values())

    def is_deleted(self, module: griffe.Module, name: str) -> bool:
        """Whether `del` follows the last statement that binds it."""
        last = self._bindings.get(f"{module.path}.{name}", [module])[-1]
        line = (last.alias_lineno if isinstance(last, griffe.Alias) else last.lineno) or 0
        deletions = [node for node in self.statements(module) if isinstance(node, ast.Delete)]
        return any(node.lineno >= line and name in map(ast.unparse, node.targets) for node in deletions)

    def lineage(self, cls: griffe.Class) -> Lineage:
        """In the order in which Python looks for a member."""
        if cls not in self._lineages:
            self._lineages[cls] = []  # For a class that takes the name of its base.
            ancestors: Lineage = []
            for base in cls.bases:
                found = self.find(cls.module, str(base).partition("[")[0])
                if isinstance(found, griffe.Class):
                    ancestors += self.lineage(found)
                elif str(base).rpartition(".")[2] == "Module":
                    ancestors.append(None)
            # A shared base comes after all that derive from it.
            self._lineages[cls] = [cls, *reversed(dict.fromkeys(reversed(ancestors)))]
        return self._lineages[cls]

    def foreign_bases(self, cls: griffe.Class) -> frozenset[str]:
        """The names of its ancestors in other packages. Only those of Python and torch.nn are followed."""
        found = set()
        for ancestor in filter(None, self.lineage(cls)):
            for base in getattr(syntax_of(ancestor), "bases", ()):
                name = self.foreign_name(ancestor.module, base)
                known = getattr(builtins, name, None) or getattr(enum, name, None)
                found |= {name, *(each.__name__ for each in getattr(known, "__mro__", ()))}
                if name[:1].isupper() and self._import_path(ancestor.module, base).startswith("torch.nn."):
                    found.add("Module")
        return frozenset(found - _GIVE_NOTHING - {""})

    def is_enum(self, cls: griffe.Class) -> bool:
        return "Enum" in self.foreign_bases(cls)

    def foreign_name(self, module: griffe.Module, node: ast.expr) -> str:
        """What another package calls the thing that `node` names or calls. Empty for one of this package."""
        if isinstance(self.find(module, _dotted(node)), griffe.Class | griffe.Function):
            return ""
        return self._import_path(module, node).rpartition(".")[2]

    def statements(self, scope: Scope) -> list[ast.stmt]:
        """Its body as written, with all branches."""
        node: Any = syntax_of(scope)
        body: list[ast.stmt] = self._as_written.get(node, node.body)
        return body

    def _import_path(self, module: griffe.Module, node: ast.expr) -> str:
        first, dot, rest = _dotted(node).partition(".")
        return module.imports.get(first, first) + dot + rest

    def _member(self, module: griffe.Module, name: str, depth: int) -> griffe.Object | None:
        if name in module.members:
            return self.follow(module.members[name], depth)
        return self.module(f"{module.path}.{name}")

    def _visit(self, parts: list[str], file: Path, source: bytes) -> None:
        parent = None
        for part in parts[:-1]:  # griffe needs no more of the parents than their names.
            parent = griffe.Module(part, filepath=Path("__init__.py"), parent=parent)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About the escapes in somebody else's strings.
            extensions = griffe.Extensions(self)
            griffe.visit(parts[-1], file, decode_source(source), parent=parent, extensions=extensions)

    def _strings(self, module: griffe.Module, node: ast.expr | None, depth: int = 0) -> list[str] | None:
        """The value of an expression that builds `__all__`."""
        match node:
            case ast.Constant(str(text)):
                return [text]
            case ast.Name() | ast.Attribute():
                found = self.find(module, ast.unparse(node))
                if isinstance(found, griffe.Attribute) and found.name == "__all__":
                    return self.declared(found.module)
                if not isinstance(found, griffe.Attribute) or depth > _DEEPEST_LIST:
                    return None
                return self._strings(found.module, getattr(syntax_of(found), "value", None), depth + 1)
            case ast.List(parts) | ast.Tuple(parts) | ast.Call(ast.Name("list" | "sorted"), parts):
                pass
            case ast.BinOp(left, ast.Add(), right):
                parts = [left, right]
            case ast.Starred(starred):
                parts = [starred]
            case _:
                return None
        names = []
        for part in parts:
            more = self._strings(module, part, depth)
            if more is None:
                return None
            names += more
        return list(dict.fromkeys(names))

    # griffe calls these as it goes through a module, statement by statement.

    def on_module_node(self, *, node: Any, **_: Any) -> None:
        self._as_written[node] = node.body
        node.body = list(simplified(node.body))

    def on_module_instance(self, *, mod: griffe.Module, **_: Any) -> None:
        self._modules[mod.path] = mod  # While it is still empty, as Python does it, for cyclic imports.

    def on_instance(self, *, node: Any, obj: griffe.Object, **_: Any) -> None:
        obj.extra[__name__]["syntax"] = node
        self._bindings.setdefault(obj.path, []).append(obj)
        if isinstance(obj.parent, griffe.Module) and obj.name == "__all__":
            self._declared[obj.parent.path] = self._strings(obj.parent, getattr(node, "value", None))

    def on_alias_instance(self, *, alias: griffe.Alias, **_: Any) -> None:
        module = alias.parent
        if not isinstance(module, griffe.Module):
            return
        self._bindings.setdefault(alias.path, []).append(alias)
        if alias.name == "__all__":
            self._declared[module.path] = self._strings(module, ast.Name("__all__"))
        if alias.wildcard:
            del module.members[alias.name]
            source = self.module(alias.wildcard)
            for name in self.exports(source) if source else ():
                module.members[name] = griffe.Alias(name, f"{alias.wildcard}.{name}", parent=module)
                self._bindings.setdefault(f"{module.path}.{name}", []).append(module.members[name])


def syntax_of(defined: griffe.Object) -> ast.AST:
    """The statement that defines it."""
    node: ast.AST = defined.extra[__name__]["syntax"]
    return node


def _dotted(node: ast.expr) -> str:
    """Without arguments in parentheses or brackets."""
    return re.split(r"[(\[]", ast.unparse(node))[0]


def _is_stub(node: ast.AST) -> bool:
    """An overload, or a fallback that only raises."""
    match node:
        case ast.FunctionDef(body=[ast.Raise()] | [ast.Expr(), ast.Raise()]):
            return True
    return "overload" in map(last_name, getattr(node, "decorator_list", ()))


def simplified(statements: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """A module's statements without branches, and in the forms that griffe reads.

    Every branch counts. The first one comes last, so that it wins over a fallback. A definition wins over an
    `if` with no `else` that replaces it, which is how a kernel makes an exception for one backend.
    """
    defined: dict[str, ast.stmt] = {}
    for node in statements:
        match node:
            case ast.FunctionDef(name=bound) | ast.ClassDef(name=bound):
                defined[bound] = node
                yield node
            case ast.If(test, body, orelse):
                branches = list(simplified(orelse if never_on_import(test) else orelse + body))
                yield from branches
                if not _has_else(node):
                    yield from filter(None, map(defined.get, _imported_or_defined(branches)))
            case ast.Try(body, handlers, orelse, finalbody):
                for handler in handlers:
                    yield from simplified(handler.body)
                yield from simplified(body + orelse + finalbody)
            case ast.With(body=body):
                yield from simplified(body)
            case ast.AugAssign(ast.Name("__all__") as name, ast.Add(), more):
                yield _assignment(node, [name], ast.BinOp(name, ast.Add(), more))
            case ast.Expr(ast.Call(ast.Attribute(ast.Name("__all__") as name, "extend" | "append"), [more])):
                yield _assignment(node, [name], ast.BinOp(name, ast.Add(), more))
            case ast.Assign([ast.Tuple(names)]):
                yield _assignment(node, names, ast.Constant(...))
            case ast.Assign(names, ast.IfExp(_, ast.Name() as first, ast.Name() as second)):
                yield from (_assignment(node, names, each) for each in (second, first))
            case ast.Assign([ast.Name(name)], ast.Call() as call):
                yield _as_class(name, call) or node
            case ast.AnnAssign(value=None):
                pass  # It binds nothing.
            case ast.ImportFrom(names=aliases):
                for alias in aliases:
                    if alias.name != "*":  # griffe overlooks `from . import a`, unless `as` follows.
                        alias.asname = alias.asname or alias.name
                yield node
            case _:
                yield node


def _as_class(name: str, call: ast.Call) -> ast.stmt | None:
    """The class statement that says the same as `namedtuple("P", "a b")` or `Enum("E", "a b")`."""
    maker, options = last_name(call.func), {each.arg: each.value for each in call.keywords}
    if not maker.endswith(("namedtuple", "Enum", "Flag")):
        return None
    with suppress(SyntaxError, ValueError, TypeError, IndexError):  # Its fields are not spelled out.
        fields = ast.literal_eval(call.args[1])
        fields = fields.replace(",", " ").split() if isinstance(fields, str) else fields
        if maker == "namedtuple":
            defaults = [f" = {ast.unparse(each)}" for each in getattr(options.get("defaults"), "elts", ())]
            defaults[:0] = [""] * (len(fields) - len(defaults))
            lines = [f"{field}: object{default}" for field, default in zip(fields, defaults, strict=True)]
        elif isinstance(fields, list | tuple) and isinstance(fields[0], str):
            lines = [f"{field} = enum.auto()" for field in fields]
        else:
            lines = [f"{field} = {value!r}" for field, value in dict(fields).items()]
        base = "NamedTuple" if maker == "namedtuple" else ast.unparse(call.func)
        return ast.parse("\n" * (call.lineno - 1) + f"class {name}({base}): {'; '.join(lines)}").body[0]
    return None


def _has_else(node: ast.If) -> bool:
    match node.orelse:
        case [ast.If() as following]:
            return _has_else(following)
    return bool(node.orelse)


def _imported_or_defined(statements: Iterable[ast.stmt]) -> Iterator[str]:
    for node in statements:
        if isinstance(node, ast.ImportFrom):
            yield from (alias.asname or alias.name for alias in node.names)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name


def _assignment(original: ast.stmt, names: list[ast.expr], value: ast.expr) -> ast.stmt:
    return ast.fix_missing_locations(ast.copy_location(ast.Assign(names, value), original))
