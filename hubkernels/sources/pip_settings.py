"""Where and how pip looks for a name, by its configuration, its variables and a requirements file."""

import ast
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from packaging.utils import canonicalize_name

_OPPOSITES = {"no_binary": "only_binary", "all_releases": "only_final"}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}


@dataclass(repr=False)  # A URL may hold a token.
class PipSettings:
    """The fields have the names of pip's options."""

    index_url: str = ""  # Empty for pip's default.
    extra_index_url: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    trusted_host: list[str] = field(default_factory=list)
    no_binary: set[str] = field(default_factory=set)
    only_binary: set[str] = field(default_factory=set)
    all_releases: set[str] = field(default_factory=set)
    only_final: set[str] = field(default_factory=set)
    no_index: bool = False
    pre: bool = False
    prefer_binary: bool = False
    cert: str = ""
    proxy: str = ""

    @classmethod
    def read(cls, options: Sequence[str]) -> "PipSettings":
        """`options` are those of a requirements file, each as "--NAME" or "--NAME=VALUE"."""
        settings = cls()
        for name, value in _configuration(frozenset(os.environ.items())).items():
            is_list = isinstance(getattr(settings, name.replace("-", "_"), None), list | set)
            for each in value.split() if is_list else [value]:
                settings._apply(name, each)
        for option in options:
            name, _, value = option.removeprefix("--").partition("=")
            if name == "index-url":  # In a requirements file, it also replaces the extra indexes so far.
                settings.extra_index_url.clear()
            settings._apply(name, value or "yes")
        return settings

    def allows_prereleases(self, project: str) -> bool | None:
        """None leaves it to the specifier."""
        for name in (project, ":all:"):
            if name in self.all_releases or (self.pre and name == ":all:"):
                return True
            if name in self.only_final:
                return False
        return None

    def _apply(self, option: str, value: str) -> None:
        name = option.replace("-", "_")
        match getattr(self, name, None):
            case bool():
                setattr(self, name, value.lower() in ("1", "y", "yes", "t", "true", "on"))
            case str():
                setattr(self, name, value)
            case list(values):
                values.append(value)
            case set(projects):
                _choose(value, projects, getattr(self, _OPPOSITES[name]))


def _choose(value: str, projects: set[str], others: set[str]) -> None:
    """Each of two opposite options takes a project away from the other."""
    for project in map(canonicalize_name, value.split(",")):
        if project in (":all:", ":none:"):
            projects.clear()
        if project == ":all:":
            others.clear()
        projects.add(project)
        others.discard(project)


@cache
def _configuration(variables: frozenset[tuple[str, str]]) -> dict[str, str]:
    """Asking pip takes half a second, so its answer is kept while the variables stay the same."""
    command = [sys.executable, "-m", "pip", "config", "list"]
    listing = subprocess.run(command, capture_output=True, text=True, env=dict(variables))
    lines = dict(line.partition("=")[::2] for line in listing.stdout.splitlines())
    settings = {}
    for section in ("global.", "install.", ":env:."):  # Each overrides those before it.
        for key, quoted in lines.items():
            if key.startswith(section) and (value := ast.literal_eval(quoted)):
                settings[key.removeprefix(section)] = value
    return settings
