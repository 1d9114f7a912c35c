"""`--try`: installs a Space into an environment of its own, and starts its app as the platform would.

This runs the Space's code. It is handed none of the user's logins, but nothing confines it.
"""

import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil
from uv import find_uv_bin

from hubkernels.audit.report import Finding
from hubkernels.compile.guard import guarded
from hubkernels.compile.workspace import short_hash
from hubkernels.errors import UsageError, file_errors
from hubkernels.redaction import remember_variable, without_secrets
from hubkernels.sources.downloads import download_cache
from hubkernels.sources.session import Session
from hubkernels.spaces.checkout import Checkout
from hubkernels.spaces.resolution import Resolution
from hubkernels.spaces.survey import Package, Survey
from hubkernels.spaces.trial_failures import install_failure, start_failure
from hubkernels.text import listed
from hubkernels.toolchain.python import interpreter
from hubkernels.toolchain.store import open_entry

PLATFORM_PORT = 7860
_SHORTEST_SECRET = 8
_COMPILER = re.compile(
    r"(.*-)?(cc|c\+\+|c[89]9|cpp|gcc|g\+\+|gfortran|clang|clang\+\+|nvcc|rustc|cargo)(-[\d.]+)?"
)
# These say how to reach the network and the hub, and are all that is inherited.
_INHERITED = re.compile(
    r"(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|GIT_SSL_CAINFO"
    r"|HF_ENDPOINT|HF_HUB_(OFFLINE|DISABLE_XET|(DOWNLOAD|ETAG)_TIMEOUT)"
)
# The guard ends what a command leaves running only if the command has failed as if by a signal.
_WRAPPER = ["/bin/sh", "-c", '"$@"; echo $? > "$0"; exit 255']


def try_space(survey: Survey, resolution: Resolution, seconds: int) -> tuple[Finding | None, Path]:
    """Why the app has served no page, and the log. `seconds` limits installing, and again starting."""
    checkout = survey.checkout
    if checkout.setting("sdk", "gradio") not in ("gradio", "streamlit"):
        raise UsageError("`--try` starts only Gradio and Streamlit Spaces.", "Leave it out.")
    name = f"builds/try-{short_hash(str(checkout.folder))}"
    with (
        open_entry(name, "another try of this Space", survey.progress, checkout.folder) as folder,
        file_errors(),
    ):
        run = _Run(survey, folder, seconds)
        try:
            run.prepare()
            return run.install(resolution) or run.start(), run.log
        finally:
            shutil.rmtree(run.app, ignore_errors=True)
            run.forget_secrets()
            for log in folder.glob("*.log"):
                log.write_text(without_secrets(_end_of(log)), "utf-8")


class _Run:
    def __init__(self, survey: Survey, folder: Path, seconds: int) -> None:
        self.survey, self.checkout, self.folder, self.seconds = survey, survey.checkout, folder, seconds
        self.app, self.tools, self.log = folder / "app", folder / "tools", folder / "install.log"
        self.root = folder / f"python-{self.checkout.python}"
        self.python = str(self.root / "bin" / "python")
        self.started = self.root / "started"  # It is touched before the app runs.
        self.given = {name: os.environ[name] for name in self.checkout.app_variables if name in os.environ}
        for name, value in self.given.items():
            remember_variable(name, value)
        self.variables = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)} | {
            "HOME": str(folder / "home"),  # It keeps the weights for the next try.
            "PATH": f"{self.root / 'bin'}:{self.tools}",
            "LANG": "C.UTF-8",
            "PYTHONUNBUFFERED": "1",
            "CUDA_VISIBLE_DEVICES": "",
            # Build tools would otherwise look in places other than the path.
            **{"CC": "gcc", "CXX": "g++", "CUDA_HOME": str(folder / "no-cuda")},
        }

    def prepare(self) -> None:
        """Makes the environment if it is missing, and a path with the system's programs but no compiler."""
        python = interpreter(self.checkout.python, self.survey.progress).executable
        self.folder.chmod(0o700)
        (self.folder / "home").mkdir(exist_ok=True)
        if os.path.realpath(self.python) != os.path.realpath(python) or self._is_patched():
            subprocess.run([python, "-Im", "venv", "--clear", "--without-pip", self.root], check=True)
        for folder in (self.tools, self.app):
            shutil.rmtree(folder, ignore_errors=True)
        self.tools.mkdir()
        programs = {each.name: each for folder in ("/bin", "/usr/bin") for each in Path(folder).glob("*")}
        for name, program in programs.items():
            if not _COMPILER.fullmatch(name):
                (self.tools / name).symlink_to(program)

    def _is_patched(self) -> bool:
        """Many apps rewrite a file of an installed package, and the Space starts without that change."""
        since = self.started.stat().st_mtime_ns if self.started.exists() else 0
        return bool(since) and any(file.lstat().st_mtime_ns > since for file in self.root.rglob("*.py"))

    def _unshare_sources(self) -> None:
        """uv links each file to its cache, where such a change would reach every other Space's try."""
        for file in self.root.rglob("*.py"):
            if file.is_file() and file.lstat().st_nlink > 1:
                Path(shutil.copy2(file, self.root / "copy")).replace(file)

    def forget_secrets(self) -> None:
        """A login that the app has saved in its home folder must not serve the next try."""
        for file in (self.folder / "home").rglob("*") if self.given else ():
            if file.is_file() and not file.is_symlink() and file.stat().st_size < 1 << 16:
                text = file.read_text("latin-1")
                if any(len(value) >= _SHORTEST_SECRET and value in text for value in self.given.values()):
                    file.unlink()

    def install(self, resolution: Resolution) -> Finding | None:
        survey = self.survey
        # The lines may hold a login, so they are in no command, and are gone before the app starts.
        files = {
            "lines.txt": [*_index_lines(survey.index.session), *_lines(survey, resolution)],
            "constraints.txt": _constraints(self.checkout, resolution),
        }
        for name, content in files.items():
            (survey.downloads / name).write_text("".join(f"{each}\n" for each in content), "utf-8")
        command = [find_uv_bin(), "pip", "install", f"--python={self.python}", "--exact"]
        command += (
            ["--upgrade"] if self.started.exists() else []
        )  # It would download a new one's files again.
        command += ["--no-config", "--no-sources", "--system-certs", "--index-strategy=unsafe-best-match"]
        command += [f"--cache-dir={download_cache() / 'uv'}", "-r", "lines.txt", "-c", "constraints.txt"]
        settings = survey.index.session.settings
        command += [f"--allow-insecure-host={host}" for host in settings.trusted_host]
        command += ["--prerelease=allow"] if settings.allows_prereleases(":all:") else []
        variables = {"SSL_CERT_FILE": settings.cert, "ALL_PROXY": settings.proxy, "UV_NO_WRAP": "1"}
        variables = self.variables | {name: value for name, value in variables.items() if value}
        try:
            code = self._run(
                "Installing the requirements", command, variables, survey.downloads, lambda _: False
            )
        finally:
            (survey.downloads / "lines.txt").unlink()
        return None if code == 0 else install_failure(_end_of(self.log), code, self.seconds)

    def start(self) -> Finding | None:
        checkout = self.checkout

        def left_out(parent: str, names: list[str]) -> list[str]:
            return [name for name in names if name == ".git" or not checkout.is_pushed(Path(parent, name))]

        self._unshare_sources()
        self.started.touch()
        shutil.copytree(checkout.folder, self.app, symlinks=True, ignore=left_out)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        # The app may install more packages by itself.
        index = {"PIP_INDEX_URL": self.survey.index.session.settings.index_url}
        variables = {name: value for name, value in (self.variables | index).items() if not _has_login(value)}
        # Gradio asks for its own page.
        variables["no_proxy"] = f"127.0.0.1,{variables.get('no_proxy') or variables.get('NO_PROXY', '')}"
        variables |= self.given
        variables |= {"SPACE_ID": f"local/{checkout.folder.name}", "GRADIO_ANALYTICS_ENABLED": "False"}
        variables |= {"GRADIO_SERVER_NAME": "127.0.0.1", "GRADIO_SERVER_PORT": str(port)}
        command, path = [self.python, checkout.app_file], ""
        if checkout.setting("sdk", "") == "streamlit":
            command[1:] = ["-m", "streamlit", "run", checkout.app_file, "--server.headless=true"]
            command += ["--server.address=127.0.0.1", f"--server.port={port}"]
            # Its page comes without running the script, which only a browser or this check does.
            command.append("--server.scriptHealthCheckEnabled=true")
            path = "_stcore/script-health-check"
        ports: set[int] = set()
        statuses: list[int] = []

        def has_answered(pid: int) -> bool:
            """The page is asked for twice, since an app can fail right after it has opened its port."""
            listening = _listening(pid)
            ports.update(listening)
            for number in {port, PLATFORM_PORT} & set(listening):
                with suppress(httpx2.HTTPError):
                    url = f"http://{listening[number]}:{number}/{path}"
                    page = httpx2.get(url, trust_env=False, timeout=min(self.seconds, 90))
                    statuses.append(page.status_code)
                    time.sleep(0.5)
            return len(statuses) >= 2

        self.log = self.folder / "app.log"
        code = self._run("Starting the app", command, variables, self.app, has_answered)
        if code is None and statuses[1:] and statuses[-1] < 400:
            return None
        if code is not None:
            event = f"ended with exit status {code} before it served a page"
        elif statuses:
            event = f"answers the request for its page with status {statuses[-1]}"
        elif ports - {port, PLATFORM_PORT}:
            event = f"listens on port {listed(sorted(ports))}, and the platform looks at {PLATFORM_PORT}"
        else:
            event = f"served no page within {self.seconds} s, the limit that `--try-limit` sets"
        return start_failure(event, _end_of(self.log), self.app, checkout)

    def _run(
        self,
        activity: str,
        command: list[str],
        variables: dict[str, str],
        cwd: Path,
        is_done: Callable[[int], bool],
    ) -> int | None:
        """The exit status, or None if it was stopped. Nothing that it has started outlives this call."""
        status, started = self.folder / "status", time.monotonic()
        status.unlink(missing_ok=True)
        self.survey.progress.note(f"{activity} in {self.root}")
        with (
            self.log.open("wb") as log,
            guarded([*_WRAPPER, str(status), *command], variables, cwd, log) as running,
        ):
            while running.process.poll() is None:
                seconds = time.monotonic() - started
                if seconds > self.seconds or is_done(running.process.pid):
                    return None
                last = without_secrets(_end_of(self.log, 300).strip().rpartition("\n")[2])
                self.survey.progress.activity(f"{activity}, {seconds:.0f} s: {last[:80] or 'starting'}")
                time.sleep(0.1)
        return int(status.read_text()) if status.exists() else running.process.returncode


def _index_lines(session: Session) -> list[str]:
    """uv does not read pip's configuration."""
    settings = session.settings
    places = {"--find-links": settings.find_links}
    if not settings.no_index:
        places |= {"--index-url": [settings.index_url], "--extra-index-url": settings.extra_index_url}
    lines = [f"{flag} {session.with_login(each)}" for flag in places for each in places[flag] if each]
    lines += [f"--no-binary {name}" for name in settings.no_binary]
    lines += [f"--only-binary {name}" for name in settings.only_binary]
    return lines + ["--no-index"] * settings.no_index


def _lines(survey: Survey, resolution: Resolution) -> list[str]:
    own = [each for each in survey.installed_lines() if each.wanted.name not in resolution.left_out]
    return [
        *(_line(package, survey.index.session) for package in own),
        *map(str, resolution.platform),
        *(name for name in ("pip", "setuptools", "wheel") if not survey.index.lacks(name)),
    ]


def _line(package: Package, session: Session) -> str:
    """What we have fetched is installed from our copy, so the installer needs no login for it."""
    wanted = package.wanted
    extras = f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else ""
    if wanted.kind == "index":
        return f"{wanted.name}{extras}{wanted.specifier}"
    if wanted.kind == "path":  # As on the platform, the Space's files are not there yet.
        return f"./{wanted.file_name}"
    copy = package.wheel.file if package.wheel else package.fetched and package.fetched.source.path
    url = copy.as_uri() if copy else session.with_login(wanted.location)
    return f"{wanted.name}{extras} @ {url}" if wanted.name else url


def _constraints(checkout: Checkout, resolution: Resolution) -> list[str]:
    own = [line.wanted for line in checkout.requirements.constraints if line.wanted.applies(checkout.python)]
    lines = [f"{each.name}{each.specifier}" for each in own if each.kind == "index"]
    if not resolution.conflicts and not resolution.unknown:  # Then these follow pip's rules in full.
        lines += [f"{name}=={file.version}" for name, file in resolution.files.items()]
    return lines


def _listening(pid: int) -> dict[int, str]:
    """The ports that the process's descendants have opened, each with a host to reach it at."""
    found = {}
    with suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            for each in process.net_connections("tcp"):
                if each.status == psutil.CONN_LISTEN:
                    found[each.laddr.port] = "[::1]" if ":" in each.laddr.ip else "127.0.0.1"
    return found


def _has_login(value: str) -> bool:
    """A proxy may be written without a scheme."""
    return not value.startswith("/") and ("@" in value or without_secrets(value) != value)


def _end_of(log: Path, size: int = 1 << 20) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - size))
        return file.read().decode(errors="replace")
