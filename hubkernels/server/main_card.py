"""main shows the card of the newest version. `publish` sees to that, but it is not there for a merge."""

from collections.abc import Mapping

from hubkernels.release.card import linked_files
from hubkernels.release.layout import CARD_FILE, variant_of
from hubkernels.server.blobs import Blob
from hubkernels.server.call import Call
from hubkernels.server.commit_status import versions
from hubkernels.server.repo import BRANCH, Commit, Repo


def follow_merge(call: Call, repo: Repo, branch: str, before: Commit, after: Commit) -> None:
    """Replaces only files that main has as the branch had them, so nobody's edit is lost."""
    newest = versions(repo)[:1]
    if not newest or branch != BRANCH + newest[0] or not repo.ref(BRANCH + "main"):
        return
    main = repo.resolve(BRANCH + "main")
    shown, old, new = repo.files(main.id), repo.files(before.id), repo.files(after.id)
    if CARD_FILE not in new or shown.get(CARD_FILE) not in (None, old.get(CARD_FILE)):
        return
    files = dict(shown)
    wanted = _card_files(call, new)
    for path in _card_files(call, shown) | wanted:
        if shown.get(path) not in (None, old.get(path)):
            continue
        if path in wanted:
            files[path] = new[path]
        else:
            del files[path]
    if files != shown:
        commit = Commit(main.id, f"Show the card of {newest[0]}", "", call.identified().name)
        repo.add_commit(commit, files)
        repo.set_ref(BRANCH + "main", commit.id)


def _card_files(call: Call, files: Mapping[str, Blob]) -> set[str]:
    if CARD_FILE not in files:
        return set()
    linked = linked_files(call.store.text(files[CARD_FILE]))
    return {CARD_FILE, *(path for path in linked if path in files and not variant_of(path))}
