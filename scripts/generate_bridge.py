"""Writes the bridge's wrappers of ATen's operators, from the schemas of the installed torch.

    python scripts/generate_bridge.py

bridge_operators.toml names the operators. torchgen, which wrote ATen's own headers, gives their C++
signatures. The bridge's tests prove that the schemas are the same in the torch that runs them.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import tomli
import torchgen
import yaml
from torchgen import local
from torchgen.api import cpp
from torchgen.api.types import Binding, CppSignature, CppSignatureGroup
from torchgen.model import Location, NativeFunction, TensorOptionsArguments, Variant

HERE = Path(__file__).parent
TARGET = HERE.parent / "hubkernels" / "bridge" / "include" / "hubkernels" / "generated"
SCHEMAS = Path(torchgen.__file__).parent / "packaged" / "ATen" / "native"
NOTICE = "// Written by scripts/generate_bridge.py from torch's schemas. Do not edit.\n"

# The C ABI passes none of these. A generator can only be left out.
IMPASSABLE = ("Dimname", "Storage", "Stream", "QScheme")

# With a Scalar, these methods are defined in the hand-written headers.
BY_HAND = """
add.Scalar add.Tensor add_.Scalar add_.Tensor sub.Scalar sub.Tensor sub_.Scalar sub_.Tensor clamp clamp_
clamp_max clamp_max_ clamp_min clamp_min_ div.Scalar_mode fill_.Scalar index_fill.int_Scalar
index_fill_.int_Scalar masked_fill.Scalar masked_fill_.Scalar new_full pow.Tensor_Scalar scatter.value
scatter_.value
"""
# With a Scalar, ATen defines these as the overload for two tensors, applied to a tensor of that number.
WITH_NUMBER = """
bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor div eq floor_divide fmod ge gt le lt
mul ne remainder
"""

SHORTCUTS = {
    "empty.memory_format": "if (is_plain_cuda(options, memory_format)) return empty_on_cuda(size, options); "
}


class Operator:
    """One overload, as a function in `at::` or as a method of Tensor."""

    def __init__(self, native: NativeFunction, *, method: bool) -> None:
        self.native, self.method = native, method
        self.schema = native.func
        with local.parametrize(
            use_const_ref_for_mutable_tensors=native.use_const_ref_for_mutable_tensors,
            use_ilistref_for_tensor_lists=False,
        ):
            signature: CppSignature = CppSignatureGroup.from_native_function(native, method=method).signature
            self.name = signature.name()
            self.parameters = list(signature.arguments())
            self.returns = tidy(cpp.returns_type(native.func.returns).cpp_type())

    @property
    def takes_scalar(self) -> bool:
        return any("at::Scalar " in f"{each.type} ".replace(">", " ") for each in self.parameters)

    @property
    def is_by_hand(self) -> bool:
        return str(self.schema.name) in BY_HAND.split()

    @property
    def is_with_number(self) -> bool:
        types = [str(argument.type) for argument in self.schema.schema_order_arguments()]
        return types == ["Tensor", "Scalar"] and self.schema.name.name.base in WITH_NUMBER.split()

    @property
    def is_callable(self) -> bool:
        text = str(self.schema)
        if any(word in text for word in IMPASSABLE) or "Generator? generator," in text.replace(")", ","):
            return False
        return not self.takes_scalar or self.is_by_hand or self.is_with_number

    def head(self, *, owner: str = "") -> str:
        """With an owner, the head of a method's definition outside its class."""
        parameters = ", ".join(declaration(each, default=not owner) for each in self.parameters)
        return f"{self.returns} {owner}{self.name}({parameters}){' const' if self.method else ''}"

    def boxed_arguments(self) -> Iterator[str]:
        options = self.schema.arguments.tensor_options
        for argument in self.schema.schema_order_arguments():
            name = argument.name
            if options and name == "dtype":
                yield "box_dtype(options)"
            elif options and name in ("layout", "device", "pin_memory"):
                yield f"box(options.{name.replace('pin_', 'pinned_')}_opt())"
            else:
                yield "box(*this)" if self.method and name == "self" else f"box({name})"

    def body(self) -> str:
        """Calls the dispatcher."""
        name = self.schema.name
        arguments = ", ".join(self.boxed_arguments())
        call = f'Call("aten::{name.name}", "{name.overload_name}", {{{arguments}}})'
        if self.returns.endswith("Tensor&"):
            written = [each.name for each in self.schema.arguments.out] or ["self"]
            result = "const_cast<Tensor&>(*this)" if self.method else written[0]
            steps = f"{call}.result<Tensor>(); return {result};"
        elif self.returns.startswith("std::tuple"):
            steps = f"return {call}.results{self.returns.removeprefix('std::tuple')}();"
        else:
            steps = f"return {call}.result<{self.returns}>();"
        steps = SHORTCUTS.get(str(name), "") + steps
        if self.is_factory and "memory_format" in arguments:
            # This can raise an error, so it comes before any argument is boxed.
            steps = f"memory_format = memory_format_of(options, memory_format); {steps}"
        return f"using namespace hubkernels; {steps}"

    def forward_to_method(self) -> str:
        others = ", ".join(each.name for each in self.parameters if each.name != "self")
        return f"return self.{self.name}({others});"

    def forward_to_at(self) -> str:
        names = ", ".join(each.name for each in self.parameters)
        names = names.replace("options", "options.requires_grad(std::nullopt)")
        return f"NoGradGuard off; return hubkernels::as_variable(at::{self.name}({names}), options);"

    @property
    def is_factory(self) -> bool:
        return any(isinstance(each.argument, TensorOptionsArguments) for each in self.parameters)


def tidy(code: str) -> str:
    code = code.replace("c10::string_view", "std::string_view")
    for long, short in (("::std::", "std::"), ("at::", ""), ("c10::", ""), (" &", "&"), (",", ", ")):
        code = code.replace(long, short)
    return code


def declaration(parameter: Binding, *, default: bool) -> str:
    kind = tidy(parameter.type).replace("std::optional<Generator>", "std::nullopt_t")
    if default and parameter.default is not None:
        return f"{kind} {parameter.name} = {tidy(parameter.default)}"
    return f"{kind} {parameter.name}"


def chosen_operators() -> list[Operator]:
    groups = tomli.loads((HERE / "bridge_operators.toml").read_text())
    names = set(" ".join(groups.values()).split())
    tags = {entry["tag"] for entry in yaml.safe_load((SCHEMAS / "tags.yaml").read_text())}

    operators = []
    for entry in yaml.load((SCHEMAS / "native_functions.yaml").read_text(), yaml.CSafeLoader):
        base = entry["func"].split("(")[0].split(".")[0]
        if base not in names and f"{base}_out" not in names:
            continue
        native, _ = NativeFunction.from_yaml(entry, Location("native_functions.yaml", 0), tags)
        for variant in native.variants:
            operator = Operator(native, method=variant is Variant.method)
            if operator.name in names and operator.is_callable:
                operators.append(operator)

    if unknown := names - {operator.name for operator in operators}:
        sys.exit(f"The C ABI can call no overload of: {', '.join(sorted(unknown))}")
    return sorted(operators, key=lambda operator: (operator.name, str(operator.schema.name)))


def in_namespace(name: str, lines: list[str]) -> str:
    return "\n".join([f"\nnamespace {name} {{", "inline namespace bridged {", *lines, "}", "}", ""])


def headers() -> dict[str, str]:
    methods, scalar_methods, functions, factories = [], [], [], []
    for operator in chosen_operators():
        if operator.method and operator.takes_scalar:
            methods.append(f"{operator.head()};")
            if operator.is_with_number:
                in_place = operator.name.endswith("_")
                helper, pointer = ("with_number_", "BinaryInPlace") if in_place else ("with_number", "Binary")
                call = f"{helper}(*this, other, hubkernels::{pointer}(&Tensor::{operator.name}))"
                head = operator.head(owner="Tensor::")
                scalar_methods.append(f"inline {head} {{ return hubkernels::{call}; }}")
        elif operator.method:
            methods.append(f"{operator.head()} {{ {operator.body()} }}")
        else:
            has_method = Variant.method in operator.native.variants
            body = operator.forward_to_method() if has_method else operator.body()
            functions.append(f"inline {operator.head()} {{ {body} }}")
            if operator.is_factory:
                factories.append(f"inline {operator.head()} {{ {operator.forward_to_at()} }}")

    return {
        "methods.h": f"{NOTICE}// This is a part of the class Tensor.\n\n" + "\n".join(methods) + "\n",
        "scalar_methods.h": f"{NOTICE}#pragma once\n\n#include <hubkernels/numbers.h>\n"
        + in_namespace("at", scalar_methods).replace("inline namespace bridged", 'extern "C++"'),
        "functions.h": f"{NOTICE}#pragma once\n\n#include <hubkernels/tensor.h>\n"
        + in_namespace("at", functions)
        + "\nnamespace torch {\nusing namespace at;\n}\n"
        + in_namespace("torch", factories),
    }


if __name__ == "__main__":
    for file, text in headers().items():
        (TARGET / file).write_text(text)
