"""What `accelerate` did, what it left, and why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from types import FunctionType

from torch import nn

from .conversion import is_converted

_NORM_CLASSES = (nn.GroupNorm, nn.InstanceNorm1d.__mro__[1])  # The second is the base of every instance norm.
_NAMES_SHOWN = 3
_SMALL_GATES = "On a GPU, a gate that is too small to gain runs as the stock code."


@dataclass(frozen=True)
class Entry:
    """A norm, or a module whose forward multiplies an activation by something."""

    name: str  # As in `named_modules()`.
    kind: str  # "norm" or "gate".
    class_name: str
    switched: bool  # Whether it runs the kernel.
    activation: str | None = None  # The one that is fused.
    takes_bias: bool = False  # Whether it also adds the bias of the convolution before it.
    reason: str | None = None  # Why it is not switched, or has no activation fused.

    def describe(self) -> str:
        text = self.class_name
        if self.takes_bias:
            text = f"bias + {text}"
        if self.activation:
            text += f" + {self.activation}" if self.kind == "norm" else f", {self.activation}(gate) × up"
        return f"{text}: {self.reason}" if self.reason else text


@dataclass(frozen=True)
class Report:
    """The model as it was at the call. Each later call checks hooks, dropouts and tensors again."""

    entries: tuple[Entry, ...]
    notes: tuple[str, ...] = ()

    @property
    def fused(self) -> tuple[Entry, ...]:
        return tuple(entry for entry in self.entries if entry.switched and entry.activation)

    @property
    def unfused(self) -> tuple[Entry, ...]:
        """The norms that run the kernel without an activation."""
        return tuple(entry for entry in self.entries if entry.switched and not entry.activation)

    @property
    def left(self) -> tuple[Entry, ...]:
        return tuple(entry for entry in self.entries if not entry.switched)

    def __repr__(self) -> str:
        lines = []
        parts = {"Fused": self.fused, "Switched, with no activation": self.unfused, "Left alone": self.left}
        for title, entries in parts.items():
            lines += [f"{title}: {len(entries)}", *_grouped(entries)] if entries else []
        nothing = "Nothing was switched: the model has no instance norm, group norm or gated activation."
        has_gates = any(entry.kind == "gate" for entry in self.fused)
        return "\n".join([*(lines or [nothing]), *self.notes, *[_SMALL_GATES] * has_gates])


def _grouped(entries: tuple[Entry, ...]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for entry in entries:
        groups.setdefault(entry.describe(), []).append(entry.name or "the model itself")
    lines = []
    for description, names in groups.items():
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        lines += [f"  {len(names)} × {description}", f"      {', '.join(names[:_NAMES_SHOWN])}{more}"]
    return lines


@dataclass
class Finding:
    """What planning learns about one module. A norm may be seen from several methods."""

    runs_kernel: bool = False
    takes_bias: bool = False
    is_taken_apart: bool = False
    activation: str | None = None
    reason: str | None = None  # Why a norm has none.
    refusal: str | None = None  # Why one of its methods is left alone.
    gated: tuple[str | None, str | None] | None = None  # The activation of its gate, and what hinders that.

    def note(self, what: str, activation: str | None, reason: str | None) -> None:
        """Whatever is fused in one place counts as fused."""
        if what == "bias":
            self.takes_bias |= reason is None
        elif what == "gate":
            self.gated = (activation, reason) if reason is None or self.gated is None else self.gated
        elif reason:
            self.reason = self.reason or reason
        elif activation:
            self.activation = activation


Findings = defaultdict[int, Finding]  # By the identity of the module.


def cannot_follow(findings: Findings, module: nn.Module, method: FunctionType, why: str) -> None:
    reason = f"{method.__qualname__.rpartition('<locals>.')[2]} {why}"
    findings[id(module)].refusal = findings[id(module)].refusal or reason
    for name, child in module._modules.items():
        if name in method.__code__.co_names or isinstance(module, nn.Sequential):
            findings[id(child)].reason = reason


def entries_of(name: str, module: nn.Module, findings: Findings) -> Iterator[Entry]:
    found = findings[id(module)]
    norm, gate = (partial(Entry, name, kind, type(module).__name__) for kind in ("norm", "gate"))
    if is_converted(module):
        yield norm(True, vars(module)["activation"], reason="convert_instance_norm has switched it already")
    elif found.activation:
        yield norm(True, found.activation, found.takes_bias)
    elif found.runs_kernel:
        yield norm(True, None, found.takes_bias, found.reason or "no activation directly follows it")
    elif isinstance(module, _NORM_CLASSES):
        yield norm(False, reason=found.refusal or "its forward does not call torch's own norm")
    linears = [child for child in module._modules.values() if isinstance(child, nn.Linear)]
    if found.gated:
        yield gate(found.gated[1] is None, found.gated[0], reason=found.gated[1])
    elif found.refusal and len(linears) >= 2 and not isinstance(module, nn.Sequential):
        yield gate(False, reason=found.refusal)  # Its code is unread, but it has the layers of an MLP.
