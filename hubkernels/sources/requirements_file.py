"""A requirements.txt, read by pip's rules, with the place of each line so that it can be rewritten."""

import json
import optparse
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from hubkernels.errors import UsageError
from hubkernels.redaction import without_secrets
from hubkernels.sources.requirement import Variables, Wanted, expand_variables, parse_wanted
from hubkernels.sources.torch_requirement import TORCH_FAMILY
from hubkernels.targets.processors import X86_64
from hubkernels.targets.version import Version

LARGEST_FILE = 4 << 20  # Bytes. A file with the hashes of 500 packages takes about one.

_COMMENT = re.compile(r"(?:^|\s)#(.*)")
# pip's options that say where and how to look for a name. Each is given with its short form, if it has one.
_INDEX_VALUES = (
    *("--index-url -i", "--extra-index-url", "--find-links -f"),
    *("--trusted-host", "--no-binary", "--only-binary", "--all-releases", "--only-final"),
)
_INDEX_FLAGS = ("--no-index", "--pre", "--prefer-binary")
_OTHER_VALUES = (
    *("--requirement -r", "--constraint -c", "--editable -e"),
    *("--hash", "--config-settings -C", "--global-option", "--use-feature"),
)


@dataclass(frozen=True)
class Place:
    file: Path
    number: int  # Of its first line, from 1.
    last: int  # A backslash continues a line on the next.

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


@dataclass(frozen=True)
class Line(Place):
    wanted: Wanted
    comment: str = ""  # What follows its #.
    has_build_options: bool = False  # --global-option, which pip has since removed.
    config_settings: tuple[str, ...] = ()  # Each as KEY=VALUE.


@dataclass
class Requirements:
    lines: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    index_options: tuple[str, ...] = field(default=(), repr=False)  # For pip. They may hold a token.
    local_files: dict[Place, str] = field(default_factory=dict)  # What -r, -c and -f name on this disk.
    faults: dict[Place, UsageError] = field(default_factory=dict)
    ignored_options: dict[Place, str] = field(default_factory=dict)  # An index's, on a package's line.
    hash_options: set[str] = field(default_factory=set)
    machine: str = X86_64  # The one whose pip reads the markers.

    @property
    def needs_hashes(self) -> bool:
        """pip then refuses each line that has none."""
        return bool(self.hash_options) and "--no-require-hashes" not in self.hash_options

    def lines_of(self, name: str | None, python: Version) -> list[Line]:
        """All that speak of a package for that Python, with the constraints."""
        named = [line for line in (*self.lines, *self.constraints) if name and line.wanted.name == name]
        return [line for line in named if line.wanted.applies(python, self.machine)]

    def packages(self, python: Version) -> list[tuple[Line, Wanted]]:
        """Each line that applies, with what it asks for under the other lines. torch's family is left out."""
        lines = [line for line in self.lines if line.wanted.name not in TORCH_FAMILY]
        lines = [line for line in lines if line.wanted.applies(python, self.machine)]
        return [(line, self.constrained(line.wanted, python)) for line in lines]

    def constrained(self, wanted: Wanted, python: Version) -> Wanted:
        """pip takes a release that suits every line of a package, and the source that a constraint names."""
        if wanted.kind != "index":
            return wanted
        for line in self.lines_of(wanted.name, python):
            other = line.wanted
            if other.kind == "index":
                specifier = wanted.specifier & other.specifier
                wanted = replace(wanted, specifier=specifier, hashes=wanted.hashes or other.hashes)
            elif line in self.constraints:
                return replace(other, written=wanted.written, extras=wanted.extras, marker=wanted.marker)
        return wanted


@dataclass(frozen=True)
class TextFile:
    text: str
    encoding: str

    @classmethod
    def read(cls, path: Path) -> "TextFile":
        """pip goes by the byte order mark, so it reads the UTF-16 that PowerShell writes."""
        try:
            with path.open("rb") as file:
                content = file.read(LARGEST_FILE + 1)
            if len(content) > LARGEST_FILE:
                raise UsageError(f"{path} is over {LARGEST_FILE >> 20} MB.", "Name a list of requirements.")
            encoding = json.detect_encoding(content)
            return cls(content.decode(encoding), encoding)
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check its name.") from None
        except UnicodeDecodeError:
            raise UsageError(f"{path} is not UTF-8, so pip cannot read it.", "Save it as UTF-8.") from None


def read_requirements(
    *paths: Path,
    base: Path | None = None,
    keep_faults: bool = False,
    variables: Variables = None,
    drafts: Mapping[Path, str] | None = None,
) -> Requirements:
    """Follows -r and -c. As in pip, other paths start at the working directory, or else at `base`.

    Naming `variables` says that the files may be a stranger's. They can then use no other variable and
    include no file outside `base`, since an index that they choose hears whatever is taken for a name.

    The first line that pip would refuse raises an error, unless `keep_faults` asks for all in `.faults`.
    `drafts` are read in place of the files that they are to replace.
    """
    reader = _Reader((base or Path()).absolute(), variables)
    reader.drafts = drafts or {}
    for path in paths:
        reader.read(path, reader.found.lines, ())
    if not keep_faults:
        for place, error in reader.found.faults.items():
            raise UsageError(f"{place}: {error.cause}", error.remedy)
    return reader.found


def read_line(text: str, base: Path, variables: Variables) -> Wanted:
    """The package that one line asks for."""
    wanted, _ = _Reader(base, variables).parse(text)
    if not wanted:
        raise UsageError("It names no package.", "Write a name, a URL or `./FOLDER`.")
    return wanted


class _Options(optparse.OptionParser):
    """pip reads a line's options with optparse too, so the same abbreviations hold."""

    def __init__(self) -> None:
        super().__init__(add_help_option=False)
        for names in (*_INDEX_VALUES, *_OTHER_VALUES):
            self.add_option(*names.split(), action="append", dest=names.split()[0])
        for name in (*_INDEX_FLAGS, "--require-hashes", "--no-require-hashes"):
            self.add_option(name, action="store_true", dest=name)

    def error(self, msg: str) -> NoReturn:
        raise UsageError(
            f"pip refuses this line: {without_secrets(msg)[:200]}.",
            "A requirements file takes only some of pip's options. Remove this one.",
        )

    def read(self, text: str) -> dict[str, list[str]]:
        """The values of each option that is given, by its long name."""
        try:
            values, _ = self.parse_args(shlex.split(text))
        except ValueError as error:  # A quotation that does not end.
            self.error(str(error).lower())
        return {name: [] if value is True else value for name, value in vars(values).items() if value}


class _Reader:
    def __init__(self, base: Path, variables: Variables) -> None:
        self.base, self.variables = base, variables
        self.found, self.options = Requirements(), _Options()
        self.seen: set[tuple[Path, int]] = set()
        self.drafts: Mapping[Path, str] = {}

    def read(self, path: Path, lines: list[Line], parents: tuple[Path, ...]) -> None:
        real = Path(os.path.realpath(path))  # Unlike `resolve`, it does not raise for a loop of links.
        if self.variables is not None and not real.is_relative_to(self.base):
            raise UsageError(f"{path} lies outside the Space.", "Put its lines into requirements.txt.")
        if real in parents:
            raise UsageError(f"{path} includes itself.", "Remove this line.")
        if (real, id(lines)) in self.seen:  # Two files include it.
            return
        self.seen.add((real, id(lines)))
        for place, text in _logical_lines(path, self.drafts.get(path) or TextFile.read(path).text):
            try:
                self._read_line(place, text, lines, (*parents, real))
            except UsageError as error:
                self.found.faults[place] = error

    def parse(self, text: str) -> tuple[Wanted | None, dict[str, list[str]]]:
        """A line's package and its options, which start at the first word with a dash."""
        requirement, *rest = re.split(r"(?:^| )(?=-)", text.strip(), maxsplit=1)
        options = self.options.read("".join(rest))
        if not requirement and "--editable" not in options:
            return None, options
        written = requirement or options["--editable"][0]
        wanted = parse_wanted(written, self.base, editable=not requirement, variables=self.variables)
        return replace(wanted, hashes=(*wanted.hashes, *options.get("--hash", ()))), options

    def _read_line(self, place: Place, text: str, lines: list[Line], parents: tuple[Path, ...]) -> None:
        text, comment, *_ = (*_COMMENT.split(text, maxsplit=1), "")
        if "\0" in text:
            raise UsageError("This line holds a null character.", "Save the file as UTF-8.")
        wanted, options = self.parse(text)
        if wanted:
            for_build = "--global-option" in options, tuple(options.get("--config-settings", ()))
            lines.append(Line(place.file, place.number, place.last, wanted, comment.strip(), *for_build))
            self.found.hash_options |= {"--hash"} & set(options)
            for name in {"--index-url", "--extra-index-url", "--find-links", "--pre"} & set(options):
                self.found.ignored_options[place] = name
            return
        for name, values in options.items():
            values = [expand_variables(value, self.variables) for value in values]
            if name in ("--requirement", "--constraint"):
                included = lines if name == "--requirement" else self.found.constraints
                self.read(self._included_file(place, values[0]), included, parents)
            elif name.endswith("-require-hashes"):
                self.found.hash_options.add(name)
            elif name in _INDEX_FLAGS:
                self.found.index_options += (name,)
            elif any(name in names.split() for names in _INDEX_VALUES):
                self._add_index_option(place, name, values)

    def _included_file(self, place: Place, name: str) -> Path:
        if "://" in name:
            raise UsageError(f"We do not download the list at {name}.", "Put its lines into this file.")
        self.found.local_files[place] = name
        return place.file.parent / name

    def _add_index_option(self, place: Place, name: str, values: list[str]) -> None:
        for value in values:
            if name == "--find-links" and "://" not in value:
                self.found.local_files[place] = value
                value = str((place.file.parent / value).absolute())
            self.found.index_options += (f"{name}={value}",)


def _logical_lines(path: Path, text: str) -> Iterator[tuple[Place, str]]:
    """Joins the lines that a backslash continues. A comment ends them, even if it has one too."""
    parts: list[str] = []
    physical = text.splitlines()
    for number, line in enumerate(physical, 1):
        is_comment = line.lstrip().startswith("#")
        is_continued = line.endswith("\\") and not is_comment
        parts.append(f" {line}" if is_comment else line.removesuffix("\\"))
        if not is_continued or number == len(physical):
            yield Place(path, number - len(parts) + 1, number), "".join(parts)
            parts = []
