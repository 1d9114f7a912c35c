"""The calls in a Python file, and their arguments as far as it spells them out. Nothing is run."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hubkernels.interface.syntax import parse_or_raise


@dataclass(frozen=True)
class Call:
    file: Path
    tree: ast.Module
    node: ast.Call

    def argument(self, name: str, position: int = 99) -> ast.expr | None:
        named = (each.value for each in self.node.keywords if each.arg == name)
        return next(named, self.node.args[position] if position < len(self.node.args) else None)

    def parts(self, node: ast.AST | None) -> list[ast.AST]:
        """All that an expression is made of, with what was assigned to its variables before the call."""
        found, settled = list(ast.walk(node)) if node else [], set[str]()
        waiting = [each for each in ast.walk(self.tree) if isinstance(each, ast.Assign | ast.AugAssign)]
        for assignment in sorted(waiting, key=lambda each: -each.lineno):
            target = assignment.targets[0] if isinstance(assignment, ast.Assign) else assignment.target
            used = {each.id for each in found if isinstance(each, ast.Name)} - settled
            if assignment.lineno < self.node.lineno and isinstance(target, ast.Name) and target.id in used:
                found += ast.walk(assignment.value)
                if isinstance(assignment, ast.Assign):  # It has replaced any earlier value.
                    settled.add(target.id)
        used = {each.id for each in found if isinstance(each, ast.Name)}
        for each in ast.walk(self.tree):
            match each:
                case ast.Call(ast.Attribute(ast.Name(name), "append" | "extend" | "insert")) if name in used:
                    found += ast.walk(each)
        return found

    def literal(self, key: str, position: int = 99, default: object = None, computed: object = None) -> Any:
        """The argument's value if the file spells that out, and nothing can have changed it."""
        node = self.argument(key, position)
        if isinstance(node, ast.Name):
            name, nodes = node.id, list(ast.walk(self.tree))
            uses = [each for each in nodes if isinstance(each, ast.Name) and each.id == name]
            assignments = (each for each in nodes if isinstance(each, ast.Assign))
            values = [each.value for each in assignments if each.targets[0] in uses]
            given = [*self.node.args, *(each.value for each in self.node.keywords)]
            node = values[0] if len(values) == 1 == len(set(uses) - set(given)) else node
        try:
            return ast.literal_eval(node) if node else default
        except ValueError:
            return computed

    def texts(self, node: ast.AST | None) -> list[str]:
        constants = (each.value for each in self.parts(node) if isinstance(each, ast.Constant))
        return [each for each in constants if isinstance(each, str)]


def calls_in(file: Path, name: str) -> Iterator[Call]:
    with suppress(OSError, SyntaxError, ValueError):
        tree = parse_python(file)
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == name:
                yield Call(file, tree, node)


def parse_python(file: Path) -> ast.Module:
    """Raises OSError, SyntaxError or ValueError."""
    if not file.is_file() or file.stat().st_size > 1 << 20:
        raise ValueError("it is no ordinary source file")
    return parse_or_raise(file.read_bytes())
