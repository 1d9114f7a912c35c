"""The C++ functions and methods for ATen's operators, from the table in operators.txt."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

TABLE = Path(__file__).parent / "operators.txt"

_LINE = re.compile(r"(\w+) (\w+) (\w+)\.?(\w*)\((.*?)(?:; (.*))?\) ->(.*)")
_TYPES = {
    "int": "int64_t",
    "float": "double",
    "str": "std::string_view",
    "int[]": "IntArrayRef",
    "int[]?": "OptionalIntArrayRef",
    "Tensor[]": "TensorList",
    "Tensor?[]": "const List<std::optional<Tensor>>&",
    "Tensor": "const Tensor&",
    "Tensor?": "const std::optional<Tensor>&",
    "Scalar": "const Scalar&",
    "Scalar?": "const std::optional<Scalar>&",
}
# As in call.h. The letter of a type that may be None is in lower case.
_LETTERS = {
    **{"Tensor": "T", "Tensor&": "T", "Tensor[]": "U", "Tensor?[]": "u", "int": "I", "int[]": "J"},
    **{"float": "F", "float[]": "E", "bool": "B", "bool[2]": "2", "bool[3]": "3", "bool[4]": "4"},
    **{"ScalarType": "Y", "Layout": "L", "Device": "D", "MemoryFormat": "M"},
    **{"Scalar": "S", "Scalar[]": "R", "str": "X", "Generator": "G"},
}
_ROUTES = {"direct": "d", "pure": "p", "writes": "w", "python": "y"}
# A schema has these four where ATen's usual overload has TensorOptions. Each comes with its getter.
_OPTIONS = {
    "ScalarType? dtype": "hubkernels::dtype_of(options)",
    "Layout? layout": "options.layout_opt()",
    "Device? device": "options.device_opt()",
    "bool? pin_memory": "options.pinned_memory_opt()",
}
# What shortcuts.h tries first.
_SHORTCUTS = {
    "empty.memory_format": "if (auto made = hubkernels::try_empty({values})) return Tensor::adopt(made);",
    "full.": "if (auto made = hubkernels::try_full({values})) return Tensor::adopt(made);",
    "fill_.Scalar": "if (hubkernels::try_fill({values})) return {result};",
}


@dataclass(frozen=True)
class Parameter:
    type: str  # As in the table.
    name: str
    default: str = ""
    is_keyword: bool = False

    @property
    def letter(self) -> str:
        return _LETTERS[self.type[:-1]].lower() if self.type.endswith("?") else _LETTERS[self.type]

    def declaration(self, *, with_default: bool) -> str:
        default = "{}" if self.default == "None" else self.default
        return f"{cpp_type(self.type)} {self.name}" + (f" = {default}" if default and with_default else "")


@dataclass(frozen=True)
class Operator:
    """One overload."""

    forms: str
    route: str
    name: str
    overload: str
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    results: tuple[str, ...]

    @property
    def cpp_name(self) -> str:
        return f"{self.name}_out" if self.outputs else self.name

    @property
    def has_options(self) -> bool:
        return any(each.type == "TensorOptions" for each in self.inputs)

    @property
    def in_schema(self) -> list[Parameter]:
        """The parameters in the order of the schema, with TensorOptions taken apart."""
        parameters = []
        for each in self.inputs:
            if each.type == "TensorOptions":
                parameters += [_parameter(text, is_keyword=True) for text in _OPTIONS]
            else:
                parameters.append(each)
        return [*parameters, *self.outputs]

    @property
    def returns(self) -> str:
        by_value = {"Tensor": "Tensor", "Tensor[]": "std::vector<Tensor>", "Scalar": "Scalar"}
        types = [by_value.get(each) or cpp_type(each) for each in self.results]
        return f"std::tuple<{', '.join(types)}>" if len(types) > 1 else "".join(types) or "void"


def cpp_type(kind: str) -> str:
    if kind in _TYPES:
        return _TYPES[kind]
    if kind.endswith("?"):
        return f"std::optional<{cpp_type(kind[:-1])}>"
    if kind.startswith("bool["):
        return f"std::array<bool, {kind[5:-1]}>"
    return {"float[]": "ArrayRef<double>", "Scalar[]": "ArrayRef<Scalar>"}.get(kind, kind)


def _parameter(text: str, *, is_keyword: bool) -> Parameter:
    kind, _, rest = text.partition(" ")
    name, _, default = rest.partition("=")
    return Parameter(kind, name, default, is_keyword)


@cache
def operators() -> list[Operator]:
    found = []
    for match in filter(None, map(_LINE.fullmatch, TABLE.read_text("utf-8").splitlines())):
        forms, route, name, overload, listed, written, results = match.groups("")
        positional, _, keywords = listed.partition("*")
        inputs = [_parameter(text, is_keyword=False) for text in _items(positional)]
        inputs += [_parameter(text, is_keyword=True) for text in _items(keywords)]
        outputs = tuple(_parameter(text, is_keyword=True) for text in _items(written))
        found.append(Operator(forms, route, name, overload, tuple(inputs), outputs, _items(results.strip())))
    return found


def _items(listed: str) -> tuple[str, ...]:
    return tuple(filter(None, listed.split(", ")))


def _head(
    operator: Operator, name: str, parameters: list[Parameter], *, method: bool, defaults: bool = True
) -> str:
    declared = [each for each in parameters if not (method and each.name == "self")]
    listed = ", ".join(each.declaration(with_default=defaults) for each in declared)
    head = f"{operator.returns} {name}({listed})" + " const" * method
    # Each kind of tuple costs dozens of instantiations, and these others are seldom used.
    if len(operator.results) > 1 or operator.outputs or name.startswith("_"):
        return f"HUBKERNELS_LAZY {head}"
    if method:
        return head
    return f"inline {head}" if "Tensor" in head else f"inline HUBKERNELS_TAGGED {head}"


def _call(operator: Operator, *, method: bool) -> str:
    """The statements that call the operator with the parameters of its schema."""
    parameters = operator.in_schema
    values = ["*this" if method and each.name == "self" else each.name for each in parameters]
    keywords = ["?" * (each.default == "None") + each.name for each in parameters if each.is_keyword]
    types = _ROUTES[operator.route] + "".join(each.letter for each in parameters)
    words = (types, f"aten::{operator.name}", operator.overload, *keywords)
    # A plain `&` would make the compiler look for an operator of that name, thousands of times.
    pointers = ["this" if value == "*this" else f"__builtin_addressof({value})" for value in values]
    arguments = ", ".join(['"' + "".join(f"{word}\\0" for word in words) + '"', *pointers])

    result = ""
    if "&" in operator.returns:
        written = [each.name for each in operator.outputs] or ["self"]
        result = "const_cast<Tensor&>(*this)" if method else ", ".join(written)
        result = f"{{{result}}}" if len(written) > 1 else result
        steps = f"hubkernels::run({len(written)}, {arguments}); return {result};"
    elif operator.results:
        steps = f"return hubkernels::call<{operator.returns}>({arguments});"
    else:
        steps = f"hubkernels::run(0, {arguments});"
    if shortcut := _SHORTCUTS.get(f"{operator.name}.{operator.overload}"):
        steps = f"{shortcut.format(values=', '.join(values), result=result)} {steps}"
    return steps


def _definitions(operator: Operator, *, method: bool) -> Iterator[str]:
    name, usual = operator.cpp_name, [*operator.outputs, *operator.inputs]
    if not operator.has_options:
        yield f"{_head(operator, name, usual, method=method)} {{ {_call(operator, method=method)} }}"
        return
    unpacked = _head(operator, name, operator.in_schema, method=method, defaults=False)
    yield f"{unpacked} {{ {_call(operator, method=method)} }}"
    spelled = {
        "options": ", ".join(_OPTIONS.values()),
        "memory_format": "hubkernels::memory_format_of(options, memory_format)",
    }
    values = [spelled.get(each.name, each.name) for each in usual if not (method and each.name == "self")]
    yield f"{_head(operator, name, usual, method=method)} {{ return {name}({', '.join(values)}); }}"


def _with_outputs_last(operator: Operator) -> str:
    head = _head(operator, f"{operator.cpp_name}f", operator.in_schema, method=False, defaults=False)
    return f"{head} {{ {_call(operator, method=False)} }}"


def _in_torch(operator: Operator) -> str:
    """A factory in `torch::` also honours `requires_grad`."""
    values = ", ".join(each.name for each in operator.inputs)
    made = f"at::{operator.name}({values.replace('options', 'options.requires_grad(std::nullopt)')})"
    head = _head(operator, operator.name, list(operator.inputs), method=False)
    return f"{head} {{ NoGradGuard off; return hubkernels::as_variable({made}, options); }}"


def _for_both_passes(definitions: list[str]) -> list[str]:
    """While nvcc compiles for the GPU, it needs only the declarations, which cost it next to nothing."""
    declarations = [re.sub(r"^(inline|HUBKERNELS_LAZY) | \{ .*", "", line) + ";" for line in definitions]
    return ["#ifdef __CUDA_ARCH__", *declarations, "#else", *definitions, "#endif"]


def _in_namespace(name: str, lines: list[str]) -> str:
    """Within `bridged`, so many functions would cost nvcc a second. Tags keep their symbols from torch's."""
    return "\n".join([f"namespace {name} {{", *lines, "}", ""])


def root_name(name: str) -> str:
    """ATen/ops/add.h has `add`, `add_` and `add_out`, and ATen/ops/and.h has `__and__` and `__iand__`."""
    return re.sub(r"^__i?(\w+)__$|(?:_functional|_)$", r"\1", name)


def operator_headers() -> dict[str, str]:
    functions = [each for each in operators() if "f" in each.forms]
    methods = [line for each in operators() if "m" in each.forms for line in _definitions(each, method=True)]
    in_at = [line for each in functions for line in _definitions(each, method=False)]
    in_torch = [_in_torch(each) for each in functions if each.has_options]
    texts = {
        "hubkernels/generated/methods.h": "\n".join([*_for_both_passes(methods), ""]),
        "hubkernels/generated/functions.h": "#pragma once\n#include <hubkernels/tensor.h>\n"
        + _in_namespace("at", _for_both_passes(in_at)),
        "hubkernels/generated/torch_factories.h": _in_namespace("torch", _for_both_passes(in_torch)),
    }

    # The `_outf` spellings are many and seldom used, so only an operator's own header has them.
    own: dict[str, list[str]] = {}
    for each in operators():
        lines = own.setdefault(root_name(each.name), [])
        if each.outputs:
            lines.append(_with_outputs_last(each))
    for name, lines in own.items():
        texts[f"ATen/ops/{name}.h"] = "#pragma once\n#include <hubkernels/aten.h>\n" + _in_namespace(
            "at", lines
        )
    return texts
