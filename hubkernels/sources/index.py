"""Which file pip takes for a name, and a copy of it if it is a wheel."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version as Release

from hubkernels.errors import ProjectError, ToolchainError
from hubkernels.redaction import without_secrets
from hubkernels.sources.index_pages import REMEDY, IndexFile, list_files, supported_tags
from hubkernels.sources.requirement import Wanted, is_exact, refuse_placeholders
from hubkernels.targets.version import Version
from hubkernels.toolchain.wheels import pip_environment

_HUGE = ("nvidia-*", "triton")  # They come with torch.


class NoRelease(ProjectError):
    """The indexes answered, so pip will find none either."""


@dataclass
class Index:
    python: Version
    options: Sequence[str] = field(repr=False)  # Those of the requirements. They may hold a token.
    _files: dict[tuple[str, bool], list[IndexFile]] = field(default_factory=dict, repr=False)

    def releases(self, name: str, specifier: SpecifierSet) -> list[Release]:
        """Those that match and can be installed there, oldest first. There is at least one."""
        versions = {file.version for file in self._allowed_files(name, specifier)}
        matching = sorted(specifier.filter(versions, prereleases="--pre" in self.options or None))
        if not matching:
            raise NoRelease(f"The index has no {name}{specifier} for Python {self.python}.", REMEDY)
        return matching

    def choose(self, wanted: Wanted) -> IndexFile:
        """The wheel that pip picks, or the sdist that it would build."""
        assert wanted.name
        releases = self.releases(wanted.name, wanted.specifier)
        files = [
            file for file in self._allowed_files(wanted.name, wanted.specifier) if file.version in releases
        ]
        # With hashes, pip passes over each file that the index lists with another.
        files = [file for file in files if _may_have_hash(file, wanted.hashes)] or files
        prefers_wheels = "--prefer-binary" in self.options
        return max(files, key=lambda file: (prefers_wheels and file.is_wheel, file.version, self._rank(file)))

    def sdist(self, wanted: Wanted) -> IndexFile:
        """That of the release which pip would install."""
        chosen = self.choose(wanted)
        for file in (chosen, *self._allowed_files(str(wanted.name), wanted.specifier)):
            if file.version == chosen.version and not file.is_wheel:
                return file
        raise ProjectError(
            f"The index has only wheels of {wanted.name} {chosen.version}, and no source.",
            "Name its git URL, as git+https://HOST/REPO@TAG.",
        )

    def download_wheel(self, wanted: Wanted, downloads: Path) -> Path | None:
        """The wheel that pip installs for it. None for a source, and for a wheel that need not be read."""
        if wanted.is_wheel:
            return self._download(wanted, downloads) if installs_on(self.python, wanted.file_name) else None
        if wanted.kind != "index":
            return None
        chosen = self.choose(wanted)
        if not chosen.is_wheel or any(fnmatchcase(str(wanted.name), pattern) for pattern in _HUGE):
            return None
        return self._download(chosen.wanted, downloads)

    def _download(self, wheel: Wanted, downloads: Path) -> Path:
        """By pip, which checks the hash, and whose cache serves the next run."""
        refuse_placeholders(wheel.location)
        if wheel.kind == "path":
            return Path(wheel.location)
        folder = tempfile.mkdtemp(dir=downloads)
        fragment = "#" + wheel.hashes[0].replace(":", "=") if len(wheel.hashes) == 1 else ""
        platforms = {tag.platform for tag in parse_wheel_filename(wheel.file_name)[3]}
        command = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--retries=2", "-d", folder]
        command += [f"--python-version={self.python}.12", *(f"--platform={each}" for each in platforms)]
        command += [each for each in self.options if each.startswith("--trusted-host")]
        environment = {**pip_environment(), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        del environment["PIP_NO_CACHE_DIR"]
        command += ["--", wheel.location + fragment]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
        if done.returncode:
            lines = without_secrets(done.stderr).splitlines() or [f"pip ended with {done.returncode}"]
            said = next((line for line in lines if line.startswith("ERROR")), lines[-1])
            raise ToolchainError(f"pip cannot download it: {said.removeprefix('ERROR: ')[:300]}")
        return next(Path(folder).glob("*.whl"))

    def _allowed_files(self, name: str, specifier: SpecifierSet) -> list[IndexFile]:
        """As in pip, a release that was withdrawn counts only for a line that names it exactly."""
        key = name, is_exact(specifier)
        if key not in self._files:
            self._files[key] = list_files(name, self.python, self.options, yanked=key[1])
        files = self._files[key]
        if self._is_named("--no-binary", name):
            return [file for file in files if not file.is_wheel]
        if self._is_named("--only-binary", name):
            return [file for file in files if file.is_wheel]
        return files

    def _is_named(self, option: str, name: str) -> bool:
        for each in self.options:
            key, _, values = each.partition("=")
            if key == option and {":all:", name} & set(map(canonicalize_name, values.split(","))):
                return True
        return False

    def _rank(self, file: IndexFile) -> int:
        """Higher for a wheel that suits the machine more closely, and lowest for an sdist."""
        if not file.is_wheel:
            return 0
        tags = parse_wheel_filename(file.wanted.file_name)[3]
        return max(rank for rank, tag in enumerate(reversed(supported_tags(self.python)), 1) if tag in tags)


def _may_have_hash(file: IndexFile, hashes: Sequence[str]) -> bool:
    listed = file.wanted.hashes
    return not hashes or not listed or not set(listed).isdisjoint(map(str.lower, hashes))


def installs_on(python: Version, wheel_name: str) -> bool:
    """On x86_64 Linux, as far as the wheel's tags tell."""
    return not parse_wheel_filename(wheel_name)[3].isdisjoint(supported_tags(python))
