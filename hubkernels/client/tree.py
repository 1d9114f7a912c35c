"""A kernel and those that it depends on, each as a folder on this machine."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import kernels

from hubkernels.client.choice import GpuCheck
from hubkernels.client.files import CachedFolder, read_metadata
from hubkernels.client.resolve import LoadRequest, Resolver
from hubkernels.errors import HubError, LoadError, UsageError, explained
from hubkernels.hub.failures import RequestFailure
from hubkernels.hub.names import require_repo_id
from hubkernels.hub.stock_choice import judge_names
from hubkernels.targets.machine import Machine


class Node(NamedTuple):
    path: Path
    metadata: kernels.Metadata
    dependencies: dict[str, "Node"]  # By repository. Two kernels may need two versions of one.
    cached: CachedFolder | None = None  # None for a folder of the user's.

    def cached_folders(self) -> Iterator[CachedFolder]:
        if self.cached:
            yield self.cached
        for dependency in self.dependencies.values():
            yield from dependency.cached_folders()


@dataclass(frozen=True)
class TreeResolver:
    machine: Machine
    trust: bool | Collection[str]
    check_arch: bool = True
    build: bool = False
    hasty: bool = False  # A kernel above has an earlier release to load if the hub fails.
    above: tuple[LoadRequest, ...] = ()  # The kernels that led here.

    def from_hub(self, repo_id: str, version: int | None, revision: str | None) -> Node:
        trusted = self.trust if isinstance(self.trust, bool) else repo_id in self.trust
        request = LoadRequest(repo_id, version, revision, trusted, self.check_arch, self.build)
        if request in self.above:
            chain = " -> ".join(each.repo_id for each in (*self.above, request))
            raise LoadError(f"These kernels' dependencies form a cycle: {chain}.", "Tell their publishers.")
        below = replace(self, above=(*self.above, request))
        if local := _local_kernels().get(repo_id):
            return below.from_folder(Path(local))

        resolver = Resolver(request, self.machine, self.hasty)
        variant = self._ready(resolver.resolve())
        # An update is whole only with its dependencies. Until they are here, the earlier release serves.
        earlier = resolver.release_before(variant) if variant.read_metadata().kernel_depends else None
        try:
            node = replace(below, hasty=self.hasty or earlier is not None)._node(variant.path, variant)
        except RequestFailure as failure:
            if earlier is None or failure.is_refusal:
                raise
            resolver.note_outage(failure)
            return below._node(self._ready(earlier).path, earlier)
        resolver.note_whole()
        return node

    def from_folder(self, folder: Path) -> Node:
        """A project, build or variant folder."""
        from hubkernels.release.folder import find_variants

        gpus = GpuCheck(self.machine, self.check_arch)
        found = {variant.name: variant.path for variant in find_variants(folder)}
        accepted, rejected = judge_names(found)
        candidates = [found[name] for name in accepted]
        if folder in found.values():  # The stock client too loads a variant's own folder whatever its name.
            candidates = [folder]
        for variant in candidates:
            read_metadata(variant, str(folder))
            unserved = gpus.unserved(variant)
            if not gpus.rules_out(unserved):
                return self._node(variant)
            rejected[variant.name] = "; ".join(unserved.values())
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in rejected.items())
        raise LoadError(
            f"No variant in {folder} fits this machine.{reasons}",
            "`hubkernels build` makes the variants, and `hubkernels doctor` describes this machine.",
        )

    def repair(self, variant: CachedFolder) -> bool:
        """True if anything was wrong."""
        from hubkernels.hub.connection import default_hub

        with explained(f"The cached copy of {variant.repo_id} is damaged. ", kind=HubError):
            return variant.make_whole(default_hub())

    def _ready(self, variant: CachedFolder) -> CachedFolder:
        if not variant.is_ready():
            self.repair(variant)
        return variant

    def _node(self, path: Path, cached: CachedFolder | None = None) -> Node:
        metadata, dependencies = read_metadata(path, str(path)), {}
        for wanted in metadata.kernel_depends:
            require_repo_id(wanted.repo_id)
            pin = getattr(wanted.version, "version", None), getattr(wanted.version, "revision", None)
            dependencies[wanted.repo_id] = self.from_hub(wanted.repo_id, *pin)
        return Node(path, metadata, dependencies, cached)


def _local_kernels() -> dict[str, str]:
    """The stock client's overrides."""
    overrides = {}
    for entry in filter(None, os.environ.get("LOCAL_KERNELS", "").split(":")):
        repo_id, equals, path = entry.partition("=")
        if not equals:
            raise UsageError(
                f"LOCAL_KERNELS has the entry {entry!r}.",
                "Write it as org/a=PATH:org/b=PATH, with no colon in a path.",
            )
        overrides[repo_id] = path
    return overrides
