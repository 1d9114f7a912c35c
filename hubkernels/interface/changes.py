"""How one API differs from another, along every path that a user can take through them."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress

from hubkernels.interface.model import Interface, Parameter, Symbol
from hubkernels.interface.namespaces import UNREADABLE
from hubkernels.interface.values import is_same_value


def incompatibilities(old: Interface | None, new: Interface | None) -> Iterator[str]:
    """Ways to use `old` that would fail with `new`, or mean something else."""
    for name, was, now in _pairs(old, new):
        yield from (name + fault for fault in _changes(was, now))


def additions(old: Interface | None, new: Interface | None) -> Iterator[str]:
    """Ways to use `new` that `old` does not have."""
    for name, now, was in _pairs(new, old):
        if was is None or was.nature == "undefined":
            yield name
            continue
        yield from (f"{name}.{flag}" for flag in sorted(now.abilities - was.abilities))
        if was.parameters is not None and now.parameters is not None:
            for each in now.parameters:
                before = _counterpart(each, was.parameters)
                if before is None:
                    yield f"the parameter {each.name} of {name}"
                elif before.required and not each.required:
                    yield f"the default of {each.name} in {name}"


def _pairs(first: Interface | None, second: Interface | None) -> Iterator[tuple[str, Symbol, Symbol | None]]:
    """Each path that `first` promises, with what it leads to in both. Short paths come first."""
    if first is None or second is None:
        return
    pending, seen = deque([("", first.members, second.members)]), set()
    while pending:
        prefix, ours, theirs = pending.popleft()
        for name, symbol in ours.items():
            if not symbol.is_promised or symbol.nature == "undefined":
                continue
            path = f"{prefix}.{name}".lstrip(".") if name.isidentifier() else prefix + name
            if name not in theirs:
                if name.isidentifier():  # What a function returns may only have become unknown.
                    yield path, symbol, None
                continue
            for one, other in _counterparts(symbol, theirs[name]):
                yield path, one, other
                is_new = (one.origin, other.origin) not in seen
                if is_new and one.members and other.members and not _has_changed_nature(one, other):
                    seen.add((one.origin, other.origin))
                    with suppress(*UNREADABLE):  # `check` reports a module that Python cannot read.
                        pending.append((path, one.members(), other.members()))


def _counterparts(was: Symbol, now: Symbol) -> Iterator[tuple[Symbol, Symbol]]:
    """Each definition needs a successor of its own, in whichever branch that stands."""
    yield was, now
    left = list(now.alternatives)
    for one in was.alternatives:
        left.sort(key=lambda other: any(_changes(one, other)))
        yield one, left.pop(0) if left else now


def _changes(was: Symbol, now: Symbol | None) -> Iterator[str]:
    if now is None or now.nature == "undefined":
        yield " is gone"
    elif _has_changed_nature(was, now):
        yield f" is now {now.nature}, not {was.nature}"
    else:
        yield from (f".{flag} is no longer true" for flag in sorted(was.abilities - now.abilities))
        yield from (f" {fault}" for fault in _faults(was, now))


def _has_changed_nature(was: Symbol, now: Symbol) -> bool:
    return bool(was.nature and now.nature) and was.nature != now.nature and was.value != "None"


def _faults(was: Symbol, now: Symbol) -> Iterator[str]:
    yield from _attribute_faults(was, now)
    if was.parameters is not None and now.parameters is not None:
        yield from _call_faults(was.parameters, now.parameters)
    if now.nature:
        yield from (f"can no longer {use}" for use in sorted(was.uses - now.uses))
        yield from (f"no longer derives from {base}" for base in sorted(was.bases - now.bases))
    if was.nature == "an enum member" and not is_same_value(was.value, now.value):
        yield f"has the value {now.value}, not {was.value}"


def _attribute_faults(was: Symbol, now: Symbol) -> Iterator[str]:
    """A layer's forward runs on the user's module, which has only what the old one asked of it."""
    for name in sorted(now.attributes - was.attributes):
        # One that had `self.config.eps` had `self.config` too.
        if not any(old.startswith(f"{name}.") for old in was.attributes):
            yield f"now needs self.{name}"
    before = was.attributes | was.optional_attributes
    dropped = sorted(before - now.attributes - now.optional_attributes)
    if dropped:  # A renamed attribute with a default raises nothing, and ignores the user's value.
        for name in sorted(now.optional_attributes - before):
            yield f"now looks for self.{name}, and no longer reads self.{dropped[0]}"


def _counterpart(wanted: Parameter, others: Sequence[Parameter]) -> Parameter | None:
    """The parameter that receives what callers pass for `wanted`."""
    if wanted.by_name or wanted.position is None:
        return next((each for each in others if each.name == wanted.name), None)
    return next((each for each in others if each.position == wanted.position), None)


def _call_faults(old: Sequence[Parameter], new: Sequence[Parameter]) -> Iterator[str]:
    matched = set()
    for was in old:
        now = _counterpart(was, new)
        matched.add(now)
        if now is None:
            yield f"no longer takes {was.name}"
        elif was.position is not None and now.position != was.position:
            yield f"takes {was.name} in another place"
        elif was.by_name and not now.by_name:
            yield f"no longer takes {was.name} by name"
        elif now.required and not was.required:
            yield f"now requires {was.name}"
        elif not is_same_value(was.default, now.default, is_typed=now.is_typed):
            yield f"has the default {was.name}={now.default}, not {was.default}"
    took_any_number = any(each.name == "*" for each in old)
    for now in new:
        if now not in matched and now.required:
            yield f"now requires {now.name}"
        elif now not in matched and took_any_number and now.position is not None:
            yield f"takes {now.name} where its further arguments were"
