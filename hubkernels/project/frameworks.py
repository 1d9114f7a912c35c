"""What a backend's variants are built against: each torch release, torch's stable ABI, or tvm-ffi."""

from dataclasses import dataclass

from hubkernels import bridge
from hubkernels.errors import ProjectError
from hubkernels.project.manifest import Backend, Manifest, Torch
from hubkernels.project.settings import Settings
from hubkernels.release.variant import Variant
from hubkernels.targets.matrix import Matrix
from hubkernels.targets.version import Version
from hubkernels.text import listed

_FIRST_STABLE_ABI = Version(2, 9)
FIRST_BRIDGED = Version.parse(bridge.OLDEST_TORCH)


@dataclass(frozen=True)
class Skipped:
    name: str  # A variant, or a whole backend.
    reason: str


@dataclass(frozen=True)
class Framework:
    name: str  # As in `Variant.framework`.
    version: Version
    bridged: bool = False  # The source is written against ATen, and reaches the stable ABI by the bridge.

    @property
    def is_aten(self) -> bool:
        """Its binaries load in one release of torch only."""
        return self.name == "torch"

    def variant(self, cuda: Version | None, machine: str) -> Variant:
        if self.name == "tvm-ffi":
            backend = f"cu{cuda.compact}" if cuda else "cpu"
            return Variant.parse(f"tvm-ffi{self.version.compact}-{backend}-{machine}-linux")
        return Variant.for_linux(self.version, cuda, machine, stable_abi=not self.is_aten)


def frameworks_of(
    backend: Backend, manifest: Manifest, settings: Settings, matrix: Matrix
) -> tuple[list[Framework], list[Skipped]]:
    torch = manifest.torch
    if not torch:
        return [Framework("tvm-ffi", Version.of_release(matrix.tvm_ffi))], []
    releases = _torch_releases(torch, backend, settings, matrix)
    if not releases:
        reason = "no selected torch is within torch.minver, torch.maxver and torch.stable-abi"
        return [], [Skipped(backend, reason)]
    if backend in torch.stable_abi:
        return [Framework("torch-stable-abi", torch.stable_abi[backend])], []
    if settings.abi == "aten" or backend in settings.aten_backends:
        return [Framework("torch", release) for release in releases], []
    return _bridged(torch, backend, releases, settings)


def _bridged(
    torch: Torch, backend: Backend, releases: list[Version], settings: Settings
) -> tuple[list[Framework], list[Skipped]]:
    frameworks, skipped = [], []
    older = [release for release in releases if release < FIRST_BRIDGED]
    # Each older release costs a download and a build, so it is made only for someone who has named it.
    if settings.abi == "auto" and settings.versions("torch"):
        frameworks = [Framework("torch", release) for release in older]
    elif unserved := [release for release in older if not _is_published(release, settings)]:
        reason = f"the bridge needs torch {FIRST_BRIDGED}; name them with `--torch`, without `--abi stable`"
        skipped.append(Skipped(f"{backend} for torch {listed(unserved)}", reason))
    if older != releases:
        oldest = max(FIRST_BRIDGED, torch.minver or FIRST_BRIDGED)
        frameworks.append(Framework("torch-stable-abi", oldest, bridged=True))
    return frameworks, skipped


def _is_published(release: Version, settings: Settings) -> bool:
    """With "auto", the selection then adds the branch's variants for it."""
    prefix = f"torch{release.compact}-"
    return settings.abi == "auto" and any(name.startswith(prefix) for name in settings.published)


def _torch_releases(torch: Torch, backend: Backend, settings: Settings, matrix: Matrix) -> list[Version]:
    """The selected ones that build.toml allows."""
    abi = torch.stable_abi.get(backend)
    if abi and abi < _FIRST_STABLE_ABI:
        raise ProjectError(
            f'build.toml: torch.stable-abi is "{abi}", but the stable ABI starts at {_FIRST_STABLE_ABI}.',
            'Write "2.10", or take the key out.',
        )
    minima = [version for version in (abi, torch.minver) if version]  # They may be newer than our data.
    candidates = set(settings.versions("torch") or [*matrix.torch, *minima])
    lowest = max([min(matrix.torch), *minima])
    return sorted(release for release in candidates if lowest <= release <= (torch.maxver or release))
