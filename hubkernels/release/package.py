"""Where a variant keeps its Python package: in its folder, in a zip archive, or one folder down."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from hubkernels.release.folder import VariantFolder


class PackageFiles:
    """The package's files by their path in it. A damaged archive raises ValueError."""

    def __init__(self, folder: VariantFolder) -> None:
        metadata = folder.metadata_or_empty
        self._folder = folder
        self._archive_name = f"{metadata.id}.zip"
        self._archive = None
        sizes = dict(folder.files)
        if self._archive_name in folder.files:
            content = folder.read(self._archive_name) or b""
            with self._unpacking():
                self._archive = zipfile.ZipFile(io.BytesIO(content))
            sizes |= {member.filename: member.file_size for member in self._archive.infolist()}

        is_nested = "__init__.py" not in sizes and f"{metadata.module}/__init__.py" in sizes
        self.prefix = f"{metadata.module}/" if is_nested else ""  # From the variant to the package.
        inside = [name for name in sizes if name.startswith(self.prefix)]
        self.sizes = {name.removeprefix(self.prefix): sizes[name] for name in inside}

    def read(self, name: str) -> bytes | None:
        if name not in self.sizes:
            return None
        path = self.prefix + name
        if self._archive is None or path not in self._archive.namelist():
            return self._folder.read(path)
        with self._unpacking():
            return self._archive.read(path)

    @contextmanager
    def _unpacking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # zipfile, zlib and the rest each have their own.
            raise ValueError(f"{self._archive_name} cannot be unpacked: {error}") from error
