"""What a variant's metadata says of the package that it was made from, if it had no build.toml."""

from pydantic import BaseModel, Field, ValidationError

from hubkernels.release.folder import VariantFolder
from hubkernels.text import abridged, listed


class Ported(BaseModel, frozen=True, populate_by_name=True):
    summary: str = ""
    origin: str = ""  # As pip takes it. Empty for the publisher's own files.
    commit: str = ""  # The git commit, or else the sha256 of the archive.
    is_patched: bool = Field(default=False, alias="patched")
    names: dict[str, str] = {}  # Where each top-level module of the package lies in the kernel.
    compiled: list[str] = []  # Its compiled modules. Each has a .pyi file.
    imports: list[str] = []  # Other packages that its users must install.
    operators: list[str] = []  # The schemas that it adds to torch.ops.
    lookups: list[str] = []  # The places that may look for it by its old name or place.
    modules: list[str] = []  # Its public Python submodules, which are its attributes.
    python: str = ""  # Its Requires-Python, if that leaves out a Python that kernels load in.
    is_local: bool = Field(default=False, alias="local")  # It may hold files that git ignores.
    # The variant is there so that the kernel loads beside that kind of torch, and is not built for it.
    only_loads: bool = Field(default=False, alias="only-loads")

    @classmethod
    def of(cls, folder: VariantFolder) -> "Ported | None":
        try:
            return cls.model_validate(folder.metadata_or_empty.document["hubkernels"]["package"])
        except (LookupError, TypeError, ValidationError):
            return None

    @property
    def limits(self) -> list[str]:
        """Why it may not load everywhere, or beside another version of itself."""
        found = []
        if namespaces := sorted({schema.partition("::")[0] for schema in self.operators}):
            found.append(
                f"The package registers operators under the fixed name {listed(namespaces)} in torch.ops,"
                " so a process can use only one version of it, from the Hub or from pip."
            )
        if self.lookups:
            found.append(
                f"The package may look for itself by its old name or place at {abridged(self.lookups)}."
                " That fails, or finds a copy from pip, since a kernel is imported under another name."
            )
        if self.python:
            found.append(f"The package requires Python {self.python}, which `get_kernel` does not check.")
        return found
