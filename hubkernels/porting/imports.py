"""Makes a package's imports of itself relative, since the client imports it under a name of its own."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator, Mapping
from importlib.util import decode_source
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name

from hubkernels.interface.imports import top_level_names
from hubkernels.interface.syntax import parse

Name = tuple[str, ...]  # A module's dotted name within the kernel. The kernel itself is ().
Homes = Mapping[str, Name]  # Where each top-level module of the wheel lies in the kernel.

_IMPORTS_BY_NAME = ("import_module", "__import__")
_READS_METADATA = ("version", "metadata", "distribution", "get_distribution")
_FOLLOWS_PACKAGE = re.compile(r"\b__(name|package)__\b")
# These find a package by its name too, in sys.modules, on the path or among pip's records.
_FINDS_BY_NAME = re.compile(
    r"find_spec|find_loader|files|version|metadata|distribution|get_distribution|get_data|resource_\w+"
    r"|(read|open)_(text|binary)|initialize_config_module"
)


def with_relative_imports(source: bytes, path: str, homes: Homes) -> bytes:
    """Every line keeps its number. `path` is the file's place in the kernel."""
    package = PurePosixPath(path).parent.parts
    statements = [each for each in ast.walk(parse(source)) if isinstance(each, ast.Import | ast.ImportFrom)]
    imports = [each for each in statements if any(top in homes for top in top_level_names(each))]
    if not imports:
        return source
    # The parser counts columns in UTF-8, whatever the file's own encoding is.
    text = decode_source(source).encode()
    starts = [0, *(found.end() for found in re.finditer(b"\n", text))]
    for statement in sorted(imports, key=lambda each: (each.lineno, each.col_offset), reverse=True):
        start = starts[statement.lineno - 1] + statement.col_offset
        end = starts[(statement.end_lineno or 0) - 1] + (statement.end_col_offset or 0)
        rewritten = _rewritten(statement, text[start:end].decode(), package, homes)
        text = text[:start] + rewritten.encode() + text[end:]
    encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
    return text.decode().encode(encoding)


def _rewritten(statement: ast.Import | ast.ImportFrom, old: str, package: Name, homes: Homes) -> str:
    if isinstance(statement, ast.ImportFrom):
        head = re.split(r"\bimport\b", old, maxsplit=1)[0]
        new, rest = f"from {_relative(str(statement.module), package, homes)} ", old[len(head) :]
    else:
        head, rest = old, ""
        new = "; ".join(_plain_import(alias, package, homes) for alias in statement.names)
    return new.replace(" ", " " + "\\\n" * head.count("\n"), 1) + rest


def _plain_import(alias: ast.alias, package: Name, homes: Homes) -> str:
    """Python has no relative form of `import`. So this imports the module's name, and looks that up.

    `from . import name` would not do, because it prefers any attribute of that name to the module.
    """
    top, *below = alias.name.split(".")
    if top not in homes:
        return f"import {ast.unparse(alias)}"
    bound = alias.asname or top

    def name_of(module: str) -> str:
        return f"from {_relative(module, package, homes)} import __name__ as {bound}"

    steps = [name_of(alias.name), name_of(top)] if below else [name_of(top)]
    steps.append(f'{bound} = __import__("sys").modules[{bound}]')
    if alias.asname and below:  # Python then follows the attributes, or else takes the submodule.
        parent, _, last = alias.name.rpartition(".")
        steps[1:] = [f"from {_relative(parent, package, homes)} import {last} as {bound}"]
    return "; ".join(steps)


def _relative(module: str, package: Name, homes: Homes) -> str:
    top, *below = module.split(".")
    return "." * (len(package) + 1) + ".".join([*homes[top], *below])


def lookups_by_name(source: bytes, homes: Homes, distribution: str) -> Iterator[int]:
    """The lines that may look for the package by a name in a string, which no rewriting can follow."""
    for node in ast.walk(parse(source)):
        match node:
            case ast.Call(ast.Name(called) | ast.Attribute(attr=called), [name, *_]):
                if _may_find_own(called, name, homes, distribution):
                    yield node.lineno
            case ast.Subscript(ast.Attribute(attr="modules"), name) if _may_be_own(name, homes, False):
                yield node.lineno


def _may_find_own(called: str, name: ast.expr, homes: Homes, distribution: str) -> bool:
    if called in _IMPORTS_BY_NAME:
        return _may_be_own(name, homes, True)
    if called in _READS_METADATA:  # pip has no record of a kernel, under any name.
        text = ast.unparse(name)
        if _FOLLOWS_PACKAGE.search(text) or canonicalize_name(text.strip("'")) == canonicalize_name(
            distribution
        ):
            return True
    return bool(_FINDS_BY_NAME.fullmatch(called)) and _may_be_own(name, homes, False)


def _may_be_own(name: ast.expr, homes: Homes, if_unknown: bool) -> bool:
    """Judged by the text that the name starts with. One that is made from `__name__` follows the package."""
    match name:
        case ast.Constant(str(text)):
            return text.partition(".")[0].replace("-", "_") in homes
        case ast.JoinedStr([ast.Constant(str(text)), *_]) | ast.BinOp(ast.Constant(str(text))) if "." in text:
            return text.partition(".")[0] in homes
    return if_unknown and not _FOLLOWS_PACKAGE.search(ast.unparse(name))
