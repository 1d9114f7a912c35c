"""Pages for people: the repos, and each revision's card and commits. All a publisher wrote is escaped."""

import json
import re
from itertools import islice
from typing import Any

from starlette.responses import RedirectResponse, Response

from hubkernels.release.card import loading_calls, pin_to_revision
from hubkernels.release.folder import PublishedFolder
from hubkernels.release.layout import CARD_FILE, IN_PART
from hubkernels.release.record import stored_record
from hubkernels.release.runs_on import where_it_runs, without_where_it_runs
from hubkernels.release.variant import Variant
from hubkernels.server import limits
from hubkernels.server.call import Call
from hubkernels.server.card_html import render_card
from hubkernels.server.commit_status import branch_with, marks_of, versions
from hubkernels.server.pull_requests import pull_requests
from hubkernels.server.refusal import Refusal
from hubkernels.server.rendering import render, repo_in_path
from hubkernels.server.repo import BRANCH, PULL, TAG, Commit, Repo
from hubkernels.server.revision import StoredRevision
from hubkernels.text import listed, printable

_LATEST_COMMITS = 3
_COMMITS_ON_A_PAGE = 50
_TABLE_ROW = re.compile(r"^\| (\S+) \|.*\n?", re.MULTILINE)


def index(call: Call) -> Response:
    with call.viewing() as database:
        rows = [
            (each, versions(each), max((each.resolve(ref).date for ref in each.refs()), default=""))
            for each in Repo.all(database)
            if call.sees(each)
        ]
    return render(call, "index.html", rows=rows)


def repo(call: Call) -> Response:
    with call.reading() as shown:
        commit, frame = _revision(call, shown)
        revision = StoredRevision(call.store, shown, commit)
        # A large release takes many commits, and its last one stands for it.
        whole = (each for each in shown.history(commit) if each == commit or not each.title.endswith(IN_PART))
        history = list(islice(whole, _LATEST_COMMITS))
        # Whichever version a card's example names, it must load what this page shows.
        ref = shown.ref(frame["revision"])
        pin = commit.id if ref is None else ref.removeprefix(BRANCH).removeprefix(TAG)
        is_version = ref == BRANCH + pin and pin in frame["versions"]

    variants, card = revision.variants(), _card(revision)
    absent = _absent_variants(revision, card) if shown.mirrored and variants else set()
    runs_on = where_it_runs(variants, absent)
    if variants:  # The page has its own answer, from the variants that are here.
        card = without_where_it_runs(card, anywhere=bool(absent))
    if absent:
        card = _without_variants(card, absent)
    if variants and not is_version:
        card = pin_to_revision(card, shown.name, pin)
    argument = f"version={pin[1:]}" if is_version else f"revision={json.dumps(pin)}"
    calls = [each for each in loading_calls(card, shown.name) if argument in each]
    is_trusted = shown.name.partition("/")[0].lower() in call.hub.trusted
    return render(
        call,
        "repo.html",
        **frame,
        history=history,
        runs_on=render_card(runs_on, (), ""),
        absent=absent,
        argument=argument,
        has_example=any(is_trusted or "trust_remote_code" in each for each in calls),
        variants=[_row(each) for each in variants],
        card=render_card(card, revision.files, f"/kernels/{shown.name}/resolve/{commit.id}/"),
    )


def commits(call: Call) -> Response:
    with call.reading() as shown:
        commit, frame = _revision(call, shown)
        start = shown.resolve(call.request.query_params.get("from", commit.id))
        history = list(islice(shown.history(start), _COMMITS_ON_A_PAGE + 1))
    older = history.pop() if len(history) > _COMMITS_ON_A_PAGE else None
    return render(call, "commits.html", **frame, history=history, older=older)


def unknown(call: Call) -> Response:
    """People leave out /kernels, cut an address short, and add a slash."""
    path = call.request.scope["path"]
    if call.request.method in ("GET", "HEAD") and not path.startswith("/api/"):
        parts = [part for part in path.split("/") if part]
        with call.viewing() as database:
            names = [each.name.lower() for each in Repo.all(database) if call.sees(each)]
        is_short = parts[:1] != ["kernels"]
        inner = parts if is_short else parts[1:]
        if not inner or (len(inner) == 1 and any(name.startswith(f"{inner[0].lower()}/") for name in names)):
            return RedirectResponse("/", 303)
        if repo_in_path(call).lower() in names and (is_short or path.endswith("/")):
            return RedirectResponse("/".join(["/kernels", *inner]), 303)
        if parts == ["sign-in"]:
            return RedirectResponse("/sign-in", 303)
    raise Refusal(
        404, "This hub has no such page or call.", "It serves kernel repos, and the files of model repos."
    )


def _revision(call: Call, shown: Repo) -> tuple[Commit, dict[str, Any]]:
    """The commit that the address names, and what the head of its pages says about it."""
    known = versions(shown)
    revision = call["revision"].rstrip("/")
    if call["number"]:
        revision = PULL + call["number"]
    elif not revision:
        revision = known[0] if known else shown.default_revision()
    commit = shown.resolve(revision)
    pulls = pull_requests(call.store, shown)
    pull = next((each for each in pulls if revision == f"{PULL}{each.number}"), None)
    branch = pull.branch if pull else revision
    marked = branch if branch in known else branch_with(shown, commit)
    return commit, {
        "repo": shown,
        "revision": revision,
        "commit": commit,
        "versions": known,
        "refs": [*dict.fromkeys([*known, *shown.refs(BRANCH)]), *shown.refs(TAG)],
        "pulls": pulls,
        "pull": pull,
        "branch": marked,
        "marks": marks_of(shown, marked) if marked else {},
    }


def _card(revision: StoredRevision) -> str:
    card = (revision.read_intact(CARD_FILE) or b"").decode("utf-8-sig", errors="replace")
    if card and revision.files[CARD_FILE].size > limits.SHOWN_BYTES:
        card += "\n\n(The rest is too long to show.)"
    return card


def _absent_variants(revision: StoredRevision, card: str) -> set[str]:
    """Those of the release that a mirror was made without. The record or the card's table names them."""
    record = stored_record(revision)
    names = record.variants if record else filter(Variant.named, _TABLE_ROW.findall(card))
    return set(names) - {each.name for each in revision.variants()}


def _without_variants(card: str, absent: set[str]) -> str:
    card = _TABLE_ROW.sub(lambda row: "" if row[1] in absent else row[0], card)
    return re.sub(r"The oldest NVIDIA GPU that .*? raises an error\. ", "", card)  # It may be of those.


def _row(variant: PublishedFolder) -> dict[str, object]:
    """The page must show whatever a publisher put into the metadata."""
    metadata = variant.metadata_or_empty
    source = ""
    if metadata.commit:
        source = printable(metadata.commit[:10]) + ("" if metadata.is_clean else ", dirty")
    architectures = printable(listed(metadata.architectures))
    return {"name": variant.name, "architectures": architectures, "source": source, "size": variant.size}
