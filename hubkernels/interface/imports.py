"""The imports that a module cannot do without."""

import ast
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hubkernels.interface.namespaces import never_on_import

_CATCHES_IMPORT_ERROR = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


@dataclass(frozen=True)
class NeededImport:
    statement: ast.Import | ast.ImportFrom
    at_once: bool  # It runs whenever its module is imported: in no function and under no condition.


def needed_imports(tree: ast.Module) -> Iterator[NeededImport]:
    """Those that must work: not one that is only tried, or is for a type checker or a script."""
    pending: list[tuple[ast.AST, bool]] = [(tree, True)]
    while pending:
        node, at_once = pending.pop()
        children = [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield NeededImport(node, at_once)
        elif isinstance(node, ast.If) and never_on_import(node.test):
            children = list(node.orelse)
        elif isinstance(node, ast.Try) and any(map(_catches_import_error, node.handlers)):
            children = [*node.handlers, *node.orelse, *node.finalbody]
        certain = at_once and isinstance(node, ast.Module | ast.ClassDef | ast.With)
        pending += [(child, certain) for child in reversed(children)]


def _catches_import_error(handler: ast.ExceptHandler) -> bool:
    if handler.type is None:
        return True
    return any(
        isinstance(node, ast.Name) and node.id in _CATCHES_IMPORT_ERROR for node in ast.walk(handler.type)
    )


def needed_files(file: Path, source: bytes, site: Path | None = None) -> Iterator[Path]:
    """The paths that the module's imports can mean, existing or not. Absolute imports start at `site`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except (SyntaxError, ValueError):  # `check` reports that.
        return
    for each in needed_imports(tree):
        level = getattr(each.statement, "level", 0)
        start = file.joinpath(*[".."] * level) if level else site
        module = getattr(each.statement, "module", None) or ""
        for name in (module, *(f"{module}.{alias.name}" for alias in each.statement.names)) if start else ():
            path = os.path.normpath(Path(start or "", *name.split(".")))
            yield from (Path(f"{path}.py"), Path(path, "__init__.py"))
