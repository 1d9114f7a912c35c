"""What every page shares: the templates, who is reading, and the page for an error."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse, Response

from hubkernels.server.call import Call
from hubkernels.server.commit_status import versions
from hubkernels.server.refusal import Refusal
from hubkernels.server.repo import Repo

_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_templates.filters["segment"] = lambda text: quote(text, safe="")
_templates.filters["title_of"] = lambda title: re.sub(r"\b([0-9a-f]{10})[0-9a-f]{30,}", r"\1", title)[:120]


def render(call: Call, template: str, status: int = 200, **values: Any) -> Response:
    query = call.request.url.query
    shared = {
        "user": call.identified() if call.signed_in else None,
        "has_session": bool(call.session_token),
        "has_wrong_token": bool(call.secret) and call.grant is None,
        "here": call.request.scope["path"] + f"?{query}" * bool(query),
        "endpoint": call.url("").removesuffix("/"),
    }
    return HTMLResponse(_templates.get_template(template).render(shared | values), status)


def style(call: Call) -> Response:
    return Response(_templates.get_template("style.css").render(), media_type="text/css")


def error(call: Call, refusal: Refusal) -> Response:
    """It leads onwards, but says the same of a private repo as of a missing one."""
    if refusal.status in (401, 404):
        with suppress(Refusal):
            name = repo_in_path(call)
            with call.viewing() as database:
                repo = Repo.find(database, name)
                repo = repo if repo and call.sees(repo) else None
                known = versions(repo) if repo else []
            return render(
                call, "error.html", refusal.status, refusal=refusal, name=name, repo=repo, versions=known
            )
    # The hub's database may be what failed, so this page asks it nothing.
    return HTMLResponse(_templates.get_template("failure.html").render(refusal=refusal), refusal.status)


def repo_in_path(call: Call) -> str:
    """The ORG/NAME that an address seems to be about, with or without /kernels before it. Or empty."""
    parts = call.request.scope["path"].removeprefix("/kernels/").strip("/").split("/")
    return "/".join(parts[:2]) if len(parts) > 1 and parts[0] != "api" else ""
