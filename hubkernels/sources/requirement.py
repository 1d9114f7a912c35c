"""One thing that pip can be asked to install: a name, a git URL, an archive, a wheel or a folder."""

import os
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qsl, unquote, urlsplit, urlunsplit

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

from hubkernels.errors import UsageError
from hubkernels.redaction import HIDDEN, VARIABLE, login_of, remember_variable, without_secrets
from hubkernels.sources.target_python import marker_holds
from hubkernels.targets.processors import X86_64
from hubkernels.targets.version import Version

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://|file:", re.IGNORECASE)
_NAMED_URL = re.compile(r"[\w.-]+\s*(\[[^\]]*\])?\s*@")
_VERSION_CONTROL = ("git+", "hg+", "svn+", "bzr+")
_ARCHIVES = (".whl", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz", ".tar.xz", ".txz")

Variables = Collection[str] | None  # The environment variables that a line may use. None allows all.


@dataclass(frozen=True)
class Wanted:
    written: str  # Without its marker, its options and any secret.
    kind: Literal["index", "vcs", "url", "path"]
    name: str | None = None  # In its canonical form.
    extras: frozenset[str] = frozenset()
    specifier: SpecifierSet = field(default_factory=SpecifierSet)
    marker: Marker | None = None
    # An absolute path, or a URL without its revision and fragment. It may hold a token.
    location: str = field(default="", repr=False)
    revision: str | None = None
    subdirectory: str | None = None
    hashes: tuple[str, ...] = ()  # Each as "sha256:HEX".
    editable: bool = False

    def __str__(self) -> str:
        return self.written

    @property
    def as_line(self) -> str:
        """A line of a requirements file that asks for the same, but for its marker."""
        written = f"-e {shlex.quote(self.written)}" if self.editable else self.written
        hashes = [each for each in self.hashes if each.replace(":", "=") not in self.written]
        return " ".join([written, *(f"--hash={each}" for each in hashes)])

    @property
    def file_name(self) -> str:
        if self.kind == "path":
            return Path(self.location).name
        return unquote(urlsplit(self.location).path).rpartition("/")[2]

    @property
    def is_wheel(self) -> bool:
        return self.kind in ("url", "path") and self.file_name.endswith(".whl")

    def applies(self, python: Version, machine: str = X86_64) -> bool:
        return marker_holds(self.marker, python, machine)


def is_exact(specifier: SpecifierSet) -> bool:
    return any(each.operator in ("==", "===") and "*" not in each.version for each in specifier)


def parse_wanted(text: str, base: Path, *, editable: bool = False, variables: Variables = None) -> Wanted:
    """By pip's rules. A relative path starts at `base`."""
    try:
        return _parse(text.strip(), base, editable, variables)
    except ValueError as error:
        shown = without_secrets(text.strip())
        refuse_placeholders(expand_variables(text, variables))
        reason = str(error).partition("\n")[0]
        raise UsageError(
            f"pip cannot read {shown[:200]!r}: {reason}.",
            "Write a name such as `einops==0.8.0`, a URL such as `git+https://HOST/REPO@REV`, or `./FOLDER`.",
        ) from None


def expand_variables(text: str, variables: Variables) -> str:
    """pip's `${NAME}`, which stays as it is if the variable is not set, or is not among `variables`."""

    def value_of(found: re.Match[str]) -> str:
        value = os.environ.get(found[1]) if variables is None or found[1] in variables else None
        remember_variable(found[1], value or "")
        return value or found[0]

    expanded = VARIABLE.sub(value_of, text)
    # A program would take the start of such a password for the host or its port, and print it.
    if re.search(r"[/?#]", login_of(expanded)):
        raise UsageError(
            f"The login of {without_secrets(text)[:200]} holds a /, a ? or a #, so that is no valid URL.",
            "Write those characters as %2F, %3F and %23.",
        )
    return expanded


def refuse_placeholders(location: str) -> None:
    """Called before a location is used. With a part of it missing, it would name something else."""
    if found := VARIABLE.search(location):
        raise UsageError(
            f"It needs the variable {found[1]}, which is not set, or which you have not allowed it to use.",
            f"Set it. For a Space, whose lines can send its value to any host, also pass `--env {found[1]}`.",
        )
    if HIDDEN in location:
        raise UsageError(
            f"{HIDDEN} stands for what looked like a secret in {location}.",
            "Write ${NAME} in its place, and set that variable.",
        )


def _parse(text: str, base: Path, editable: bool, variables: Variables) -> Wanted:
    # A URL may hold a semicolon, so there a space must stand beside the one that starts a marker.
    has_url = _SCHEME.match(text) or _NAMED_URL.match(text)
    written, *condition = re.split(r"\s;|;\s" if has_url else ";", text, maxsplit=1)
    written = written.strip()
    marker = Marker(condition[0].strip()) if "".join(condition).strip() else None
    marker_holds(marker, Version(3, 10))  # Some markers parse, and cannot be evaluated.
    wanted = Wanted(without_secrets(written, is_users_own=True), "index", marker=marker, editable=editable)

    text = expand_variables(written, variables)
    if _SCHEME.match(text):
        return _with_url(wanted, text, base)
    if not _NAMED_URL.match(text):
        path, extras = _split_extras(text)
        if editable or "/" in path or path.startswith(".") or path.endswith(_ARCHIVES):
            location = os.path.normpath(base / path)
            return _with_wheel_name(replace(wanted, kind="path", location=location, extras=extras))
    named = Requirement(text)
    wanted = replace(
        wanted, name=canonicalize_name(named.name), extras=frozenset(named.extras), specifier=named.specifier
    )
    return _with_url(wanted, named.url, base) if named.url else wanted


def _with_url(wanted: Wanted, url: str, base: Path) -> Wanted:
    if re.search(r"\s", url):
        raise ValueError("a URL holds no spaces")
    parts = urlsplit(url)
    fragment = dict(parse_qsl(parts.fragment))
    if "egg" in fragment and not wanted.name:
        egg = Requirement(fragment["egg"])
        wanted = replace(wanted, name=canonicalize_name(egg.name), extras=frozenset(egg.extras))
    hashes = tuple(f"{kind}:{fragment[kind]}" for kind in ("sha256", "sha384", "sha512") if kind in fragment)
    wanted = replace(wanted, subdirectory=fragment.get("subdirectory"), hashes=hashes)

    if parts.scheme.startswith(_VERSION_CONTROL):
        path, revision = parts.path, None
        if "@" in path:
            path, _, revision = path.rpartition("@")
            if not revision:
                raise ValueError("no revision follows its @")
        location = f"{parts.scheme}://{parts.netloc}{path}"
        return replace(wanted, kind="vcs", location=location, revision=revision and unquote(revision))
    if parts.scheme == "file":
        location = os.path.normpath(base / unquote(parts.path))
        return _with_wheel_name(replace(wanted, kind="path", location=location))
    if parts.scheme not in ("http", "https"):
        raise ValueError("its URL starts with none of https://, http://, file: and git+")
    return _with_wheel_name(replace(wanted, kind="url", location=urlunsplit(parts._replace(fragment=""))))


def _with_wheel_name(wanted: Wanted) -> Wanted:
    if not wanted.is_wheel:
        return wanted
    name = parse_wheel_filename(wanted.file_name)[0]
    if wanted.name not in (None, name):
        raise ValueError(f"the wheel is one of {name}")
    return replace(wanted, name=name)


def _split_extras(text: str) -> tuple[str, frozenset[str]]:
    found = re.fullmatch(r"(.+)\[([^\]]+)\]", text)
    if not found:
        return text, frozenset()
    return found[1], frozenset(extra.strip() for extra in found[2].split(","))
