"""Listen: in the foreground until interrupted, or in a thread for the length of a block."""

import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import uvicorn

from hubkernels.errors import UsageError, os_errors_as
from hubkernels.options import words
from hubkernels.server import tokens
from hubkernels.server.app import create_app
from hubkernels.server.call import Site, is_loopback
from hubkernels.server.names import check_word
from hubkernels.server.store import Store


@dataclass(frozen=True)
class RunningHub:
    url: str
    token: str = field(repr=False)


@contextmanager
def embedded_hub(directory: str | Path, *, trust: Iterable[str] = (), port: int = 0) -> Iterator[RunningHub]:
    """Serve a directory on loopback. The token may do everything, and exists only in this process."""
    token = tokens.new_secret()
    server = _server(Site(Store(directory), _trusted(trust), loopback=True, owner_token=token))
    with _listen("127.0.0.1", port) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), name="embedded hub", daemon=True)
        running = RunningHub(_url("127.0.0.1", listener), token)
        thread.start()  # The socket already queues connections, so there is nothing to wait for.
        try:
            yield running
        finally:
            server.should_exit = True
            thread.join()


def serve(
    directory: str | Path,
    host: str = "127.0.0.1",
    port: int = 8765,
    trust: Iterable[str] = (),
    ready: Callable[[str, bool], None] = lambda url, guarded: None,
) -> None:
    """Serve until interrupted. `ready` receives the URL, and whether writing needs a token."""
    hub = Site(Store(directory), _trusted(trust), is_loopback(host))
    if not hub.loopback and not tokens.list_tokens(directory):
        raise UsageError(
            f"This hub has no tokens, so it does not listen beyond loopback, on {host!r}.",
            "Make one with `hubkernels token DIR NAME`, or leave out --host.",
        )
    with _listen(host, port) as listener, suppress(KeyboardInterrupt):
        ready(_url(host, listener), tokens.ever_had_tokens(hub.store))
        _server(hub).run([listener])


def _trusted(organizations: Iterable[str]) -> frozenset[str]:
    names = words(organizations if isinstance(organizations, str) else list(organizations), "trust")
    return frozenset(check_word(name, "organization name").lower() for name in names)


def _listen(host: str, port: int) -> socket.socket:
    remedy = "Choose another --host or --port. Port 0 takes any free one."
    with os_errors_as(UsageError, f"Cannot listen on port {port} of {host!r}", remedy):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    # Connections inherit it. Without it, each answer waits 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(host: str, listener: socket.socket) -> str:
    if host in ("", "0.0.0.0", "::"):  # Every address of this machine.
        host = socket.gethostname()
    elif ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{listener.getsockname()[1]}"


def _server(hub: Site) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(hub),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        timeout_keep_alive=75,  # Longer than clients keep theirs, so that none reuses one as it closes.
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)
