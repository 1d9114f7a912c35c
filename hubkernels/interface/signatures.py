"""What a call takes: of a function, of a `functools.partial`, and of a torch operator."""

import ast
import inspect
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import griffe

from hubkernels.interface.model import Parameter
from hubkernels.interface.namespaces import FunctionNode, Namespaces, Scope, last_name
from hubkernels.interface.values import plain_spelling, spelling

Parameters = tuple[Parameter, ...]

_KINDS = {
    griffe.ParameterKind.positional_only: inspect.Parameter.POSITIONAL_ONLY,
    griffe.ParameterKind.positional_or_keyword: inspect.Parameter.POSITIONAL_OR_KEYWORD,
    griffe.ParameterKind.var_positional: inspect.Parameter.VAR_POSITIONAL,
    griffe.ParameterKind.keyword_only: inspect.Parameter.KEYWORD_ONLY,
    griffe.ParameterKind.var_keyword: inspect.Parameter.VAR_KEYWORD,
}
_VARIADIC = (griffe.ParameterKind.var_positional, griffe.ParameterKind.var_keyword)
# They tell an int from a float. Most do so in the dtype of their result.
_TELL_TYPES = ("full", "tensor", "as_tensor", "asarray", "scalar_tensor", "arange", "range", "isinstance")
# One argument of a schema, such as `Tensor(a!) out` or `int[2] stride=[1, 1]`, and what ends it.
_SCHEMA_ARGUMENT = re.compile(r"""((?:"[^"]*"|'[^']*'|\([^()]*\)|\[[^\[\]]*\]|[^,()\[\]"'])*)([,)])""")


def parameters_of(
    names: Namespaces, scope: Scope, function: FunctionNode | ast.Lambda, skipped: int = 0
) -> Parameters:
    """Of a function in the body of `scope`. `skipped` leaves out a method's `self`."""
    arguments = function.args
    calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
    typed = [call for call in calls if last_name(call.func) in _TELL_TYPES]
    typed_names = {node.id for call in typed for node in ast.walk(call) if isinstance(node, ast.Name)}
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults]
    found = []
    for each, default in zip(
        positional + arguments.kwonlyargs, defaults + arguments.kw_defaults, strict=True
    ):
        position = positional.index(each) if each in positional else None
        text = spelling(names, scope, default) if default else None
        by_name = each not in arguments.posonlyargs
        found.append(Parameter(each.arg, position, by_name, not default, text, each.arg in typed_names))
    for mark, is_there in (("*", arguments.vararg), ("**", arguments.kwarg)):
        if is_there:
            found.append(Parameter(mark, None, by_name=False, required=False))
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


class _Verbatim(str):
    """Source text, which `inspect` then prints without quotes."""

    def __repr__(self) -> str:
        return str(self)


def written_signature(function: griffe.Function) -> str:
    def text(expression: object) -> object:
        return inspect.Parameter.empty if expression is None else _Verbatim(expression)

    parameters = []
    for each in function.parameters:
        kind = _KINDS[each.kind or griffe.ParameterKind.positional_or_keyword]
        default = None if each.kind in _VARIADIC else each.default
        parameters.append(
            inspect.Parameter(each.name, kind, default=text(default), annotation=text(each.annotation))
        )
    return str(inspect.Signature(parameters, return_annotation=text(function.returns)))
