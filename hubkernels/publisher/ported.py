"""What the card and the version guard add for a kernel that was made from a package."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from hubkernels.interface.compiled import accepted_calls
from hubkernels.release.card import as_text
from hubkernels.release.folder import VariantFolder
from hubkernels.release.ported import Ported
from hubkernels.targets.machine import this_machine
from hubkernels.text import listed

_PASSED = re.compile(r"(\d+) passed on (cpu|cuda)")
_LINE = re.compile(r"(?m)^\*\*Tested:\*\* .*$")


def lost_calls(old: VariantFolder, new: VariantFolder) -> Iterator[str]:
    """The interface shows names and defaults. This adds the types, the overloads and the torch operators."""
    before, now = Ported.of(old), Ported.of(new) or Ported()
    if not before:
        return
    for schema in sorted(set(before.operators) - set(now.operators)):
        yield f"the operator {schema} is gone or has changed"
    for module in before.compiled:
        with suppress(SyntaxError, ValueError):  # A damaged release must not stand in the way of its repair.
            offered = accepted_calls(new.read, module)
            for name, calls in accepted_calls(old.read, module).items():
                for types in sorted(calls - offered.get(name, calls)):
                    yield f"{name} no longer takes {types}"


def tested_line(
    summaries: Sequence[str], variants: Sequence[VariantFolder], earlier_card: bytes | None
) -> str:
    """From the summaries of the trials that loaded. `earlier_card` describes the very same files."""
    passed = {device: count for summary in summaries for count, device in _PASSED.findall(summary)}
    if "cuda" not in passed and (earlier := _LINE.search((earlier_card or b"").decode(errors="replace"))):
        return earlier[0]
    devices = {"cpu": "the CPU", "cuda": listed(dict.fromkeys(this_machine().gpus))}
    facts = [f"{count} of its cases passed on {devices[device]}." for device, count in sorted(passed.items())]
    if summaries and not passed:
        facts.append("It loads, and no case has run.")
    if "cuda" not in passed and any(each.metadata_or_empty.architectures for each in variants):
        facts.append("Its GPU code has never run in this build.")
    return f"**Tested:** {as_text(' '.join(facts) or 'It has never been loaded.')}"


def caveats(ported: Ported, variants: Sequence[VariantFolder]) -> list[str]:
    """Paragraphs for the card's section on where the kernel runs."""
    found = list(ported.limits)
    if ported.imports:
        found.insert(0, f"It also imports {listed(ported.imports)}, which `get_kernel` does not install.")
    idle = [
        each.variant.backend for each in variants if each.variant and (Ported.of(each) or ported).only_loads
    ]
    if "cpu" in idle:
        found.append("It also loads beside a torch for CPUs, where only the functions that need no GPU work.")
    return list(map(as_text, found))


def origin_of(ported: Ported) -> str | None:
    if not ported.origin:
        return None
    kind = "commit" if ported.origin.startswith("git+") else "sha256"
    return (
        f"Source: {as_text(ported.origin)}, {kind} {as_text(ported.commit)}{', patched' * ported.is_patched}"
    )
