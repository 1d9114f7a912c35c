"""What a revision is to a repo's users: a live release, an earlier or withdrawn one, or a pull request."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from hubkernels.release.layout import ROLLBACK_TITLE, withdrawn_commits
from hubkernels.release.versions import version_branches
from hubkernels.server import limits
from hubkernels.server.repo import BRANCH, PULL, Commit, Repo

Mark = Literal["live", "restored", "withdrawn", "earlier"]


@dataclass(frozen=True)
class PullRequest:
    number: int
    title: str
    branch: str
    state: Literal["open", "merged", "outdated"]  # An outdated one can no longer be merged.


def versions(repo: Repo) -> list[str]:
    """Version branches, newest first."""
    return version_branches(repo.refs(BRANCH))


def pull_requests(repo: Repo) -> list[PullRequest]:
    """Newest first. A merge is a fast-forward, so the branch's history tells whether there was one."""
    refs, bases = repo.refs(), repo.pulls()
    histories = {ref: _titles(repo, refs[ref]) for ref in set(bases.values()) if ref in refs}
    found = []
    for number, base in sorted(bases.items(), reverse=True):
        head = repo.resolve(f"{PULL}{number}")
        state: Literal["open", "merged", "outdated"] = "outdated"
        if head.id in histories.get(base, ()):
            state = "merged"
        elif any(each.id == refs.get(base) for each in _history(repo, head)):
            state = "open"
        found.append(PullRequest(number, head.title, base.removeprefix(BRANCH), state))
    return found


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
    titles = _titles(repo, repo.resolve(BRANCH + branch).id)
    marks: dict[str, Mark] = dict.fromkeys(titles, "earlier")
    for commit in withdrawn_commits(titles):
        if not titles[commit].startswith(ROLLBACK_TITLE):
            marks[commit] = "withdrawn"
    head, title = next(iter(titles.items()))
    if title.startswith(ROLLBACK_TITLE) and (restored := title.removeprefix(ROLLBACK_TITLE)) in marks:
        marks[restored] = "restored"
    marks[head] = "live"
    return marks


def _titles(repo: Repo, commit_id: str) -> dict[str, str]:
    return {each.id: each.title for each in _history(repo, repo.resolve(commit_id))}


def _history(repo: Repo, commit: Commit) -> Iterator[Commit]:
    return islice(repo.history(commit), limits.MARKED_COMMITS)
