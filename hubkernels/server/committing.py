"""A commit: the client asks how to send each file, then streams one line of JSON for each change."""

import base64
import shutil
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field
from starlette.responses import JSONResponse, Response

from hubkernels.release.repo_kind import web_path
from hubkernels.server import limits
from hubkernels.server.blobs import Blob, Staging, check_size
from hubkernels.server.call import Call, parse
from hubkernels.server.names import check_path
from hubkernels.server.refusal import Refusal, disk_full
from hubkernels.server.repo import BRANCH, PULL, TAG, Commit, Repo


class _Offered(BaseModel):
    path: str
    size: int = Field(ge=0)


class _Offer(BaseModel):
    files: list[_Offered]


class _Header(BaseModel):
    summary: str = Field(min_length=1, max_length=limits.MESSAGE_CHARACTERS)
    description: str | None = Field(None, max_length=limits.MESSAGE_CHARACTERS)
    parentCommit: str | None = Field(None, pattern="^[0-9a-fA-F]{5,64}$")


class _HeaderLine(BaseModel):
    key: Literal["header"]
    value: _Header


class _Change(BaseModel):
    """A small file has its content, a large one its SHA-256, and a deletion neither."""

    path: str
    content: Annotated[bytes, AfterValidator(lambda text: base64.b64decode(text, validate=True))] | None = (
        None
    )
    encoding: Literal["base64"] | None = None
    oid: str = Field("", pattern="^[0-9a-f]{64}$")


class _ChangeLine(BaseModel):
    key: Literal["file", "lfsFile", "deletedFile", "deletedFolder"]
    value: _Change


Change = tuple[str, str, str]  # The line's key, the path, and an addition's SHA-256.


def preupload(call: Call) -> Response:
    offer, answers, new_bytes = parse(_Offer, call.body), [], 0
    with call.preparing() as repo:
        head = repo.resolve(call["revision"])
        for file in offer.files:
            blob = repo.file(head.id, check_path(file.path))
            # A lost file counts as absent, and as large: a client then sends it at once, with no commit.
            is_lost = blob is not None and not call.store.holds(blob)
            mode = "lfs" if check_size(file.size) > limits.INLINE_BYTES or is_lost else "regular"
            oid = blob.etag if blob and not is_lost else None
            answers.append({"path": file.path, "uploadMode": mode, "shouldIgnore": False, "oid": oid})
            new_bytes += 0 if blob and oid and blob.size == file.size else file.size
    # Say so now, in words: in the middle of an upload, clients retry and then show a bare status.
    if new_bytes > shutil.disk_usage(call.store.directory).free:
        raise disk_full()
    return JSONResponse({"files": answers})


def validate_card(call: Call) -> Response:
    """Clients ask before they commit a README.md. This hub has no rules for one."""
    return JSONResponse({"errors": [], "warnings": []})


def commit(call: Call) -> Response:
    with call.preparing() as repo:
        _target(repo, call["revision"])
    lines = split_lines(call.chunks(limits.COMMIT_BYTES), limits.COMMIT_LINE_BYTES)
    header = parse(_HeaderLine, next(lines, b"")).value
    with call.store.staging() as staging:
        changes = _stage(lines, staging)
        with call.writing(staging) as repo:
            ref = _target(repo, call["revision"])
            parent = _parent(repo, ref, header.parentCommit, call.flag("create_pr"))
            repo.add_blobs(staging.blobs)
            made = Commit(parent.id, header.summary, header.description or "", call.identified().name)
            repo.add_commit(made, _apply(repo, repo.files(parent.id), changes))
            page, pull_url = call.url(web_path(call.kind, repo.name)), None
            if call.flag("create_pr"):
                number = repo.open_pull(ref)
                ref, pull_url = f"{PULL}{number}", f"{page}/discussions/{number}"
            repo.set_ref(ref, made.id)
    answer = {"commitOid": made.id, "commitUrl": f"{page}/commit/{made.id}", "pullRequestUrl": pull_url}
    return JSONResponse({"success": True, **answer})


def split_lines(chunks: Iterable[bytes], limit: int) -> Iterator[bytes]:
    """The lines that are not blank, holding no more than one in memory."""
    line = bytearray()
    for chunk in chunks:
        for piece in chunk.splitlines(keepends=True):
            line += piece
            if len(line) > limit:
                raise Refusal(413, f"A line of a commit is over {limit} bytes.", "Send large files by LFS.")
            if piece.endswith(b"\n"):
                if not line.isspace():
                    yield bytes(line)
                line.clear()
    if line.strip():
        yield bytes(line)


def _stage(lines: Iterable[bytes], staging: Staging) -> list[Change]:
    changes: list[Change] = []
    for text in lines:
        if len(changes) == 2 * limits.FILES_IN_REVISION:  # Enough to delete every file and add as many.
            raise Refusal(413, f"A commit makes at most {len(changes)} changes.")
        line = parse(_ChangeLine, text)
        key, change = line.key, line.value
        path = check_path(change.path.removesuffix("/") if key == "deletedFolder" else change.path)
        if key == "file" and change.encoding and change.content is not None:
            changes.append((key, path, staging.add([change.content], len(change.content)).sha256))
        elif key.startswith("deleted") or (key == "lfsFile" and change.oid):
            changes.append((key, path, change.oid))
        else:
            raise Refusal(400, f"The request is malformed: {path!r} has no content in base64, and no oid.")
    return changes


def _target(repo: Repo, revision: str) -> str:
    repo.resolve(revision)
    ref = repo.ref(revision)
    if ref is None or ref.startswith(TAG):
        raise Refusal(400, f"{revision!r} is not a branch or a pull request, so it takes no commits.")
    return ref


def _parent(repo: Repo, ref: str, expected: str | None, opens_pull: bool) -> Commit:
    if opens_pull and not ref.startswith(BRANCH):
        raise Refusal(400, "A pull request must be for a branch.")
    if opens_pull and expected:
        return repo.resolve(expected.lower())
    head = repo.resolve(ref)
    if expected and not head.id.startswith(expected.lower()):
        raise Refusal(412, f"A commit has happened since {expected}: {ref} is at {head.id}.", "Try again.")
    return head


def _apply(repo: Repo, files: dict[str, Blob], changes: Iterable[Change]) -> dict[str, Blob]:
    for key, path, sha256 in changes:
        if key in ("file", "lfsFile"):
            if (blob := repo.blob(sha256)) is None:
                raise Refusal(400, f"The contents of {path!r} were not uploaded.", "Upload them first.")
            files[path] = blob
            continue
        doomed = [name for name in files if name.startswith(path + "/")] if key == "deletedFolder" else [path]
        if not doomed or doomed[0] not in files:
            raise Refusal(404, f"{path!r} cannot be deleted: it does not exist.", code="EntryNotFound")
        for name in doomed:
            del files[name]
    return files
