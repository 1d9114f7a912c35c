"""The card's usage example. Its call is one of the golden vectors, so it runs as written."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hubkernels.interface.model import Interface
from hubkernels.release.variant import Variant
from hubkernels.release.versions import version_of

_LISTED_ELEMENTS = 16  # Whole numbers may be indices, so they are written out rather than drawn.


def usage_example(
    repo_id: str, revision: str, golden: Path | None, interface: Interface, variants: Sequence[str]
) -> str:
    version = version_of(revision)
    pin = f"revision={json.dumps(revision)}" if version is None else f"version={version}"
    load = f'kernel = get_kernel("{repo_id}", {pin}, trust_remote_code=True)'
    lines = ["from kernels import get_kernel", "", load]
    # The main function is the one with the kernel's name or `forward`, or else the first that it exports.
    functions = [name for name, symbol in interface.symbols.items() if symbol.kind == "function"]
    functions.sort(key=lambda name: name not in (repo_id.partition("/")[2].replace("-", "_"), "forward"))
    call = _call_lines(golden, interface, functions, variants) if golden else None
    if call:
        return "\n".join(["import torch", *lines, "", *call])
    return "\n".join([*lines, f"help(kernel.{functions[0]})" if functions else "help(kernel)"])


def _call_lines(
    golden: Path, interface: Interface, public: list[str], variants: Sequence[str]
) -> list[str] | None:
    from hubkernels.golden.vectors import load_vectors

    served = _devices(variants)

    def awkwardness(vector: Any) -> tuple[object, ...]:
        sizes = [size for each in vector.args for size in getattr(each, "shape", ())]
        return (
            vector.function not in public,
            not served <= set(vector.devices),
            not vector.results,
            public.index(vector.function) if vector.function in public else 0,
            min(sizes, default=0) < 2,  # Cases are fond of edges, which make poor examples.
            len(vector.args) + len(vector.kwargs),
        )

    for vector in sorted(load_vectors(golden), key=awkwardness):
        devices = served.intersection(vector.devices)
        symbol = interface.symbols.get(vector.function)
        parameters = (symbol and symbol.parameters) or ()
        positional = [each.name for each in parameters if each.position is not None]
        if devices:
            with suppress(ValueError):  # This call cannot be written out, but the next one may be.
                return _written(vector, devices, positional)
    return None


def _devices(variants: Sequence[str]) -> set[str]:
    backends = {variant.backend for variant in map(Variant.named, variants) if variant}
    return {"cpu", "cuda"} if "universal" in backends else backends & {"cpu", "cuda"}


def _written(vector: Any, devices: set[str], parameters: list[str]) -> list[str]:
    import torch

    either = '"cuda" if torch.cuda.is_available() else "cpu"'
    lines = [f"device = {either if len(devices) > 1 else json.dumps(min(devices))}"]
    taken = {"torch", "kernel", "device", "result", "print"}

    def argument(value: Any, name: str) -> str:
        if not isinstance(value, torch.Tensor):
            return _expression(value)
        while name in taken:
            name += "_"
        taken.add(name)
        lines.append(f"{name} = {_expression(value)}")
        return name

    # With overloads, which parameter an argument fills depends on how many there are.
    names = parameters if len(vector.args) > 1 or not parameters else ["x"]
    names = [*names, *(f"x{place}" for place in range(len(names), len(vector.args)))]
    arguments = [argument(value, name) for value, name in zip(vector.args, names, strict=False)]
    arguments += [f"{name}={argument(value, name)}" for name, value in vector.kwargs.items()]
    if not all(part.isidentifier() for part in [*vector.function.split("."), *vector.kwargs]):
        raise ValueError("not a name")
    call = f"kernel.{vector.function}({', '.join(arguments)})"
    return [*lines, f"result = {call}" if vector.results else call]


def _expression(value: Any) -> str:
    """Raises ValueError for what cannot be written in a line."""
    import torch

    if isinstance(value, list | tuple):
        items = ", ".join(map(_expression, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if not isinstance(value, torch.Tensor):
        return repr(value)
    placement = ("" if value.dtype == torch.float32 else f"dtype={value.dtype}, ") + "device=device"
    if value.dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        return f"torch.randn({', '.join(map(str, value.shape)) or '()'}, {placement})"
    if not 0 < value.numel() <= _LISTED_ELEMENTS:
        raise ValueError("too large")
    return f"torch.tensor({_expression(value.tolist())}, {placement})"
