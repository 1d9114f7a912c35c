"""Signing in and out in a browser. Both lead back to the page that the reader came from."""

import re
from urllib.parse import parse_qs

from starlette.responses import RedirectResponse, Response

from hubkernels.server import limits
from hubkernels.server.call import LOCAL, Call
from hubkernels.server.refusal import Refusal
from hubkernels.server.rendering import render


def form(call: Call) -> Response:
    following = _page(call.request.query_params.get("next", "/"))
    if call.is_from_browser:
        return _form(call, following)
    if call.signed_in:
        return RedirectResponse(following, 303)
    refusal = Refusal(401, "Sign in with any user name, and a token as the password.")
    return refusal.response({"WWW-Authenticate": 'Basic realm="hubkernels"'})


def sign_in(call: Call) -> Response:
    token, following = _field(call, "token").strip(), _page(_field(call, "next"))
    if call.grant_of(token) in (None, LOCAL):
        return _form(call, following, is_refused=True)
    call.hub.sessions.close(call.request.cookies.get(call.cookie_name, ""))
    response = RedirectResponse(following, 303)
    response.set_cookie(
        call.cookie_name,
        call.hub.sessions.open(token),
        max_age=limits.SESSION_SECONDS,
        httponly=True,
        secure=call.request.url.scheme == "https",
    )
    return response


def sign_out(call: Call) -> Response:
    call.hub.sessions.close(call.request.cookies.get(call.cookie_name, ""))
    # Some browsers keep a page in memory for Back in spite of no-store.
    response = RedirectResponse(_page(_field(call, "next")), 303, {"Clear-Site-Data": '"cache"'})
    response.delete_cookie(call.cookie_name)
    return response


def _form(call: Call, following: str, *, is_refused: bool = False) -> Response:
    return render(call, "sign-in.html", 401 if is_refused else 200, here=following, is_refused=is_refused)


def _field(call: Call, name: str) -> str:
    return parse_qs(call.body.decode(errors="replace")).get(name, [""])[0]


def _page(address: str) -> str:
    """Only a page of this hub. A browser reads //host and /\\host as another site."""
    return address if re.fullmatch(r"/(?![/\\])[!-~]*", address) else "/"
