"""A C++ call of each generated operator of the bridge, and arguments that tell its parameters apart."""

from dataclasses import dataclass
from functools import cache

import torch

from hubkernels.bridge.operators import Operator, cpp_type, operators


@dataclass(frozen=True)
class Call:
    operator: Operator
    owner: str  # "at::", "torch::", or "" for a method.
    is_unpacked: bool = False  # It has four arguments in the place of TensorOptions.

    @property
    def parameters(self):
        operator = self.operator
        return operator.in_schema if self.is_unpacked else [*operator.outputs, *operator.inputs]

    def __str__(self):
        words = {}
        for position, parameter in enumerate(self.parameters):
            kind = cpp_type(parameter.type).removeprefix("const ").removesuffix("&")
            words[parameter.name] = f"a.at<{kind}>({position})"
        owner = self.owner or f"{words.pop('self')}."
        return f"{owner}{self.operator.cpp_name}({', '.join(words.values())})"


@cache
def all_calls():
    calls = []
    for operator in operators():
        owners = [{"f": "at::", "m": ""}[form] for form in operator.forms]
        calls += [Call(operator, owner) for owner in owners]
        if operator.has_options:
            calls += [Call(operator, owner, is_unpacked=True) for owner in owners]
            calls += [Call(operator, "torch::")] * ("f" in operator.forms)
    return calls


def calls_source():
    lines = []
    for number, call in enumerate(all_calls()):
        steps = f"return to_python({call});" if call.operator.results else f"{call}; return Object::none();"
        lines.append(f"static Object call_{number}(Arguments& a) {{ {steps} }}\n")
    names = ", ".join(f"call_{number}" for number in range(len(lines)))
    return f"{''.join(lines)}static Object (*const calls[])(Arguments&) = {{{names}}};\n"


OPTIONS = {"dtype": torch.int16, "layout": torch.strided, "device": torch.device("meta"), "pin_memory": False}


def sample(kind, number):
    """A value of a type in the table. Another `number` gives another value, where the type has enough."""
    kind = kind.removesuffix("&").removesuffix("?")
    if kind.startswith("bool["):
        return [(number + position) % 2 == 0 for position in range(int(kind[5]))]
    if kind.endswith("[]"):
        return [sample(kind[:-2], number), sample(kind[:-2], number + 50)]
    if kind == "Tensor":
        return torch.empty(1)
    if kind == "Generator":
        return torch.Generator().manual_seed(number)
    return {
        "int": number + 2,
        "float": number + 0.5,
        "bool": number % 2 == 0,
        "str": f"text {number}",
        "Scalar": [number + 2, number + 0.25, number + 1j][number % 3],
        "ScalarType": [torch.float64, torch.int8][number % 2],
        "Layout": torch.strided,
        "Device": torch.device("meta"),
        "MemoryFormat": torch.channels_last,
        "TensorOptions": OPTIONS,
    }[kind]
