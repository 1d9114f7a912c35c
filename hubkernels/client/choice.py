"""Which variant of one commit this machine loads. `kernels` judges the names, and we the GPU code."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hubkernels.client.cache import RepoCache
from hubkernels.client.files import CachedFolder
from hubkernels.errors import HubkernelsError, LoadError
from hubkernels.hub.failures import Fault
from hubkernels.hub.stock_choice import judge_names
from hubkernels.targets.machine import Machine
from hubkernels.text import listed

if TYPE_CHECKING:
    from hubkernels.hub.connection import Hub


@dataclass(frozen=True)
class Choice:
    variant: CachedFolder | None
    rejected: dict[str, str] = field(default_factory=dict)  # Why each variant does not fit.
    gpu_misfits: list[str] = field(default_factory=list)  # Those whose only fault is their GPU code.
    others: list[str] = field(default_factory=list)  # Those that fit by name, and are not preferred.
    unserved: list[str] = field(default_factory=list)  # Capabilities here that the variant cannot run on.

    def caveats(self) -> list[str]:
        """What the user of a variant that does load should know."""
        caveats = []
        if self.variant and self.gpu_misfits:
            preferred = self.gpu_misfits[0]
            caveats.append(f"{self.variant.name} loads in place of {preferred}: {self.rejected[preferred]}.")
        if self.variant and self.unserved:
            caveats.append(
                f"{self.variant.name} has no code for this machine's GPUs of {listed(self.unserved)}."
            )
        return caveats


class GpuCheck(NamedTuple):
    """Takes the place of the stock check on CUDA, which believes the metadata and initializes CUDA."""

    machine: Machine
    enabled: bool = True

    @property
    def applies(self) -> bool:
        return self.enabled and self.machine.backend == "cuda" and bool(self.machine.capabilities)

    def unserved(self, variant: Path) -> dict[str, str]:
        """The reason for each compute capability here that the variant cannot run on."""
        if not self.applies:
            return {}
        from hubkernels.release.gpu_fit import architectures_of, unserved_gpus

        try:
            return unserved_gpus(variant.name, architectures_of(variant), self.machine)
        except HubkernelsError as damage:
            return dict.fromkeys(self.machine.capabilities, damage.cause)

    def rules_out(self, unserved: dict[str, str]) -> bool:
        """A variant that serves some of the GPUs still loads."""
        return bool(unserved) and len(unserved) == len(self.machine.capabilities)


class Chooser:
    def __init__(self, repo_id: str, machine: Machine, check_arch: bool = True) -> None:
        self.repo_id, self.machine = repo_id, machine
        self.gpus = GpuCheck(machine, check_arch)
        self.cache = RepoCache(repo_id)

    def remembered(self, commit: str) -> Choice | None:
        """What an earlier `choose` found, unless its snapshot has since been deleted."""
        note = self.cache.read("choices", commit, self.machine, self.gpus.enabled)
        if not note:
            return None
        variant = CachedFolder(**note["variant"]) if note["variant"] else None
        if variant and not variant.path.is_dir():
            return None
        fields: dict[str, Any] = {**note, "variant": variant}
        return Choice(**fields)

    def cached(self, commit: str) -> Choice | None:
        """The best that the cache holds, whichever client put it there. Makes no request."""
        if choice := self.remembered(commit):
            return choice
        accepted, _ = judge_names(path.name for path in self.cache.snapshot(commit).glob("build/*"))
        for name in accepted:
            variant = CachedFolder(self.repo_id, commit, f"build/{name}", {})
            with suppress(LoadError):  # A download that was cut short lacks its metadata or another file.
                digest = variant.read_metadata().digest
                if digest and not all((variant.path / file).is_file() for file in digest.files):
                    continue
                unserved = self.gpus.unserved(variant.path)
                if not self.gpus.rules_out(unserved):
                    return Choice(variant, unserved=list(unserved))
        return None

    def choose(self, hub: Hub, commit: str) -> Choice:
        """Ask the hub, and download the variant."""
        accepted, rejected = judge_names(hub.variants(self.repo_id, commit))
        choice = Choice(None, rejected, accepted)
        for place, name in enumerate(accepted):
            variant = CachedFolder.download(hub, self.repo_id, commit, f"build/{name}")
            with hub.explained(self.repo_id):
                if not variant.files:
                    raise Fault(f"it lists {name}, and no file in it")
            variant.read_metadata()  # Without it the variant is no release to remember.
            unserved = self.gpus.unserved(variant.path)
            if not self.gpus.rules_out(unserved):
                choice = Choice(variant, rejected, accepted[:place], accepted[place + 1 :], list(unserved))
                break
            rejected[name] = "; ".join(unserved.values())
        self.cache.write("choices", commit, self.machine, self.gpus.enabled, note=asdict(choice))
        return choice
