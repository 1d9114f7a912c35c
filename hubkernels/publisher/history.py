"""A branch's list of commits. Only what other tools or hubkernels 0.1.0 wrote has to be looked up in it."""

from hubkernels.errors import HubError
from hubkernels.hub.failures import RequestFailure
from hubkernels.hub.snapshot import Snapshot
from hubkernels.release.layout import ROLLBACK_TITLE, withdrawn_commits


class NoHistory(HubError):
    """The hub refuses to list commits, as huggingface.co may for a kernel repository."""


def commit_titles(snapshot: Snapshot, revision: str | None = None) -> dict[str, str]:
    """By commit, newest first, from the snapshot or from `revision` of its repository."""
    try:
        commits = snapshot.hub.history(snapshot.repo_id, revision or snapshot.commit)
    except RequestFailure as failure:
        if failure.is_outage:
            raise
        raise NoHistory(
            f"The hub does not list the commits of {snapshot.repo_id} ({failure.detail})."
        ) from failure
    return {each.id: each.title for each in commits}


def standing_commits(snapshot: Snapshot) -> dict[str, str]:
    """Without rollbacks, what they withdrew, and what comes from main, which may hold another version."""
    titles = commit_titles(snapshot)
    main = snapshot.hub.branches(snapshot.repo_id).get("main")
    inherited = commit_titles(snapshot, main) if main else {}
    withdrawn = withdrawn_commits(titles)
    standing = {}
    for commit, title in titles.items():
        is_rollback = title.startswith(ROLLBACK_TITLE) and title.removeprefix(ROLLBACK_TITLE) in titles
        if not is_rollback and commit not in withdrawn and commit not in inherited:
            standing[commit] = title
    return standing
