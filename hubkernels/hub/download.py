"""The one downloader. A file appears under its name only once it has the hash that the hub lists."""

import uuid
from collections.abc import Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from threading import Event

from hubkernels.hub.answers import RemoteFile
from hubkernels.hub.connection import Hub
from hubkernels.hub.failures import Fault, RequestFailure
from hubkernels.release.digest import has_content

FILES_AT_ONCE = 8


def download(hub: Hub, repo_id: str, commit: str, files: Mapping[Path, RemoteFile]) -> None:
    """Fetch each file to its path. The hub's failures raise a RequestFailure, and the disk's an OSError."""
    job = _Download(hub, repo_id, commit, files)
    try:
        while job.pending:
            hub.retrying(job.advance)
    finally:
        for path in job.pending:
            with suppress(OSError):  # Most were never begun.
                job.partials[path].unlink()


class _Download:
    def __init__(self, hub: Hub, repo_id: str, commit: str, files: Mapping[Path, RemoteFile]) -> None:
        self.hub, self.repo_id, self.commit = hub, repo_id, commit
        self.pending = dict(files)
        # Where each file grows. Another process may be fetching the same one, so the name is this job's.
        self.partials = {path: path.with_name(f"{uuid.uuid4().hex}.incomplete") for path in files}
        self._stop = Event()

    def advance(self) -> None:
        """Fetch files up to the first failure. An outage counts as a failed try only if no file arrived."""
        before = len(self.pending)
        self._stop.clear()
        try:
            with self.hub.explained(self.repo_id), ThreadPoolExecutor(FILES_AT_ONCE) as pool:
                try:
                    futures = [pool.submit(self._fetch, path) for path in list(self.pending)]
                    for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                        future.result()
                finally:
                    self._stop.set()  # After a failure or Ctrl-C, the other threads end at their next block.
        except RequestFailure as failure:
            if self.hub.hasty or not failure.is_outage or failure.fault.pause or len(self.pending) == before:
                raise

    def _fetch(self, path: Path) -> None:
        if self._stop.is_set():
            return
        file, partial = self.pending[path], self.partials[path]
        path.parent.mkdir(parents=True, exist_ok=True)
        self._receive(file, partial)
        if has_content(partial, file.content):
            partial.replace(path)
            del self.pending[path]
        elif not self._stop.is_set():
            partial.unlink()
            raise Fault(f"{file.path} arrived with other contents than the hub lists")

    def _receive(self, file: RemoteFile, partial: Path) -> None:
        """Continue where a broken connection left off, if the server can."""
        held = partial.stat().st_size if partial.exists() else 0
        headers = {"Accept-Encoding": "identity"}
        if 0 < held < file.size:
            headers["Range"] = f"bytes={held}-"
        address = self.hub.file_path(self.repo_id, self.commit, file.path)
        try:
            with self.hub.get(address, headers) as answer:
                resumed = answer.response.status_code == HTTPStatus.PARTIAL_CONTENT
                with partial.open("ab" if resumed else "wb") as output:
                    for block in answer.blocks():
                        output.write(block)
                        if output.tell() > file.size or self._stop.is_set():
                            break
        except Fault as fault:
            if fault.status == HTTPStatus.NOT_FOUND:  # It has just listed the file, so this is no refusal.
                raise Fault(f"it lists {file.path}, and answers {fault.detail}") from None
            raise
