"""The lines of a C++ file that make its binary depend on the toolkit that compiles it.

What cannot be evaluated counts as depending on the toolkit, so a mistake costs a build and never a code path.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

from hubkernels.targets.matrix import LIBRARIES
from hubkernels.targets.version import Version

_COMMENT_OR_STRING = re.compile(r"""(//(?:\\\n|[^\n])*|/\*.*?\*/)|'\\?"'|"(?:\\.|[^"\\\n])*\"""", re.DOTALL)
_LOGICAL_LINE = re.compile(r"(?:\\\n|[^\n])*\n?")
_CONDITION = re.compile(r"\s*#\s*(?:if|elif|define\s+\w+(?=\s))\b(.*)", re.DOTALL)

_VALUES: dict[str, Callable[[Version], int]] = {
    "CUDA_VERSION": lambda toolkit: toolkit.major * 1000 + toolkit.minor * 10,
    "CUDART_VERSION": lambda toolkit: toolkit.major * 1000 + toolkit.minor * 10,
    "__CUDACC_VER_MAJOR__": lambda toolkit: toolkit.major,
    "__CUDACC_VER_MINOR__": lambda toolkit: toolkit.minor,
}
_KNOWN = re.compile(rf"\b(?:{'|'.join(_VALUES)})\b")
_IS_DEFINED = re.compile(rf"\b(?:defined\s*\(?|ifn?def)\s*{_KNOWN.pattern}")
# These also follow the toolkit, in ways that we keep no table of.
_UNKNOWN = re.compile(
    r"\b(?:__CUDACC_VER_BUILD__|__CUDA(?:RT)?_API_VER\w*|__CUDA_ARCH_(?:FAMILY_)?SPECIFIC__|__CUDA_FP[46]_\w+"
    r"|__CUDACC_DEVICE_ATOMIC_BUILTINS__|_CCCL_\w+|__cccl_\w+"
    r"|(?:CUB|CCCL|THRUST|_LIBCUDACXX|CUBLAS|CUFFT|CURAND|CUSOLVER|CUSPARSE)_(?:[A-Z]+_)*VER(?:SION|_[A-Z]+))\b"
    r"|__has_include\s*\(\s*[<\"](?:cu|nv|thrust|cooperative_groups)"
)
# A type such as curandState or cublasStatus_t needs no library.
_LIBRARY_USE = re.compile(
    rf"\b(?!curandState)(?:(?:{LIBRARIES})[A-Z]\w*(?<!_t)|getCurrentCUDABlas\w*Handle)(?=\s*\()"
    rf"|\blib(?:{LIBRARIES})\w*\.so"
)
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def library_uses(text: str) -> dict[int, str]:
    """By line, the names that it uses of libraries such as cuBLAS, which belong to one major version."""
    if not _LIBRARY_USE.search(text):
        return {}
    return {number: found[0] for number, line in _lines(text) if (found := _LIBRARY_USE.search(line))}


def toolkit_tests(text: str, toolkit: Version) -> dict[int, str]:
    """By line, the outcome of each use of the toolkit's version. Equal outcomes select the same code."""
    if not (_KNOWN.search(text) or _UNKNOWN.search(text)):
        return {}
    outcomes = {}
    for number, line in _lines(text):
        if _UNKNOWN.search(line):
            outcomes[number] = str(toolkit)
        elif _KNOWN.search(line):
            outcomes[number] = _outcome(line, toolkit)
    return outcomes


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """As the preprocessor reads them: continued lines are joined, and comments are gone."""

    def blank(found: re.Match[str]) -> str:
        return " " + "\\\n" * found[0].count("\n") if found[1] else found[0]

    number = 1
    for line in _LOGICAL_LINE.findall(_COMMENT_OR_STRING.sub(blank, text.replace("\r\n", "\n"))):
        yield number, line.replace("\\\n", "")
        number += line.count("\n")


def _outcome(line: str, toolkit: Version) -> str:
    line = _IS_DEFINED.sub(lambda found: _KNOWN.sub("A_VERSION", found[0]), line)
    line = _KNOWN.sub(lambda found: str(_VALUES[found[0]](toolkit)), line)
    condition = _CONDITION.match(line)
    if not condition:
        return line
    # Python's ~ binds as tightly as C's !, and its `not` does not.
    python = re.sub(r"!(?!=)|\bnot\b", "~", condition[1]).replace("&&", " and ").replace("||", " or ")
    python = re.sub(r"\bdefined\s+(\w+)", r"defined(\1)", python)
    try:
        return line if "~" in condition[1] else str(_folded(ast.parse(python.strip(), mode="eval").body))
    except (SyntaxError, ValueError, ZeroDivisionError):
        return line


def _folded(node: ast.expr) -> int | str:
    """Its value, or else what remains of it once the parts that have a value are worked out."""
    match node:
        case ast.Constant(int(value)):
            return value
        case ast.UnaryOp(ast.Invert(), operand):
            inner = _folded(operand)
            return int(not inner) if isinstance(inner, int) else f"!({inner})"
        case ast.BoolOp(kind, operands):
            decisive = isinstance(kind, ast.Or)  # The truth value that settles the whole.
            parts = list(map(_folded, operands))
            if any(bool(part) == decisive for part in parts if isinstance(part, int)):
                return int(decisive)
            open_parts = [part for part in parts if isinstance(part, str)]
            return f"{type(kind).__name__}{open_parts}" if open_parts else int(not decisive)
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in _OPERATORS:
            first, second = _folded(left), _folded(right)
            if isinstance(first, int) and isinstance(second, int):
                return int(_OPERATORS[type(sign)](first, second))
            return f"({first}) {type(sign).__name__} ({second})"
    return ast.dump(node)
