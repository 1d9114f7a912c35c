"""The API's questions: repos, refs, history, trees and files."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any
from urllib.parse import parse_qs

from starlette.responses import FileResponse, JSONResponse, Response

from hubkernels.server import limits
from hubkernels.server.blobs import Blob
from hubkernels.server.call import Call
from hubkernels.server.names import parents
from hubkernels.server.refusal import Refusal
from hubkernels.server.repo import BRANCH, PULL, TAG

Entry = dict[str, Any]

# For cards. A browser saves any other file instead of showing it.
_IMAGES = {"svg": "image/svg+xml", "png": "image/png", "jpg": "image/jpeg", "jpeg": "image/jpeg"}


def whoami(call: Call) -> Response:
    grant = call.identified()
    token = {"displayName": grant.name, "role": "write" if grant.writes else "read"}
    organizations = [{"name": name} for name in grant.organizations]
    auth = {"type": "access_token", "accessToken": token}
    return JSONResponse({"type": "user", "name": grant.name, "orgs": organizations, "auth": auth})


def organization(call: Call) -> Response:
    trusted = call["org"].lower() in call.hub.trusted
    return JSONResponse({"name": call["org"], "trustedKernelPublisher": trusted})


def info(call: Call) -> Response:
    with call.reading() as repo:
        commit = repo.resolve(call["revision"] or repo.default_revision())
    owner = repo.name.partition("/")[0]
    about = {"id": repo.name, "author": owner, "private": bool(repo.private), "gated": False}
    return JSONResponse({**about, "sha": commit.id, "lastModified": commit.date})


def refs(call: Call) -> Response:
    kinds = {"branches": BRANCH, "tags": TAG} | ({"pullRequests": PULL} if call.flag("include_prs") else {})
    with call.reading() as repo:
        found = {
            kind: [
                {"name": name, "ref": prefix + name, "targetCommit": target}
                for name, target in repo.refs(prefix).items()
            ]
            for kind, prefix in kinds.items()
        }
    return JSONResponse({**found, "converts": []})


def commits(call: Call) -> Response:
    with call.reading() as repo:
        head = repo.resolve(_pinned_revision(call))
        entries = (
            {
                "id": each.id,
                "title": each.title,
                "message": each.description,
                "date": each.date,
                "authors": [{"user": each.author}],
            }
            for each in repo.history(head)
        )
        return _page(call, head.id, entries)


def tree(call: Call) -> Response:
    with call.reading() as repo:
        commit = repo.resolve(_pinned_revision(call))
        files = repo.files(commit.id)
    folder, recursive = call["path"].strip("/"), call.flag("recursive")
    prefix = folder and folder + "/"
    inside = [
        entry
        for path, entry in _entries(files).items()
        if path.startswith(prefix) and (recursive or "/" not in path[len(prefix) :])
    ]
    if folder and not inside:
        raise Refusal(404, f"{repo.name} has no folder {folder[:200]!r}.", code="EntryNotFound")
    for entry in inside:
        if entry["type"] == "file" and not call.store.holds(files[entry["path"]]):
            entry["damaged"] = True  # Ours alone: it tells `publish` to send the file again.
    return _page(call, commit.id, inside)


def paths_info(call: Call) -> Response:
    with call.reading() as repo:
        files = repo.files(repo.resolve(call["revision"]).id)
    entries = _entries(files)
    paths = dict.fromkeys(parse_qs(call.body.decode(errors="replace")).get("paths", []))
    return JSONResponse([entries[path] for path in paths if path in entries])


def download(call: Call) -> Response:
    with call.reading() as repo:
        commit = repo.resolve(call["revision"])
        blob = repo.file(commit.id, call["path"])
    headers = {"X-Repo-Commit": commit.id}
    if blob is None:  # With the commit, clients remember that the file is absent.
        cause = f"{repo.name} has no file {call['path'][:200]!r}."
        return Refusal(404, cause, code="EntryNotFound").response(headers)
    if not call.store.holds(blob):
        raise Refusal(410, f"The hub's directory has lost {call['path'][:200]!r}.", code="DamagedFile")
    path = call.store.blobs / blob.sha256
    headers["ETag"] = f'"{blob.etag}"'
    if blob.size == 0:  # Nobody can upload an empty file again, so it must not depend on the directory.
        return Response(headers=headers)
    headers["Content-Security-Policy"] = "sandbox; default-src 'none'; style-src 'unsafe-inline'"
    kind = _IMAGES.get(call["path"].rpartition(".")[2].lower(), "application/octet-stream")
    response = FileResponse(path, headers=headers, media_type=kind, stat_result=path.stat())
    response.chunk_size = 256 << 10
    return response


def _entries(files: Mapping[str, Blob]) -> dict[str, Entry]:
    """Every file and folder by path, in order. A folder's id changes when anything inside it does."""
    entries = {path: _file_entry(path, blob) for path, blob in files.items()}
    folders: dict[str, list[str]] = defaultdict(list)
    for path, blob in files.items():
        for folder in parents(path):
            folders[folder].append(f"{path[len(folder) :]}\0{blob.sha256}")
    for folder, contents in folders.items():
        oid = hashlib.sha256("".join(contents).encode()).hexdigest()[:40]
        entries[folder] = {"type": "directory", "path": folder, "oid": oid, "size": 0}
    return dict(sorted(entries.items()))


def _file_entry(path: str, blob: Blob) -> Entry:
    entry = {"type": "file", "path": path, "oid": blob.git_oid, "size": blob.size}
    if blob.large:
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{blob.sha256}\nsize {blob.size}\n"
        entry["lfs"] = {"oid": blob.sha256, "size": blob.size, "pointerSize": len(pointer)}
    return entry


def _pinned_revision(call: Call) -> str:
    """Later pages stay on the first page's commit, even if the branch moves between them."""
    return call.request.query_params.get("commit", call["revision"])


def _page(call: Call, commit_id: str, entries: Iterable[Entry]) -> Response:
    cursor = call.request.query_params.get("cursor", "0")
    if not (cursor.isdecimal() and len(cursor) < 10):
        raise Refusal(400, "The cursor is not one that this hub gave out.")
    end = int(cursor) + limits.PAGE_ENTRIES
    page = list(islice(entries, int(cursor), end + 1))
    following = call.request.url.include_query_params(commit=commit_id, cursor=end)
    headers = {"Link": f'<{following}>; rel="next"'} if len(page) > limits.PAGE_ENTRIES else {}
    return JSONResponse(page[: limits.PAGE_ENTRIES], headers=headers)
