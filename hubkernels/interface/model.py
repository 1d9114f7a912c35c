"""What an API consists of."""

from dataclasses import dataclass
from typing import Literal

LAYER_FLAGS = {"has_backward": True, "can_torch_compile": False}  # With their values when absent.


@dataclass(frozen=True)
class Parameter:
    name: str  # "*" and "**" stand for the variadic ones, whose names no caller sees.
    position: int | None  # None: keyword only.
    by_name: bool
    required: bool
    default: str | None = None  # Where it is a literal.


@dataclass(frozen=True)
class Symbol:
    kind: Literal["function", "class", "layer", "value"]
    signatures: tuple[str, ...] = ()  # As written, one for each overload: "(x: Tensor) -> Tensor".
    parameters: tuple[Parameter, ...] | None = None  # None where the source does not tell.
    summary: str = ""
    abilities: frozenset[str] = frozenset()  # A layer's flags that are true.
    # What a layer reads from the module that it is bound to, such as "weight" or "config.eps".
    attributes: frozenset[str] = frozenset()
    optional_attributes: frozenset[str] = frozenset()  # It reads these only if they are there.
    operator: str = ""  # For a function such as `relu = ops.relu`, the operator's name, with any overload's.
    schema: str = ""  # That operator's, if it is known: "(Tensor x) -> Tensor".


@dataclass(frozen=True)
class Interface:
    symbols: dict[str, Symbol]  # A layer is named "layers.Gelu".
    summary: str = ""
