"""Runs git. The user's settings and credentials apply."""

import os
import subprocess
from pathlib import Path

from hubkernels.errors import UsageError

# With these, git would work on the repository of a hook or script that called us.
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_NO_STALLS = ("-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=120")  # Bytes a second, and seconds.
# Looking at a checkout must neither write to it nor start a program that its settings name.
_ONLY_LOOK = ("--no-optional-locks", "-c", "core.fsmonitor=false")
# ssh, a credential helper or a dead mount can hang with no end. A blobless clone downloads at `checkout`.
_TRANSFERS = ("clone", "fetch", "checkout", "submodule")
LOCAL_SECONDS, TRANSFER_SECONDS = 120, 3600


def git(folder: Path, *arguments: str | Path, **variables: str) -> "subprocess.CompletedProcess[str]":
    """It never asks for a password: it has no terminal to ask on."""
    environment = {name: value for name, value in os.environ.items() if name not in _OTHER_REPOSITORY}
    environment.update(GIT_TERMINAL_PROMPT="0", LC_ALL="C", **variables)
    seconds = TRANSFER_SECONDS if arguments[0] in _TRANSFERS else LOCAL_SECONDS
    try:
        return subprocess.run(
            ["git", *_NO_STALLS, *_ONLY_LOOK, *map(str, arguments)],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            start_new_session=True,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        cause = f"`git {arguments[0]}` did not end within {seconds} s in {folder}."
        raise UsageError(cause, "Run it by hand to see what it waits for.") from None
    except FileNotFoundError:
        raise UsageError("git is not installed, and this needs it.", "Install it.") from None


def ask_git(folder: Path, *arguments: str | Path) -> str:
    """What git prints. A failure is an error."""
    done = git(folder, *arguments)
    if done.returncode:
        raise UsageError(f"git fails in {folder}:\n{done.stderr.strip()[:1000]}", "Repair that checkout.")
    return done.stdout


def checkout_of(path: Path) -> Path | None:
    """The top of the nearest git checkout that holds `path`."""
    return next((folder for folder in (path, *path.parents) if os.path.lexists(folder / ".git")), None)
