"""The imports that a module cannot do without."""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hubkernels.interface.namespaces import never_on_import

_CATCHES_IMPORT_ERROR = re.compile(r"\b(ImportError|ModuleNotFoundError|(Base)?Exception)\b")
_LOADS_BY_NAME = re.compile(r"\b(import_module|__import__|spec_from_file_location|run_path)\(")


@dataclass(frozen=True)
class NeededImport:
    statement: ast.Import | ast.ImportFrom
    at_once: bool  # It runs whenever its module is imported: in no function and under no condition.


def parse(source: bytes) -> ast.Module | None:
    """None for a file that Python cannot read. It cannot be imported either, and `check` names it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About the escapes in somebody else's strings.
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return None


def top_level_names(node: ast.AST) -> list[str]:
    """The packages that an absolute import names. Any other node names none."""
    match node:
        case ast.Import(aliases):
            return [alias.name.partition(".")[0] for alias in aliases]
        case ast.ImportFrom(str(module), level=0):
            return [module.partition(".")[0]]
    return []


def needed_imports(tree: ast.Module) -> Iterator[NeededImport]:
    for node, at_once in _needed_statements(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield NeededImport(node, at_once)


def _needed_statements(tree: ast.Module) -> Iterator[tuple[ast.AST, bool]]:
    """Those that must work: not one that is only tried, or is for a type checker or a script."""
    pending: list[tuple[ast.AST, bool]] = [(tree, True)]
    while pending:
        node, at_once = pending.pop()
        yield node, at_once
        children = [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
        if isinstance(node, ast.If) and never_on_import(node.test):
            children = list(node.orelse)
        elif isinstance(node, ast.Try) and any(map(_catches_import_error, node.handlers)):
            children = [*node.handlers, *node.orelse, *node.finalbody]
        certain = at_once and isinstance(node, ast.Module | ast.ClassDef | ast.With)
        pending += [(child, certain) for child in reversed(children)]


def _catches_import_error(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or bool(_CATCHES_IMPORT_ERROR.search(ast.unparse(handler.type)))


def needed_files(file: Path, source: bytes, site: Path | None = None) -> Iterator[Path]:
    """The paths that the module's imports can mean, existing or not. Absolute imports start at `site`."""
    if not (tree := parse(source)):
        return
    for level, name in _imported_names(tree):
        if start := file.joinpath(*[".."] * level) if level else site:
            path = os.path.normpath(start.joinpath(*name.split(".")))
            yield from (Path(f"{path}.py"), Path(path, "__init__.py"))


def _imported_names(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """Each dotted name with its level. In a module that needs `importlib`, any text may be such a name."""
    loads_by_name = False
    for node, _ in _needed_statements(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
            yield from ((level, name) for name in (module, *(f"{module}.{each.name}" for each in node.names)))
        expressions = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        loads_by_name |= any(_LOADS_BY_NAME.search(ast.unparse(each)) for each in expressions)
    for node in ast.walk(tree) if loads_by_name else ():
        if isinstance(node, ast.Constant) and (
            found := re.fullmatch(r"(\.*)([\w./]+?)(\.py)?", str(node.value))
        ):
            yield from ((level, found[2].replace("/", ".")) for level in (0, len(found[1]) or 1))
