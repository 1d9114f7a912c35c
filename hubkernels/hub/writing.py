"""Changes to a hub, all made by huggingface_hub. We add time limits, and put failures into our words.

A commit is sent only once, because a commit that failed may have landed all the same.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub
from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi
from packaging.version import Version

from hubkernels.errors import ReleaseError, UsageError
from hubkernels.hub.connection import Hub
from hubkernels.hub.failures import Fault, RequestFailure
from hubkernels.hub.snapshot import Snapshot
from hubkernels.hub.transport import in_time

T = TypeVar("T")

OLDEST_FOR_KERNELS = "2.4"
WRITE_SECONDS = 120  # The Hub gives a commit 60 s.
SLOWEST_BYTES_PER_SECOND = 20_000
_WORTH_A_REQUEST = 100_000  # Bytes.


def require_kernel_support() -> None:
    """Loading works with an older huggingface_hub, so installing hubkernels does not upgrade it."""
    installed = huggingface_hub.__version__
    if Version(installed) < Version(OLDEST_FOR_KERNELS):
        raise UsageError(
            f"Writing to a kernel repository needs huggingface_hub {OLDEST_FOR_KERNELS} or later,"
            f" and {installed} is installed.",
            f'Run `pip install "huggingface_hub>={OLDEST_FOR_KERNELS}"`.',
        )


def create_repo(hub: Hub, repo_id: str, private: bool = False) -> None:
    with hub.explained(repo_id, "create"):
        # With None, the organization's default holds.
        _call(hub, HfApi.create_repo, repo_id, private=private or None)


def delete_repo(hub: Hub, repo_id: str) -> None:
    with hub.explained(repo_id, "write to"):
        _call(hub, HfApi.delete_repo, repo_id)


def create_branch(hub: Hub, repo_id: str, branch: str, start: str) -> None:
    with hub.explained(repo_id, "write to"):
        _call(hub, HfApi.create_branch, repo_id, branch=branch, revision=start)
        # That answer has nothing to check, and a release is live only once its branch exists.
        if branch not in hub.branches(repo_id):
            raise Fault(f"it accepted the branch {branch}, and does not list it")


def delete_branch(hub: Hub, repo_id: str, branch: str) -> None:
    with hub.explained(repo_id, "write to"):
        _call(hub, HfApi.delete_branch, repo_id, branch=branch)


def check_write(hub: Hub, repo_id: str, branch: str, *, pr: bool = False) -> None:
    """Fails where a commit would be refused. A small file travels inside its commit, so nothing is sent."""
    _upload(hub, repo_id, branch, [CommitOperationAdd("hubkernels.txt", b" ")], pr)


def card_objection(hub: Hub, card: str) -> str | None:
    """Why the hub would refuse this README.md. Any other failure is left to the commit, which asks again."""
    try:
        with hub.explained("the card", "validate"):
            _call(hub, _validate_card, card)
    except RequestFailure as failure:
        if failure.status == HTTPStatus.BAD_REQUEST:
            return failure.detail
    return None


def create_commit(
    hub: Hub,
    repo_id: str,
    branch: str,
    *,
    parent: str,
    title: str,
    added: Mapping[str, Path],
    removed: Iterable[str] = (),
    pr: bool = False,
) -> CommitInfo:
    """Commit to `branch` if it is still at `parent`, or with `pr` propose that."""
    additions = _upload(hub, repo_id, branch, _additions(added), pr)
    operations = [*additions, *(CommitOperationDelete(path, is_folder=False) for path in removed)]
    with hub.explained(repo_id, "write to"):
        # huggingface_hub leaves out the files that the branch has now, and skips a commit that is left
        # empty. Unless the branch is still at `parent`, that would hide another writer's commit from us.
        if hub.info(repo_id, branch).commit != parent:
            raise Fault(f"{branch} has changed since it was read", HTTPStatus.PRECONDITION_FAILED)
        inline_bytes = sum(each.upload_info.size for each in additions if each.path_or_fileobj)
        options = {"revision": branch, "parent_commit": parent, "commit_message": title, "create_pr": pr}
        return _call(hub, HfApi.create_commit, repo_id, size=inline_bytes, operations=operations, **options)


def mend(snapshot: Snapshot, local_files: Iterable[Path]) -> list[str]:
    """Send again what the embedded hub has lost, as far as these files hold it. Returns the paths.

    That hub asks for a lost file as it does for a large one, so mending needs no commit.
    """
    damaged = [path for path, file in snapshot.files.items() if file.damaged]
    found = {path: local for local in local_files for path in damaged if snapshot.holds(path, local)}
    if found:
        _upload(snapshot.hub, snapshot.repo_id, snapshot.commit, _additions(found))
    return sorted(found)


def _additions(files: Mapping[str, Path]) -> list[CommitOperationAdd]:
    try:
        return [CommitOperationAdd(path, file.absolute()) for path, file in files.items()]
    except ValueError as error:  # Such as a file in a folder named .cache.
        raise ReleaseError(f"A file cannot be uploaded. {error}", "Rename it or remove it.") from None


def _upload(
    hub: Hub, repo_id: str, revision: str, additions: list[CommitOperationAdd], pr: bool = False
) -> list[CommitOperationAdd]:
    """Sends the large files ahead of their commit. If we give up on that, it still changes no branch."""
    size = sum(each.upload_info.size for each in additions)
    with hub.explained(repo_id, "write to"):
        try:
            return _call(
                hub, _preupload, repo_id, size=size, files=additions, revision=revision, create_pr=pr
            )
        except Fault as fault:
            fault.lasting = True  # huggingface_hub has done the retrying.
            raise


def _call(hub: Hub, function: Callable[..., T], subject: str, *, size: int = 0, **options: Any) -> T:
    """Calls `function` as a method of HfApi, with time for `size` bytes. Raises a Fault."""
    api = HfApi(hub.endpoint, hub.token or False, library_name="hubkernels")
    call: Callable[[], T] = partial(function, api, subject, repo_type=hub.kind, **options)
    if hub.writer:
        call = partial(hub.writer.run, call)
    return in_time(call, WRITE_SECONDS + size / SLOWEST_BYTES_PER_SECOND)


def _preupload(
    api: HfApi, repo_id: str, files: list[CommitOperationAdd], **options: Any
) -> list[CommitOperationAdd]:
    """Returns the files, since the call marks them, and it may run in another process."""
    # A .gitignore on the branch must not keep a file out of a release.
    send = partial(api.preupload_lfs_files, repo_id, gitignore_content="# Nothing is ignored.", **options)
    # Variants share a binary. Asked about all its copies at once, a hub would want each of them.
    large = [each for each in files if each.upload_info.size >= _WORTH_A_REQUEST]
    distinct = {each.upload_info.sha256: each for each in large}
    if len(distinct) < len(large):
        send(additions=distinct.values())
    send(additions=files)
    return files


def _validate_card(api: HfApi, card: str, repo_type: str) -> None:
    # A commit makes this call too. The public `RepoCard.validate` would send the card to the default hub.
    api._validate_yaml(card, repo_type=repo_type)
