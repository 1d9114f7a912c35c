"""Puts values into messages."""

import difflib
from collections.abc import Iterable, Sequence


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def abridged(items: Sequence[object], most: int = 5) -> str:
    return listed(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def printable(text: str) -> str:
    """Spells out control characters, so that other people's text cannot drive a terminal. Lines stay."""
    return "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in text)


def suggest(wrong: str, choices: Iterable[str], lead: str = "Choose from") -> str:
    choices = list(choices)
    if close := difflib.get_close_matches(wrong.lower(), choices, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"{lead}: {', '.join(choices)}."
