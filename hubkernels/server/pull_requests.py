"""Pull requests: the state of each, and merging one."""

from dataclasses import dataclass
from typing import Literal

from starlette.responses import JSONResponse, Response

from hubkernels.release.layout import CARD_FILE, IN_PART, RELEASE_TITLE
from hubkernels.release.main_card import MAIN_CARD_TITLE, plan_main_card
from hubkernels.release.record import RECORD_FILE, Record, stored_record
from hubkernels.server.blobs import Staging
from hubkernels.server.call import Call
from hubkernels.server.commit_status import recent_history, versions
from hubkernels.server.refusal import Refusal
from hubkernels.server.repo import BRANCH, PULL, Commit, Repo
from hubkernels.server.revision import StoredRevision
from hubkernels.server.store import Store

_COMPARED_COMMITS = 10  # Of those that its branch got after a pull request was opened.


@dataclass(frozen=True)
class PullRequest:
    number: int
    title: str
    base: str  # The branch that a merge moves.
    branch: str  # The branch of its release. While that does not exist, the base is main.
    state: Literal["open", "merged", "published", "outdated"]  # An outdated one can no longer be merged.
    commit: str  # Its own last commit, or the commit that published the same release.


def pull_requests(store: Store, repo: Repo) -> list[PullRequest]:
    """Newest first. A merge is a fast-forward, so the base's history tells whether there was one."""
    histories = {name: recent_history(repo, head) for name, head in repo.refs(BRANCH).items()}
    found = []
    for number, ref in sorted(repo.pulls().items(), reverse=True):
        own = recent_history(repo, f"{PULL}{number}")
        head, base = own[0], ref.removeprefix(BRANCH)
        release = RELEASE_TITLE.fullmatch(head.title)
        branch = release["branch"] if release and base == "main" else base
        on_base = histories.get(base, [])
        # Once the release's branch exists, a merge into main no longer reaches it.
        can_merge = bool(on_base) and on_base[0] in own and (branch == base or branch not in histories)

        state: Literal["open", "merged", "published", "outdated"] = "open" if can_merge else "outdated"
        commit = head
        if head in on_base:
            state = "merged"
        elif not can_merge and (same := _same_release(store, repo, own, histories.get(branch, []))):
            state, commit = "published", same
        found.append(PullRequest(number, head.title, base, branch, state, commit.id))
    return found


def _same_release(store: Store, repo: Repo, own: list[Commit], branch: list[Commit]) -> Commit | None:
    """The commit of the branch that makes all the changes of a pull request, whose history is `own`."""
    shared = set(own) & set(branch)
    fork = next((commit for commit in own if commit in shared), None)
    if fork is None:
        return None
    before, proposed = (StoredRevision(store, repo, commit) for commit in (fork, own[0]))
    paths = {path for path, _ in before.files.items() ^ proposed.files.items()} - {RECORD_FILE}
    paths = paths - {CARD_FILE} or paths  # The card also lists the variants that others have added since.
    later = [each for each in branch[: branch.index(fork)] if not each.title.endswith(IN_PART)]
    for commit in reversed(later[-_COMPARED_COMMITS:]):
        published = StoredRevision(store, repo, commit)
        if all(_comparable(published, path) == _comparable(proposed, path) for path in paths):
            return commit
    return None


def _comparable(revision: StoredRevision, path: str) -> object:
    """A release is often published again from another git commit, which only its metadata shows."""
    for variant in revision.variants() if path.endswith("/metadata.json") else ():
        if path == f"build/{variant.name}/metadata.json":
            return variant.metadata_or_empty.without_provenance
    return revision.content(path)


def merge(call: Call) -> Response:
    """Only by fast-forward: a mix of two releases is one that nobody has checked."""
    call.writer()
    with call.store.staging() as staging, call.writing(staging) as repo:
        head = repo.resolve(PULL + call["number"])
        ref = repo.pulls()[int(call["number"])]
        before, branch = repo.resolve(ref), ref.removeprefix(BRANCH)
        if before not in repo.history(head):
            raise Refusal(409, f"{branch} has moved since this pull request was opened.", "Publish it again.")
        repo.set_ref(ref, head.id)
        if versions(repo)[:1] == [branch] and repo.ref(BRANCH + "main"):
            _show_card_on_main(call, repo, staging, branch, before)
    return JSONResponse({"commitOid": head.id})


def _show_card_on_main(call: Call, repo: Repo, staging: Staging, branch: str, before: Commit) -> None:
    parent, head = repo.resolve(BRANCH + "main"), repo.resolve(BRANCH + branch)
    main, newest, replaced = (StoredRevision(call.store, repo, each) for each in (parent, head, before))
    earlier = [stored_record(replaced) or Record()]
    plan = plan_main_card(main, newest, stored_record(newest) or Record(), earlier)
    if plan is None or plan.is_edited or not (plan.copied or plan.removed):
        return
    files = {path: blob for path, blob in main.files.items() if path not in plan.removed}
    files |= {path: newest.files[path] for path in plan.copied}
    if plan.record:
        content = plan.record.to_bytes()
        files[RECORD_FILE] = staging.add([content], len(content))
        staging.flush()
        repo.add_blobs(staging.blobs)
    commit = Commit(parent.id, MAIN_CARD_TITLE.format(branch=branch), "", call.identified().name)
    repo.add_commit(commit, files)
    repo.set_ref(BRANCH + "main", commit.id)
