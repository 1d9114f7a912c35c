"""Which file pip takes for a name, and a copy of it if it is a wheel.

pip cannot tell us: it runs an sdist's setup.py before it reports the file. So unearth lists and ranks them.
"""

import logging
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, cast

import httpx2
from packaging.specifiers import SpecifierSet
from packaging.version import Version as Release

from hubkernels.errors import ProjectError, ToolchainError
from hubkernels.paths import typed_path
from hubkernels.redaction import without_secrets
from hubkernels.sources.downloads import Downloads
from hubkernels.sources.pip_settings import PipSettings
from hubkernels.sources.requirement import Wanted, is_exact, parse_wanted, refuse_placeholders
from hubkernels.sources.session import Session
from hubkernels.sources.target_python import PATCH_LEVEL, installs_on, may_install_on, platforms
from hubkernels.targets.processors import X86_64
from hubkernels.targets.version import Version
from hubkernels.toolchain.wheels import INDEX_REMEDY

# Importing unearth changes how the whole process follows redirects, for a client that we never use.
_is_absolute_url = vars(httpx2.URL)["is_absolute_url"]
import unearth  # noqa: E402

setattr(httpx2.URL, "is_absolute_url", _is_absolute_url)  # noqa: B010 (mypy takes it for read-only)


def is_huge(name: str) -> bool:
    """torch, and what comes with it."""
    return name in ("torch", "triton") or name.startswith("nvidia-")


def _hide_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), ()
    return True


for _logger in ("unearth.collector", "unearth.evaluator"):  # These log URLs.
    logging.getLogger(_logger).addFilter(_hide_secrets)
warnings.filterwarnings("ignore", category=FutureWarning, module="unearth")  # About old releases' metadata.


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

    @cached_property
    def wanted(self) -> Wanted:
        """An index must not be able to make us expand a variable."""
        wanted = parse_wanted(self.link.url.replace(" ", "%20"), Path(), variables=())
        return replace(wanted, hashes=self.hashes[:1])


class Index:
    def __init__(self, python: Version, options: Sequence[str], machine: str = X86_64) -> None:
        """`options` are those of the requirements. They may hold a token."""
        self.python, self.options, self.machine = python, options, machine
        # Cached here and not by a decorator, which would keep every index alive.
        self._files, self.choose = cache(self._list_files), cache(self._choose)

    @cached_property
    def session(self) -> Session:
        return Session(PipSettings.read(self.options))

    def lacks(self, name: str) -> bool:
        return not self._files(name)

    def candidates(self, name: str, needs: Iterable[SpecifierSet]) -> dict[Release, IndexFile]:
        """The file that pip would take for each release. `needs` is all that is asked of its version.

        pip passes over pre-releases, yanked files and, if it prefers wheels, sources, unless it needs one.
        """
        settings = self.session.settings
        files = [file for file in self._files(name) if not file.link.is_yanked]
        if not settings.allows_prereleases(name):
            files = [file for file in files if not file.version.is_prerelease]
        if settings.prefer_binary:
            files = [file for file in files if file.link.is_wheel]
        unmet = [need for need in needs if not any(need.contains(file.version, True) for file in files)]
        for need in unmet:
            with suppress(NoRelease):
                files += self._matching(name, need)
        return {file.version: file for file in reversed(files)}

    def releases(self, name: str, specifier: SpecifierSet) -> list[Release]:
        """Those that match and can be installed there, oldest first. There is at least one."""
        return sorted({file.version for file in self._matching(name, specifier)})

    def _choose(self, wanted: Wanted) -> IndexFile:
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
        files = Downloads(self.session, downloads)
        if wanted.is_wheel:
            fits = installs_on(self.python, wanted.file_name, self.machine)
            return files.fresh_file(wanted) if fits else None
        if not self.gives_wheel(wanted) or is_huge(str(wanted.name)):
            return None
        return files.file(self.choose(wanted).wanted)

    def _matching(self, name: str, specifier: SpecifierSet) -> list[IndexFile]:
        """The best first. As in pip, a yanked release counts only for a line that names it exactly."""
        files = [file for file in self._files(name) if is_exact(specifier) or not file.link.is_yanked]
        prereleases = self.session.settings.allows_prereleases(name)
        versions = set(specifier.filter({file.version for file in files}, prereleases))
        if not versions:
            raise NoRelease(f"The index has no {name}{specifier} for Python {self.python}.", INDEX_REMEDY)
        return [file for file in files if file.version in versions]

    def _list_files(self, name: str) -> list[IndexFile]:
        settings, start = self.session.settings, _squeezed(name)

        def is_useful(file: str) -> bool:
            return _squeezed(file).startswith(start) and may_install_on(self.python, self.machine, file)

        finder = unearth.PackageFinder(
            cast(Any, self.session.listing_only(is_useful)),  # It lacks only what unearth's downloads need.
            target_python=_target_python(self.python, self.machine),
            no_binary=settings.no_binary,
            only_binary=settings.only_binary,
            prefer_binary=[":all:"] if settings.prefer_binary else [],
        )
        default = finder.sources.pop()["url"]
        for place in [] if settings.no_index else [settings.index_url or default, *settings.extra_index_url]:
            finder.add_index_url(_as_url(place))
        for place in settings.find_links:
            for url in _links_in(place, is_useful):
                finder.add_find_links(url)
        try:
            found = list(finder.find_all_packages(name, allow_yanked=True))
            # A server must not point at this disk, so such a file counts only if the disk lists it.
            finder.sources = [each for each in finder.sources if each["url"].startswith("file:")]
            on_disk = {each.link for each in finder.find_all_packages(name, allow_yanked=True)}
        except ValueError as error:
            raise ToolchainError(f"The list of {name} cannot be read: {error}.", INDEX_REMEDY) from None
        allowed = [each for each in found if not each.link.is_file or each.link in on_disk]
        return [IndexFile(Release(str(each.version)), each.link) for each in allowed]


@cache  # It computes its tags once.
def _target_python(python: Version, machine: str) -> unearth.TargetPython:
    return unearth.TargetPython((*python, PATCH_LEVEL), [f"cp{python.compact}"], "cp", platforms(machine))


def _squeezed(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "").replace(".", "")


def _links_in(place: str, is_useful: Callable[[str], bool]) -> list[str]:
    """For a folder, its pages and its useful files. unearth would judge every file for every project."""
    if not os.path.isdir(place):  # noqa: PTH112 (It never raises.)
        return [_as_url(place)]
    names = [name for name in os.listdir(place) if is_useful(name) or name.endswith((".html", ".htm"))]  # noqa: PTH208
    return [_as_url(f"{place}/{name}") for name in names]


def _as_url(place: str) -> str:
    refuse_placeholders(place)
    return place if "://" in place else typed_path(place).absolute().as_uri()
