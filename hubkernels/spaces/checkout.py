"""A Space's files: the front matter of its README.md, its requirements, and its own packages."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import yaml
from packaging.version import InvalidVersion
from packaging.version import Version as Release

from hubkernels.errors import ProjectError, UsageError
from hubkernels.project.ignored import Ignored, ignored_files
from hubkernels.release.card import FRONT_MATTER
from hubkernels.release.folder import find_variants
from hubkernels.sources.package import is_environment
from hubkernels.sources.requirements_file import (
    LARGEST_FILE,
    Place,
    Requirements,
    TextFile,
    read_requirements,
)
from hubkernels.targets.version import Version

APP = "app.py"
README = "README.md"
REQUIREMENTS = "requirements.txt"
PRE_REQUIREMENTS = "pre-requirements.txt"
REQUIREMENT_FILES = (PRE_REQUIREMENTS, REQUIREMENTS)  # In the order in which a Space installs them.
# The platform's image has these before it installs anything, so pip may replace them.
PREINSTALLED = {"huggingface-hub", "requests", "datasets"}
TRY_SECONDS = 600  # For installing a Space, and again for starting its app.
DEFAULT_PYTHON = Version(3, 10)

_NOT_THE_SPACES_OWN = ("__pycache__", "build", "node_modules", "site-packages")


@dataclass(frozen=True)
class Checkout:
    folder: Path
    settings: dict[str, yaml.ScalarNode]  # The values of the front matter, as they are written.
    python: Version
    requirements: Requirements = field(repr=False)
    variables: tuple[str, ...] = ()  # Those that the user lets its lines use.

    @cached_property
    def ignored(self) -> Ignored:
        return ignored_files(self.folder)

    @property
    def rewritten(self) -> list[Path]:
        """`space` and its user change these, and that makes no wheel out of date."""
        return [self.folder / name for name in (README, *REQUIREMENT_FILES)]

    @property
    def app_file(self) -> str:
        return os.path.normpath(self.setting("app_file", APP))

    @property
    def sdk_version(self) -> Release | None:
        """None if there is none, or if it is no version."""
        with suppress(InvalidVersion):
            return Release(self.setting("sdk_version", ""))
        return None

    @property
    def app_variables(self) -> list[str]:
        """Those that the user has named and no line uses. The others hold logins for fetching."""
        lines = [*self.requirements.lines, *self.requirements.constraints]
        files = {*(self.folder / name for name in REQUIREMENT_FILES), *(line.file for line in lines)}
        text = "".join(TextFile.read(file).text for file in files if file.exists())
        return [name for name in self.variables if f"${{{name}}}" not in text]

    def is_pushed(self, path: Path) -> bool:
        is_ordinary = path.is_symlink() or path.is_file() or path.is_dir()
        return is_ordinary and not is_environment(path) and path not in self.ignored

    def place_of(self, setting: str) -> str:
        node = self.settings.get(setting)
        return f"{README}:{node.start_mark.line + 1}" if node else README

    def setting(self, name: str, default: str) -> str:
        return self.settings[name].value if name in self.settings else default

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.folder)

    def label(self, place: Place) -> str:
        return f"{self.relative(place.file)}:{place.number}"

    def walk(self) -> Iterator[tuple[Path, list[str]]]:
        """Each folder with the names of its files, parents first. Environments are left out."""
        for folder, inner, names in os.walk(self.folder):
            inner[:] = [name for name in sorted(inner) if _is_own(Path(folder, name))]
            yield Path(folder), sorted(names)


def is_space(folder: Path) -> bool:
    """A kernel project and a folder of variants may have requirements too."""
    if re.search(r"(?m)^[\"']?sdk[\"']? *:", _front_matter(_start_of(folder / README))):
        return True
    if (folder / "build.toml").exists():
        return False
    has_requirements = any((folder / name).is_file() for name in REQUIREMENT_FILES)
    return (folder / APP).is_file() or (has_requirements and not find_variants(folder))


def read_checkout(
    folder: Path, variables: Sequence[str] = (), drafts: Mapping[Path, str] | None = None
) -> Checkout:
    """`drafts` are read in place of the files that they are to replace."""
    folder = Path(os.path.realpath(folder))
    files = [folder / name for name in REQUIREMENT_FILES]
    files = [file for file in files if os.path.lexists(file) or file in (drafts or ())]
    if not folder.is_dir() or not (files or is_space(folder)):
        raise UsageError(
            f"{folder} is not the checkout of a Space.",
            f"Name the folder that holds its {APP} or {REQUIREMENTS}, or a {README} that names an `sdk`.",
        )
    settings = _read_front_matter(folder / README, (drafts or {}).get(folder / README, ""))
    requirements = read_requirements(
        *files, base=folder, keep_faults=True, variables=variables, drafts=drafts
    )
    return Checkout(folder, settings, _python(settings, folder / README), requirements, tuple(variables))


def _is_own(folder: Path) -> bool:
    return not (folder.name.startswith(".") or folder.name in _NOT_THE_SPACES_OWN or is_environment(folder))


def _python(settings: dict[str, yaml.ScalarNode], readme: Path) -> Version:
    setting = settings.get("python_version")
    if setting is None:
        return DEFAULT_PYTHON
    if not re.fullmatch(r"3\.[0-9]{1,2}(\.[0-9]+)?", setting.value):
        raise ProjectError(
            f"{readme}:{setting.start_mark.line + 1}: {setting.value[:50]!r} is not a version of Python.",
            'Write it as in `python_version: "3.12"`.',
        )
    return Version.parse(setting.value)


def _start_of(readme: Path) -> str:
    if not readme.is_file():
        return ""
    with readme.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(LARGEST_FILE)


def _front_matter(text: str) -> str:
    """Blank lines stand for what comes before it, so that its lines keep their numbers."""
    found = FRONT_MATTER.match(text)
    return "\n" * text.count("\n", 0, found.start(1)) + found[1] if found and found[1] else ""


def _read_front_matter(readme: Path, draft: str) -> dict[str, yaml.ScalarNode]:
    """The values stay text, because YAML reads 3.10 as the number 3.1."""
    if readme.is_file() and readme.stat().st_size > LARGEST_FILE:
        raise ProjectError(f"{readme} is over {LARGEST_FILE >> 20} MB.", "Move its data into another file.")
    try:
        document = yaml.compose(_front_matter(draft or _start_of(readme)), yaml.SafeLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ProjectError(
            f"{readme}:{mark.line + 1 if mark else 1}: the front matter is not YAML"
            f" ({getattr(error, 'problem', 'it cannot be read')}).",
            "Correct it. A value that holds a colon needs quotes.",
        ) from None
    settings = {}
    if isinstance(document, yaml.MappingNode):
        for key, value in document.value:
            if isinstance(key, yaml.ScalarNode) and isinstance(value, yaml.ScalarNode) and value.value:
                settings[key.value] = value
    return settings
