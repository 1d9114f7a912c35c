"""What a call takes: of a function, of a `functools.partial`, and of a torch operator."""

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import griffe
from griffe import ParameterKind

from hubkernels.interface.model import Parameter
from hubkernels.interface.namespaces import FunctionNode, Namespaces, Scope
from hubkernels.interface.syntax import last_name
from hubkernels.interface.values import plain_spelling, spelling

Parameters = tuple[Parameter, ...]

_VARIADIC = {ParameterKind.var_positional: "*", ParameterKind.var_keyword: "**"}
# They tell an int from a float. Most do so in the dtype of their result.
_TELL_TYPES = ("full", "tensor", "as_tensor", "asarray", "scalar_tensor", "arange", "range", "isinstance")
# One argument of a schema, such as `Tensor(a!) out` or `int[2] stride=[1, 1]`, and what ends it.
_SCHEMA_ARGUMENT = re.compile(r"""((?:"[^"]*"|'[^']*'|\([^()]*\)|\[[^\[\]]*\]|[^,()\[\]"'])*)([,)])""")


def parameters_of(
    names: Namespaces, scope: Scope, function: FunctionNode | ast.Lambda, skipped: int = 0
) -> Parameters:
    """Of a function in the body of `scope`. `skipped` leaves out a method's `self`."""
    calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
    typed = [call for call in calls if last_name(call.func) in _TELL_TYPES]
    typed_names = {node.id for call in typed for node in ast.walk(call) if isinstance(node, ast.Name)}
    found = []
    for place, (name, _, kind, default) in enumerate(griffe.get_parameters(function.args)):
        if kind in _VARIADIC:
            found.append(Parameter(_VARIADIC[kind], None, by_name=False, required=False))
            continue
        position = None if kind is ParameterKind.keyword_only else place
        text = spelling(names, scope, default) if isinstance(default, ast.expr) else None
        by_name = kind is not ParameterKind.positional_only
        found.append(Parameter(name, position, by_name, not default, text, name in typed_names))
    return with_arguments(found, skipped, {})


def with_arguments(parameters: Sequence[Parameter], count: int, keywords: Mapping[str, str]) -> Parameters:
    """What is left to pass after `functools.partial` with `count` positional arguments and these keywords."""
    left, is_positional = [], True
    for each in parameters:
        if each.position is not None and each.position < count:
            continue
        if each.name in keywords:
            each, is_positional = replace(each, required=False, default=keywords[each.name]), False
        position = each.position - count if each.position is not None and is_positional else None
        left.append(replace(each, position=position))
    others = sorted(keywords.keys() - {each.name for each in parameters})
    return (*left, *(Parameter(name, None, True, False, keywords[name]) for name in others))


def schema_parameters(schema: str) -> Parameters | None:
    """Of a schema such as "(Tensor x, *, float eps=1e-5) -> Tensor". None if it is malformed."""
    found: list[Parameter] = []
    is_positional, start = True, 1
    while match := _SCHEMA_ARGUMENT.match(schema, start):
        declaration, _, default = match[1].partition("=")
        name = "".join(declaration.split()[-1:])
        if name == "*":
            is_positional = False
        elif name:
            with suppress(SyntaxError, ValueError):
                default = plain_spelling(ast.parse(default.strip(), mode="eval").body)
            position = len(found) if is_positional else None
            found.append(Parameter(name.lstrip("&*"), position, True, not default, default or None))
        if match[2] == ")":
            return tuple(found)
        start = match.end()
    return None


def written_signature(function: griffe.Function) -> str:
    # griffe leaves out the `self` of a function that is in a class, so this one is in none, and has no name.
    return griffe.Function("", parameters=function.parameters, returns=function.returns).signature()
