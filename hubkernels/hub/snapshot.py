"""The files of a repository at one commit, downloaded when they are needed."""

from collections.abc import Iterable
from pathlib import Path

from hubkernels.errors import HubError, os_errors_as
from hubkernels.hub.connection import Hub
from hubkernels.hub.download import download
from hubkernels.hub.failures import tolerating
from hubkernels.release.digest import has_content
from hubkernels.release.folder import PublishedFolder, VariantFolder
from hubkernels.release.layout import variant_of


class Snapshot:
    def __init__(self, hub: Hub, repo_id: str, commit: str, folder: Path) -> None:
        """`folder` receives the downloads, laid out as the repository is."""
        self.hub, self.repo_id, self.commit, self.folder = hub, repo_id, commit, folder
        self.files = hub.files(repo_id, commit)
        self._by_content: dict[str, Path] = {}  # Variants share most files, and each is fetched once.

    @property
    def variants(self) -> list[str]:
        return sorted({name for path in self.files if (name := variant_of(path))})

    def variant_folders(self) -> list[VariantFolder]:
        sizes = {path: file.size for path, file in self.files.items()}
        return [PublishedFolder(name, sizes, self.read_intact) for name in self.variants]

    def download(self, paths: Iterable[str]) -> None:
        files = {self.folder / path: self.files[path] for path in paths}
        remedy = "Free some space there. TMPDIR says where temporary files go."
        with os_errors_as(HubError, f"Cannot download {self.repo_id} to {self.folder}", remedy):
            download(self.hub, self.repo_id, self.commit, files)

    def at(self, commit: str) -> "Snapshot":
        """Another commit of the same repository, with its downloads beside this one's."""
        if commit == self.commit:
            return self
        return Snapshot(self.hub, self.repo_id, commit, self.folder.with_name(commit))

    def at_if_kept(self, commit: str) -> "Snapshot | None":
        """None if the hub no longer has the commit, because the history was squashed."""
        with tolerating("RevisionNotFound"):
            return self.at(commit)
        return None

    def content(self, path: str) -> str | None:
        return self.files[path].content if path in self.files else None

    def read_intact(self, path: str) -> bytes | None:
        """None also for a file that the hub has lost, which must not stop the release that replaces it."""
        if path not in self.files or self.files[path].damaged:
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
