"""A server whose every answer is wrong in one way. A test's hub redirects chosen requests to it.

with wrong_answers() as fault_for:
    hub.inject(fault_for("latin-1"), match="/refs")
"""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.hub import Status

JSON = {"Content-Type": "application/json"}
HTML = {"Content-Type": "text/html"}

# The status, the headers and the body.
ANSWERS = {
    "object": (200, JSON, b'{"status": "ok", "name": "gateway"}'),
    "list": (200, JSON, b'[{"path": 1}, null]'),
    "null": (200, JSON, b"null"),
    "nested": (200, JSON, b"[" * 100_000),
    "latin-1": (200, {"Content-Type": "text/html; charset=latin-1"}, "<p>Accès refusé".encode("latin-1")),
    "short": (200, {**JSON, "Content-Length": "1000"}, b'{"bran'),
    "not-gzip": (200, {**JSON, "Content-Encoding": "gzip"}, b"plain"),
    "empty": (204, {}, b""),
    "loop": (307, {"Location": "/loop"}, b""),
    "bad-port": (307, {"Location": "http://127.0.0.1:port/"}, b""),
    "teapot": (418, JSON, b'{"error": ["a", 1]}'),
    "proxy-401": (401, HTML, b"<p>Log in to the network"),
    "proxy-403": (403, HTML, b"<p>Blocked"),
    "proxy-404": (404, {}, b""),
    "cdn-403": (403, JSON, b'{"error": "AccessDenied"}'),
    "quota": (402, {"X-Error-Message": "Egress limit reached"}, b""),
}
# What the Hub lists of a gated repo, for someone who has no access.
GATED = [{"type": "file", "path": "build/torch-universal/a.so", "size": 1, "oid": "a" * 40}]
GATED[0]["lfs"] = {"oid": "*" * 64}
_ALL = ANSWERS | {
    "gated": (200, JSON, json.dumps(GATED).encode()),
    "trickle": (200, {"Content-Length": 10**6}, b""),
}


@contextmanager
def wrong_answers():
    """Yields a function from a name in ANSWERS, "gated" or "trickle", to the fault that leads there."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.closed = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield lambda name: Status(307, {"Location": f"http://127.0.0.1:{server.server_port}/{name}"})
        finally:
            server.closed.set()
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        name = self.path.strip("/")
        status, headers, body = _ALL[name]
        self.send_response_only(status)
        for header, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(header, value)
        self.end_headers()
        with suppress(OSError):  # The client has given up.
            if self.command != "HEAD":
                self.wfile.write(body)
            while name == "trickle" and not self.server.closed.wait(0.05):
                self.wfile.write(b" ")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer
