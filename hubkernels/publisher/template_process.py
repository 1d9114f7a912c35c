"""Renders a card's template in a process of its own: Jinja's sandbox limits neither time nor memory."""

import traceback
from contextlib import suppress
from typing import Any

from jinja2 import DictLoader, StrictUndefined, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from hubkernels.errors import ProjectError
from hubkernels.text import printable

_MEMORY = 512 << 20


class _Unprintable(Undefined):
    """A card for a later upstream may test for a variable that we lack. Printing one is a mistake."""

    __str__ = Undefined._fail_with_undefined_error


def render(template: str, variables: dict[str, Any], only_start: bool, size: int) -> str:
    """It stops once the card is longer than `size`."""
    with suppress(ImportError, ValueError):  # Only Linux is sure to have this limit.
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    undefined = StrictUndefined if only_start else _Unprintable
    # Upstream's builder trims blocks too. The empty loader leaves nothing to include.
    environment = ImmutableSandboxedEnvironment(
        loader=DictLoader({}), trim_blocks=True, keep_trailing_newline=True, undefined=undefined
    )
    card = ""
    try:
        for piece in environment.from_string(template).generate(variables):
            card += piece
            if len(card) > size:
                break
    except Exception as error:
        if not only_start:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {frame.lineno}" for frame in frames if frame.filename == "<template>"]
            cause = (
                "it needs too much memory"
                if isinstance(error, MemoryError)
                else f"{type(error).__name__}: {error}"
            )
            raise ProjectError(f"{''.join(lines[-1:])}: {printable(cause[:500])}") from None
    return card[: size + 1]
