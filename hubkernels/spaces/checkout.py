"""A Space's files: the front matter of its README.md, its requirements, and its own packages."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import yaml

from hubkernels.errors import ProjectError, UsageError
from hubkernels.project.ignored import Ignored, ignored_files
from hubkernels.sources.requirements_file import Place, Requirements, read_requirements
from hubkernels.targets.version import Version

README = "README.md"
REQUIREMENTS = "requirements.txt"
REQUIREMENT_FILES = ("pre-requirements.txt", REQUIREMENTS)  # In the order in which a Space installs them.
DEFAULT_PYTHON = Version(3, 10)

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_NOT_THE_SPACES_OWN = ("__pycache__", "build", "node_modules", "site-packages")


@dataclass(frozen=True)
class Setting:
    """A value of the front matter, as it is written."""

    text: str
    number: int  # Of its line.
    is_quoted: bool


@dataclass(frozen=True)
class Checkout:
    folder: Path
    settings: dict[str, Setting]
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

    def setting(self, name: str, default: str) -> str:
        return self.settings[name].text if name in self.settings else default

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
    if any((folder / name).is_file() for name in REQUIREMENT_FILES):
        return True
    return "sdk" in _read_front_matter(folder / README)


def read_checkout(folder: Path, variables: Sequence[str] = ()) -> Checkout:
    folder = folder.resolve()
    if not folder.is_dir() or not is_space(folder):
        raise UsageError(
            f"{folder} is not the checkout of a Space.",
            f"Name the folder that holds its {REQUIREMENTS}, or a {README} that names an `sdk`.",
        )
    settings = _read_front_matter(folder / README)
    files = [folder / name for name in REQUIREMENT_FILES if (folder / name).exists()]
    requirements = read_requirements(*files, base=folder, keep_faults=True, variables=variables)
    return Checkout(folder, settings, _python(settings, folder / README), requirements, tuple(variables))


def _is_own(folder: Path) -> bool:
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    return not (folder.name.startswith(".") or folder.name in _NOT_THE_SPACES_OWN or is_environment)


def _python(settings: dict[str, Setting], readme: Path) -> Version:
    setting = settings.get("python_version")
    if setting is None:
        return DEFAULT_PYTHON
    if not re.fullmatch(r"3\.[0-9]{1,2}(\.[0-9]+)?", setting.text):
        raise ProjectError(
            f"{readme}:{setting.number}: {setting.text[:50]!r} is not a version of Python.",
            'Write it as in `python_version: "3.12"`.',
        )
    return Version.parse(setting.text)


def _read_front_matter(readme: Path) -> dict[str, Setting]:
    """The values stay text, because YAML reads 3.10 as the number 3.1."""
    text = readme.read_text("utf-8-sig", errors="replace") if readme.is_file() else ""
    found = _FRONT_MATTER.match(text)
    if not found or not found[1]:
        return {}
    first_line = text.count("\n", 0, found.start(1)) + 1
    try:
        document = yaml.compose(found[1], yaml.SafeLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ProjectError(
            f"{readme}:{first_line + (mark.line if mark else 0)}: the front matter is not YAML"
            f" ({getattr(error, 'problem', 'it cannot be read')}).",
            "Correct it. A value that holds a colon needs quotes.",
        ) from None
    settings = {}
    if isinstance(document, yaml.MappingNode):
        for key, value in document.value:
            if isinstance(key, yaml.ScalarNode) and isinstance(value, yaml.ScalarNode) and value.value:
                settings[key.value] = Setting(
                    value.value, first_line + key.start_mark.line, bool(value.style)
                )
    return settings
