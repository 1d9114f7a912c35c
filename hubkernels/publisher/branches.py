"""The branches around a version's: the draft that it starts as, and main, which shows its card."""

import hashlib
import re
from functools import partial
from http import HTTPStatus
from pathlib import Path

from hubkernels.client.cache import RepoCache
from hubkernels.errors import HubError, explained
from hubkernels.hub.connection import Hub
from hubkernels.hub.failures import RequestFailure
from hubkernels.hub.snapshot import Snapshot
from hubkernels.hub.writing import create_branch, delete_branch, mend
from hubkernels.publisher.commits import BranchWriter, Overtaken, Step, is_done, until_committed
from hubkernels.publisher.inferred_record import record_of
from hubkernels.release.layout import CARD_FILE
from hubkernels.release.main_card import MAIN_CARD_TITLE, plan_main_card
from hubkernels.release.record import RECORD_FILE
from hubkernels.release.versions import version_branches, version_of

CARD_REMEDY = "To replace it, move what should stay to CARD.md, and publish with --overwrite-card."
_DRAFT = "hubkernels-draft-{branch}--"
_DRAFT_DIGITS = 12


def write_new_branch(base: Snapshot, branch: str, steps: list[Step], title: str, content: str) -> str:
    """Fill a draft, and only then make `branch` at its commit: an empty `v2` would be the newest version.

    The draft is named for its `content`, so a second try resumes it and a rival gets another one.
    """
    hub, repo_id = base.hub, base.repo_id
    key = hashlib.sha256(f"{base.commit} {content}".encode()).hexdigest()[:_DRAFT_DIGITS]
    draft = _DRAFT.format(branch=branch) + key
    found = base.at(_ensure_branch(hub, repo_id, draft, base.commit))
    interim, *others, record = steps
    left = [step for step in others if not is_done(step, found)]
    writer = BranchWriter(found, draft)
    writer.write([interim, *left, record], title)
    start_branch(hub, repo_id, branch, writer.head)
    return writer.head


def start_branch(hub: Hub, repo_id: str, branch: str, commit: str) -> None:
    if _ensure_branch(hub, repo_id, branch, commit) != commit:
        raise Overtaken


def _ensure_branch(hub: Hub, repo_id: str, branch: str, start: str) -> str:
    """Its commit, which is not `start` if the branch was there already."""
    try:
        hub.retrying(lambda: create_branch(hub, repo_id, branch, start))
    except RequestFailure as failure:
        if failure.code == "RevisionNotFound":
            raise Overtaken from failure
        if failure.status == HTTPStatus.CONFLICT and (commit := hub.branches(repo_id).get(branch)):
            return commit
        raise
    return start


def announce(
    hub: Hub, repo_id: str, branch: str, replaced: Snapshot | None, *, overwrite_card: bool = False
) -> None:
    """What follows a release and no client depends on. The next one makes up for it if it is cut off.

    `replaced` is the branch as it was before.
    """
    RepoCache(repo_id).forget("heads")
    lead = f"{branch} of {repo_id} is up to date, but the card on main may not be. "
    with explained(lead, "The next publish updates it.", HubError):
        if version_of(branch) is not None:
            until_committed(hub, repo_id, partial(_show_newest_card, hub, repo_id, replaced, overwrite_card))
        _delete_drafts(hub, repo_id, branch)


def _show_newest_card(
    hub: Hub, repo_id: str, replaced: Snapshot | None, overwrite_card: bool, folder: Path
) -> None:
    branches = hub.branches(repo_id)
    versions = version_branches(branches)
    if "main" not in branches or not versions:
        return
    main = Snapshot(hub, repo_id, branches["main"], folder / "main")
    newest = main.at(branches[versions[0]])
    record = record_of(newest)
    commits = [newest.commit, replaced.commit if replaced else None, record.previous]
    commits += [branches[name] for name in versions[1:2]]
    releases = map(
        main.at_if_kept, dict.fromkeys(filter(None, commits))
    )  # Each is read only if it is needed.
    plan = plan_main_card(main, newest, record, map(record_of, filter(None, releases)))
    if plan is None:
        return
    if plan.is_edited and not overwrite_card:
        hub.progress.note(f"Kept {CARD_FILE} on main, which is not as hubkernels wrote it. {CARD_REMEDY}")
        return

    newest.download(plan.copied)
    step: Step = dict.fromkeys(plan.removed) | {path: newest.folder / path for path in plan.copied}
    replaced_paths = [path for path in step if path in main.files]
    if plan.record:
        record_file = plan.record.write(folder / "record.json")
        has_lost_record = RECORD_FILE in main.files and main.files[RECORD_FILE].damaged
        if step or (has_lost_record and not mend(main, [record_file])):
            step[RECORD_FILE] = record_file
    BranchWriter(main, "main").write([step], MAIN_CARD_TITLE.format(branch=versions[0]))
    if replaced_paths:
        edits = f" Its edits stay in {main.commit[:12]}." if plan.is_edited else ""
        names = " and ".join(replaced_paths)
        hub.progress.note(f"Replaced {names} on main with the card of {versions[0]}.{edits}")


def _delete_drafts(hub: Hub, repo_id: str, branch: str) -> None:
    """Once the branch exists, no draft can become it. One that stays does no harm."""
    pattern = re.escape(_DRAFT.format(branch=branch)) + f"[0-9a-f]{{{_DRAFT_DIGITS}}}"
    branches = hub.branches(repo_id)
    for name in branches:
        if not re.fullmatch(pattern, name):
            continue
        try:
            delete_branch(hub, repo_id, name)
        except RequestFailure as failure:
            # Every later release tries again, and need not repeat this.
            if failure.code != "RevisionNotFound" and branches[name] == branches.get(branch):
                hub.progress.note(f"The hub kept the branch {name} ({failure.detail}). No client reads it.")
