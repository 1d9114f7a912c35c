"""Requests that change a hub. Each is tried once, because one that failed may have landed all the same."""

import base64
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import CommitOperationAdd, HfApi
from packaging.version import Version

from hubkernels.hub.answers import checked, field, hash_in
from hubkernels.hub.connection import Hub
from hubkernels.hub.failures import Fault
from hubkernels.hub.snapshot import Snapshot
from hubkernels.hub.transport import exchange, in_time
from hubkernels.release.digest import hash_file
from hubkernels.release.repo_kind import web_path

# Before 2.4, huggingface_hub cannot be relied on to upload to a kernel repository.
LIBRARY_UPLOADS = Version(huggingface_hub.__version__).release >= (2, 4)
LFS_HEADERS = {"Accept": "application/vnd.git-lfs+json", "Content-Type": "application/vnd.git-lfs+json"}
WRITE_SECONDS = 100  # On top of the usual silence. The Hub gives a commit 60 s.
SLOWEST_BYTES_PER_SECOND = 20_000
FILES_IN_OFFER = 256
SAMPLE_BYTES = 512  # From these the Hub tells text from binary files.


@dataclass(frozen=True)
class NewCommit:
    oid: str
    commit_url: str
    pr_url: str | None


def create_repo(hub: Hub, repo_id: str, private: bool = False) -> None:
    organization, name = repo_id.split("/")
    body = {"name": name, "organization": organization, "type": hub.kind}
    if private:  # Otherwise the organization's default holds.
        body["visibility"] = "private"
    with hub.explained(repo_id, "create"):
        field(_post(hub, "api/repos/create", json=body), "url", str)


def delete_repo(hub: Hub, repo_id: str) -> None:
    organization, name = repo_id.split("/")
    body = {"name": name, "organization": organization, "type": hub.kind}
    _change(hub, repo_id, "DELETE", "api/repos/delete", json=body)


def check_write(hub: Hub, repo_id: str, branch: str, *, pr: bool = False) -> None:
    """Fails where a commit would be refused, and changes nothing."""
    with hub.explained(repo_id, "write to"):
        _offer(hub, repo_id, branch, [{"path": "hubkernels.txt", "size": 1, "sample": _base64(b" ")}], pr)


def create_branch(hub: Hub, repo_id: str, branch: str, start: str) -> None:
    _change(hub, repo_id, "POST", hub.api_path(repo_id, "branch", branch), json={"startingPoint": start})
    # That answer has nothing to check, and a release is live only once its branch exists.
    if branch not in hub.branches(repo_id):
        with hub.explained(repo_id, "write to"):
            raise Fault(f"it accepted the branch {branch}, and does not list it")


def delete_branch(hub: Hub, repo_id: str, branch: str) -> None:
    _change(hub, repo_id, "DELETE", hub.api_path(repo_id, "branch", branch))


def create_commit(
    hub: Hub,
    repo_id: str,
    branch: str,
    *,
    parent: str,
    title: str,
    description: str = "",
    added: Mapping[str, Path],
    removed: Iterable[str] = (),
    pr: bool = False,
) -> NewCommit:
    """Commit to `branch` if it is still at `parent`, or with `pr` propose that."""
    with hub.explained(repo_id, "write to"):
        large = _large_files(hub, repo_id, branch, added, pr)
        # huggingface_hub obeys the process's proxies and offline mode, which must not hide a directory.
        if large and LIBRARY_UPLOADS and not hub.directory:
            _upload_by_library(hub, repo_id, branch, large, pr)
        else:
            for file in large.values():
                _upload_by_lfs(hub, repo_id, file, None if pr else branch)

        lines = [_line("header", summary=title, description=description, parentCommit=parent)]
        for path, file in added.items():
            if path in large:
                lines.append(_line("lfsFile", path=path, algo="sha256", **_pointer(file)))
            else:
                lines.append(_line("file", path=path, encoding="base64", content=_base64(file.read_bytes())))
        lines += [_line("deletedFile", path=path) for path in removed]
        body = b"".join(lines)

        headers = {"Content-Type": "application/x-ndjson"}
        address = hub.api_path(repo_id, "commit", branch)
        made = _post(hub, address, len(body), content=body, headers=headers, params=_query(pr))
        pr_url = field(made, "pullRequestUrl", str) if pr else None
        return NewCommit(hash_in(made, "commitOid"), field(made, "commitUrl", str), pr_url)


def mend(snapshot: Snapshot, local_files: Iterable[Path]) -> list[str]:
    """Send again what the embedded hub has lost, as far as these files hold it. Returns the paths."""
    damaged = [path for path, file in snapshot.files.items() if file.damaged]
    found = {path: local for local in local_files for path in damaged if snapshot.holds(path, local)}
    with snapshot.hub.explained(snapshot.repo_id, "write to"):
        for local in set(found.values()):
            _upload_by_lfs(snapshot.hub, snapshot.repo_id, local)
    return sorted(found)


def _large_files(hub: Hub, repo_id: str, branch: str, files: Mapping[str, Path], pr: bool) -> dict[str, Path]:
    """Those that the hub wants ahead of the commit. The others travel inside it."""
    offers = []
    for path, file in files.items():
        with file.open("rb") as opened:
            sample = opened.read(SAMPLE_BYTES)
        if sample:  # The Hub's storage refuses an empty file.
            offers.append({"path": path, "size": file.stat().st_size, "sample": _base64(sample)})
    large = set()
    for start in range(0, len(offers), FILES_IN_OFFER):
        large |= _offer(hub, repo_id, branch, offers[start : start + FILES_IN_OFFER], pr)
    return {path: file for path, file in files.items() if path in large}


def _offer(hub: Hub, repo_id: str, branch: str, offers: list[dict[str, object]], pr: bool) -> set[str]:
    """The paths of the offered files that are large."""
    answer = _post(hub, hub.api_path(repo_id, "preupload", branch), json={"files": offers}, params=_query(pr))
    verdicts = field(answer, "files", list)
    return {field(each, "path", str) for each in verdicts if field(each, "uploadMode", str) == "lfs"}


def _upload_by_library(hub: Hub, repo_id: str, branch: str, files: Mapping[str, Path], pr: bool) -> None:
    """By Xet, which sends only new chunks. If we give up on it, what it still sends changes no branch."""
    api = HfApi(endpoint=hub.endpoint, token=hub.token or False, library_name="hubkernels")
    additions = [CommitOperationAdd(path, file) for path, file in files.items()]

    def send() -> None:
        # A .gitignore on the branch must not keep a file out of a release.
        api.preupload_lfs_files(
            repo_id, additions, repo_type=hub.kind, revision=branch, create_pr=pr, gitignore_content=""
        )

    in_time(send, _seconds_for(sum(file.stat().st_size for file in files.values())))


def _upload_by_lfs(hub: Hub, repo_id: str, file: Path, branch: str | None = None) -> None:
    """Git LFS's basic transfer: ask where the file goes, put it there, and confirm that if asked to."""
    pointer = _pointer(file)
    batch: dict[str, object] = {"operation": "upload", "transfers": ["basic"], "objects": [pointer]}
    if branch:
        batch["ref"] = {"name": branch}
    answer = _post(
        hub, f"{web_path(hub.kind, repo_id)}.git/info/lfs/objects/batch", json=batch, headers=LFS_HEADERS
    )
    for verdict in field(answer, "objects", list):
        if error := checked(verdict, dict).get("error"):
            raise Fault(field(error, "message", str), field(error, "code", int))
        actions = verdict.get("actions")
        if not actions:  # The hub has the file.
            continue
        # The address is signed, and may be another host's, so the token does not go there.
        upload = field(actions, "upload", dict)
        address, seconds = field(upload, "href", str), _seconds_for(file.stat().st_size)
        with (
            file.open("rb") as content,
            exchange(hub.client, "PUT", address, seconds, content=content, headers=upload.get("header")),
        ):
            pass
        if "verify" in actions:
            path = field(actions["verify"], "href", str).split("/", 3)[-1]
            with hub.send("POST", path, seconds=WRITE_SECONDS, json=pointer):
                pass


def _change(hub: Hub, repo_id: str, method: str, path: str, **options: Any) -> None:
    with (
        hub.explained(repo_id, "write to"),
        hub.send(method, path, seconds=WRITE_SECONDS, **options) as answer,
    ):
        # The Hub documents no body for this answer, but a web page is a proxy's.
        if "html" in answer.response.headers.get("Content-Type", ""):
            raise Fault.unreadable()


def _post(hub: Hub, path: str, size: int = 0, **options: Any) -> object:
    with hub.send("POST", path, seconds=_seconds_for(size), **options) as answer:
        return answer.json()


def _query(pr: bool) -> dict[str, str]:
    return {"create_pr": "1"} if pr else {}


def _seconds_for(size: int) -> float:
    return WRITE_SECONDS + size / SLOWEST_BYTES_PER_SECOND


def _pointer(file: Path) -> dict[str, object]:
    return {"oid": hash_file(file).hex(), "size": file.stat().st_size}


def _line(key: str, **value: object) -> bytes:
    return json.dumps({"key": key, "value": value}).encode() + b"\n"


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
