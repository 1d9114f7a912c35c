"""The files of a repository at one commit, downloaded when they are needed."""

from collections.abc import Iterable
from pathlib import Path

from hubkernels.errors import HubError
from hubkernels.hub.connection import Hub
from hubkernels.hub.contents import has_content
from hubkernels.hub.download import download
from hubkernels.release.layout import variant_of


class Snapshot:
    def __init__(self, hub: Hub, repo_id: str, commit: str, folder: Path) -> None:
        """`folder` receives the downloads, laid out as the repository is."""
        self.hub, self.repo_id, self.commit, self.folder = hub, repo_id, commit, folder
        self.files = hub.files(repo_id, commit)
        self._by_content: dict[str, Path] = {}

    @property
    def variants(self) -> list[str]:
        return sorted({name for path in self.files if (name := variant_of(path))})

    def download(self, paths: Iterable[str]) -> None:
        files = {self.folder / path: self.files[path] for path in paths}
        try:
            download(self.hub, self.repo_id, self.commit, files)
        except OSError as error:
            raise HubError(
                f"Cannot download {self.repo_id} to {self.folder}: {error.strerror}.",
                "Free some space there. TMPDIR says where temporary files go.",
            ) from error

    def read(self, path: str) -> bytes | None:
        """None if there is no such file. Variants share most of their files, and each is fetched once."""
        if path not in self.files:
            return None
        content = self.files[path].content
        if content not in self._by_content:
            self.download([path])
            self._by_content[content] = self.folder / path
        return self._by_content[content].read_bytes()

    def holds(self, path: str, local: Path) -> bool:
        """Whether the file at `path` equals a local one."""
        file = self.files.get(path)
        return file is not None and file.size == local.stat().st_size and has_content(local, file.content)
