"""One GET request with a time limit. Whatever the network or the server does comes out as a Fault."""

import json
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from huggingface_hub import constants, get_session
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

from hubkernels.hub.failures import NO_ANSWER, Fault

T = TypeVar("T")

BLOCK_BYTES = 1 << 20
JSON_BYTES = 64 << 20
TRICKLE_BYTES = 8 << 10  # An answer that brings less within the time limit counts as silent.


@dataclass(frozen=True)
class Answer:
    """A response whose body is still to come."""

    response: httpx.Response
    silence: float

    def blocks(self) -> Iterator[bytes]:
        blocks = self.response.iter_bytes(BLOCK_BYTES)
        while block := in_time(lambda: next(blocks, b""), self.silence, self._received):
            yield block

    def json(self) -> Any:
        body = bytearray()
        for block in self.blocks():
            body += block
            if len(body) > JSON_BYTES:
                raise Fault.unreadable()
        try:
            return json.loads(body)
        except (ValueError, RecursionError):
            raise Fault.unreadable() from None

    def _received(self) -> int:
        return int(self.response.num_bytes_downloaded)


@contextmanager
def get(client: httpx.Client | None, url: str, headers: dict[str, str], silence: float) -> Iterator[Answer]:
    """A successful answer. With no `client`, huggingface_hub's is used, as the user may have set it up."""
    session = client or _shared_session()

    def send() -> httpx.Response:
        request = session.build_request("GET", url, headers=headers, timeout=silence)
        return session.send(request, stream=True, follow_redirects=True)

    answer = Answer(in_time(send, silence), silence)
    try:
        if answer.response.status_code >= 400:
            raise Fault.of_response(answer.response, _error_body(answer))
        if not answer.response.is_success:
            raise Fault.unreadable()
        yield answer
    finally:
        answer.response.close()


def in_time(call: Callable[[], T], silence: float, received: Callable[[], int] = lambda: 0) -> T:
    """Wait for a call into an HTTP library for as long as data keeps arriving.

    A socket's timeout covers neither a name lookup nor a server that sends a byte now and then, so the call
    runs in a thread that can be left behind. It must hold none of our logic: its errors count as the hub's.
    """
    before, future = received(), in_background(call)
    while not wait([future], silence).done:
        if received() - before < TRICKLE_BYTES:
            raise Fault(NO_ANSWER)
        before = received()
    try:
        return future.result()
    except Exception as error:
        # It is not chained, because its text may hold a signed URL.
        raise Fault.of_error(error) from None


def in_background(call: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # An executor's thread would hold up the exit.
    return future


def _shared_session() -> httpx.Client:
    if constants.is_offline_mode():
        raise Fault("HF_HUB_OFFLINE is set", lasting=True)
    try:
        return get_session()
    except ImportError:
        detail = "a SOCKS proxy is set, which needs `pip install socksio`"
    except (ValueError, httpx.InvalidURL):  # Its text may hold the proxy's password.
        detail = "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY is malformed"
    except OSError:
        detail = "the certificates of SSL_CERT_FILE or SSL_CERT_DIR cannot be read"
    raise Fault(detail, lasting=True)


def _error_body(answer: Answer) -> object:
    if "X-Error-Message" not in answer.response.headers:
        with suppress(Fault):
            return answer.json()
    return None
