"""Renders a card's template in a process of its own: Jinja's sandbox limits neither time nor memory.

It is run as a script and imports nothing of ours. The task comes on stdin, and the answer goes to stdout.
"""

import json
import sys
import traceback
from contextlib import suppress
from typing import Any

from jinja2 import DictLoader, StrictUndefined, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment


class _Unprintable(Undefined):
    """A card for a later upstream may test for a variable that we lack. Printing one is a mistake."""

    __str__ = Undefined._fail_with_undefined_error


def _render(task: dict[str, Any]) -> dict[str, Any]:
    undefined = StrictUndefined if task["is_strict"] else _Unprintable
    # Upstream's builder trims blocks too. The empty loader leaves nothing to include.
    environment = ImmutableSandboxedEnvironment(
        loader=DictLoader({}), trim_blocks=True, keep_trailing_newline=True, undefined=undefined
    )
    card = ""
    try:
        for piece in environment.from_string(task["template"]).generate(task["variables"]):
            card += piece
            if len(card) > task["size"]:
                break
        return {"card": card[: task["size"] + 1]}
    except MemoryError:
        return {"card": "", "error": "it needs too much memory", "line": None}
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
        cause = f"{type(error).__name__}: {error}"[:500]
        return {"card": card, "error": cause, "line": lines[-1] if lines else None}


if __name__ == "__main__":
    given = json.load(sys.stdin)
    with suppress(ImportError, ValueError):  # Only Linux is sure to have this limit.
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (given["memory"], given["memory"]))
    json.dump(_render(given), sys.stdout)
