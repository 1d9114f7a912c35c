"""Lists a project's files on the indexes that pip is set up for.

`pip download` cannot do this for us: it runs an sdist's setup.py, which for these packages needs torch.
"""

import ast
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urljoin, urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version as PackageVersion

from hubkernels.errors import ToolchainError
from hubkernels.sources.requirement import Wanted, parse_wanted, refuse_placeholders
from hubkernels.targets.version import Version
from hubkernels.toolchain.download import download

REMEDY = "Check the name, the network, and pip's index (`pip config list`, PIP_INDEX_URL)."
_PLATFORMS = [
    *(f"manylinux_2_{minor}_x86_64" for minor in range(36, 4, -1)),  # From the glibc of Debian 12 down.
    *("manylinux2014_x86_64", "manylinux2010_x86_64", "manylinux1_x86_64", "linux_x86_64"),
]


@dataclass(frozen=True)
class IndexFile:
    version: PackageVersion
    url: str = field(
        repr=False
    )  # With its hash as the fragment, if the index gives one. It may hold a token.
    is_wheel: bool
    page: str = field(repr=False)  # What lists it.

    @property
    def wanted(self) -> Wanted:
        """An index must not be able to make us expand a variable."""
        return parse_wanted(self.url.replace(" ", "%20"), Path(), variables=())


def list_files(name: str, python: Version, options: Sequence[str], *, yanked: bool) -> list[IndexFile]:
    """The project's sdists, and its wheels that install on x86_64 Linux with that Python."""
    files = []
    for page in _pages(name, options):
        for link in _links(page):
            if "data-yanked" in link and not yanked:
                continue
            file = _read_link(link["href"], page, name, python)
            if file and _admits(link.get("data-requires-python", ""), python):
                files.append(file)
    return files


def _read_link(url: str, page: str, project: str, python: Version) -> IndexFile | None:
    """None for a file of another project or platform."""
    file = unquote(urlsplit(url).path).rpartition("/")[2]
    try:
        if file.endswith(".whl"):
            name, version, _, tags = parse_wheel_filename(file)
            fits = not tags.isdisjoint(supported_tags(python))
        else:
            (name, version), fits = parse_sdist_filename(file), True
    except ValueError:
        return None
    return IndexFile(version, url, file.endswith(".whl"), page) if fits and name == project else None


def _admits(requires_python: str, python: Version) -> bool:
    try:
        return f"{python}.12" in SpecifierSet(requires_python)
    except InvalidSpecifier:  # pip ignores these too.
        return True


@cache
def supported_tags(python: Version) -> tuple[Tag, ...]:
    """The best first."""
    own = f"cp{python.compact}"
    return (*cpython_tags(python, [own], _PLATFORMS), *compatible_tags(python, own, _PLATFORMS))


def _pages(name: str, options: Sequence[str]) -> list[str]:
    """The URLs and folders that list the project's files."""
    settings = dict(_pip_settings(frozenset(os.environ.items())))
    for option in options:
        key, _, value = option.removeprefix("--").partition("=")
        earlier = settings.get(key, []) if key != "index-url" else []
        settings[key] = [*earlier, value or "yes"]
    indexes = [*(settings.get("index-url") or [_default_index()]), *settings.get("extra-index-url", [])]
    if {"1", "yes", "true", "on"} & {value.lower() for value in settings.get("no-index", [])}:
        indexes = []
    return [*(f"{index.rstrip('/')}/{name}/" for index in indexes), *settings.get("find-links", [])]


@cache
def _default_index() -> str:
    """From another process, since importing pip changes how setuptools is imported afterwards."""
    code = "from pip._internal.models.index import PyPI; print(PyPI.simple_url)"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip()


@cache
def _pip_settings(variables: frozenset[tuple[str, str]]) -> dict[str, list[str]]:
    """From its files and its variables. Asking takes a second, and a requirements file has many names."""
    command = [sys.executable, "-m", "pip", "config", "list"]
    listing = subprocess.run(command, capture_output=True, text=True, env=dict(variables))
    lines = dict(line.partition("=")[::2] for line in listing.stdout.splitlines())
    settings = {}
    for section in ("global.", "install.", ":env:."):  # Each overrides those before it.
        for key, value in lines.items():
            if key.startswith(section):
                settings[key.removeprefix(section)] = ast.literal_eval(value).split()
    return settings


def _links(page: str) -> Iterator[dict[str, str]]:
    """The attributes of each link, with `href` as a whole URL."""
    refuse_placeholders(page)
    if urlsplit(page).scheme in ("http", "https"):
        with TemporaryDirectory(prefix="hubkernels-") as temporary:
            file = Path(temporary, "the list of releases")
            try:
                page = download(page, file, REMEDY, lambda _: None)
            except ToolchainError as error:
                if error.cause.endswith("answered 404"):  # Another index may have the project.
                    return
                raise
            yield from _Anchors(page, file).found
        return
    path = Path(unquote(page.removeprefix("file://"))).absolute()
    file = path / "index.html" if path.is_dir() else path
    if file.is_file():
        yield from _Anchors(file.as_uri(), file).found
    elif path.is_dir():
        yield from ({"href": each.as_uri()} for each in path.iterdir())


class _Anchors(HTMLParser):
    def __init__(self, url: str, file: Path) -> None:
        super().__init__()
        self.url = url
        self.found: list[dict[str, str]] = []
        self.feed(file.read_text("utf-8", errors="replace"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        link = {name: value or "" for name, value in attrs}
        if tag != "a" or "href" not in link:
            return
        page, target = urlsplit(self.url), urlsplit(urljoin(self.url, link["href"]))
        if (target.scheme, target.netloc) == (page.scheme, page.netloc.rpartition("@")[2]):
            target = target._replace(netloc=page.netloc)  # The index's login holds for its own files.
        if target.scheme != "file" or page.scheme == "file":  # A server must not point at this disk.
            self.found.append({**link, "href": target.geturl()})
