"""The version guard: code that works with a version must go on working with it, on every machine."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from hubkernels.errors import CheckError
from hubkernels.formats.choice import displaces
from hubkernels.formats.folder import PublishedFolder, VariantFolder
from hubkernels.interface.model import Interface, Parameter, Symbol
from hubkernels.interface.reading import interface_of
from hubkernels.targets.gpus import FUTURE_GPU, lost_gpus


@lru_cache(maxsize=128)  # The guard compares each variant with many others.
def api_of(folder: VariantFolder) -> Interface | None:
    """None for a published variant that cannot be read: it must not stand in the way of its own repair."""
    try:
        return interface_of(folder)
    except (SyntaxError, CheckError) as error:
        if isinstance(folder, PublishedFolder):
            return None
        raise CheckError(
            f"The API of {folder.name} cannot be read: {error}", "Correct its source, and build it again."
        ) from error


def find_breaks(published: Sequence[VariantFolder], new: Sequence[VariantFolder]) -> list[str]:
    """What users of the published variants would lose. Each fault once, with the variants that have it."""
    faults: dict[str, set[str]] = defaultdict(set)
    for folder in new:
        for old in _predecessors(folder, published):
            for fault in incompatibilities(api_of(old), api_of(folder)):
                faults[fault].add(folder.name)
        for old in published:
            if _takes_users(folder, old) and (lost := _unserved_gpus(old, folder)):
                instead = "" if old.name == folder.name else f", and clients would prefer it to {old.name}"
                faults[f"it no longer runs on GPUs of {', '.join(lost)}{instead}"].add(folder.name)
    return [f"{fault} ({_some(names)})" for fault, names in faults.items()]


def find_stragglers(published: Sequence[VariantFolder], after: Sequence[VariantFolder]) -> list[str]:
    """Additions that not every variant would have. `after` is the branch as the release would leave it."""
    faults: dict[str, set[str]] = defaultdict(set)
    for folder in after:
        api = api_of(folder)
        earlier = [api_of(old) for old in _predecessors(folder, published) if api_of(old)]
        if not earlier:
            continue
        # What one of its predecessors had is not new: backends may always have differed.
        added = set.intersection(*(set(additions(old, api)) for old in earlier))
        for other in after if added else ():
            for addition in sorted(added.intersection(additions(api_of(other), api))):
                faults[addition].add(other.name)
    return [
        f"{addition} is new, and would be missing from {_some(names)}" for addition, names in faults.items()
    ]


def incompatibilities(old: Interface | None, new: Interface | None) -> Iterator[str]:
    """Ways to use `old` that would fail with `new`, or mean something else."""
    if old is None or new is None:
        return
    for name, was in old.symbols.items():
        now = new.symbols.get(name)
        if now is None:
            yield f"{name} is gone"
            continue
        yield from (f"{name}.{flag} is no longer true" for flag in sorted(was.abilities - now.abilities))
        yield from (f"{name} {fault}" for fault in _attribute_faults(was, now))
        if was.parameters is not None and now.parameters is not None:
            yield from (f"{name} {fault}" for fault in _call_faults(was.parameters, now.parameters))


def additions(old: Interface | None, new: Interface | None) -> Iterator[str]:
    """Ways to use `new` that `old` does not have."""
    if old is None or new is None:
        return
    for name, now in new.symbols.items():
        was = old.symbols.get(name)
        if was is None:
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
        elif was.default and now.default and was.default != now.default:
            yield f"has the default {was.name}={now.default}, not {was.default}"
    took_any_number = any(each.name == "*" for each in old)
    for now in new:
        if now not in matched and now.required:
            yield f"now requires {now.name}"
        elif now not in matched and took_any_number and now.position is not None:
            yield f"takes {now.name} where its further arguments were"


def _predecessors(folder: VariantFolder, published: Sequence[VariantFolder]) -> Sequence[VariantFolder]:
    """Whose API it must keep: its own if it is published, else that of its backend, else that of all."""
    itself = [old for old in published if old.name == folder.name]
    same_backend = [old for old in published if _backend(old) == _backend(folder)]
    return itself or same_backend or published


def _backend(folder: VariantFolder) -> str | None:
    return folder.variant.backend if folder.variant else None


def _takes_users(new: VariantFolder, old: VariantFolder) -> bool:
    if new.name == old.name:
        return True
    return bool(new.variant and old.variant and displaces(new.variant, old.variant))


def _unserved_gpus(old: VariantFolder, new: VariantFolder) -> list[str]:
    before, now = old.metadata_or_empty, new.metadata
    if not before.architectures or not now.architectures:  # Such a variant runs wherever it can.
        return []
    if not before.cuda_architectures:  # Each of ROCm's names is for one GPU.
        return sorted(set(before.architectures) - set(now.architectures))
    machine = new.variant.machine if new.variant else None
    lost = lost_gpus(before.cuda_architectures, now.cuda_architectures, machine)
    return ["later generations" if gpu == FUTURE_GPU else str(gpu) for gpu in lost]


def _some(names: set[str]) -> str:
    first, *rest = sorted(names)
    return f"{first} and {len(rest)} more" if rest else first
