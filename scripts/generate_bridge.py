"""Writes hubkernels/bridge/operators.txt, the table of ATen's operators, from the installed torch.

    python scripts/generate_bridge.py

Run it under the release whose headers the bridge borrows. torchgen, which wrote ATen's own headers, gives the
C++ defaults. hubkernels/bridge/operators.py reads the table, so that a build needs no torch.
"""

import re
from pathlib import Path

import torchgen
from torchgen import local
from torchgen.api import cpp
from torchgen.gen import parse_native_yaml
from torchgen.model import Argument, NativeFunction, Return, SelfArgument, TensorOptionsArguments, Variant

TARGET = Path(__file__).parent.parent / "hubkernels" / "bridge" / "operators.txt"
SCHEMAS = Path(torchgen.__file__).parent / "packaged" / "ATen" / "native"
HEAD = """\
# ATen's operators. Written by scripts/generate_bridge.py: do not edit.
# A line is: forms, route, name.overload(arguments, *, keyword arguments; outputs) -> results
# The forms are f for a function and m for a method. call.h explains the routes.
"""

# The bridge has none of these types.
MISSING_TYPES = re.compile(r"\b(Storage|Stream|QScheme|SymBool|DeviceIndex)\b")
# Of the private operators, these serve only torch's tests, its compilers, or one backend.
INTERNAL = re.compile(
    r"_(test|fw|functional|make|nested|philox|cudnn|miopen|mkldnn|mps|nnpack|lstm_mps|thnn|slow|jagged|cufft)_"
    r"|_.*(_for_mps|_overrideable)|sym_"
)
# tensor.h reads these from the handle.
BY_HAND = """
contiguous dim get_device is_complex is_contiguous is_floating_point is_signed item numel size storage_offset
stride
"""
# Like factories and views, these can be repeated, and have schemas that will not change.
REPEATABLE = """
_unsafe_view _version clone copy_ is_conj is_inference is_leaf is_neg is_pinned is_set_to output_nr
promote_types result_type retains_grad type_as zero_
"""
BEYOND_THE_C_ABI = re.compile(r"\b(Scalar|Generator|str)\b|bool\[")


def route(native: NativeFunction) -> str:
    schema, name = native.func, str(native.func.name.name)
    is_repeatable = name in REPEATABLE.split() and not schema.is_out_fn()
    # The C ABI misreads results of several types.
    if BEYOND_THE_C_ABI.search(str(schema).partition("(")[2]) or len({r.type for r in schema.returns}) > 1:
        return "python"
    # A private operator's schema changes between releases, and only Python would notice.
    if name.startswith("_") and not is_repeatable:
        return "python"
    is_view = any(each.annotation and not each.is_write for each in schema.returns)
    if is_repeatable or is_view or schema.arguments.tensor_options:
        return "direct"
    return "writes" if any(each.is_write for each in schema.schema_order_arguments()) else "pure"


def type_of(native: NativeFunction, value: Argument | Return) -> str:
    kind = re.sub(r"(?<!bool)\[\d+\]", "[]", str(value.type).replace("SymInt", "int"))
    if kind in ("Tensor", "Tensor?") and value.is_write:
        if not native.use_const_ref_for_mutable_tensors and native.func.name.name.base != "requires_grad":
            return "Tensor&"
        return "Tensor" if isinstance(value, Argument) else "const Tensor&"
    return kind


def declaration(native: NativeFunction, argument: Argument | SelfArgument | TensorOptionsArguments) -> str:
    if isinstance(argument, SelfArgument):
        argument = argument.argument
    if isinstance(argument, TensorOptionsArguments):
        if all(each.default == "None" for each in argument.all()):
            return "TensorOptions options={}"
        return "TensorOptions options=kLong" if argument.dtype.default == "long" else "TensorOptions options"
    text = f"{type_of(native, argument)} {argument.name}"
    if argument.default is None or argument.name in native.cpp_no_default_args:
        return text
    default = cpp.default_expr(argument.default, argument.type, symint=False)
    return f"{text}={re.sub('^(at|c10)::', '', default).replace('::std::nullopt', 'None')}"


def line(native: NativeFunction) -> str:
    arguments = native.func.arguments
    with local.parametrize(use_const_ref_for_mutable_tensors=False, use_ilistref_for_tensor_lists=False):
        positional, keywords, outputs = (
            [declaration(native, each) for each in group]
            for group in (arguments.positional, arguments.kwarg_only, arguments.out)
        )
    listed = ", ".join([*positional, "*", *keywords] if keywords else positional)
    if outputs:
        listed += f"; {', '.join(outputs)}"
    forms = "f" * (Variant.function in native.variants) + "m" * (Variant.method in native.variants)
    results = ", ".join(type_of(native, each) for each in native.func.returns)
    return f"{forms} {route(native)} {native.func.name}({listed}) -> {results}".strip()


def is_wanted(native: NativeFunction) -> bool:
    name = str(native.func.name.name)
    if MISSING_TYPES.search(str(native.func)) or INTERNAL.match(name) or name in BY_HAND.split():
        return False
    return not (re.match("_[a-z]", name) and (native.func.is_out_fn() or "generated" in native.tags))


def table() -> str:
    parsed = parse_native_yaml(str(SCHEMAS / "native_functions.yaml"), str(SCHEMAS / "tags.yaml"))
    wanted = sorted(filter(is_wanted, parsed.native_functions), key=lambda native: str(native.func.name))
    return HEAD + "".join(f"{line(native)}\n" for native in wanted)


if __name__ == "__main__":
    TARGET.write_text(table())
