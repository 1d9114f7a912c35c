"""What an API consists of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

LAYER_FLAGS = {"has_backward": True, "can_torch_compile": False}  # With their values when absent.

# What a name stands for, in the words of the guard's messages.
Nature = Literal["a function", "a coroutine", "a class", "a module", "a value", "an enum member", "undefined"]
Use = Literal["be set", "be used without an instance"]


@dataclass(frozen=True)
class Parameter:
    name: str  # "*" and "**" stand for the variadic ones, whose names no caller sees.
    position: int | None  # None: keyword only.
    by_name: bool
    required: bool
    default: str | None = None  # In one spelling for each value.
    is_typed: bool = False  # The function tells 1 from 1.0, as in `torch.full(size, fill)`.


@dataclass(frozen=True)
class Symbol:
    kind: Literal["function", "class", "layer", "value"]  # Where the card and symbols.json list it.
    signatures: tuple[str, ...] = ()  # As written, one for each overload: "(x: Tensor) -> Tensor".
    parameters: tuple[Parameter, ...] | None = None  # None where the source does not tell.
    summary: str = ""
    abilities: frozenset[str] = frozenset()  # A layer's flags that are true.
    # What a layer reads from the module that it is bound to, such as "weight" or "config.eps".
    attributes: frozenset[str] = frozenset()
    optional_attributes: frozenset[str] = frozenset()  # It reads these only if they are there.
    operator: str = ""  # For a function such as `relu = ops.relu`, the operator's name, with any overload's.
    schema: str = ""  # That operator's, if it is known: "(Tensor x) -> Tensor".

    nature: Nature | None = None  # None where the source does not tell.
    value: str = ""  # That of a constant or an enum member.
    uses: frozenset[Use] = frozenset()  # What else can be done with a member of a class.
    bases: frozenset[str] = frozenset()  # A class's ancestors in other packages.
    # False for a name that is merely there, such as a module's own import. It may go, and others become it.
    is_promised: bool = True
    alternatives: tuple["Symbol", ...] = ()  # All its definitions, if it has several, as under `if`.
    origin: str = ""  # Identifies the module, class or function that `members` reads.
    # Read on demand, since they may lead back to each other. A function has two at most: "()" is
    # its result, and "" is the function that it hands the call on to.
    members: Callable[[], Mapping[str, "Symbol"]] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Interface:
    symbols: dict[str, Symbol]  # What the card lists. A layer is named "layers.Gelu".
    summary: str = ""
    members: Mapping[str, Symbol] = field(default_factory=dict)  # Where each path through the API starts.
