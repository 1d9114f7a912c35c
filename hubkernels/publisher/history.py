"""The record of a revision on a hub. hubkernels 0.1.0 stored none, so there it is worked out.

Only what other tools or hubkernels 0.1.0 wrote has to be looked up in the branch's list of commits.
"""

from contextlib import suppress

from hubkernels.errors import HubError, ProjectError
from hubkernels.hub.failures import RequestFailure
from hubkernels.hub.snapshot import Snapshot
from hubkernels.project.project import load_project
from hubkernels.project.sources import source_files
from hubkernels.publisher.card import is_generated
from hubkernels.release.layout import (
    CARD_FILE,
    RELEASE_TITLE,
    ROLLBACK_TITLE,
    SINGLE_FILES,
    SOURCE_FOLDER,
    is_release_path,
    variant_of,
    withdrawn_commits,
)
from hubkernels.release.record import Record, metadata_id, stored_record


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


def variant_ids(snapshot: Snapshot) -> dict[str, list[str]]:
    return {name: [metadata_id(snapshot, name)] for name in snapshot.variants}


def record_of(snapshot: Snapshot) -> Record:
    try:
        return stored_record(snapshot) or _from_history(snapshot)
    except NoHistory:
        return _from_files(snapshot)


def _from_history(snapshot: Snapshot) -> Record:
    """A release commit of 0.1.0 left only its own files at a release's paths."""
    titles = standing_commits(snapshot)
    commits = list(titles)
    for commit, previous in zip(commits, [*commits[1:], None], strict=False):
        if RELEASE_TITLE.fullmatch(titles[commit]):
            release = snapshot.at(commit)
            if stored := stored_record(release):  # Someone has deleted it since.
                return stored
            paths = [path for path in release.files if is_release_path(path) and not variant_of(path)]
            files = {path: [release.files[path].content] for path in paths}
            return Record(previous=previous, variants=variant_ids(release), files=files)
    return Record()


def _from_files(snapshot: Snapshot) -> Record:
    """The source is what its build.toml names. Nothing tells our cases from added ones, so all stay."""
    if not is_generated(snapshot.read_intact(CARD_FILE)):
        return Record()
    paths = [path for path in SINGLE_FILES if path in snapshot.files]
    if f"{SOURCE_FOLDER}/build.toml" in snapshot.files:
        snapshot.download(path for path in snapshot.files if path.startswith(f"{SOURCE_FOLDER}/"))
        with suppress(ProjectError):
            names = source_files(load_project(snapshot.folder / SOURCE_FOLDER))
            paths += [f"{SOURCE_FOLDER}/{name}" for name in names]
    files = {path: [snapshot.files[path].content] for path in paths}
    return Record(variants=variant_ids(snapshot), files=files)
