"""A variant's folder, on disk or on a hub: its name, its metadata and its files."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from hubkernels.errors import CheckError, UsageError
from hubkernels.release.layout import METADATA_FILE, files_below, is_bytecode
from hubkernels.release.variant import Variant
from hubkernels.targets.architecture import Architecture

SYMBOLS_FILE = "symbols.json"

T = TypeVar("T")


@dataclass
class VariantMetadata:
    """metadata.json. Anyone may have written it, so a field of the wrong type reads as a missing one.

    Whether the client accepts the file is for `check` to say, which asks the client.
    """

    document: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.name = self._field(str, "name") or ""
        self.module = self.name.replace("-", "_")  # The kernel's name as Python spells it.
        self.id = self._field(str, "id") or ""  # The name that the client imports this build under.
        self.version = self._field(int, "version")
        self.python_depends = self._texts("python-depends")
        self.architectures = self._texts("backend", "archs")  # As declared. `check` holds them to the binary.
        # The hash of the source that it was built from. None if another builder made it.
        self.source = self._field(str, "hubkernels", "source")
        # The options that made it a build for its author's machine, such as "debug".
        self.development = self._texts("hubkernels", "development")
        self.commit = self._field(str, "provenance", "kernel", "commit")  # The git commit of its source.

    @classmethod
    def parse(cls, content: bytes | str) -> "VariantMetadata":
        """Raises ValueError."""
        try:
            document = json.loads(content)
        except RecursionError as error:  # The hub's pages read what anyone may have uploaded.
            raise ValueError("it nests too deeply") from error
        if not isinstance(document, dict):
            raise ValueError("it is not an object")
        return cls(document)

    @property
    def is_clean(self) -> bool:
        """Whether it names a commit, and its source had no uncommitted change."""
        return self.commit is not None and self._field(bool, "provenance", "kernel", "dirty") is False

    @property
    def without_provenance(self) -> dict[str, Any]:
        """Equal for equal builds, whichever commits they were made from."""
        return {key: value for key, value in self.document.items() if key != "provenance"}

    @property
    def kernel_depends(self) -> tuple[str, ...]:
        """The repos of the kernels that it loads."""
        entries = [each for each in self._field(list, "kernel-depends") or () if isinstance(each, dict)]
        return tuple(str(each["repo-id"]) for each in entries if "repo-id" in each)

    @property
    def cuda_architectures(self) -> list[Architecture]:
        """Those that are CUDA's: ROCm's have other names."""
        found = []
        for text in self.architectures:
            with suppress(ValueError):
                found.append(Architecture.parse(text))
        return sorted(found)

    def _texts(self, *keys: str) -> tuple[str, ...]:
        return tuple(map(str, self._field(list, *keys) or ()))

    def _field(self, kind: type[T], *keys: str) -> T | None:
        value: Any = self.document
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value if isinstance(value, kind) else None


class VariantFolder:
    """Reads nothing until it is asked, and then remembers the listing and the metadata."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name
        self.variant = Variant.named(path.name)  # None if no client picks a folder of this name.

    @cached_property
    def files(self) -> Mapping[str, int]:
        """Each file's size by its path in the folder, less bytecode. Raises OSError."""
        found = {name: path.stat().st_size for name, path in files_below(self.path).items()}
        return {name: size for name, size in found.items() if not is_bytecode(name)}

    @property
    def size(self) -> int:
        return sum(self.files.values())

    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""
        file = self.path / name
        return file.read_bytes() if file.is_file() else None

    @cached_property
    def metadata(self) -> VariantMetadata:
        """Raises CheckError."""
        try:
            content = self.read(METADATA_FILE)
            if content is None:
                raise ValueError("it is missing")
            return VariantMetadata.parse(content)
        except (OSError, ValueError) as error:
            raise CheckError(
                f"{self.path} has no readable {METADATA_FILE}: {error}",
                "Build it again, or remove the folder.",
            ) from error

    @property
    def metadata_or_empty(self) -> VariantMetadata:
        """For a caller that a damaged variant must not stop, such as the one that replaces it."""
        try:
            return self.metadata
        except CheckError:
            return VariantMetadata()


class PublishedFolder(VariantFolder):
    """A variant in a repository. Its `path` is the one in there, and `read` takes such paths."""

    def __init__(self, name: str, sizes: Mapping[str, int], read: Callable[[str], bytes | None]) -> None:
        """`sizes` lists the whole repository, or any part that holds the variant."""
        super().__init__(Path("build", name))
        self._prefix = f"build/{name}/"
        self._read = read
        own = [path for path in sizes if path.startswith(self._prefix)]
        self.files = {path.removeprefix(self._prefix): sizes[path] for path in own}

    def read(self, name: str) -> bytes | None:
        return self._read(self._prefix + name) if name in self.files else None


def find_variants(folder: Path, depth: int = 1) -> list[VariantFolder]:
    """The variants of a project, a release or a build folder, or the one that `folder` is.

    A greater `depth` also searches a folder of those, which is how CI artifacts arrive.
    """
    try:
        is_variant = Variant.named(folder.name) is not None and (folder / "__init__.py").exists()
        paths = [folder] if is_variant else _search(folder, depth)
    except OSError as error:
        raise UsageError(
            f"Cannot read {error.filename}: {error.strerror}.", "Check your rights there."
        ) from error
    return [VariantFolder(path) for path in paths]


def _search(folder: Path, depth: int) -> list[Path]:
    if not folder.is_dir():
        return []
    children = sorted(folder.iterdir())
    if (folder / METADATA_FILE).exists():
        return [folder]
    if (folder / "build").is_dir() or (folder / "build.toml").exists():
        return _search(folder / "build", 1)
    found = []
    for child in children:
        if child.name.startswith(".") or not child.is_dir():
            continue
        # A variant counts even if it has lost its metadata, so that the loss is reported.
        if Variant.named(child.name) or (child / METADATA_FILE).exists():
            found.append(child)
        elif depth > 1:
            found += _search(child, depth - 1)
    return found
