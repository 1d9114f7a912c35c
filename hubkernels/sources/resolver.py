"""Chooses releases that suit each other, for another Python, and runs none of their code.

uv does the choosing. It sees only an index of ours on loopback, where each release that pip could take
appears as a wheel with nothing but requirements. So uv meets no source that it could build, and no login.
"""

import json
import re
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote, unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version as Release
from uv import find_uv_bin

from hubkernels.errors import ProjectError, ToolchainError
from hubkernels.sources.index import Index, IndexFile
from hubkernels.sources.metadata import Metadata
from hubkernels.sources.target_python import PATCH_LEVEL

_UNKNOWN = Release("0")  # The version of a source that computes its own.
_SECONDS = 600
# uv ignores an upper limit on Python, and pip does not. So a limit becomes the need of a package.
_PYTHON = "python"


class Conflict(ProjectError):
    """No choice of releases suits all."""

    def __init__(self, cause: str, names: set[str]) -> None:
        super().__init__(cause)
        self.names = names  # The packages that take part.


@dataclass
class Resolver:
    index: Index
    metadata_of: Callable[[IndexFile], Metadata]
    constraints: list[Requirement] = field(default_factory=list)
    # Packages that come from a URL or a folder, whatever the index has.
    fixed: dict[str, Metadata] = field(default_factory=dict)
    # These versions are asked for, in place of those that the requirements and the constraints name.
    replaced: dict[str, SpecifierSet] = field(default_factory=dict)
    # What other packages ask of the version of these is ignored. Of the absent ones, so is the whole need.
    loose: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)
    offered: dict[str, dict[Release, IndexFile]] = field(default_factory=dict)
    _needs: dict[str, set[SpecifierSet]] = field(default_factory=dict)  # All that was asked of each version.
    _failures: list[BaseException] = field(default_factory=list)

    @property
    def _python(self) -> Release:
        return Release(f"{self.index.python}.{PATCH_LEVEL}")

    def resolve(self, requirements: Sequence[Requirement]) -> dict[str, Release]:
        """The release of each of them, and of all that they need. Raises Conflict."""
        wanted, constraints = self._as_asked(requirements), self._as_asked(self.constraints)
        if not wanted:
            return {}
        asked: dict[str, SpecifierSet] = {}
        for each in wanted:
            asked[each.name] = asked.get(each.name, SpecifierSet()) & each.specifier
        for name, specifier in [*asked.items(), *((each.name, each.specifier) for each in constraints)]:
            self._needs.setdefault(name, set()).add(specifier)
        with _served(self._answer, self._failures) as url:
            done = self._run_uv(url, wanted, constraints)
            # A package's metadata may have asked for a release that uv was not offered before.
            while not self._failures and self._has_more_to_offer():
                done = self._run_uv(url, wanted, constraints)
        if done.returncode == 0:
            pins = re.findall(r"(?m)^([\w.-]+)==(\S+)", done.stdout)
            return {name: Release(version) for name, version in pins if name != _PYTHON}
        if self._failures:
            raise self._failures[0]
        # What follows a hint is advice about uv's own options.
        said = " ".join(re.sub(r"[^\0-\x7f]", " ", done.stderr).partition("hint:")[0].split())
        _, is_conflict, reason = said.partition("No solution found when resolving dependencies")
        if not is_conflict:
            raise ToolchainError(f"uv cannot resolve the requirements: {said.replace(url, '')}")
        reason = re.sub(r"^\W*(cause|Caused by)?\W*", "", reason).replace("we can conclude that ", "")
        names = set(re.findall(r"[a-z0-9][a-z0-9-]*", reason)) & {*self.offered, *self.fixed, _PYTHON}
        raise Conflict(reason if len(reason) < 900 else f"{reason[:400]} ... {reason[-400:]}", names)

    def _as_asked(self, requirements: Sequence[Requirement]) -> list[Requirement]:
        copies = [Requirement(str(each)) for each in requirements if each.name not in self.absent]
        for each in copies:
            each.specifier = self.replaced.get(each.name, each.specifier)
        return copies

    def _has_more_to_offer(self) -> bool:
        before = self.offered
        self.offered = {name: self._candidates(name) for name in before}
        return any(before[name].keys() != self.offered[name].keys() for name in before)

    def _candidates(self, name: str) -> dict[Release, IndexFile]:
        return self.index.candidates(name, list(self._needs.get(name, ())))

    def _run_uv(
        self, url: str, wanted: Sequence[Requirement], constraints: Sequence[Requirement]
    ) -> "subprocess.CompletedProcess[str]":
        settings = self.index.session.settings
        command = [find_uv_bin(), "pip", "compile", "wanted", "--constraints=constraints"]
        command += [f"--index-url={url}", "--no-build", "--no-config", "--no-cache"]
        command += ["--no-annotate", "--no-header", "--color=never"]
        command += [f"--python={sys.executable}", f"--python-version={self._python}"]
        command += ["--python-platform=x86_64-manylinux_2_28"]
        command += ["--prerelease=allow"] if settings.allows_prereleases(":all:") else []
        command += [
            f"--prerelease-package={name}=allow" for name in settings.all_releases - {":all:", ":none:"}
        ]
        with TemporaryDirectory(prefix="hubkernels-") as folder:
            for name, lines in (("wanted", wanted), ("constraints", constraints)):
                Path(folder, name).write_text("".join(f"{each}\n" for each in lines), "utf-8")
            variables = {"TMPDIR": folder, "UV_HTTP_TIMEOUT": str(_SECONDS), "UV_NO_WRAP": "1"}
            try:
                return subprocess.run(
                    command,
                    cwd=folder,
                    env=variables,
                    capture_output=True,
                    encoding="utf-8",
                    timeout=_SECONDS,
                )
            except subprocess.TimeoutExpired:
                raise ToolchainError(f"Resolving took over {_SECONDS} s. Pin more of the lines.") from None

    def _answer(self, path: str) -> tuple[str, str]:
        """The type and the text of NAME/ or of NAME/WHEEL.metadata."""
        name, _, file = path.partition("/")
        if file:
            return "text/plain", self._metadata(name, Release(file.split("-")[1]))
        if fixed := self._fixed(name):
            versions = [fixed.version or _UNKNOWN]
        else:
            self.offered[name] = self._candidates(name)
            versions = list(self.offered[name])
        wheels = [f"{name.replace('-', '_')}-{version}-py3-none-any.whl" for version in versions]
        files = [
            {"filename": each, "url": quote(each), "hashes": {}, "core-metadata": True} for each in wheels
        ]
        return "application/vnd.pypi.simple.v1+json", json.dumps({"name": name, "files": files})

    def _fixed(self, name: str) -> Metadata | None:
        return Metadata(name, self._python) if name == _PYTHON else self.fixed.get(name)

    def _metadata(self, name: str, version: Release) -> str:
        found = self._fixed(name) or self.metadata_of(self.offered[name][version])
        try:
            requirements = list(map(Requirement, found.requires or ()))
        except InvalidRequirement:
            return ""  # pip passes over such a release, and so does uv over one with no metadata.
        with suppress(InvalidSpecifier):
            if self._python not in (pythons := SpecifierSet(found.requires_python)):
                requirements.append(Requirement(f"{_PYTHON}{pythons}"))
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        unversioned = self.loose | {name for name, each in self.fixed.items() if not each.version}
        for needed in requirements:
            other = canonicalize_name(needed.name)
            if other in unversioned:
                needed.specifier = SpecifierSet()
            self._needs.setdefault(other, set()).add(needed.specifier)
            extras = re.findall(r'extra == "([\w.-]+)"', str(needed.marker))
            lines += [f"Provides-Extra: {each}" for each in extras]
            # A requirement on a URL is left out, since uv would fetch and build that.
            if not needed.url and other not in self.absent:
                lines.append(f"Requires-Dist: {' '.join(str(needed).split())}")
        return "\n".join(lines) + "\n"


@contextmanager
def _served(answer: Callable[[str], tuple[str, str]], failures: list[BaseException]) -> Iterator[str]:
    """The URL is secret, because other users of this machine must not read a private index through it."""
    prefix = f"/{secrets.token_hex(16)}/"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if not self.path.startswith(prefix):
                return self.send_error(404)
            try:
                kind, text = answer(unquote(self.path.removeprefix(prefix)))
            except BaseException as error:  # The caller's thread raises it.
                failures.append(error)
                return self.send_error(400)
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def handle(self) -> None:
            with suppress(ConnectionError):  # uv asks ahead, and may end before the answer.
                super().handle()

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128
        daemon_threads = False  # So closing waits for the answers that still use temporary files.

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}"
        finally:
            server.shutdown()
