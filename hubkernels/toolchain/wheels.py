"""Wheels that hold headers or libraries, fetched by pip so that the user's index settings apply."""

import os
import re
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from hubkernels.errors import ToolchainError
from hubkernels.paths import DATA
from hubkernels.progress import Progress
from hubkernels.toolchain.store import installed

LOCK = DATA / "locks" / "wheels.txt"
INDEX_REMEDY = "Check the name, the network, and pip's index (`pip config list`, PIP_INDEX_URL)."
_PYTHON = "3.12"  # Any that every torch in the matrix has: headers and libraries are the same for all.


@dataclass(frozen=True)
class Wheel:
    name: str
    version: str  # Exact, or such as "2.17.*" for a release that is newer than our lock.
    machine: str
    sha256: str = ""

    @property
    def requirement(self) -> str:
        # "===" keeps out builds with a local version, such as 2.13.0+cpu.
        return f"{self.name}{'==' if self.version.endswith('*') else '==='}{self.version}"

    @property
    def pip_options(self) -> list[str]:
        platforms = [f"--platform=manylinux{tag}_{self.machine}" for tag in ("_2_28", "2014")]
        return ["--no-deps", "--only-binary=:all:", f"--python-version={_PYTHON}", *platforms]


def locked_wheel(name: str, series: str, machine: str) -> Wheel | None:
    """The pinned wheel whose version starts with `series`, such as "2.13"."""
    for line in LOCK.read_text().splitlines():
        wheel = Wheel(*line.split())
        if (wheel.name, wheel.machine) == (name, machine) and f"{wheel.version}.".startswith(f"{series}."):
            return wheel
    return None


def pip_environment() -> dict[str, str]:
    """A constraint says what the user may install, and we install nothing."""
    return {**os.environ, "PIP_CONSTRAINT": os.devnull, "PIP_NO_INPUT": "1", "PIP_NO_CACHE_DIR": "1"}


def run_pip(
    arguments: Sequence[str],
    failure: str,
    remedy: str,
    *,
    while_running: Callable[[], None] = lambda: None,
    **variables: str,
) -> None:
    """If pip fails, the error is `failure` with pip's own errors."""
    from hubkernels.redaction import without_secrets  # Most builds are spared its patterns.

    environment = {**pip_environment(), "PIP_REQUIRE_VIRTUALENV": "0", **variables}
    if "--python" in arguments:  # That Python has another home.
        environment.pop("PYTHONHOME", None)
    command = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check", *arguments]
    with TemporaryFile("w+", errors="replace") as log:
        pip = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        try:
            while pip.poll() is None:
                while_running()
                time.sleep(0.05)
        finally:
            pip.kill()
        log.seek(0)
        lines = without_secrets(log.read()).splitlines() or [f"pip ended with {pip.returncode}"]
    if pip.returncode:
        errors = [line[6:400].strip() for line in lines if line.lower().startswith("error:")]
        said = lines[-1] if errors in ([], ["Exception:"]) else "\n".join(errors)  # Or a traceback ends so.
        if "SOCKS" in said:
            remedy = "Run `pip install pysocks` without the proxy, or name an HTTP proxy in HTTPS_PROXY."
        raise ToolchainError(f"{failure}. pip says: {said}", remedy)


def download_wheel(wheel: Wheel, downloads: Path, progress: Progress) -> zipfile.ZipFile:
    label = f"{wheel.name} {wheel.version} for {wheel.machine}"
    progress.note(f"Downloading {label} with pip (once)")
    requirements = downloads / "requirements.txt"
    requirements.write_text(wheel.requirement + (f" --hash=sha256:{wheel.sha256}" if wheel.sha256 else ""))

    def show() -> None:
        progress.activity(f"Downloading {label}: {_largest_wheel(downloads) / 1e6:.0f} MB so far")

    arguments = ["download", "-r", str(requirements), "-d", str(downloads), *wheel.pip_options]
    run_pip(arguments, f"Cannot download {label}", INDEX_REMEDY, while_running=show, TMPDIR=str(downloads))
    return zipfile.ZipFile(max(downloads.glob("*.whl"), key=os.path.getmtime))


def install_from_wheel(name: str, wheel: Wheel, prefix: str, wanted: str, progress: Progress) -> Path:
    """The members below `prefix` whose names match the pattern `wanted`."""

    def fill(folder: Path, downloads: Path) -> None:
        with download_wheel(wheel, downloads, progress) as archive:
            extract_folder(archive, prefix, folder, wanted)

    return installed(name, str(wheel), fill, progress)


def unpack_programs(wheel: Wheel, folder: Path, downloads: Path, progress: Progress) -> None:
    """One of NVIDIA's wheels, each of which holds a part of the tree of a toolkit."""
    downloads.mkdir(exist_ok=True)
    with download_wheel(wheel, downloads, progress) as archive:
        extract_folder(archive, f"nvidia/cu{wheel.version.partition('.')[0]}/", folder)
    for program in filter(Path.is_file, folder.glob("**/bin/*")):
        program.chmod(0o755)  # zipfile restores no mode.


def extract_folder(archive: zipfile.ZipFile, prefix: str, target: Path, wanted: str = "") -> None:
    """The members below `prefix`, with their paths taken from there."""
    for member in archive.infolist():
        if member.filename.startswith(prefix) and not member.is_dir() and re.search(wanted, member.filename):
            member.filename = member.filename.removeprefix(prefix)
            archive.extract(member, target)


def _largest_wheel(folder: Path) -> int:
    try:
        return max((file.stat().st_size for file in folder.rglob("*.whl")), default=0)
    except FileNotFoundError:  # pip moved it meanwhile.
        return 0
