"""Who gets which code when a release replaces only some of a branch's variants."""

from collections.abc import Sequence

from hubkernels.release.choice import Installation, predict_choice
from hubkernels.release.folder import VariantFolder
from hubkernels.release.variant import Variant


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
    """The ATen variants that stable-ABI ones are published over, and that some installation still picks.

    The new ones have other names, so no later release of the project would ever replace them.
    """
    stable = {(each.backend, each.machine, each.os) for each in _variants(new) if each.stable_abi}
    faults = []
    for old in _variants(older):
        if old.framework != "torch" or (old.backend, old.machine, old.os) not in stable:
            continue
        if predict_choice(_variants(after), _oldest_user(old))[:1] == [old]:
            faults.append(f"users of {old} would go on getting older code: no new variant serves them")
    return faults


def is_still_picked(old: VariantFolder, after: Sequence[VariantFolder]) -> bool:
    """False if every user of a compiled variant gets another one first."""
    if old.variant is None or not old.variant.compiled:
        return True
    choice = predict_choice(_variants(after), _oldest_user(old.variant))
    return choice[:1] in ([], [old.variant])


def left_behind(published: Sequence[VariantFolder], after: Sequence[VariantFolder]) -> list[str]:
    """The pruned variants that have a user who then gets nothing, or only a fallback with no binary."""
    remaining = _variants(after)
    names = []
    for old in _variants(published):
        accepted = predict_choice(remaining, _oldest_user(old))
        if old not in remaining and not any(each.compiled or not old.compiled for each in accepted):
            names.append(old.name)
    return names


def _oldest_user(variant: Variant) -> Installation:
    """The installation with no more than `variant` needs. What serves it serves the variant's other users."""
    is_tvm_ffi = variant.framework == "tvm-ffi"
    return Installation(
        torch=None if is_tvm_ffi else variant.framework_version,
        backend=variant.backend,
        backend_version=variant.backend_version,
        machine=variant.machine or Installation.machine,
        os=variant.os or Installation.os,
        python=variant.python,
        cxx11_abi=variant.cxx11_abi is not False,
        tvm_ffi=variant.framework_version if is_tvm_ffi else None,
        has_mlx=variant.framework == "mlx",
    )


def _variants(folders: Sequence[VariantFolder]) -> list[Variant]:
    return [each.variant for each in folders if each.variant]
