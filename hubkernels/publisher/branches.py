"""The branches around a version's: the draft that it starts as, and main, which shows its card."""

import hashlib
import re
from http import HTTPStatus
from pathlib import Path

from hubkernels.client.cache import RepoCache
from hubkernels.errors import HubError
from hubkernels.hub.connection import Hub
from hubkernels.hub.failures import RequestFailure
from hubkernels.hub.snapshot import Snapshot
from hubkernels.hub.writing import create_branch, delete_branch, mend
from hubkernels.publisher.commits import BranchWriter, Overtaken, Step, is_done, until_committed
from hubkernels.publisher.record import RECORD_FILE, Record, record_of, snapshot_at, stored_record
from hubkernels.publisher.release import read_intact
from hubkernels.release.card import linked_files
from hubkernels.release.layout import CARD_FILE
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
    found = snapshot_at(base, _ensure_branch(hub, repo_id, draft, base.commit))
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
    try:
        if version_of(branch) is not None:
            until_committed(
                hub, repo_id, lambda folder: _show_newest_card(hub, repo_id, folder, replaced, overwrite_card)
            )
        _delete_drafts(hub, repo_id, branch)
    except HubError as error:
        raise HubError(
            f"{branch} of {repo_id} is up to date, but the card on main may not be. {error.cause}",
            f"{error.remedy} The next publish updates it.",
        ) from error


def _show_newest_card(
    hub: Hub, repo_id: str, folder: Path, replaced: Snapshot | None, overwrite_card: bool
) -> None:
    """Copies the card to main, with the files that it links to. main has a record of its own for them."""
    branches = hub.branches(repo_id)
    versions = version_branches(branches)
    if "main" not in branches or not versions:
        return
    main = Snapshot(hub, repo_id, branches["main"], folder / "main")
    newest = snapshot_at(main, branches[versions[0]])
    record, card = record_of(newest), read_intact(newest, CARD_FILE)
    if card is None or not record.owns(newest, CARD_FILE):
        return
    on_main = stored_record(main) or Record()
    ours = {path for path in on_main.files if on_main.owns(main, path)}
    if CARD_FILE in main.files and CARD_FILE not in ours:
        # A merged pull request and earlier versions of hubkernels copy a card without recording it.
        commits = [newest.commit, replaced.commit if replaced else None, record.previous]
        ours |= _copied_files(main, [*commits, *(branches[name] for name in versions[1:2])])
    is_edited = CARD_FILE not in ours and read_intact(main, CARD_FILE) is not None
    if is_edited and not overwrite_card:
        hub.progress.note(f"Kept {CARD_FILE} on main, which is not as hubkernels wrote it. {CARD_REMEDY}")
        return

    step: Step = {}
    files = dict(on_main.files)
    wanted = {path for path in _card_files(newest) if record.owns(newest, path)}
    for path in sorted(_card_files(main) & ours - wanted):
        step[path] = None
        files.pop(path, None)
    for path in sorted(wanted):
        if path in main.files and path not in ours and path != CARD_FILE:
            continue
        content = read_intact(newest, path)
        if content is not None and content != read_intact(main, path):
            newest.download([path])
            step[path] = newest.folder / path
        files[path] = record.files[path]
    new_record = on_main.model_copy(update={"files": files}).write(folder / "record.json")
    has_lost_record = RECORD_FILE in main.files and main.files[RECORD_FILE].damaged
    if not step and (not has_lost_record or mend(main, [new_record])):
        return
    if RECORD_FILE not in main.files or stored_record(main) or has_lost_record:
        step[RECORD_FILE] = new_record
    BranchWriter(main, "main").write([step], f"Show the card of {versions[0]}")
    if names := [path for path in step if path in main.files and path != RECORD_FILE]:
        edits = f" Its edits stay in {main.commit[:12]}." if is_edited else ""
        hub.progress.note(f"Replaced {' and '.join(names)} on main with the card of {versions[0]}.{edits}")


def _copied_files(main: Snapshot, commits: list[str | None]) -> set[str]:
    """The files that main has from the first of these releases whose card it shows."""
    for commit in dict.fromkeys(filter(None, commits)):
        try:
            release = snapshot_at(main, commit)
            card = release.files.get(CARD_FILE)
        except RequestFailure as failure:
            if failure.code == "RevisionNotFound":  # The history was squashed.
                continue
            raise
        if card and card.content == main.files[CARD_FILE].content:
            record = record_of(release)
            return {path for path in record.files if record.owns(main, path)}
    return set()


def _card_files(snapshot: Snapshot) -> set[str]:
    card = (read_intact(snapshot, CARD_FILE) or b"").decode(errors="replace")
    return {CARD_FILE, *linked_files(card)}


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
