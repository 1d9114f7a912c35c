"""Loads a kernel for `verify` and `bench`, and finds what lies beside it."""

import atexit
import sys
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import kernels
import torch

from hubkernels.audit.report import RULES
from hubkernels.audit.staleness import stale_variants
from hubkernels.client.load import load_folder
from hubkernels.errors import UsageError, VerifyError
from hubkernels.hub.locate import locate
from hubkernels.progress import Progress
from hubkernels.release.folder import find_variants
from hubkernels.release.layout import CASES_FOLDER


@dataclass(frozen=True)
class Kernel:
    """A loaded variant."""

    module: ModuleType
    name: str
    variant: str
    backend: str

    @classmethod
    def of(cls, module: ModuleType) -> "Kernel":
        """Describes a module that the stock client has loaded."""
        metadata = next(each.metadata for each in kernels.get_loaded_kernels() if each.module is module)
        folder = Path(module.__file__ or "").parent
        # In a zip archive or an old build, the package lies one step below the variant's folder.
        if folder.name in (f"{metadata.id}.zip", metadata.name.python_name):
            folder = folder.parent
        return cls(module, str(metadata.name), folder.name, str(metadata.backend.backend_type))

    @classmethod
    def load(cls, folder: Path, trust_remote_code: bool = False) -> "Kernel":
        """Refuses a stale variant, whose results would pass for those of the project's source."""
        variants = find_variants(folder)  # First, because it names a folder that cannot be listed.
        with redirect_stdout(sys.stderr):  # What a kernel prints must not mix with the results.
            kernel = cls.of(load_folder(folder, trust_remote_code=trust_remote_code))
        stale = stale_variants(each for each in variants if each.name == kernel.variant)
        if stale:
            raise VerifyError(f"{kernel.variant} {stale[kernel.variant]}.", RULES["stale"])
        return kernel

    def function(self, name: str) -> Callable[..., Any]:
        found: Callable[..., Any] = attrgetter(name)(self.module)
        return found

    def devices(self, chosen: str | None = None) -> list[str]:
        """Where to run it, the best first: the chosen device, or all that this machine has for it."""
        present = ["cuda", "cpu"] if self.backend != "cpu" and torch.cuda.is_available() else ["cpu"]
        if chosen and chosen not in present:
            raise UsageError(
                f"{self.variant} cannot run on the device {chosen!r} of this machine.",
                f"Use --device {' or '.join(present)}.",
            )
        return [chosen] if chosen else present


def locate_to_load(
    target: str | Path, hub: str | Path | None, version: int | None, progress: Progress
) -> Path:
    """Like `locate`, but a copy from a hub stays until the process ends.

    The client imports each build once and hands that module to every later caller, so its files must stay.
    """
    copy = ExitStack()
    atexit.register(copy.close)
    return copy.enter_context(locate(target, hub, version, progress, fitting=True))


def root_of(folder: Path) -> Path:
    """The project or release that a folder is, or whose build or variant folder it is."""
    folder = folder.resolve()
    if (folder / "build").is_dir():
        return folder
    for build in (folder, folder.parent):
        if build.name == "build":
            return build.parent
    return folder


def cases_of(folder: Path, chosen: str | Path | None) -> Path:
    if chosen and not Path(chosen).exists():
        raise UsageError(f"{chosen} does not exist.", "Give --cases a Python file or a folder of them.")
    return Path(chosen) if chosen else root_of(folder) / CASES_FOLDER
