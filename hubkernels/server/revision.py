"""The files of one commit in the store, as the code that reads releases wants them."""

from hubkernels.release.folder import PublishedFolder
from hubkernels.release.layout import variant_of
from hubkernels.server import limits
from hubkernels.server.repo import Commit, Repo
from hubkernels.server.store import Store


class StoredRevision:
    def __init__(self, store: Store, repo: Repo, commit: Commit) -> None:
        self.store, self.files = store, repo.files(commit.id)

    def content(self, path: str) -> str | None:
        blob = self.files.get(path)
        return f"{'lfs' if blob.large else 'git'}:{blob.etag}" if blob else None

    def read_intact(self, path: str) -> bytes | None:
        """Only the start of a long file, because anyone who may publish chooses its size."""
        blob = self.files.get(path)
        if blob is None or not self.store.holds(blob):
            return None
        if blob.size == 0:
            return b""
        with (self.store.blobs / blob.sha256).open("rb") as file:
            return file.read(limits.SHOWN_BYTES)

    def variants(self) -> list[PublishedFolder]:
        sizes: dict[str, dict[str, int]] = {}
        for path, blob in self.files.items():
            if name := variant_of(path):
                sizes.setdefault(name, {})[path] = blob.size
        return [PublishedFolder(name, sizes[name], self.read_intact) for name in sizes]
