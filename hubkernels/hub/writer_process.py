"""Runs huggingface_hub in a process of its own, for writes to a hub directory.

That library has one session for the whole process, which obeys proxies and offline mode. Neither may hide
a directory, and the caller's session is not ours to change. Calls and their results are pickled over pipes.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from huggingface_hub import set_client_factory
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

from hubkernels.hub.failures import Fault

T = TypeVar("T")


def loopback_client() -> httpx.Client:
    """It knows nothing of proxies and offline mode. It speaks plain HTTP, so it loads no certificates."""
    return httpx.Client(trust_env=False, verify=False, timeout=None)


class WriterProcess:
    """The process starts at the first call."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def run(self, call: Callable[[], T]) -> T:
        with self._lock:
            self._process = process = self._process or _start()
            assert process.stdin and process.stdout
            try:
                pickle.dump(call, process.stdin)
                process.stdin.flush()
                result: T = pickle.load(process.stdout)
            except (BrokenPipeError, EOFError):
                raise Fault(
                    f"the uploading process ended with status {process.wait()}", lasting=True
                ) from None
        if isinstance(result, Fault):
            raise result
        return result

    def close(self) -> None:
        if self._process:
            with suppress(BrokenPipeError), self._process:
                self._process.kill()


def _start() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "HF_HUB_DISABLE_XET": "1"},  # Xet has a client of its own, and saves nothing here.
        cwd=os.sep,  # Python would import modules from the user's current folder.
    )


def _answer_calls() -> None:
    set_client_factory(loopback_client)
    while True:  # Until the caller kills this process, or closes the pipe.
        call = pickle.load(sys.stdin.buffer)
        try:
            result = call()
        except Exception as error:
            result = Fault.of_error(error)
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _answer_calls()
