"""Parses other people's Python, and tells when each part of a file runs."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

_IMPORT_ERROR = re.compile(r"\b(ImportError|ModuleNotFoundError|(Base)?Exception)\b")
_BRANCHES = (ast.If, ast.For, ast.While, ast.Match, ast.ExceptHandler)
_MAY_NOT_RUN = (*_BRANCHES, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


@dataclass(frozen=True)
class Timing:
    at_start: bool = True  # It runs whenever its file is imported.
    is_guarded: bool = False  # It never runs, or the file goes on if it fails.
    is_fallback: bool = False  # Whether it runs depends on how a guarded part has fared.


GUARDED = Timing(at_start=False, is_guarded=True)


def parse_or_raise(source: bytes, **options: Any) -> ast.Module:
    """Raises SyntaxError, or before Python 3.12 ValueError for a null byte."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About the escapes in somebody else's strings.
        tree: ast.Module = ast.parse(source, **options)
    return tree


def parse(source: bytes) -> ast.Module:
    """A file that Python cannot read counts as empty. It cannot be imported either, and `check` names it."""
    with suppress(SyntaxError, ValueError):
        return parse_or_raise(source)
    return ast.Module([], [])


def timed_nodes(body: Sequence[ast.AST], *, is_script: bool = False) -> Iterator[tuple[ast.AST, Timing]]:
    """Every node of statements that run at the start, in the order of the file."""
    waiting = [(node, Timing()) for node in reversed(body)]
    while waiting:
        node, timing = waiting.pop()
        yield node, timing
        inner = replace(timing, at_start=False) if isinstance(node, _MAY_NOT_RUN) else timing
        children = dict.fromkeys(ast.iter_child_nodes(node), inner)
        match node:
            case ast.If(test, block) if never_on_import(test):
                is_main = is_script and isinstance(test, ast.Compare)
                children |= dict.fromkeys(block, timing if is_main else GUARDED)
            case ast.Try(block, handlers, orelse) if any(map(_survives_import_error, handlers)):
                fallback = replace(timing, at_start=False, is_fallback=True)
                children |= dict.fromkeys(block, GUARDED) | dict.fromkeys([*handlers, *orelse], fallback)
            case ast.With(items, block) if any(_IMPORT_ERROR.search(ast.unparse(each)) for each in items):
                children |= dict.fromkeys(block, GUARDED)  # As under `suppress(ImportError)`.
        waiting += reversed(children.items())


def last_name(node: ast.expr) -> str:
    """Of a decorator or a type, such as "jit" for `triton.jit(debug=True)`."""
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def never_on_import(test: ast.expr) -> bool:
    """Whether a condition holds only for a type checker or a script."""
    match test:
        case ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"):
            return True
        case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
            return True
    return False


def _survives_import_error(handler: ast.ExceptHandler) -> bool:
    catches = not handler.type or _IMPORT_ERROR.search(ast.unparse(handler.type))
    return bool(catches) and not re.match(r"raise\b|(sys\.)?exit\(", ast.unparse(handler.body[-1]))
