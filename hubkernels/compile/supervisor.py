"""Runs a command that starts compilers, such as Ninja or a setup.py, and supervises each of them.

Every compiler asks for its turn over a socket (see turn.py). So however many jobs the command starts, only as
many run as the cores and the memory allow, and one that is killed for memory is retried alone.
"""

import json
import os
import secrets
import selectors
import socket
import struct
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO

import psutil

from hubkernels.compile.diagnosis import ran_out_of_memory
from hubkernels.compile.guard import GuardedCommand, guarded
from hubkernels.compile.jobs import Job, Peaks, may_start, size
from hubkernels.compile.processes import kill_descendants
from hubkernels.compile.resources import available_cores, available_memory
from hubkernels.compile.turn import ADDRESS, DONE, RUN, TurnRequest
from hubkernels.errors import CompileError
from hubkernels.progress import Progress
from hubkernels.project.settings import Settings

_SAMPLE_SECONDS = 0.25


class Supervisor:
    """A front end says what is particular to it by overriding the `on_` methods, which may raise."""

    def __init__(self, settings: Settings, peaks: Path | None, progress: Progress) -> None:
        free = available_memory()
        self.jobs = settings.jobs or available_cores()
        self.memory = min(settings.memory or free, free)
        self.time_limit = settings.time_limit
        self.peaks, self.progress = Peaks(peaks), progress
        self.total: int | None = None  # How many jobs there will be, if the front end knows.
        self.finished: list[Job] = []  # Those that count, whether they failed or not.
        self._waiting: list[Job] = []
        self._running: list[Job] = []
        self._connections: dict[Job, socket.socket] = {}
        self._last_busy = 0.0

    def on_finish(self, job: Job) -> None:
        """A job has ended for good, well or badly."""

    def on_failure(self, job: Job) -> None:
        """A job has failed for good. The command hears of that when this returns."""

    def on_idle(self, seconds: float) -> str:
        """No compiler has run for `seconds`. Returns what to show as the activity."""
        return ""

    def width(self, needs: Sequence[int]) -> int:
        """How many jobs the command should start at once, given what they need. More would only wait."""
        fewest = self._fitting(max(needs))
        if fewest < min(self.jobs, self.total or self.jobs):
            self.progress.note(
                f"Running {fewest} at a time, not {self.jobs}: a file may need {size(max(needs))},"
                f" and there is {size(self.memory)}"
            )
        return self._fitting(min(needs))

    def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        cwd: Path | None = None,
        output: IO[bytes] | None = None,
        on_start: Callable[["subprocess.Popen[bytes]"], None] | None = None,
    ) -> int:
        """The command's exit code, as a shell gives it. If this raises, all that it started has ended."""
        # A socket in Linux's abstract namespace needs no folder, and leaves no file behind.
        address = f"hubkernels-{secrets.token_hex(16)}"
        with ExitStack() as stack:
            stack.callback(self._finish_run)
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(f"\0{address}")
            listener.listen(socket.SOMAXCONN)
            guard = stack.enter_context(guarded(command, {**environment, ADDRESS: address}, cwd, output))
            if on_start:
                on_start(guard.process)
            self._serve(listener, guard)
            return guard.process.wait()

    def _fitting(self, need: int) -> int:
        return max(1, min(self.jobs, self.memory // need))

    def _finish_run(self) -> None:
        for job in list(self._connections):
            self._forget(job)
        self.peaks.save()
        self.progress.activity("")

    def _serve(self, listener: socket.socket, guard: GuardedCommand) -> None:
        """Returns when the command has ended."""
        self._last_busy = last_sample = time.monotonic()
        while True:
            with selectors.PollSelector() as selector:
                selector.register(listener, selectors.EVENT_READ, partial(self._accept, listener))
                for job, connection in self._connections.items():
                    selector.register(connection, selectors.EVENT_READ, partial(self._hear, job))
                selector.register(guard.lifeline, selectors.EVENT_READ)
                ready = selector.select(_SAMPLE_SECONDS)
            for key, _ in ready:
                if key.fileobj is guard.lifeline:
                    return
                key.data()
            self._start_what_fits()
            if ready or self._running:
                self._last_busy = time.monotonic()
            if time.monotonic() - last_sample >= _SAMPLE_SECONDS:
                last_sample = time.monotonic()
                self._enforce_limits()
                self._show()

    def _accept(self, listener: socket.socket) -> None:
        connection, _ = listener.accept()
        fields = _receive(connection) if _is_own_user(connection) else None
        if not fields:
            connection.close()
            return
        facts = json.loads(fields)
        pid = facts.pop("pid")
        request = TurnRequest(**facts)
        job = Job(request, pid, self.peaks.need(request.output, request.memory))
        self._connections[job] = connection
        self._waiting.append(job)

    def _start_what_fits(self) -> None:
        """In the order of asking, or small jobs could keep a large one waiting for ever."""
        while self._waiting and may_start(self._waiting[0], self._running, self.jobs, self.memory):
            job = self._waiting.pop(0)
            job.started, job.memory, job.starved = time.monotonic(), 0, False
            self._running.append(job)
            self._tell(job, RUN)

    def _hear(self, job: Job) -> None:
        code = _receive(self._connections[job])
        if not code:  # The command has cancelled the job.
            self._forget(job)
            return
        job.code = int(code)
        job.starved = job.code != 0 and (job.starved or ran_out_of_memory(job.read_log(), job.code))
        self.peaks.learn(job)
        if job.starved and not job.alone:
            self.progress.note(
                f"{job.request.label} was killed for memory at {size(job.peak)}; it will be retried alone"
            )
            job.alone = True
            self._running.remove(job)
            self._waiting.append(job)
            return
        if job.request.counts:
            self._record(job)
        self._tell(job, DONE)
        self._forget(job)

    def _record(self, job: Job) -> None:
        self.finished.append(job)
        self.on_finish(job)
        if job.code:
            self.on_failure(job)
            return
        count = f"{self._done()}/{self.total}" if self.total else self._done()
        self.progress.note(f"[{count}] {job.request.label}  {job.seconds:.0f} s")

    def _done(self) -> int:
        return sum(job.code == 0 for job in self.finished)

    def _tell(self, job: Job, order: bytes) -> None:
        with suppress(ConnectionError):  # The next read finds the connection closed.
            self._connections[job].send(order, socket.MSG_NOSIGNAL)

    def _forget(self, job: Job) -> None:
        self._connections.pop(job).close()
        for queue in (self._waiting, self._running):
            if job in queue:
                queue.remove(job)

    def _enforce_limits(self) -> None:
        for job in self._running:
            with suppress(psutil.Error):
                compilers = psutil.Process(job.pid).children(recursive=True)
                job.memory = sum(process.memory_info().rss for process in compilers)
                job.peak = max(job.peak, job.memory)
            if job.seconds > self.time_limit:
                raise CompileError(
                    f"{job.request.label} was still compiling after the time limit of {self.time_limit} s.",
                    "Raise `--time-limit`, or compile less with `--arch`. Finished files are kept.",
                )
        alive = [job for job in self._running if not job.starved]
        if len(alive) > 1 and sum(job.memory for job in alive) > self.memory:
            largest = max(alive, key=lambda job: job.memory)
            largest.starved = True
            kill_descendants(largest.pid)

    def _show(self) -> None:
        state = f"{self._done()} files done"
        if self.total:
            state = f"{self.total - self._done()} of {self.total} files left"
        lines = []
        for job in self._running:
            lines.append(f"{job.request.label}: {job.seconds:.0f} s, {size(job.memory)}, {state}")
        self.progress.activity("\n".join(lines) or self.on_idle(time.monotonic() - self._last_busy))


def _is_own_user(connection: socket.socket) -> bool:
    """An abstract socket has no permissions, so anyone on this machine can connect to it."""
    credentials = struct.Struct("iII")
    _pid, user, _group = credentials.unpack(
        connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size)
    )
    return user in (os.geteuid(), 0)


def _receive(connection: socket.socket) -> bytes:
    """One message, or nothing if the other side is gone. It never sends a second one unasked."""
    with suppress(ConnectionError), connection.makefile("rb") as stream:
        line = stream.readline()
        if line.endswith(b"\n"):
            return line
    return b""
