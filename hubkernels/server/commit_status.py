"""What a revision is to a repo's users: the live release, an earlier release, or a withdrawn one."""

from itertools import islice
from typing import Literal

from hubkernels.release.layout import ROLLBACK_TITLE, withdrawn_commits
from hubkernels.release.versions import version_branches
from hubkernels.server import limits
from hubkernels.server.repo import BRANCH, Commit, Repo

Mark = Literal["live", "restored", "withdrawn", "earlier"]


def versions(repo: Repo) -> list[str]:
    """Version branches, newest first."""
    return version_branches(repo.refs(BRANCH))


def branch_with(repo: Repo, commit: Commit) -> str | None:
    """The version whose history has the commit. Those that it inherits from main are no releases."""
    branches = repo.refs(BRANCH)
    if "main" in branches and commit.id in _titles(repo, branches["main"]):
        return next((name for name in versions(repo) if branches[name] == commit.id), None)
    return next(
        (name for name in reversed(versions(repo)) if commit.id in _titles(repo, branches[name])), None
    )


def marks_of(repo: Repo, branch: str) -> dict[str, Mark]:
    """By commit. A rollback is a commit of its own, which has the files of the one that it restored."""
    titles = _titles(repo, BRANCH + branch)
    marks: dict[str, Mark] = dict.fromkeys(titles, "earlier")
    for commit in withdrawn_commits(titles):
        if not titles[commit].startswith(ROLLBACK_TITLE):
            marks[commit] = "withdrawn"
    head, title = next(iter(titles.items()))
    if title.startswith(ROLLBACK_TITLE) and (restored := title.removeprefix(ROLLBACK_TITLE)) in marks:
        marks[restored] = "restored"
    marks[head] = "live"
    return marks


def recent_history(repo: Repo, revision: str) -> list[Commit]:
    return list(islice(repo.history(repo.resolve(revision)), limits.MARKED_COMMITS))


def _titles(repo: Repo, revision: str) -> dict[str, str]:
    return {each.id: each.title for each in recent_history(repo, revision)}
