"""What a package requires and which modules it has, as far as its files tell without being run."""

import configparser
import re
from contextlib import suppress
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

import tomli
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion
from packaging.version import Version as Release

from hubkernels.binaries.wheel import modules_in
from hubkernels.sources.package import PackageFolder
from hubkernels.sources.python_calls import calls_in

_EXTENSION_NAME = re.compile(r"""Extension\s*\(\s*(?:name\s*=\s*)?["']([\w.]+)["']""")


@dataclass(frozen=True)
class Metadata:
    name: str = ""
    version: Release | None = None
    requires: tuple[str, ...] | None = None  # None if only running its build would tell.
    requires_python: str = ""

    @classmethod
    def parse(cls, content: bytes) -> "Metadata":
        """A wheel's METADATA."""
        headers = BytesHeaderParser().parsebytes(content)
        requires = tuple(map(str, headers.get_all("Requires-Dist", [])))
        name, python = (str(headers.get(key, "")) for key in ("Name", "Requires-Python"))
        return cls(name, _version(headers.get("Version")), requires, python)


def declared_metadata(source: PackageFolder) -> Metadata:
    """From the first of its descriptions that spells the requirements out."""
    found = []
    for read in (_from_pyproject, _from_sdist, _from_setup):
        with suppress(Exception):  # It is missing, or wrong in any of the ways that four formats allow.
            found.append(read(source.path))
    return Metadata(
        next((each.name for each in found if each.name), ""),
        next((each.version for each in found if each.version), None),
        next((each.requires for each in found if each.requires is not None), None),
        next((each.requires_python for each in found if each.requires_python), ""),
    )


def source_modules(source: PackageFolder) -> set[str]:
    """The top-level modules that its wheel is likely to have."""
    names = (re.sub(r"^(src|python|lib|bindings/\w+)/", "", name) for name in source.files)
    compiled = {name.partition(".")[0] for name in compiled_modules(source)}
    return {name.partition(".")[0] for name in modules_in(names)} - {"setup", "__init__"} | compiled


def compiled_modules(source: PackageFolder) -> set[str]:
    """Those that its setup.py spells out."""
    script = source.path / "setup.py"
    return set(_EXTENSION_NAME.findall(script.read_text("latin-1"))) if script.is_file() else set()


def _from_pyproject(folder: Path) -> Metadata:
    tables = tomli.loads(_text(folder / "pyproject.toml"))
    if "project" not in tables:
        return Metadata(str(tables["tool"]["poetry"]["name"]))
    project = tables["project"]
    requires = _with_extras(project.get("dependencies", []), project.get("optional-dependencies", {}))
    is_known = "dependencies" not in project.get("dynamic", [])
    name, python = (str(project.get(key, "")) for key in ("name", "requires-python"))
    return Metadata(name, _version(project.get("version")), requires if is_known else None, python)


def _from_sdist(folder: Path) -> Metadata:
    text = _text(folder / "PKG-INFO")
    found = Metadata.parse(text.encode())
    # Before version 2.2 of the format, no Requires-Dist did not mean that there are no requirements.
    if found.requires or not re.match(r"Metadata-Version: (1|2\.[01]\b)", text):
        is_dynamic = not found.requires and re.search(r"(?im)^Dynamic: requires-dist", text)
        return Metadata(found.name, found.version) if is_dynamic else found
    for record in (*folder.glob("*.egg-info"), *folder.glob("*/*.egg-info")):
        requires = tuple(PathDistribution(record).requires or ())
        return Metadata(found.name, found.version, requires, found.requires_python)
    return Metadata(found.name, found.version)


def _from_setup(folder: Path) -> Metadata:
    (call,) = calls_in(folder / "setup.py", "setup")
    settings = configparser.ConfigParser(interpolation=None)
    settings.read(folder / "setup.cfg")

    def value(section: str, key: str) -> Any:
        """A keyword of the call, or else that setting. None if the script computes it."""
        return call.literal(key, default=settings.get(section, key, fallback=""))

    requires = value("options", "install_requires")
    is_known = requires is not None and all(each.arg for each in call.node.keywords)
    return Metadata(
        str(value("metadata", "name") or ""),
        _version(value("metadata", "version")),
        _with_extras(requires, call.literal("extras_require") or {}) if is_known else None,
        str(value("options", "python_requires") or ""),
    )


def _with_extras(requires: list[str] | str, extras: dict[str, list[str] | str]) -> tuple[str, ...] | None:
    """None if a line is no requirement, as `file: requirements.txt` is not."""
    lines = _requirement_lines(requires)
    for key, optional in extras.items():
        extra, _, condition = key.partition(":")  # As setuptools allows.
        for requirement, _, marker in (each.partition(";") for each in _requirement_lines(optional)):
            markers = [f"extra == {extra!r}"] if extra else []
            markers += [f"({each})" for each in (condition, marker) if each]
            lines.append(f"{requirement} ; {' and '.join(markers)}")
    try:
        return tuple(line for line in lines if Requirement(line))
    except InvalidRequirement:
        return None


def _requirement_lines(given: list[str] | str) -> list[str]:
    text = given if isinstance(given, str) else "\n".join(given)
    return [line.strip() for line in re.sub(r"(?m)(^|\s)#.*", "", text).splitlines() if line.strip()]


def _text(file: Path) -> str:
    if not file.is_file():  # Reading a device or a pipe might never end.
        raise FileNotFoundError(file)
    return file.read_text("utf-8", errors="replace")


def _version(text: object) -> Release | None:
    with suppress(InvalidVersion):
        return Release(str(text))
    return None
