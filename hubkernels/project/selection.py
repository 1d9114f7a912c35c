"""Which variants a project gets: its manifest and settings, against the matrix."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from hubkernels.errors import HOW_TO_UPGRADE, ProjectError, UsageError
from hubkernels.progress import Progress
from hubkernels.project.frameworks import FIRST_BRIDGED, Framework, Skipped, frameworks_of
from hubkernels.project.manifest import Backend, Manifest, Section
from hubkernels.project.project import Project
from hubkernels.project.settings import Settings
from hubkernels.release.variant import Variant
from hubkernels.targets.architecture import Architecture, fit_architectures, merge_architectures
from hubkernels.targets.gpus import FUTURE_GPU
from hubkernels.targets.matrix import Matrix, Toolkit, load_matrix
from hubkernels.targets.version import Version
from hubkernels.text import listed

_OTHER_COMPILERS = {"metal": "Xcode on macOS", "rocm": "AMD's hipcc", "xpu": "Intel's oneAPI compiler"}

SectionArchs = dict[str, tuple[Architecture, ...]]


@dataclass(frozen=True)
class SharedBinary:
    """The binary of one toolkit, in the variants of several CUDA versions."""

    toolkit: Version
    served: tuple[Version, ...]
    own_sections: SectionArchs  # What the variant would get from the toolkit in its name.


@dataclass(frozen=True)
class Target:
    """A variant to build, with the architectures of each kernel section that goes into it."""

    variant: Variant
    sections: SectionArchs = field(default_factory=dict)
    bridged: bool = False  # Its ATen code is compiled against the bridge.
    shared: SharedBinary | None = None

    @property
    def machine(self) -> str:
        assert self.variant.machine, "only a compiled variant is for a machine"
        return self.variant.machine

    @property
    def toolkit(self) -> Version | None:
        """The CUDA that compiles it."""
        return self.shared.toolkit if self.shared else self.variant.backend_version

    @property
    def build(self) -> str:
        """Equal for the variants that hold one binary: "torch-stable-abi210-cu126+128+130-x86_64-linux"."""
        if not self.shared:
            return self.variant.name
        served = "+".join(cuda.compact for cuda in self.shared.served)
        return re.sub("-cu[0-9]+-", f"-cu{served}-", self.variant.name)

    def unshared(self) -> "Target":
        return replace(self, sections=self.shared.own_sections, shared=None) if self.shared else self

    @property
    def archs(self) -> list[Architecture]:
        return merge_architectures(arch for archs in self.sections.values() for arch in archs)

    @property
    def torch(self) -> Version | None:
        """The release that it is built for or, on the stable ABI, the oldest that it serves."""
        return None if self.variant.framework == "tvm-ffi" else self.variant.framework_version

    def describe(self) -> dict[str, Any]:
        variant = self.variant
        return {
            "name": variant.name,
            "backend": variant.backend,
            "torch": str(self.torch) if self.torch else None,
            "stable_abi": variant.stable_abi,
            "bridged": self.bridged,
            "cuda": str(variant.backend_version) if variant.backend_version else None,
            "toolkit": str(self.toolkit) if self.toolkit else None,
            "build": self.build,
            "machine": variant.machine,
            "archs": [str(arch) for arch in self.archs],
        }


@dataclass(frozen=True)
class Selection:
    targets: tuple[Target, ...]
    skipped: tuple[Skipped, ...]
    reasons: tuple[str, ...] = ()  # Why its CUDA variants need more than one binary.

    def shard(self, text: str | None) -> "Selection":
        """Part I of N. Neighbours stay together, because they share a toolkit and objects.

        The variants of one binary are parted only if a shard would otherwise be empty.
        """
        if text is None:
            return self
        part, parts = parse_shard(text)
        keys = [target.build for target in self.targets]
        if len(set(keys)) < parts:
            keys = [target.variant.name for target in self.targets]
        distinct = list(dict.fromkeys(keys))
        start, end = (math.ceil(len(distinct) * each / parts) for each in (part - 1, part))
        mine = [target for target, key in zip(self.targets, keys, strict=True) if key in distinct[start:end]]
        return replace(self, targets=tuple(mine))


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"{text!r} is not a shard.", "Write I/N with I from 1 to N, such as 1/4.")
    return int(match[1]), int(match[2])


def select(manifest: Manifest, settings: Settings, matrix: Matrix | None = None) -> Selection:
    """The variants that the settings ask for, in all shards, and each with a binary of its own."""
    settings.check()
    matrix = matrix or load_matrix()
    targets, skipped = [], []
    for backend in dict.fromkeys(manifest.general.backends):
        for entry in _of_backend(backend, manifest, settings, matrix):
            if isinstance(entry, Skipped):
                skipped.append(entry)
            else:
                targets.append(entry)
    if manifest.torch_noarch:
        for name in manifest.kernel:
            skipped.append(Skipped(f"kernel.{name}", "[torch-noarch] compiles nothing; use [torch]"))
    if settings.universal and not (manifest.tvm_ffi or manifest.mlx_noarch):
        targets.append(Target(Variant.parse("torch-universal")))
    if settings.abi == "auto":
        names = [target.variant.name for target in targets]
        more = [*_asked_by_name(names, manifest, settings, matrix), *_relied_on(manifest, settings, matrix)]
        targets += {each.variant: each for each in more if each.variant.name not in names}.values()
    return Selection(_matching(targets, settings.only, skipped), tuple(skipped))


def select_to_build(project: Project, progress: Progress) -> Selection:
    """As `select`, but it is an error if there is nothing to build."""
    whole = select(project.manifest, project.settings)
    if not whole.targets:
        reasons = "\n".join(f"  {skipped.name}: {skipped.reason}" for skipped in whole.skipped)
        raise ProjectError(
            f"No variant of {project.manifest.general.name} can be built here:\n"
            + (reasons or "  general.backends is empty"),
            "Widen the selection or the bounds in build.toml. `hubkernels variants` shows the effect.",
        )
    if project.manifest.general.build_layout == "zip":
        progress.note('warning: build-layout = "zip" is built as plain files, which every client loads')
    releases = {target.torch for target in whole.targets}
    for torch in sorted(filter(None, releases - load_matrix().torch.keys())):
        progress.note(
            f"warning: torch {torch} is newer than this hubkernels knows, so its headers are not pinned."
            f" Name its CUDA versions with --cuda, or use a newer hubkernels. {HOW_TO_UPGRADE}"
        )
    return whole


def _asked_by_name(
    names: list[str], manifest: Manifest, settings: Settings, matrix: Matrix
) -> Iterator[Target]:
    """ATen's variants for the patterns of `only` that match none of `names`, such as "torch213-*"."""
    unmet = [pattern for pattern in settings.only if not any(fnmatchcase(name, pattern) for name in names)]
    if unmet:
        for target in select(manifest, replace(settings, abi="aten", only=()), matrix).targets:
            if is_selected(target.variant.name, unmet):
                yield target


def _relied_on(manifest: Manifest, settings: Settings, matrix: Matrix) -> Iterator[Target]:
    """The branch's variants for a torch before the bridge. Their users would otherwise keep older code."""
    if settings.published:
        cuda = tuple(settings.versions("cuda") or matrix.toolkits)
        for target in select(manifest, replace(settings, abi="aten", only=(), cuda=cuda), matrix).targets:
            is_older = target.torch is not None and target.torch < FIRST_BRIDGED
            if is_older and target.variant.name in settings.published and not target.variant.stable_abi:
                yield target


def is_selected(variant: str, only: Sequence[str]) -> bool:
    """With no pattern, every variant is."""
    return not only or any(fnmatchcase(variant, pattern) for pattern in only)


def _matching(targets: list[Target], patterns: Sequence[str], skipped: list[Skipped]) -> tuple[Target, ...]:
    found = [target for target in targets if is_selected(target.variant.name, patterns)]
    if targets and not found:
        names = listed(target.variant.name for target in targets)
        meant = [each for each in skipped if is_selected(each.name, patterns)]
        reasons = "".join(f"\n  {each.name}: {each.reason}" for each in meant)
        raise UsageError(
            f"No variant matches {' or '.join(map(repr, patterns))}.{reasons}",
            f"A pattern matches a whole name, as '*-cpu-*' does. The variants are: {names}.",
        )
    return tuple(found)


def _of_backend(
    backend: Backend, manifest: Manifest, settings: Settings, matrix: Matrix
) -> Iterator[Target | Skipped]:
    if manifest.foreign_framework:
        kind = manifest.foreign_framework
        yield Skipped(backend, f"{kind} kernels are not compiled here; build them with kernel-builder")
    elif manifest.tvm_ffi and not manifest.sections(backend):
        yield Skipped(backend, "no kernel section is for it")
    elif manifest.binding is None or not manifest.sections(backend):
        yield Target(Variant.parse(f"torch-{backend}"))
    elif backend in _OTHER_COMPILERS:
        yield Skipped(backend, f"needs {_OTHER_COMPILERS[backend]}; build it elsewhere and add it to build/")
    else:
        yield from _compiled(backend, manifest, settings, matrix)


def _compiled(
    backend: Backend, manifest: Manifest, settings: Settings, matrix: Matrix
) -> Iterator[Target | Skipped]:
    frameworks, skipped = frameworks_of(backend, manifest, settings, matrix)
    yield from skipped
    pairs: list[tuple[Version | None, Framework]] = []
    for framework in frameworks:
        if backend == "cuda":
            pairs += [(cuda, framework) for cuda in _cuda_versions(framework, manifest, settings, matrix)]
        else:
            pairs.append((None, framework))
    if frameworks and not pairs:
        yield Skipped(backend, _why_no_cuda(frameworks, settings, matrix))

    sections = manifest.sections(backend)
    for machine in settings.all_machines:
        asked = settings.on(machine).all_archs
        for cuda, framework in sorted(pairs, key=lambda pair: (pair[0], pair[1].version)):
            variant = framework.variant(cuda, machine)
            target = Target(variant, dict.fromkeys(sections, ()), framework.bridged)
            yield with_archs(target, sections, asked, matrix.toolkits[cuda]) if cuda else target


def _cuda_versions(
    framework: Framework, manifest: Manifest, settings: Settings, matrix: Matrix
) -> list[Version]:
    torch, is_stable = framework.version, not framework.is_aten
    bounds, versions = manifest.general.cuda, settings.versions("cuda")
    if versions and not is_stable and not settings.is_installed:
        versions = [cuda for cuda in versions if cuda in matrix.cuda_of(torch)]
    elif not versions and is_stable:
        # A lower bound between the usual toolkits gets its own, or its users would have none.
        minima = [bounds.minver, *(section.cuda_minver for section in manifest.sections("cuda").values())]
        versions = [*matrix.stable_abi_cuda, *(cuda for cuda in matrix.toolkits if cuda in minima)]
    elif not versions:
        # A release that is newer than our data is taken to be like the newest.
        versions = list(matrix.torch.get(torch, matrix.torch[max(matrix.torch)]))
    return [cuda for cuda in set(versions) if _within(cuda, bounds.minver, bounds.maxver)]


def _why_no_cuda(frameworks: list[Framework], settings: Settings, matrix: Matrix) -> str:
    asked, releases = settings.versions("cuda"), [each.version for each in frameworks]
    is_stable = not all(each.is_aten for each in frameworks)
    published = sorted({cuda for torch in releases for cuda in matrix.cuda_of(torch)})
    if asked and not is_stable and not settings.is_installed and set(asked).isdisjoint(published):
        return f"torch {listed(releases)} is published for CUDA {listed(published)}, not {listed(asked)}"
    return "no selected torch has a selected CUDA within general.cuda's bounds"


def with_archs(
    target: Target, sections: dict[str, Section], asked: list[Architecture], toolkit: Toolkit
) -> Target | Skipped:
    """The target with the sections and architectures that this toolkit gives it."""
    variant, machine, cuda = target.variant, target.machine, toolkit.version
    if machine not in toolkit.machines:
        return Skipped(variant.name, f"builds for {machine} start at CUDA 13")
    sections = {name: each for name, each in sections.items() if _within(cuda, each.cuda_minver, None)}
    if not sections:
        return Skipped(variant.name, "every section has a newer cuda-minver")

    # A section of host code has no say in the architectures, unless all sections are such.
    on_device = [name for name, each in sections.items() if any(file.endswith(".cu") for file in each.src)]
    chosen = {name: _section_archs(sections[name], asked, toolkit, machine) for name in on_device or sections}
    if asked and not any(chosen.values()):
        return Skipped(variant.name, f"this toolkit can build none of the kernel's code for {listed(asked)}")
    for name in chosen:
        # The binding calls into every section, so one that is for other GPUs still needs some code.
        capabilities = sections[name].cuda_capabilities
        offered = filter(toolkit.can_build, capabilities or map(Architecture, toolkit.gpus))
        chosen[name] = chosen[name] or fit_architectures(offered, toolkit.gpus)[:1]
        if not chosen[name]:
            reason = f"CUDA {cuda} has none of kernel.{name}.cuda-capabilities ({listed(capabilities)})"
            return Skipped(variant.name, reason)
    return replace(target, sections={name: tuple(chosen.get(name, ())) for name in sections})


def _section_archs(
    section: Section, asked: list[Architecture], toolkit: Toolkit, machine: str
) -> list[Architecture]:
    wanted = list(filter(toolkit.can_build, asked or toolkit.default_archs(machine)))
    if not section.cuda_capabilities:
        return wanted
    offered = list(filter(toolkit.can_build, section.cuda_capabilities))
    gpus = [arch.capability for arch in wanted]
    if not asked:
        gpus.append(FUTURE_GPU)  # This keeps the PTX that the section lists.
    chosen = fit_architectures(offered, gpus)
    # `--arch 8.6+PTX` adds PTX to whichever architecture serves 8.6.
    with_ptx = fit_architectures(chosen, [arch.capability for arch in asked if arch.ptx])
    return merge_architectures([*chosen, *(replace(arch, ptx=True) for arch in with_ptx)])


def _within(version: Version, lowest: Version | None, highest: Version | None) -> bool:
    return (lowest or version) <= version <= (highest or version)
