"""A function's syntax tree, and a new function from a changed tree."""

from __future__ import annotations
import __future__

import ast
import bisect
import copy
import dis
import gc
import inspect
from functools import cache, update_wrapper
from types import CellType, CodeType, FunctionType
from typing import Any

# Which of these the compiler emits depends on the imports of the whole file.
_FILLERS = {"EXTENDED_ARG", "NOP", "PUSH_NULL"}


@cache
def definition_of(code: CodeType) -> ast.FunctionDef | None:
    """None if there is no source, or it is not what is running, as after an edit. The tree is shared."""
    try:
        lines, first_line = inspect.getsourcelines(code)
        if lines[0][0].isspace():  # Dedenting would also change strings of several lines.
            block: Any = ast.parse("".join(["if True:\n", *lines])).body[0]
            definition, offset = block.body[0], first_line - 2
        else:
            definition, offset = ast.parse("".join(lines)).body[0], first_line - 1
        if not isinstance(definition, ast.FunctionDef):
            return None
        ast.increment_lineno(definition, offset)
        recompiled = _compile(definition, code, ())
    except (OSError, SyntaxError, IndexError):
        return None
    return definition if _instructions(recompiled) == _instructions(code) else None


def parsed(text: str, line: int) -> Any:
    """Statements that tracebacks show at that line of the model's file."""
    statements = ast.parse(text).body
    for node in [each for statement in statements for each in ast.walk(statement)]:
        ast.copy_location(node, ast.Pass(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0))
    return statements


def function_from(definition: ast.FunctionDef, model: FunctionType, **constants: Any) -> FunctionType:
    """It shares the globals, the closure and the defaults of `model`, and can also name `constants`."""
    code = _compile(definition, model.__code__, tuple(constants))
    cells = {model.__code__.co_freevars[place]: each for place, each in enumerate(model.__closure__ or ())}
    cells |= {name: CellType(value) for name, value in constants.items()}
    return _copy_function(model, code, tuple(cells[name] for name in code.co_freevars))


def innermost(decorated: FunctionType) -> FunctionType:
    """The function inside the decorators."""
    inner = vars(decorated).get("__wrapped__")
    return innermost(inner) if type(inner) is FunctionType else decorated


def with_innermost(decorated: FunctionType, function: FunctionType) -> FunctionType | None:
    """The same decorators around another function. None if one keeps its function where we cannot see."""
    if decorated is innermost(decorated):
        return function
    inner = vars(decorated)["__wrapped__"]
    replacement = with_innermost(inner, function)
    cells = list(decorated.__closure__ or ())
    places = [place for place, cell in enumerate(cells) if id(inner) in map(id, gc.get_referents(cell))]
    if replacement is None or not places:
        return None
    for place in places:
        cells[place] = CellType(replacement)
    return _copy_function(decorated, decorated.__code__, tuple(cells))


def _copy_function(model: FunctionType, code: CodeType, cells: tuple[CellType, ...]) -> FunctionType:
    function = FunctionType(code, model.__globals__, model.__name__, model.__defaults__, cells)
    function.__kwdefaults__ = model.__kwdefaults__
    update_wrapper(function, model)
    return function


def _compile(definition: ast.FunctionDef, model: CodeType, constants: tuple[str, ...]) -> CodeType:
    """Compiles it inside a function that is never called, whose parameters stand for its closure."""
    inner = copy.copy(definition)
    inner.name = "_inner"  # Under its own name it would hide a global of that name.
    module: Any = ast.parse(f"def outer({', '.join((*model.co_freevars, *constants))}): pass")
    module.body[0].body = [inner]
    flags = model.co_flags & __future__.annotations.compiler_flag
    code = compile(module, model.co_filename, "exec", flags, dont_inherit=True)
    for name in ("outer", "_inner"):
        code = next(each for each in code.co_consts if isinstance(each, CodeType) and each.co_name == name)
    return code.replace(co_name=model.co_name)


def _instructions(code: CodeType) -> list[tuple[str, Any]]:
    """The bytecode, less what depends on where the function was compiled."""
    kept = [each for each in dis.get_instructions(code) if each.opname not in _FILLERS]
    offsets = [each.offset for each in kept]
    instructions = []
    for each in kept:
        argument = each.argval
        if each.opcode in dis.hasjrel or each.opcode in dis.hasjabs:
            argument = bisect.bisect_left(offsets, argument)
        elif isinstance(argument, CodeType):
            argument = _instructions(argument)
        elif isinstance(argument, str) and ".<locals>." in argument:
            argument = argument.rpartition(".")[2]
        instructions.append((each.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument))
    return instructions
