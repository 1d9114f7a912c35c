"""Asks the stock client which variants fit this process. Its public call for that takes no hub."""

from collections.abc import Iterable
from contextlib import suppress

from hubkernels.hub.kernels_internals import CHANGED, private_module
from hubkernels.targets.machine import this_machine


def judge_names(names: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    """The names that fit, best first, and why each other does not. What names no variant is left out."""
    names = sorted(names)
    try:
        return _ask_the_client(names)
    except CHANGED:
        return _predict(names)


def _ask_the_client(names: list[str]) -> tuple[list[str], dict[str, str]]:
    client, variants = private_module("variants"), []
    for name in names:
        with suppress(ValueError):
            variants.append(client.parse_variant(name))
    accepted, decisions = client.resolve_variants(variants)
    rejected = {each.variant.variant_str: each.reason for each in decisions if each.variant not in accepted}
    return [variant.variant_str for variant in accepted], dict(sorted(rejected.items()))


def _predict(names: list[str]) -> tuple[list[str], dict[str, str]]:
    from hubkernels.release.choice import Installation, predict_choice  # Most loads are spared these imports.
    from hubkernels.release.variant import Variant

    variants = list(filter(None, map(Variant.named, names)))
    accepted = predict_choice(variants, Installation.of(this_machine()))
    reason = "it is for another torch, backend, Python or system"
    return [each.name for each in accepted], {each.name: reason for each in variants if each not in accepted}
