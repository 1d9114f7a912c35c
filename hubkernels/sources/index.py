"""Which file pip takes for a name, and a copy of it if it is a wheel.

pip cannot tell us: it runs an sdist's setup.py before it reports the file. So unearth lists and ranks them.
"""

import logging
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import httpx2
from packaging.specifiers import SpecifierSet
from packaging.version import Version as Release

from hubkernels.errors import ProjectError, ToolchainError
from hubkernels.redaction import without_secrets
from hubkernels.sources.pip_settings import PipSettings
from hubkernels.sources.requirement import Wanted, is_exact, parse_wanted, refuse_placeholders
from hubkernels.sources.session import Session
from hubkernels.sources.target_python import PATCH_LEVEL, PLATFORMS, installs_on
from hubkernels.targets.version import Version
from hubkernels.toolchain.wheels import INDEX_REMEDY, run_pip

# Importing unearth changes how the whole process follows redirects, for a client that we never use.
_is_absolute_url = vars(httpx2.URL)["is_absolute_url"]
import unearth  # noqa: E402

setattr(httpx2.URL, "is_absolute_url", _is_absolute_url)  # noqa: B010 (mypy takes it for read-only)

_HUGE = ("nvidia-*", "triton")  # They come with torch.


def _hide_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), ()
    return True


for _logger in ("unearth.collector", "unearth.evaluator"):  # These log URLs.
    logging.getLogger(_logger).addFilter(_hide_secrets)


class NoRelease(ProjectError):
    """The indexes answered, so pip will find none either."""


@dataclass(frozen=True)
class IndexFile:
    version: Release
    link: unearth.Link = field(repr=False)

    @property
    def hashes(self) -> tuple[str, ...]:
        listed = self.link.hash_option or {}
        return tuple(f"{kind}:{listed[kind][0]}" for kind in ("sha256", "sha384", "sha512") if kind in listed)

    @property
    def wanted(self) -> Wanted:
        """An index must not be able to make us expand a variable."""
        wanted = parse_wanted(self.link.url.replace(" ", "%20"), Path(), variables=())
        return replace(wanted, hashes=self.hashes[:1])


@dataclass
class Index:
    python: Version
    options: Sequence[str] = field(repr=False)  # Those of the requirements. They may hold a token.
    _files: dict[str, list[IndexFile]] = field(default_factory=dict, repr=False)

    @cached_property
    def session(self) -> Session:
        return Session(PipSettings.read(self.options))

    def releases(self, name: str, specifier: SpecifierSet) -> list[Release]:
        """Those that match and can be installed there, oldest first. There is at least one."""
        return sorted({file.version for file in self._matching(name, specifier)})

    def choose(self, wanted: Wanted) -> IndexFile:
        """The wheel that pip picks, or the sdist that it would build."""
        files = self._matching(str(wanted.name), wanted.specifier)
        # With hashes, pip passes over each file that the index lists with another.
        pinned = set(map(str.lower, wanted.hashes))
        allowed = [file for file in files if not pinned or not file.hashes or pinned & set(file.hashes)]
        return (allowed or files)[0]

    def gives_wheel(self, wanted: Wanted) -> bool:
        """Whether pip installs it without building anything."""
        return wanted.is_wheel or (wanted.kind == "index" and self.choose(wanted).link.is_wheel)

    def sdist(self, wanted: Wanted) -> IndexFile:
        """That of the release which pip would install."""
        chosen = self.choose(wanted)
        for file in (chosen, *self._matching(str(wanted.name), wanted.specifier)):
            if file.version == chosen.version and not file.link.is_wheel:
                return file
        raise ProjectError(
            f"The index has only wheels of {wanted.name} {chosen.version}, and no source.",
            "Name its git URL, as git+https://HOST/REPO@TAG.",
        )

    def download_wheel(self, wanted: Wanted, downloads: Path) -> Path | None:
        """The wheel that pip installs for it. None for a source, and for a wheel that need not be read."""
        if wanted.is_wheel:
            return self._download(wanted, downloads) if installs_on(self.python, wanted.file_name) else None
        if not self.gives_wheel(wanted) or any(fnmatchcase(str(wanted.name), each) for each in _HUGE):
            return None
        return self._download(self.choose(wanted).wanted, downloads)

    def _download(self, wheel: Wanted, downloads: Path) -> Path:
        """By pip, which checks the hash, and whose cache serves the next run."""
        refuse_placeholders(wheel.location)
        if wheel.kind == "path":
            return Path(wheel.location)
        folder = Path(tempfile.mkdtemp(dir=downloads))
        line = folder / "requirement.txt"  # Every user of this machine could read a login in a command line.
        fragment = "#" + wheel.hashes[0].replace(":", "=") if len(wheel.hashes) == 1 else ""
        line.write_text(self.session.with_login(wheel.location) + fragment, "utf-8")
        arguments = ["download", "--no-deps", "--retries=2", f"--dest={folder}", f"--requirement={line}"]
        arguments += [f"--python-version={self.python}.{PATCH_LEVEL}"]
        arguments += [f"--platform={each}" for each in PLATFORMS]
        arguments += [each for each in self.options if each.startswith("--trusted-host")]
        run_pip(arguments, "Cannot download it", "", uses_cache=True)
        return next(folder.glob("*.whl"))

    def _matching(self, name: str, specifier: SpecifierSet) -> list[IndexFile]:
        """The best first. As in pip, a yanked release counts only for a line that names it exactly."""
        if name not in self._files:
            self._files[name] = self._list_files(name)
        files = [file for file in self._files[name] if is_exact(specifier) or not file.link.is_yanked]
        versions = set(specifier.filter({file.version for file in files}, self.session.settings.pre or None))
        if not versions:
            raise NoRelease(f"The index has no {name}{specifier} for Python {self.python}.", INDEX_REMEDY)
        return [file for file in files if file.version in versions]

    def _list_files(self, name: str) -> list[IndexFile]:
        settings = self.session.settings
        tags = unearth.TargetPython(
            (*self.python, PATCH_LEVEL), [f"cp{self.python.compact}"], "cp", PLATFORMS
        )
        finder = unearth.PackageFinder(
            cast(Any, self.session),  # It lacks only what unearth's downloads need.
            target_python=tags,
            no_binary=settings.no_binary,
            only_binary=settings.only_binary,
            prefer_binary=[":all:"] if settings.prefer_binary else [],
        )
        default = finder.sources.pop()["url"]
        for place in [] if settings.no_index else [settings.index_url or default, *settings.extra_index_url]:
            finder.add_index_url(_as_url(place))
        for place in settings.find_links:
            finder.add_find_links(_as_url(place))
        try:
            found = list(finder.find_all_packages(name, allow_yanked=True))
            # A server must not point at this disk, so such a file counts only if the disk lists it.
            finder.sources = [each for each in finder.sources if each["url"].startswith("file:")]
            on_disk = {each.link for each in finder.find_all_packages(name, allow_yanked=True)}
        except ValueError as error:
            raise ToolchainError(f"The list of {name} cannot be read: {error}.", INDEX_REMEDY) from None
        allowed = [each for each in found if not each.link.is_file or each.link in on_disk]
        return [IndexFile(Release(str(each.version)), each.link) for each in allowed]


def _as_url(place: str) -> str:
    refuse_placeholders(place)
    return place if "://" in place else Path(os.path.expanduser(place)).absolute().as_uri()  # noqa: PTH111
