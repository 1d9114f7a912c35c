"""Clones a repository at a revision, with its submodules. The user's git settings and credentials apply."""

from pathlib import Path

from hubkernels.errors import ProjectError, UsageError
from hubkernels.git import git
from hubkernels.redaction import without_secrets
from hubkernels.sources.requirement import Wanted


def clone(wanted: Wanted, folder: Path) -> str:
    """Makes `folder` a checkout, and returns its commit."""
    if not wanted.location.startswith("git+"):
        raise UsageError(f"{wanted} is not a git repository.", "Check it out yourself, and name the folder.")
    url = wanted.location.removeprefix("git+")

    def step(where: Path, remedy: str, *arguments: str | Path) -> None:
        done = git(where, *arguments)
        if done.returncode:
            said = "\n".join(done.stderr.strip().splitlines()[-4:])
            raise ProjectError(f"Cannot fetch {wanted}. git says:\n{said}", remedy)

    # The history comes too, without its files, since many packages take their version from its tags.
    remedy = "Check the URL. For a private repository, set up git's credentials."
    step(folder.parent, remedy, "clone", "-q", "--no-checkout", "--filter=blob:none", "--", url, folder)
    commit = _find_commit(folder, wanted.revision)
    if not commit:
        raise ProjectError(
            f"{wanted} has no revision {wanted.revision or 'at all'}.",
            "Put a branch, a tag or a commit after the @.",
        )
    step(folder, "Check the repository.", "checkout", "-q", "--detach", commit)
    remedy = "Check the URLs in its .gitmodules. git's setting url.NEW.insteadOf replaces one."
    step(folder, remedy, "submodule", "update", "-q", "--init", "--recursive", "--depth=1")
    git(folder, "remote", "set-url", "origin", without_secrets(url))  # A setup.py may put it in the wheel.
    return commit


def _find_commit(folder: Path, revision: str | None) -> str | None:
    if not revision:
        return _resolve(folder, "HEAD")
    if revision.startswith("-"):  # git would read it as an option.
        return None
    commit = _resolve(folder, f"refs/remotes/origin/{revision}") or _resolve(folder, revision)
    # A clone has only branches and tags, and not such as refs/pull/1/head.
    if not commit and not git(folder, "fetch", "-q", "origin", revision).returncode:
        return _resolve(folder, "FETCH_HEAD")
    return commit


def _resolve(folder: Path, name: str) -> str | None:
    return git(folder, "rev-parse", "-q", "--verify", f"{name}^{{commit}}").stdout.strip() or None
