"""Real hubs for tests, in a thread or in a process that can be killed, behind a proxy that injects faults.

with hub_in_thread(tmp_path / "hub", trust=["org"]) as hub:
    hub.upload("org/name", {"build/torch-cpu/__init__.py": b""}, branch="v1")
    subprocess.run([...], env=hub.environment())
    assert hub.requests == [("GET", "/api/kernels/org/name/refs"), ...]
    hub.inject(Status(429, {"Retry-After": "1"}), match="POST .*/commit/", times=2)
    hub.be_strict()  # From here on, it behaves as huggingface.co is documented to.
"""

import http.client
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from huggingface_hub import CommitOperationAdd, HfApi

from hubkernels.server import embedded_hub
from hubkernels.server.tokens import create_token


@dataclass
class Status:
    """Answer with this status. The hub does not see the request."""

    code: int
    headers: dict = field(default_factory=dict)


@dataclass
class Late:
    """The hub does the work, and the client gets this status all the same, as from a gateway that gave up."""

    code: int = 504
    lingers: bool = False  # The work is done only when the client sends its next commit.


@dataclass
class Strict:
    """What the Hub documents for kernel repositories. A commit's time is worked out, not waited for."""

    files: int = 1000  # A commit with more operations, or with more bytes, gets 413.
    size: int = 64 << 20
    seconds_per_file: float = 0.1
    # After 60 s the answer is 504. The commit still completes, unless it would take twice as long.
    time_limit: float = 60

    def fault_for(self, request, body):
        unlisted = r"DELETE .*/branch/|GET .*/commits/|\w+ .*/discussions|POST .*/super-squash/"
        if re.match(unlisted, " ".join(request)):
            return Status(403)
        if request.method != "POST" or "/commit/" not in request.path:
            return None
        files = len(body.splitlines()) - 1  # The first line is the header.
        seconds = files * self.seconds_per_file
        if files > self.files or len(body) > self.size:
            return Status(413)
        if seconds > 2 * self.time_limit:
            return Status(504)
        return Late() if seconds > self.time_limit else None


class Hang:
    """Never answer."""


@dataclass
class Cut:
    """Drop the connection at the "start", halfway through the "request", when the hub has "done" the work,
    or halfway through the "response"."""

    at: str = "start"


class Request(NamedTuple):
    method: str
    path: str


@dataclass
class _Rule:
    fault: object
    match: str
    skip: int
    times: float


class Hub:
    """`url` is the proxy's. `api`, `upload` and `direct_url` go around it: no count, delay or fault."""

    def __init__(self, directory, direct_url, token):
        self.directory, self.direct_url, self.token = Path(directory), direct_url, token
        self.requests = []
        self.received_bytes = 0
        self.notes = []  # What a publisher told its user.
        self.delay = 0.0  # Seconds added to every request.
        self._rules = []
        self._strict = self._lingering = None
        self._lock = threading.Lock()
        self._proxy = _Proxy(self, 0)
        self.url = f"http://127.0.0.1:{self._proxy.server_port}"

    @property
    def api(self):
        return HfApi(endpoint=self.direct_url, token=self.token)

    def environment(self, *, token=True, **more):
        """os.environ for a client process."""
        return {**os.environ, "HF_ENDPOINT": self.url, **({"HF_TOKEN": self.token} if token else {}), **more}

    def upload(self, repo, files, *, branch="v1", private=False):
        """Commit a folder, or bytes by path, making the repo and the branch. Returns the commit's id."""
        if not isinstance(files, dict):
            files = {p.relative_to(files).as_posix(): p for p in Path(files).rglob("*") if p.is_file()}
        self.api.create_repo(repo, repo_type="kernel", private=private, exist_ok=True)
        self.api.create_branch(repo, repo_type="kernel", branch=branch, exist_ok=True)
        additions = [CommitOperationAdd(path, content) for path, content in files.items()]
        where = {"repo_type": "kernel", "revision": branch}
        return self.api.create_commit(repo, additions, commit_message="Upload", **where).oid

    def inject(self, fault, *, match="", skip=0, times=float("inf")):
        """Apply a fault to requests whose "METHOD /path" has the regex, `times` times after `skip` of them.

        A fault is a Status, Late, Hang or Cut, or a function: that receives the Request and may return one.
        """
        self._rules.append(_Rule(fault, match, skip, times))

    def be_strict(self, **limits):
        self._strict = Strict(**limits)

    def reset(self):
        """No faults, no delay, no requests counted. A strict hub stays so."""
        self._rules, self.delay, self.received_bytes = [], 0.0, 0
        self.requests.clear()

    @contextmanager
    def refusing_connections(self):
        self._proxy.close()
        try:
            yield
        finally:
            self._proxy = _Proxy(self, self._proxy.server_port)

    def close(self):
        self._proxy.close()

    def _fault_for(self, request, body):
        fault = None
        with self._lock:
            self.requests.append(request)
            self.received_bytes += len(body)
            for rule in self._rules:
                if re.search(rule.match, " ".join(request)):
                    rule.skip -= 1
                    if fault is None and rule.skip < 0 and rule.times > 0:
                        rule.times -= 1
                        fault = rule.fault
        if callable(fault):
            fault = fault(request)
        # A request that is cut off on its way back has still met the hub's limits.
        verdict = self._strict and self._strict.fault_for(request, body)
        if isinstance(verdict, Status) and isinstance(fault, Cut):
            return Cut("start")
        return verdict if isinstance(verdict, Status) and isinstance(fault, Late) else fault or verdict


class HubProcess(Hub):
    """`hubkernels serve`. While it is dead, the proxy drops connections; `url` outlives a restart."""

    def __init__(self, directory, trust, token, launcher):
        self.log = Path(f"{directory}.log")
        options = ["--port", "0", *(f"--trust={name}" for name in trust)]
        self._command = [*launcher, sys.executable, "-m", "hubkernels", "serve", str(directory), *options]
        self.start()
        super().__init__(directory, self.direct_url, token)

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, stdout=subprocess.PIPE, stderr=log, text=True)
        with self.process.stdout:
            self.direct_url = self.process.stdout.readline().strip().partition("=")[2]
        assert self.direct_url, self.log.read_text()

    def peak_memory(self):
        """Bytes resident, at most, since the process started."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        super().close()


@contextmanager
def hub_in_thread(directory, *, trust=()):
    with embedded_hub(directory, trust=trust) as real, closing(Hub(directory, real.url, real.token)) as hub:
        yield hub


@contextmanager
def hub_in_process(directory, *, trust=(), tokens=True, launcher=()):
    """With `tokens=False`, the hub as it is with no setup: its own user may write."""
    token = create_token(directory, f"test-{os.urandom(4).hex()}") if tokens else "hf_unknown"
    with closing(HubProcess(directory, trust, token, launcher)) as hub:
        yield hub


class _Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, hub, port):
        super().__init__(("127.0.0.1", port), _Relay)
        self.hub, self.closed, self.connections = hub, threading.Event(), set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
        self.closed.set()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(OSError, http.client.HTTPException):  # Either side went away: so does the other.
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, *arguments):
        pass

    def relay(self):
        hub, body = self.server.hub, self.read_body()
        fault = hub._fault_for(Request(self.command, urlsplit(self.path).path), body)
        self.server.closed.wait(None if isinstance(fault, Hang) else hub.delay)
        if isinstance(fault, Status):
            return self.refuse(fault.code, fault.headers)
        cut = "start" if isinstance(fault, Hang) else fault.at if isinstance(fault, Cut) else None
        assert cut in (None, "start", "request", "done", "response")
        self.close_connection |= cut is not None
        if cut == "start":
            return
        request = (self.command, self.path, self.headers, body)
        if isinstance(fault, Late) and fault.lingers:
            hub._lingering = request
            return self.refuse(fault.code, {})
        if hub._lingering and "/commit/" in self.path:
            self.forward(*hub._lingering)
            hub._lingering = None
        if cut == "request":
            return self.forward(*request, halfway=True)
        response, content = self.forward(*request)
        if isinstance(fault, Late):
            self.refuse(fault.code, {})
        elif cut != "done":
            self.answer(response.status, response.getheaders(), content[: len(content) // 2 if cut else None])

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = relay

    def forward(self, method, path, headers, body, halfway=False):
        with closing(http.client.HTTPConnection(urlsplit(self.server.hub.direct_url).netloc)) as real:
            framing = ("content-length", "transfer-encoding")
            headers = {name: value for name, value in headers.items() if name.lower() not in framing}
            sent = body[: len(body) // 2] if halfway else body
            real.request(method, path, sent, {**headers, "Content-Length": str(len(body))})
            if not halfway:
                response = real.getresponse()
                return response, response.read()

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            size = int(self.headers.get("Content-Length", 0))
            if len(body := self.rfile.read(size)) < size:
                raise ConnectionAbortedError
            return body
        chunks = []
        while size := int(self.rfile.readline() or b"0", 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def refuse(self, status, headers):
        content = b'{"error": "injected fault"}'
        headers = {"Content-Type": "application/json", "Content-Length": len(content), **headers}
        self.answer(status, headers.items(), content)

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)
