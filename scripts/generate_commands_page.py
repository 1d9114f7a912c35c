"""Writes docs/commands.md from the command line's own definitions. A test fails while that page is stale."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main

from hubkernels import errors
from hubkernels.cli.app import app

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
INTRODUCTION = """\
# Commands and options

<!-- `python scripts/generate_commands_page.py` writes this page from the code. Edit the help texts there. -->

`hubkernels COMMAND --help` prints the same options. An option for versions, architectures or hardware also
takes a list with commas. [The Python API](api.md) has a function for each command, and
[Environment variables](environment.md) has the settings that are not options.
"""
SHARED_FROM = 3  # An option that this many commands have is described once.


def page() -> str:
    commands = dict(_commands("hubkernels", typer.main.get_command(app)))
    users = defaultdict(list)
    for name, command in commands.items():
        for option in _parameters(command, "option"):
            users[_row(option)].append(name)
    shared = sorted(row for row, names in users.items() if len(names) >= SHARED_FROM)

    parts = [INTRODUCTION]
    for name, command in commands.items():
        parts.append(_section(name, command, shared))
    rows = [(*row, ", ".join(name.removeprefix("hubkernels ") for name in users[row])) for row in shared]
    parts.append("## Shared options\n\n" + _table(("Option", "Meaning", "Commands"), rows))
    parts.append(
        "## Exit codes\n\n" + _table(("Code", "Class in `hubkernels.errors`", "Cause"), _exit_codes())
    )
    return "\n".join(parts)


def _commands(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    yield name, command
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", subcommand)


def _parameters(command: Any, kind: str) -> list[Any]:
    """The options for shell completion are typer's own, and their texts change with its releases."""
    own = [each for each in command.params if not each.hidden and not each.name.endswith("_completion")]
    return [each for each in own if each.param_type_name == kind]


def _section(name: str, command: Any, shared: list[tuple[str, str]]) -> str:
    rows = [_row(each) for kind in ("argument", "option") for each in _parameters(command, kind)]
    parts = [f"## {name}\n", _text(inspect.cleandoc(command.help or "")) + "\n"]
    if own := [row for row in rows if row not in shared]:
        parts.append(_table(("Argument or option", "Meaning"), own))
    if others := [
        spelling.strip("`").split()[0].rstrip(",") for spelling, _ in rows if (spelling, _) in shared
    ]:
        parts.append(f"[Shared options](#shared-options): `{'`, `'.join(others)}`.\n")
    return "\n".join(parts)


def _row(parameter: Any) -> tuple[str, str]:
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "option":
        value = ", ".join([*parameter.opts, *parameter.secondary_opts]) + (
            "" if parameter.is_flag else f" {value}"
        )
    meaning = _text(parameter.help or "")
    if parameter.default not in (None, False, True, (), []) and "Default" not in meaning:
        meaning += f" Default: `{parameter.default}`."
    return f"`{value}`", meaning.strip()


def _text(help_text: str) -> str:
    """Outside backquotes, Markdown would read a help text's * and < as markup."""
    return re.sub(r"(`[^`]*`)|([*<])", lambda found: found[1] or f"\\{found[2]}", help_text)


def _exit_codes() -> list[tuple[str, ...]]:
    kinds = errors.HubkernelsError.__subclasses__()
    own = [kind for kind in kinds if kind.__module__ == errors.__name__]
    return [(str(kind.exit_code), f"`{kind.__name__}`", kind.__doc__ or "") for kind in own]


def _table(header: tuple[str, ...], rows: list[Any]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:], ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
