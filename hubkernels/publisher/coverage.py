"""Who gets which code when a release replaces only some of a branch's variants."""

from collections.abc import Sequence

from hubkernels.release.choice import Installation, predict_choice
from hubkernels.release.folder import VariantFolder
from hubkernels.release.variant import Variant
from hubkernels.targets.matrix import load_matrix


def outdated(new: Sequence[VariantFolder], kept: Sequence[VariantFolder]) -> list[VariantFolder]:
    """The kept variants that are not from the release's source.

    Another builder names no source. Then a variant counts if the release has its backend.
    """
    sources = {each.metadata.source for each in new if each.metadata.source}
    backends = {each.backend for each in _variants(new)}
    found = []
    for folder in kept:
        source = folder.metadata_or_empty.source
        if source and sources:
            is_outdated = source not in sources
        else:
            is_outdated = folder.variant is not None and folder.variant.backend in backends
        if is_outdated:
            found.append(folder)
    return found


def passed_over(
    new: Sequence[VariantFolder], older: Sequence[VariantFolder], after: Sequence[VariantFolder]
) -> list[str]:
    """The variants that those of the other ABI are published over, and that some installation still picks.

    The new ones have other names, so no later release of the project would ever replace them.
    """
    oldest_torch = min(load_matrix().torch)  # No release of ours replaces a variant for an older one.
    faults = []
    for old in _variants(older):
        rivals = {each.framework for each in _variants(new) if _system(each) == _system(old)}
        if _choice_of_users(old, after)[:1] != [old] or not old.framework_version:
            continue
        if (
            old.framework == "torch"
            and "torch-stable-abi" in rivals
            and old.framework_version >= oldest_torch
        ):
            faults.append(f"users of {old} would go on getting older code: no new variant serves them")
        elif old.stable_abi and rivals == {"torch"}:
            faults.append(f"{old} has older code, and clients would prefer it to the new ATen variants")
    return faults


def _system(variant: Variant) -> tuple[str, str | None, str | None]:
    return variant.backend, variant.machine, variant.os


def is_still_picked(old: VariantFolder, after: Sequence[VariantFolder]) -> bool:
    """False if every user of a compiled variant gets another one first."""
    if old.variant is None or not old.variant.compiled:
        return True
    return _choice_of_users(old.variant, after)[:1] in ([], [old.variant])


def left_behind(published: Sequence[VariantFolder], after: Sequence[VariantFolder]) -> list[str]:
    """The pruned variants that have a user who then gets nothing, or only a fallback with no binary."""
    remaining = _variants(after)
    names = []
    for old in _variants(published):
        accepted = _choice_of_users(old, after)
        if old not in remaining and not any(each.compiled or not old.compiled for each in accepted):
            names.append(old.name)
    return names


def _choice_of_users(old: Variant, offered: Sequence[VariantFolder]) -> list[Variant]:
    """What serves the oldest installation that accepts `old` also serves its other users."""
    return predict_choice(_variants(offered), Installation.oldest_for(old))


def _variants(folders: Sequence[VariantFolder]) -> list[Variant]:
    return [each.variant for each in folders if each.variant]
