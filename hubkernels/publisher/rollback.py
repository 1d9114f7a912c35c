"""Restores an earlier release with new commits, so that history and lock files stay valid."""

import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from hubkernels.errors import ReleaseError, UsageError, file_errors
from hubkernels.hub.connection import open_hub
from hubkernels.hub.failures import tolerating
from hubkernels.hub.names import choose_version, require_repo_id
from hubkernels.hub.snapshot import Snapshot
from hubkernels.hub.writing import require_kernel_support
from hubkernels.progress import SILENT, Progress
from hubkernels.publisher.branches import announce
from hubkernels.publisher.commits import (
    SOURCE_MANIFEST,
    BranchWriter,
    Changes,
    Overtaken,
    is_done,
    live_steps,
    writes_of,
)
from hubkernels.publisher.history import NoHistory, commit_titles, standing_commits
from hubkernels.publisher.inferred_record import record_of, variant_ids
from hubkernels.release.layout import CARD_FILE, METADATA_FILE, ROLLBACK_TITLE, is_release_path, variant_of
from hubkernels.release.record import RECORD_FILE, Record, stored_record
from hubkernels.release.versions import version_of
from hubkernels.text import printable

_LISTED_COMMITS = 10


@dataclass(frozen=True)
class RollbackResult:
    repo_id: str
    branch: str
    replaced: str  # The commit that the branch was at.
    restored: str  # The commit whose files it holds again.
    commit: str | None  # None after a dry run.
    changes: Changes
    kept: list[str] = field(default_factory=list)  # Other people's files and variants among the release's.


@file_errors()
def rollback(
    repo_id: str,
    *,
    hub: str | Path | None = None,
    version: int | None = None,
    to: str | None = None,
    dry_run: bool = False,
    progress: Progress = SILENT,
) -> RollbackResult:
    """Back to the commit `to`, or else to the last release with other code. Repeating it goes further."""
    require_repo_id(repo_id)
    if not dry_run:
        require_kernel_support()
    with (
        open_hub(hub, progress=progress) as connection,
        tempfile.TemporaryDirectory(prefix="hubkernels-") as folder,
    ):
        branches = connection.branches(repo_id)
        branch = f"v{choose_version(repo_id, branches, version)}"
        head = Snapshot(connection, repo_id, branches[branch], Path(folder) / "head")
        record = record_of(head)
        added = _added_by_others(head, record) if to is None else set()
        target = (
            _earlier_release(head, record, branch, added) if to is None else _named_release(head, branch, to)
        )
        changes, kept = _restoring(head, record, target, added)
        made = None if dry_run else _restore(head, record, branch, target, changes)
    return RollbackResult(repo_id, branch, head.commit, target.commit, made, changes, kept)


def _added_by_others(head: Snapshot, record: Record) -> set[str]:
    """Variants that were uploaded beside our last release. Withdrawing that release leaves them alone."""
    if record.unfinished or record.describes(head):
        return set(head.variants) - record.variants.keys()
    return set()


def _earlier_release(head: Snapshot, record: Record, branch: str, added: set[str]) -> Snapshot:
    if record.unfinished and record.previous:  # What was cut off is withdrawn, however little had landed.
        return head.at(record.previous)
    remedy = "Publish a corrected one."
    candidate: Snapshot | None = head
    seen = set()
    try:
        while candidate and candidate.commit not in seen:
            seen.add(candidate.commit)
            if _code(candidate, added) != _code(head, added) and _is_whole(candidate):
                return candidate
            candidate = _before(candidate)
    except NoHistory:
        remedy += " The hub lists no commits, so if you know of one, name it with --to."
    # The last release may have changed only the cases, the source or the benchmark. That can be undone too.
    if record.previous and _is_whole(previous := head.at(record.previous)):
        head.hub.progress.note(f"warning: found no release with other code, so the variants stay. {remedy}")
        return previous
    raise ReleaseError(f"{branch} of {head.repo_id} has no earlier release.", remedy)


def _before(snapshot: Snapshot) -> Snapshot | None:
    """One release back by the record, which passes over edits by hand. Failing that, one commit back."""
    record = record_of(snapshot)
    commit = record.previous
    if commit is None or not (record.unfinished or record.describes(snapshot)):
        try:
            commit = next((each for each in standing_commits(snapshot) if each != snapshot.commit), None)
        except NoHistory:
            if commit is None:
                raise
            snapshot.hub.progress.note(
                "warning: another tool has changed the variants, and the hub lists no commits,"
                " so the last release of hubkernels is withdrawn too."
            )
    return snapshot.at(commit) if commit else None


def _code(snapshot: Snapshot, ignored: set[str]) -> dict[str, object]:
    """What tells two releases apart for their users: not the card, and not the source's commit."""
    code: dict[str, object] = {}
    for variant in snapshot.variant_folders():
        for name in variant.files if variant.name not in ignored else ():
            path = f"build/{variant.name}/{name}"
            if name == METADATA_FILE:
                code[path] = variant.metadata_or_empty.without_provenance
            elif name.endswith((".py", ".so", ".zip", ".json")):
                code[path] = snapshot.content(path)
    return code


def _is_whole(snapshot: Snapshot) -> bool:
    record = stored_record(snapshot)
    return bool(snapshot.variants) and not (record and record.unfinished)


def _named_release(head: Snapshot, branch: str, prefix: str) -> Snapshot:
    target = head.at(_find(head, branch, prefix))
    if not _is_whole(target):
        raise ReleaseError(
            f"{branch} of {head.repo_id} has no earlier release at {prefix}, or only a part of one.",
            "Name the last commit of a release.",
        )
    return target


def _find(head: Snapshot, branch: str, prefix: str) -> str:
    is_hex = re.fullmatch(r"[0-9a-fA-F]{4,}", prefix)
    try:
        titles = commit_titles(head)
    except NoHistory:
        if is_hex and (commit := _resolve(head, branch, prefix.lower())):
            return commit
        remedy = "Give the whole id of a commit, as `publish` and `rollback` print it with --json."
    else:
        found = [commit for commit in titles if commit.startswith(prefix.lower())]
        if is_hex and len(found) == 1:
            return found[0]
        remedy = "Its latest are:"
        for commit, title in list(titles.items())[:_LISTED_COMMITS]:
            remedy += f"\n  {commit[:12]}  {printable(' '.join(title.split()))}"
    raise UsageError(f"{prefix!r} does not name one commit of {branch}.", remedy)


def _resolve(head: Snapshot, branch: str, prefix: str) -> str | None:
    """With no list of the branch's commits, the metadata must show that a commit is of this version."""
    with tolerating("RevisionNotFound"):
        commit = head.hub.info(head.repo_id, prefix).commit
        versions = {each.metadata_or_empty.version for each in head.at(commit).variant_folders()}
        return commit if versions <= {None, version_of(branch)} else None
    return None


def _restoring(
    head: Snapshot, record: Record, target: Snapshot, added: set[str]
) -> tuple[Changes, list[str]]:
    """What makes `head` hold the release of `target`, and the files of others that this leaves."""
    written = record_of(target).files
    changes, kept = Changes(), []
    for path in sorted({*head.files, *target.files}):
        now, wanted = head.files.get(path), target.files.get(path)
        is_of_a_release = is_release_path(path) or path in record.files or path in written
        if not is_of_a_release or (now and wanted and now.content == wanted.content):
            continue
        if name := variant_of(path):
            is_ours = name not in added
        elif now and (path == CARD_FILE or not is_release_path(path)):
            is_ours = record.owns(head, path)
        else:
            is_ours = record.owns(head, path) or (wanted is not None and path in written)
        if not is_ours:
            kept += [path] if now else []
        elif now is None:
            changes.added.append(path)
        else:
            (changes.changed if wanted else changes.removed).append(path)
    return changes, kept


def _restore(head: Snapshot, record: Record, branch: str, target: Snapshot, changes: Changes) -> str:
    """The target's record comes back with its files, so the next rollback goes on from there."""
    hub, repo_id = head.hub, head.repo_id
    paths = {*changes.added, *changes.changed}
    if SOURCE_MANIFEST in target.files:
        paths.add(SOURCE_MANIFEST)
    if stored_record(target):
        paths.add(RECORD_FILE)
    target.download(paths)
    files = {path: target.folder / path for path in paths}
    goal = record_of(target).model_copy(update={"variants": variant_ids(target)})
    interim = record.on_the_way_to(goal, target.commit).write(head.folder.with_name("interim.json"))

    steps = live_steps(changes, files, interim, files.get(RECORD_FILE))
    writer = BranchWriter(head, branch)
    try:
        writer.write(steps, ROLLBACK_TITLE + target.commit)
    except Overtaken as error:
        now = head.at(hub.info(repo_id, branch).commit)
        # It may be a commit of ours that the hub completed long after it had timed out.
        if not is_done(writes_of(changes, files) | steps[-1], now):
            done = "nothing was rolled back" if writer.head == head.commit else "the rollback stopped halfway"
            raise ReleaseError(
                f"Someone changed {branch} of {repo_id} meanwhile, so {done}.",
                "Look at their release, and roll back again if it is still needed.",
            ) from error
        writer.head = now.commit
    announce(hub, repo_id, branch, head)
    return writer.head
