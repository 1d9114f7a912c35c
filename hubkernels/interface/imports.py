"""The imports that a module cannot do without."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

from hubkernels.interface.syntax import last_name, parse, timed_nodes

NeededImports = dict[ast.Import | ast.ImportFrom, bool]  # Each with whether it runs at its module's start.

_LOADS_BY_NAME = ("import_module", "__import__", "spec_from_file_location", "run_path")


def top_level_names(node: ast.AST) -> list[str]:
    """The packages that an absolute import names. Any other node names none."""
    match node:
        case ast.Import(aliases):
            return [alias.name.partition(".")[0] for alias in aliases]
        case ast.ImportFrom(str(module), level=0):
            return [module.partition(".")[0]]
    return []


def needed_imports(tree: ast.Module) -> NeededImports:
    return {
        node: timing.at_start
        for node, timing in timed_nodes(tree.body)
        if isinstance(node, ast.Import | ast.ImportFrom) and not timing.is_guarded
    }


def needed_files(file: Path, source: bytes, site: Path | None = None) -> Iterator[Path]:
    """The paths that the module's imports can mean, existing or not. Absolute imports start at `site`."""
    for level, name in _imported_names(parse(source)):
        if start := file.joinpath(*[".."] * level) if level else site:
            path = os.path.normpath(start.joinpath(*name.split(".")))
            yield from (Path(f"{path}.py"), Path(path, "__init__.py"))


def _imported_names(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """Each dotted name with its level. In a module that needs `importlib`, any text may be such a name."""
    for node in needed_imports(tree):
        level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
        yield from ((level, name) for name in (module, *(f"{module}.{each.name}" for each in node.names)))
    needed = (node for node, timing in timed_nodes(tree.body) if not timing.is_guarded)
    if any(isinstance(node, ast.Call) and last_name(node) in _LOADS_BY_NAME for node in needed):
        for text in (str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant)):
            if found := re.fullmatch(r"(\.*)([\w./]+?)(\.py)?", text):
                yield from ((level, found[2].replace("/", ".")) for level in (0, len(found[1]) or 1))
