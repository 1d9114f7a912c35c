"""The options that change what a package's build makes. A line's comment can keep them for later runs."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hubkernels.compile.workspace import short_hash
from hubkernels.errors import UsageError
from hubkernels.options import ExtensionOptions, LimitOptions, flag_of
from hubkernels.paths import typed_path
from hubkernels.redaction import without_secrets
from hubkernels.release.digest import hash_file
from hubkernels.text import suggest

_NEUTRAL = ("torch", "cuda", "python", "hardware", *LimitOptions.__annotations__)
_PATHS = ("include", "patch")
_OPTIONS = [name for name in ExtensionOptions.__annotations__ if name not in _NEUTRAL]
FLAGS = {"with": "--with"} | {name: flag_of(name) for name in _OPTIONS}
# In a comment, pip's own options belong to the source, and ours start at the first of the others.
FIRST_FLAG = re.compile(r"(?:^|\s)(?=--(?!hash|editable)|-C)")


@dataclass(frozen=True)
class Recipe:
    values: Mapping[str, list[str]] = field(default_factory=dict)
    folder: Path | None = None  # The Space's, if a line keeps the recipe. Its paths then start there.

    @classmethod
    def of(cls, options: Mapping[str, object]) -> "Recipe":
        lists = {
            name: each if isinstance(each, list | tuple) else [each] for name, each in options.items() if each
        }
        return cls({name: list(map(str, each)) for name, each in lists.items() if name in FLAGS})

    @classmethod
    def parse(cls, text: str, folder: Path) -> "Recipe":
        names = {"-C": "config_settings"} | {flag: name for name, flag in FLAGS.items()}
        values: dict[str, list[str]] = {}
        try:
            words = iter(shlex.split(text))
            for flag, equals, value in (word.partition("=") for word in words):
                if flag not in names:
                    raise UsageError(
                        f"{flag[:50]} is no option for one package.", suggest(flag, FLAGS.values())
                    )
                values.setdefault(names[flag], []).append(value if equals else next(words))
        except (ValueError, StopIteration):
            raise UsageError(
                "A quotation or an option's value is missing.", "Write --FLAG='VALUE'."
            ) from None
        return cls(values, folder if values else None)

    def __str__(self) -> str:
        words = [
            f"{FLAGS[name]}={shlex.quote(each)}" for name in sorted(self.values) for each in self.values[name]
        ]
        return " ".join(words)

    def kept_with(self, given: "Recipe", folder: Path) -> "Recipe":
        """For a line to keep. Each option of `given` replaces the same option here."""
        values = dict(given.values)
        for name in set(_PATHS) & set(values):
            paths = [typed_path(each).resolve() for each in values[name]]
            values[name] = [
                str(each.relative_to(folder) if each.is_relative_to(folder) else each) for each in paths
            ]
        recipe = Recipe({**self.values, **values}, folder)
        text = str(recipe)
        if (
            not text.isprintable()
            or re.search(r"\s#", text)
            or without_secrets(text, is_users_own=True) != text
        ):
            raise UsageError(
                "Its line cannot keep these options, since they hold a secret, a line break or ` #`.",
                "Put that part into a header or a patch.",
            )
        return recipe

    @property
    def options(self) -> dict[str, Any]:
        """For `Settings.override`."""
        options: dict[str, Any] = {name: list(self._located(name)) for name in self.values if name != "with"}
        return options | ({"abi": options["abi"][-1]} if "abi" in options else {})

    @property
    def hash(self) -> str:
        """A file counts by its content. It is empty if no option changes the build."""
        described = {
            name: list(map(self._described, values, self._located(name)))
            for name, values in self.values.items()
            if (name, values) != ("abi", ["auto"])
        }
        return short_hash(sorted(described.items()))[:8] if described else ""

    def _located(self, name: str) -> Iterator[str]:
        return (
            str(self.folder / each) if self.folder and name in _PATHS else each for each in self.values[name]
        )

    def _described(self, written: str, path: str) -> str:
        if os.path.isfile(path):  # noqa: PTH113 (It never raises.)
            return hash_file(Path(path)).hex()
        real = os.path.realpath(path)  # A link to a folder of headers can be pointed at another.
        return written if real == os.path.abspath(path) else real  # noqa: PTH100
