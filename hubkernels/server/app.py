"""The routes, and what every request passes through on its way to one."""

import logging
import re
from collections.abc import Callable

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from hubkernels.release.repo_kind import RepoKind, web_path
from hubkernels.server import (
    committing,
    lfs,
    limits,
    pages,
    pull_requests,
    reading,
    rendering,
    signing_in,
    writing,
    xet,
)
from hubkernels.server.call import MAKE_TOKEN, Call, Site, is_loopback, upload_path
from hubkernels.server.refusal import Refusal, storage_faults

Handler = Callable[[Call], Response]

log = logging.getLogger("hubkernels.server")

_API, _WEB = "/api/kernels/{org}/{name}", "/kernels/{org}/{name}"


def _file_routes(kind: RepoKind) -> list[tuple[str, str, Handler]]:
    """The calls that uploading and downloading need. A model repo, which holds wheels, has no others."""
    repo = "{org}/{name}"
    api, web, storage = f"/api/{kind}s/{repo}", f"/{web_path(kind, repo)}", upload_path(kind, repo)
    return [
        ("GET", web + "/resolve/{revision}/{path:path}", reading.download),
        ("GET", api, reading.info),
        ("GET", api + "/revision/{revision:path}", reading.info),
        ("GET", api + "/refs", reading.refs),
        ("GET", api + "/commits/{revision:path}", reading.commits),
        ("GET", api + "/tree/{revision}", reading.tree),
        ("GET", api + "/tree/{revision}/{path:path}", reading.tree),
        ("POST", api + "/paths-info/{revision}", reading.paths_info),
        ("POST", api + "/preupload/{revision:path}", committing.preupload),
        ("POST", api + "/commit/{revision:path}", committing.commit),
        ("POST", web + ".git/info/lfs/objects/batch", lfs.batch),
        ("PUT", "/lfs/" + storage + "/{oid}/{size}", lfs.upload),
        ("GET", api + "/xet-write-token/{revision:path}", xet.write_token),
        ("POST", "/xet/" + storage + "/{upload}/v1/xorbs/default/{xorb}", xet.upload_xorb),
        ("POST", "/xet/" + storage + "/{upload}/v1/shards", xet.upload_shard),
    ]


_MODEL_ROUTES = _file_routes("model")
ROUTES: list[tuple[str, str, Handler]] = [
    *_file_routes("kernel"),
    ("GET", "/api/organizations/{org}/overview", reading.organization),
    ("GET", "/api/whoami-v2", reading.whoami),
    ("POST", "/api/repos/create", writing.create_repo),
    ("DELETE", "/api/repos/delete", writing.delete_repo),
    ("POST", _API + "/branch/{ref:path}", writing.create_branch),
    ("DELETE", _API + "/branch/{ref:path}", writing.delete_branch),
    ("POST", _API + "/tag/{ref:path}", writing.create_tag),
    ("DELETE", _API + "/tag/{ref:path}", writing.delete_tag),
    ("POST", _API + "/discussions/{number}/merge", pull_requests.merge),
    ("POST", "/api/validate-yaml", committing.validate_card),
    ("GET", "/", pages.index),
    ("GET", "/sign-in", signing_in.form),
    ("POST", "/sign-in", signing_in.sign_in),
    ("POST", "/sign-out", signing_in.sign_out),
    ("GET", "/style.css", rendering.style),
    ("GET", _WEB, pages.repo),
    ("GET", _WEB + "/tree/{revision:path}", pages.repo),
    ("GET", _WEB + "/commit/{revision}", pages.repo),
    ("GET", _WEB + "/commits/{revision:path}", pages.commits),
    ("GET", _WEB + "/discussions/{number}", pages.repo),
    *_MODEL_ROUTES,
    ("GET POST PUT PATCH DELETE OPTIONS", "/{path:path}", pages.unknown),
]
_STREAMING = {committing.commit, lfs.upload, xet.upload_xorb, xet.upload_shard}
_FORMS = {signing_in.sign_in, signing_in.sign_out}

# Nothing that a publisher wrote can run or fetch anything in a browser, even if it escaped escaping.
_BROWSER_RULES = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",  # Or Back would show a private page after its reader has signed out.
}


def create_app(hub: Site) -> ASGIApp:
    # Uploads have threads of their own, so that slow ones cannot keep readers waiting.
    uploads = anyio.CapacityLimiter(limits.UPLOADS_AT_ONCE)

    async def answer(call: Call, handler: Handler) -> Response:
        if handler in _STREAMING:
            return await anyio.to_thread.run_sync(_handle, handler, call, limiter=uploads)
        while chunk := await call.next_chunk(limits.JSON_BYTES):
            call.body += chunk
        return await anyio.to_thread.run_sync(_handle, handler, call)

    def route(methods: str, path: str, handler: Handler) -> Route:
        kind: RepoKind = "model" if (methods, path, handler) in _MODEL_ROUTES else "kernel"

        async def endpoint(request: Request) -> Response:
            call = Call(hub, request, kind)
            try:
                with storage_faults():
                    response = await answer(call, handler)
            except Refusal as refusal:
                response = refusal.response()
                if call.is_from_browser:
                    response = await anyio.to_thread.run_sync(rendering.error, call, refusal)
            except ClientDisconnect:
                response = Refusal(400, "The client left before its request was complete.").response()
            for name, value in _BROWSER_RULES.items():
                response.headers.setdefault(name, value)
            # Never the query or the request's headers, which hold tickets and tokens.
            reason = response.headers.get("X-Error-Message", "")
            log.info("%s %s %d %s", request.method, request.scope["path"], response.status_code, reason)
            return response

        return Route(path, endpoint, methods=methods.split())

    router = Router([route(*each) for each in ROUTES])

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # Route before decoding: the revision refs%2Fpr%2F1 is one segment.
        await router({**scope, "path": scope["raw_path"].decode("latin-1")}, receive, send)

    return app


def _handle(handler: Handler, call: Call) -> Response:
    # A page in the user's browser can reach loopback too: directly, or under a name rebound to it.
    request = call.request
    is_own_form = handler in _FORMS and request.headers.get("sec-fetch-site") in (None, "same-origin")
    is_from_a_page = bool({"origin", "sec-fetch-site"} & set(request.headers))
    if request.method not in ("GET", "HEAD") and is_from_a_page and not is_own_form:
        raise Refusal(403, "This hub takes no writes from a web page.")
    host = re.sub(r":[0-9]+$", "", request.headers.get("host", "")).strip("[]").lower()
    if not is_loopback(host) and not call.hub_has_tokens:
        raise Refusal(403, "A hub with no tokens answers only to localhost.", MAKE_TOKEN)
    return handler(call)
