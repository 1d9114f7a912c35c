"""A model repo that holds wheels. Anyone may create one, and pip downloads from it with no login."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path, PurePosixPath

from hubkernels.errors import HubError, UsageError
from hubkernels.hub import writing
from hubkernels.hub.answers import RemoteFile
from hubkernels.hub.connection import Hub, is_url, open_hub
from hubkernels.hub.download import download
from hubkernels.hub.failures import tolerating
from hubkernels.hub.names import require_repo_id
from hubkernels.progress import SILENT, Progress
from hubkernels.release.digest import has_content, hash_file
from hubkernels.text import listed

BRANCH = "main"
_RACES = 5  # How often another writer may get ahead of us.


class WheelRepo:
    """`commit` and `files` are those of its main branch when it was last read."""

    def __init__(self, hub: Hub, repo_id: str) -> None:
        self.hub, self.repo_id = replace(hub, kind="model"), repo_id
        self.commit: str | None = None  # None while the repo does not exist.
        self.files: dict[str, RemoteFile] = {}

    def refresh(self) -> None:
        state = self.hub.find(self.repo_id, BRANCH)
        if state and state.visibility != "public":
            raise HubError(
                f"{self.repo_id} is private or gated, and a Space's pip downloads with no token.",
                "Make it public, or name another with `--repo`.",
            )
        if state:
            self.commit, self.files = state.commit, self.hub.files(self.repo_id, state.commit)

    @property
    def description(self) -> str:
        return f"{self.hub.endpoint}/{self.repo_id}, which is public: anyone can download from it"

    def prepare(self) -> None:
        """Proves the right to upload before a build is spent. For a new repo, only creating it does."""
        self.hub.retrying(self._create_if_missing)
        writing.check_write(self.hub, self.repo_id, BRANCH)

    def download(self, path: str, folder: Path) -> Path:
        assert self.commit
        file = folder / PurePosixPath(path).name
        download(self.hub, self.repo_id, self.commit, {file: self.files[path]})
        return file

    def upload(self, wheels: Mapping[str, Path]) -> dict[str, str]:
        """Adds those that it lacks, by their path there, in one commit. Returns the URL of each."""
        for _ in range(_RACES):
            with tolerating(HTTPStatus.CONFLICT, HTTPStatus.PRECONDITION_FAILED):
                # After an outage, the next attempt finds the commit if it landed all the same.
                self.hub.retrying(lambda: self._commit(wheels))
                return {path: self.url(path, file) for path, file in wheels.items()}
        raise HubError(
            f"Cannot write to {self.repo_id}: others keep changing it.",
            "Try again, or name another with `--repo`.",
        )

    def url(self, path: str, file: Path) -> str:
        """It never changes its content: the commit pins it, and pip checks the hash."""
        assert self.commit
        address = self.hub.file_path(self.repo_id, self.commit, path)
        return f"{self.hub.endpoint}/{address}#sha256={hash_file(file).hex()}"

    def has_url(self, url: str) -> bool:
        return url.startswith(f"{self.hub.endpoint}/{self.repo_id}/resolve/")

    def _create_if_missing(self) -> None:
        self.refresh()
        if self.commit:
            return
        with tolerating(HTTPStatus.CONFLICT):
            writing.create_repo(self.hub, self.repo_id)
            self.hub.progress.note(f"Created the model repo {self.repo_id}")
        self.refresh()  # An organization's default may have made it private.
        if not self.commit:
            raise HubError(f"{self.repo_id} is someone else's private repo.", "Name another with `--repo`.")

    def _commit(self, wheels: Mapping[str, Path]) -> None:
        self._create_if_missing()
        assert self.commit
        added = {path: file for path, file in wheels.items() if not self._holds(path, file)}
        if added:
            self.hub.progress.activity(f"Uploading to {self.repo_id}")
            self.hub.progress.note(f"Uploading to {self.description}:")
            for file in added.values():
                self.hub.progress.note(f"  {file.name}")
            names = listed(file.name.partition("-")[0] for file in added.values())
            made = writing.create_commit(
                self.hub, self.repo_id, BRANCH, parent=self.commit, title=f"Add {names}"[:200], added=added
            )
            self.commit = made.oid

    def _holds(self, path: str, file: Path) -> bool:
        remote = self.files.get(path)
        return remote is not None and not remote.damaged and has_content(file, remote.content)


@contextmanager
def open_wheel_repo(
    repo_id: str, hub: str | Path | None = None, progress: Progress = SILENT
) -> Iterator[WheelRepo]:
    require_repo_id(repo_id)
    if hub is not None and not is_url(hub):
        raise UsageError(
            f"pip needs an address that lasts, and the hub {str(hub)!r} is no URL.",
            "Run `hubkernels serve DIR`, and give --hub the address that it prints.",
        )
    with open_hub(hub, progress=progress) as connection:
        repo = WheelRepo(connection, repo_id)
        repo.refresh()
        yield repo
