"""The API's changes to repos and refs."""

from typing import Literal

from pydantic import BaseModel
from starlette.responses import JSONResponse, Response

from hubkernels.release.repo_kind import web_path
from hubkernels.server.call import Call, parse
from hubkernels.server.names import check_ref
from hubkernels.server.refusal import Refusal
from hubkernels.server.repo import BRANCH, TAG, Commit, Repo

_ROUTE_NAMES = ("api", "kernels", "lfs", "xet")  # A model's address starts with its owner.


class _RepoRequest(BaseModel):
    name: str
    organization: str | None = None
    type: str | None = None
    private: bool | None = None
    visibility: Literal["public", "private"] | None = None


class _BranchRequest(BaseModel):
    startingPoint: str = "main"


class _TagRequest(BaseModel):
    tag: str


def _read_repo_request(call: Call) -> _RepoRequest:
    """The body names the repo, so this sets the call's kind and repo name."""
    asked = parse(_RepoRequest, call.body)
    if asked.type not in ("kernel", "model", None):
        raise Refusal(400, "This hub holds kernel and model repos only.", "Pass one of them as repo_type.")
    call.kind = "kernel" if asked.type == "kernel" else "model"
    call.repo_name = f"{asked.organization or call.identified().name}/{asked.name}"
    return asked


def create_repo(call: Call) -> Response:
    asked = _read_repo_request(call)
    name, private = call.repo_name, asked.private or asked.visibility == "private"
    author = call.writer(private=private).name
    if call.kind == "model" and name.partition("/")[0] in _ROUTE_NAMES:
        raise Refusal(
            400, f"The files of {name[:200]!r} would hide other addresses.", "Choose another owner."
        )
    answer = {"url": call.url(web_path(call.kind, name)), "name": name}
    with call.store.writing() as database:
        if Repo.find(database, name, call.kind):
            return JSONResponse({**answer, "error": f"{name} exists already."}, 409)
        repo = Repo.create(database, name, call.kind, private=private, mirrored=False)
        first = Commit(None, "initial commit", "", author)
        repo.add_commit(first, {})
        repo.set_ref(BRANCH + "main", first.id)
    return JSONResponse(answer)


def delete_repo(call: Call) -> Response:
    _read_repo_request(call)
    call.writer()
    with call.store.writing() as database:  # Unlike `call.writing`, this also takes a mirror.
        call.repo_in(database).delete()
    call.store.collect()
    return JSONResponse({})


def create_branch(call: Call) -> Response:
    return _create_ref(call, BRANCH, call["ref"], parse(_BranchRequest, call.body or b"{}").startingPoint)


def create_tag(call: Call) -> Response:
    return _create_ref(call, TAG, parse(_TagRequest, call.body).tag, call["ref"])


def _create_ref(call: Call, kind: str, name: str, revision: str) -> Response:
    with call.writing() as repo:
        if repo.ref(check_ref(name)):
            raise Refusal(409, f"{repo.name} already has a branch or tag {name!r}.")
        repo.set_ref(kind + name, repo.resolve(revision).id)
    return JSONResponse({})


def delete_branch(call: Call) -> Response:
    with call.writing() as repo:
        if call["ref"] == "main":
            raise Refusal(403, "The branch main cannot be deleted.")
        repo.delete_ref(BRANCH + call["ref"])
    return JSONResponse({})


def delete_tag(call: Call) -> Response:
    with call.writing() as repo:
        repo.delete_ref(TAG + call["ref"])
    return JSONResponse({})
