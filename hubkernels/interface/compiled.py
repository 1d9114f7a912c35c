"""The calls that a compiled module accepts, from the .pyi file that stands beside it."""

import ast
from collections.abc import Iterator

from hubkernels.interface.namespaces import Reader


def accepted_calls(read: Reader, module: str) -> dict[str, set[str]]:
    """The types that each function and method takes, once for each overload and number of arguments.

    Unlike a Python function, a compiled one refuses other types, so they are part of its API.
    """
    path = module.replace(".", "/")
    calls: dict[str, set[str]] = {}
    for name, function in _functions(
        ast.parse(read(f"{path}.pyi") or read(f"{path}/__init__.pyi") or b""), module
    ):
        arguments = [*function.args.posonlyargs, *function.args.args]
        types = [ast.unparse(each.annotation) for each in arguments if each.annotation]
        counts = range(len(types) - len(function.args.defaults), len(types) + 1)
        if types or not function.args.vararg:  # The last definition of an overloaded function says nothing.
            calls.setdefault(name, set()).update(f"({', '.join(types[:count])})" for count in counts)
    return calls


def _functions(scope: ast.Module | ast.ClassDef, name: str) -> Iterator[tuple[str, ast.FunctionDef]]:
    for statement in scope.body:
        if isinstance(statement, ast.FunctionDef):
            yield f"{name}.{statement.name}", statement
        elif isinstance(statement, ast.ClassDef):
            yield from _functions(statement, f"{name}.{statement.name}")
