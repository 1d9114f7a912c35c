"""The options of a build, parsed once: [tool.hubkernels] of pyproject.toml, then variables, then flags."""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from hubkernels.errors import UsageError
from hubkernels.options import Abi, Sanitizer, StrPath, as_list, words
from hubkernels.paths import read_data
from hubkernels.project.manifest import Dependency, Words
from hubkernels.project.toml_file import ArchitectureText, Table, VersionText, from_text, read_toml, validate
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.hardware import find_hardware
from hubkernels.targets.processors import MACHINES
from hubkernels.targets.request import CPU_VARIANTS, NO_CUDA, Request
from hubkernels.targets.version import Version, parse_versions
from hubkernels.text import suggest


def parse_size(text: str) -> int:
    """Bytes in "8G", "512 MiB" or "1.5gb". Units are powers of 1024."""
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)\s*([KMGT])(?:I?B)?", text.strip().upper())
    if not match or not float(match[1]):
        raise ValueError(f'{text!r} is not a size such as "8G" or "512M"')
    return int(float(match[1]) * 1024 ** ("KMGT".index(match[2]) + 1))


@dataclass(frozen=True)
class Settings(Request):
    """What to build for, and what the compilers may use."""

    shard: str | None = None  # "I/N"
    universal: bool = False  # Also package the Python alone, for all that no binary covers.
    more_pythons: tuple[Version, ...] = ()  # Beside `python`, for a package that needs a wheel for each.
    abi: Abi = "auto"
    aten_backends: tuple[str, ...] = ()  # Those for which "auto" has found the bridge wanting.
    published: tuple[str, ...] = ()  # The variants of the branch that the build is for.
    here: bool = False  # The build is for trying on this machine.
    debug: bool = False
    sanitize: Sanitizer | None = None
    verbose: bool = False
    jobs: int | None = None  # None: one for each core.
    memory: int | None = None  # Bytes. None: what is free.
    time_limit: int = 3600
    launcher: str | None = None  # None: our own ccache, on a machine for which we pin one.
    cutlass: Mapping[str, str] = field(default_factory=dict)  # Local copies, by the name in `depends`.
    include: tuple[Path, ...] = ()  # Folders of third-party headers, for a package.
    headers: tuple[str, ...] = ()  # Names from data/headers.toml.
    cxx_flags: tuple[str, ...] = ()
    cuda_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    patch: tuple[Path, ...] = ()
    config_settings: tuple[str, ...] = ()  # Each is KEY=VALUE.
    system_libs: tuple[str, ...] = ()
    build_requirements: tuple[str, ...] = ()  # Those that a package's build does not declare.

    def override(self, **options: Any) -> "Settings":
        """With the options that were given, in the forms that hubkernels/options.py allows."""
        changes: dict[str, Any] = {}
        for name, value in options.items():
            if value is None or value in ([], ()) or (value == "" and name in _MAY_BE_BLANK):
                continue
            try:
                changes |= self._parse(name, value)
            except ValueError as error:
                raise UsageError(f"Cannot use this value of `{name}`: {error}") from None
        # Some flags imply others, and so replace what pyproject.toml says about those.
        implied: dict[str, Any] = {}
        if "hardware" in changes:
            asked = Request(hardware=changes["hardware"])
            implied = {kind: () for kind in ("torch", "cuda") if asked.versions(kind)}
            implied["archs"] = ()
            if not all(each.hosts_spaces for each in asked.hardware):
                implied["machines"] = ()
        if changes.get("no_cuda"):
            implied["only"] = CPU_VARIANTS
        return replace(self, **(implied | changes))

    def for_request(self, request: Request) -> "Settings":
        """The same limits, for other targets."""
        return replace(self, shard=None, universal=False, **vars(request))

    def _parse(self, name: str, value: Any) -> dict[str, Any]:
        """The fields that one option sets."""
        match name:
            case "cuda" if words(value, name) == [NO_CUDA]:
                return {"cuda": (), "no_cuda": True}
            case "torch" | "cuda":
                value = parse_versions(words(value, name))
            case "python":
                first, *more = dict.fromkeys(map(Version.parse, words(value, name)))
                return {"python": first, "more_pythons": tuple(more)}
            case "archs":
                value = tuple(map(Architecture.parse, words(value, name)))
            case "hardware":
                value = tuple(find_hardware(value))
            case "machines":
                value = tuple(_one_of(word, MACHINES, "a machine") for word in words(value, name))
            case "abi":
                value = _one_of(str(value), get_args(Abi), "an ABI")
            case "sanitize":
                value = _one_of(str(value), get_args(Sanitizer), "a sanitizer")
            case "only":
                value = tuple(words(value, name))
            case "memory":
                value = parse_size(str(value))
            case "jobs" | "time_limit" if not isinstance(value, int | float) or value < 1:
                raise ValueError("it must be a number, 1 or more")
            case "cutlass":
                copies = {_one_of(key, _CUTLASS, "a name from `depends`"): value[key] for key in value}
                value = {**self.cutlass, **{key: os.path.realpath(path) for key, path in copies.items()}}
            case "include":
                remedy = "`--include` takes a folder of headers."
                value = tuple(_existing(path, os.path.isdir, "folder", remedy) for path in as_list(value))
            case "patch":
                remedy = "`--patch` takes what `git diff` prints, saved as a file."
                value = tuple(_existing(path, os.path.isfile, "file", remedy) for path in as_list(value))
            case "config_settings":
                value = tuple(_matching(str(text), r"(?s)[^=]+=.*", "KEY=VALUE") for text in as_list(value))
            case "build_requirements":  # A requirement may hold commas and spaces, so a text is not split.
                value = tuple(as_list(value))
            case "system_libs":
                form = (
                    "a library's file as the loader finds it, such as libEGL.so.1. `ldconfig -p` lists them"
                )
                value = tuple(_matching(word, r"lib[\w.+-]+\.so[.0-9]*", form) for word in words(value, name))
            case "headers":
                known = tuple(read_data("headers"))
                value = tuple(
                    _one_of(word.lower(), known, "a library of ours") for word in words(value, name)
                )
            case "cxx_flags" | "cuda_flags" | "link_flags":
                value = tuple(flag for text in as_list(value) for flag in shlex.split(str(text)))
        return {name: value}


_MAY_BE_BLANK = ("archs", "hardware", "launcher")
_CUTLASS = tuple(name for name in get_args(Dependency) if name.startswith("cutlass"))


class _ToolTable(Table):
    """[tool.hubkernels]. Only the keys that a file has are used: the defaults are those of `Settings`."""

    only: list[str] = []
    torch: list[VersionText] = []
    cuda: list[VersionText] = []
    archs: list[ArchitectureText] = []
    machines: list[Literal["x86_64", "aarch64"]] = Field([], min_length=1)
    universal: bool | None = None
    abi: Abi | None = None
    link_flags: Words = []
    jobs: int | None = Field(None, ge=1)
    memory: Annotated[int, from_text(parse_size, "8G")] | None = None
    time_limit: int | None = Field(None, ge=1)
    launcher: str | None = None
    cutlass: dict[Dependency, str] = {}


def read_settings(pyproject: Path | None = None) -> Settings:
    """The settings before any flag. A package with its own build has no such file."""
    values: dict[str, Any] = {}
    tools = read_toml(pyproject).get("tool") if pyproject and pyproject.exists() else None
    if pyproject and isinstance(tools, dict) and "hubkernels" in tools:
        table = validate(_ToolTable, tools["hubkernels"], pyproject, within=("tool", "hubkernels"))
        for name in table.model_fields_set:
            value = getattr(table, name)
            values[name] = tuple(value) if isinstance(value, list) else value
    return Settings(**values).override(launcher=os.environ.get("HUBKERNELS_LAUNCHER"))


def _one_of(text: str, choices: tuple[str, ...], what: str) -> str:
    if text not in choices:
        raise ValueError(f"{text!r} is not {what}. {suggest(text, choices)}")
    return text


def _matching(text: str, pattern: str, what: str) -> str:
    if not re.fullmatch(pattern, text, re.ASCII):
        raise ValueError(f"{text!r} is not {what}")
    return text


def _existing(path: StrPath, is_there: Callable[[str], bool], kind: str, remedy: str) -> Path:
    real = os.path.realpath(path)
    if not is_there(real):
        raise UsageError(f"{real} is not a {kind}.", remedy)
    return Path(real)
