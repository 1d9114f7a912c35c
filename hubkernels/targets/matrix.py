"""The torch releases, CUDA toolkits and architectures that we know, from data/matrix.toml."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache

from hubkernels.paths import read_data
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.gpus import exists_on
from hubkernels.targets.version import Version, parse_versions

# NVIDIA's libraries that torch installs, each built for one major version of CUDA. The driver is not one.
LIBRARIES = "cublas|cudnn|cufft|cupti|curand|cusolver|cusparse|cutensor|nccl|nvJitLink|nvjpeg|nvrtc|nvshmem"

# The first toolkit, and the first GPU, that have each special form of an architecture.
_FORMS_SINCE = {"a": (Version(12, 0), Version(9, 0)), "f": (Version(12, 9), Version(10, 0))}


@dataclass(frozen=True)
class Toolkit:
    version: Version
    gpus: tuple[Version, ...]  # Built for unless the user names others.
    capabilities: frozenset[Version]  # All that it can build for.
    machines: tuple[str, ...]
    new_functions: tuple[str, ...]  # Prefixes of what its driver and libraries add to the toolkit before it.

    def can_build(self, arch: Architecture) -> bool:
        if arch.suffix:
            first_toolkit, first_gpu = _FORMS_SINCE[arch.suffix]
            if self.version < first_toolkit or arch.capability < first_gpu:
                return False
        return arch.capability in self.capabilities

    def default_archs(self, machine: str) -> list[Architecture]:
        """Those whose GPUs exist on `machine`. The newest also gets PTX, for GPUs that are yet to come."""
        *older, newest = (Architecture(gpu) for gpu in self.gpus if exists_on(gpu, machine))
        return [*older, replace(newest, ptx=True)]


@dataclass(frozen=True)
class Matrix:
    torch: dict[Version, tuple[Version, ...]]  # The CUDA versions that each release is built for by default.
    more_cuda: dict[Version, tuple[Version, ...]]  # Those that it also has, built when they are named.
    usual_cuda_since: dict[Version, Version]
    toolkits: dict[Version, Toolkit]
    stable_abi_headers: Version
    stable_abi_cuda: tuple[Version, ...]
    pythons: tuple[Version, ...]
    tvm_ffi: str  # An exact release.

    def cuda_of(self, torch: Version) -> list[Version]:
        """All that `torch` is published for. A release that is newer than our data may have any."""
        return sorted([*self.torch.get(torch, self.toolkits), *self.more_cuda.get(torch, ())])

    def usual_cuda(self, torch: Version) -> Version:
        """The CUDA of the torch that pip installs when it is told of no other index."""
        return self.usual_cuda_since[max(since for since in self.usual_cuda_since if since <= torch)]

    def toolkit_for(self, cuda: Version) -> Version | None:
        """Any of its major version works with a torch for `cuda`. One that is no newer suits its driver."""
        same_major = [toolkit for toolkit in self.toolkits if toolkit.major == cuda.major]
        no_newer = [toolkit for toolkit in same_major if toolkit <= cuda]
        return max(no_newer, default=min(same_major, default=None))

    def has_dropped(self, cuda: Version | None, gpu: Version) -> bool:
        """A torch for `cuda` cannot use such a GPU, although a shared binary may have code for it."""
        toolkit = self.toolkit_for(cuda) if cuda else None
        return toolkit is not None and gpu < min(self.toolkits[toolkit].capabilities)

    def predates(self, cuda: Version, gpu: Version) -> bool:
        """The GPU came after that CUDA, so its owner has a torch for a later one."""
        first = min(version for version, toolkit in self.toolkits.items() if gpu in toolkit.capabilities)
        return first > min(self.toolkits) and cuda < first

    def oldest_toolkit(
        self, archs: Collection[Architecture], machine: str, lowest: Version | None = None
    ) -> Version | None:
        """The first from `lowest` on that builds all of `archs`. Its code suits the most drivers."""
        for version, toolkit in sorted(self.toolkits.items()):
            is_allowed = machine in toolkit.machines and version >= (lowest or version)
            if is_allowed and all(map(toolkit.can_build, archs)):
                return version
        return None

    def gpus_with_older_drivers(
        self, archs: Collection[Architecture], machine: str | None, *, toolkit: Version, cuda: Version
    ) -> list[Version]:
        """The GPUs that `archs` serve only by PTX, and that can have a driver too old to read it.

        The code is from `toolkit`, and its users have `cuda`. A driver reads no PTX of a later toolkit, but
        a GPU's first driver is as new as the first toolkit that knows the GPU.
        """
        if toolkit <= cuda:
            return []
        older = [each for each in self.toolkits.values() if each.version < toolkit]
        found = []
        for gpu in sorted({gpu for each in older for gpu in each.capabilities}):
            runs = exists_on(gpu, machine) and any(arch.runs_on(gpu) for arch in archs)
            if runs and not any(arch.runs_natively_on(gpu) for arch in archs):
                found.append(gpu)
        return found


@cache
def load_matrix() -> Matrix:
    data = read_data("matrix")
    toolkits = {}
    for text, table in data["cuda"].items():
        version, gpus = Version.parse(text), parse_versions(table["archs"])
        capabilities = frozenset(gpus + parse_versions(table["on-request"]))
        new_functions = tuple(table.get("new-functions", ()))
        toolkits[version] = Toolkit(version, gpus, capabilities, tuple(table["machines"]), new_functions)
    return Matrix(
        torch=_by_release(data["torch"]),
        more_cuda=_by_release(data["cuda-on-request"]),
        usual_cuda_since={Version.parse(k): Version.parse(v) for k, v in data["usual-cuda"].items()},
        toolkits=toolkits,
        stable_abi_headers=Version.parse(data["stable-abi"]["headers"]),
        stable_abi_cuda=parse_versions(data["stable-abi"]["cuda"]),
        pythons=parse_versions(data["python"]),
        tvm_ffi=data["tvm-ffi"],
    )


def _by_release(table: dict[str, list[str]]) -> dict[Version, tuple[Version, ...]]:
    return {Version.parse(release): parse_versions(cuda) for release, cuda in table.items()}
