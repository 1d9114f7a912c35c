"""The version guard: code that works with a version must go on working with it, on every machine."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from hubkernels.errors import CheckError
from hubkernels.interface.changes import additions, incompatibilities
from hubkernels.interface.model import Interface
from hubkernels.interface.reading import interface_of
from hubkernels.interface.symbols import with_schemas
from hubkernels.publisher.ported import lost_calls
from hubkernels.release.choice import displaces
from hubkernels.release.folder import PublishedFolder, VariantFolder
from hubkernels.targets.gpus import FUTURE_GPU, lost_gpus
from hubkernels.targets.matrix import load_matrix
from hubkernels.text import abridged


@lru_cache(maxsize=128)  # The guard compares each variant with many others.
def api_of(folder: VariantFolder) -> Interface | None:
    """None for a published variant that cannot be read: it must not stand in the way of its own repair."""
    try:
        return with_schemas(interface_of(folder), folder)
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
            for fault in [*incompatibilities(api_of(old), api_of(folder)), *lost_calls(old, folder)]:
                faults[fault].add(folder.name)
        for old in _served_before(folder, published):
            for fault in _new_dependencies(old, folder):
                faults[fault].add(folder.name)
        for old in published:
            takes_users = _takes_users(folder, old) and not any(_is_nearer(each, folder, old) for each in new)
            if takes_users and (lost := _unserved_gpus(old, folder)):
                instead = "" if old.name == folder.name else f", and clients would prefer it to {old.name}"
                faults[f"it no longer runs on GPUs of {', '.join(lost)}{instead}"].add(folder.name)
    return [f"{fault} ({abridged(sorted(names), 1)})" for fault, names in faults.items()]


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
        f"{addition} is new, and would be missing from {abridged(sorted(names), 1)}"
        for addition, names in faults.items()
    ]


def _predecessors(folder: VariantFolder, published: Sequence[VariantFolder]) -> Sequence[VariantFolder]:
    """Whose API it must keep: its own if it is published, else that of its backend, else that of all."""
    itself = [old for old in published if old.name == folder.name]
    same_backend = [old for old in published if _backend(old) == _backend(folder)]
    return itself or same_backend or published


def _served_before(folder: VariantFolder, published: Sequence[VariantFolder]) -> list[VariantFolder]:
    """What its users have loaded so far. A backend that is new to the branch has none, but for a fallback."""
    itself = [old for old in published if old.name == folder.name]
    return itself or [
        old for old in published if _backend(old) == _backend(folder) or _takes_users(folder, old)
    ]


def _backend(folder: VariantFolder) -> str | None:
    return folder.variant.backend if folder.variant else None


def _takes_users(new: VariantFolder, old: VariantFolder) -> bool:
    if new.name == old.name:
        return True
    return bool(new.variant and old.variant and displaces(new.variant, old.variant))


def _is_nearer(other: VariantFolder, new: VariantFolder, old: VariantFolder) -> bool:
    """Whether all users of `old` get `other` before `new`, as users of cu128 get cu128 before cu126."""
    if not (other.variant and new.variant and old.variant):
        return False
    far, near, wanted = (each.backend_version for each in (new.variant, other.variant, old.variant))
    is_sibling = replace(other.variant, name=new.name, backend_version=far) == new.variant
    return bool(is_sibling and far and near and wanted and far < near <= wanted)


def _new_dependencies(old: VariantFolder, new: VariantFolder) -> Iterator[str]:
    """A load fails if a package is not installed, or a kernel is not trusted or not mirrored."""
    before, now = old.metadata_or_empty, new.metadata
    if not before.document:
        return
    for name in sorted(set(now.python_depends) - set(before.python_depends)):
        yield f"it now needs the Python package {name}"
    for name in sorted(set(now.kernel_depends) - set(before.kernel_depends)):
        yield f"it now needs the kernel {name}"


def _unserved_gpus(old: VariantFolder, new: VariantFolder) -> list[str]:
    before, now = old.metadata_or_empty, new.metadata
    if not before.architectures or not now.architectures:  # Such a variant runs wherever it can.
        return []
    if not before.cuda_architectures:  # Each of ROCm's names is for one GPU.
        return sorted(set(before.architectures) - set(now.architectures))
    machine, cuda = (new.variant.machine, new.variant.backend_version) if new.variant else (None, None)
    lost = lost_gpus(before.cuda_architectures, now.cuda_architectures, machine)
    lost = [gpu for gpu in lost if not load_matrix().has_dropped(cuda, gpu)]
    return ["later generations" if gpu == FUTURE_GPU else str(gpu) for gpu in lost]
